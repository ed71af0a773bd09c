"""Recognising image files by their content."""

from __future__ import annotations

_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def image_type(content: bytes) -> str | None:
    """The media type, for the kinds that every model and browser takes."""
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp"
    return next((f"image/{kind}" for start, kind in _SIGNATURES.items() if content.startswith(start)), None)
