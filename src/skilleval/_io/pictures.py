"""Measuring a picture, and scaling it down. Only scaling needs Pillow."""

from __future__ import annotations

import io
import struct
from contextlib import suppress
from functools import lru_cache

from skilleval._core.chat import Image
from skilleval._io.media import image_type

_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_STEP = 0.75


class CannotScale(Exception):
    """A picture is too large and stays so. The message says why."""


def scaled(image: Image, most_bytes: int, longest_side: int | None = None) -> Image:
    """The image itself if it is within the limits, and otherwise a smaller copy. It blocks. Raises CannotScale."""
    if len(image.data) <= most_bytes and (longest_side is None or max(dimensions(image.data)) <= longest_side):
        return image
    problem = f"an image of {len(image.data):,} bytes and {'x'.join(map(str, dimensions(image.data)))} pixels"
    try:
        import PIL  # noqa: F401
    except ImportError:
        raise CannotScale(
            f'{problem} is too large to send. To have it scaled, pip install "skilleval[documents]"'
        ) from None
    try:
        return _smaller(bytes(image.data), most_bytes, longest_side)
    except Exception as error:  # Pillow has no one class for a file that it cannot read.
        raise CannotScale(f"{problem} is too large to send, and cannot be scaled ({type(error).__name__})") from error


# A conversation sends its images again on every turn.
@lru_cache(maxsize=24)
def _smaller(content: bytes, most_bytes: int, longest_side: int | None) -> Image:
    from PIL import Image as Pillow
    from PIL import ImageOps

    with Pillow.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP")) as opened:
        upright = ImageOps.exif_transpose(opened) or opened
        picture = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    # PNG keeps text sharp, and JPEG has no transparency.
    kinds = ["png"] if picture.mode == "RGBA" else ["jpeg"] if image_type(content) == "image/jpeg" else ["png", "jpeg"]
    side = min(longest_side or max(picture.size), max(picture.size))
    while side:
        picture.thumbnail((side, side), Pillow.Resampling.LANCZOS)
        for kind in kinds:
            picture.save(file := io.BytesIO(), kind, quality=90)
            if file.tell() <= most_bytes:
                return Image(file.getvalue(), f"image/{kind}")
        side, kinds = int(side * _STEP), kinds[-1:]
    raise ValueError("no size is small enough")


def dimensions(content: bytes) -> tuple[int, ...]:
    """The width and height that the file's header gives. Zeros if it gives none."""
    with suppress(struct.error, IndexError):
        match image_type(content):
            case "image/png":
                return struct.unpack_from(">II", content, 16) if content[12:16] == b"IHDR" else (0, 0)
            case "image/gif":
                return struct.unpack_from("<HH", content, 6)
            case "image/jpeg":
                return _jpeg_dimensions(content)
            case "image/webp":
                return _webp_dimensions(content)
    return 0, 0


def _jpeg_dimensions(content: bytes) -> tuple[int, ...]:
    position = 2
    while content[position] == 0xFF:
        marker = content[position + 1]
        if marker in _JPEG_FRAME_MARKERS:
            return struct.unpack_from(">HH", content, position + 5)[::-1]
        position += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", content, position + 2)[0]
    return 0, 0


def _webp_dimensions(content: bytes) -> tuple[int, ...]:
    if content[12:16] == b"VP8X":
        return tuple(int.from_bytes(content[start : start + 3], "little") + 1 for start in (24, 27))
    if content[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", content, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", content, 26))
