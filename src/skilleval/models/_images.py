"""Scaling the images in a request to what its provider takes."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve, frozen

from skilleval._core.chat import Image, Request
from skilleval._core.errors import SkillEvalError
from skilleval._io.pictures import CannotScale, scaled
from skilleval._io.truncation import fair_share

_MANY_IMAGES = 20


@frozen(kw_only=True)
class ImageLimits:
    """Sides are in pixels. Bytes are counted before base64, which adds a third."""

    total_bytes: int
    bytes_each: int | None = None
    side: int | None = None
    side_if_many: int | None = None


# A request may have 32 MB, and an image 5 MB.
CLAUDE_LIMITS = ImageLimits(total_bytes=21_000_000, bytes_each=3_750_000, side=8000, side_if_many=2000)
# A request may have 20 MB.
GEMINI_LIMITS = ImageLimits(total_bytes=13_500_000)
# OpenAI's older limit of 50 MB for a request, which other servers may share.
OPENAI_LIMITS = ImageLimits(total_bytes=35_000_000)


class ImagesTooLarge(SkillEvalError):
    """Some of a request's images are over the provider's limits, and cannot be scaled. Nothing was sent."""

    def __init__(self, message: str, images: Sequence[Image] = ()) -> None:
        super().__init__(message)
        self.images = images


def with_fitting_images(request: Request, limits: ImageLimits) -> Request:
    """The request with each image that is too large scaled down. It blocks.

    Raises:
        ImagesTooLarge: Pillow is not installed, or cannot read such an image.
    """
    images = [image for turn in request.turns for image in turn.images]
    side = limits.side_if_many if len(images) > _MANY_IMAGES else limits.side
    share = fair_share((len(image.data) for image in images), limits.total_bytes)
    most_bytes = min(share or limits.total_bytes, limits.bytes_each or limits.total_bytes)
    fitted: dict[int, Image] = {}
    too_large, reason = [], ""
    for image in images:
        try:
            fitted[id(image)] = scaled(image, most_bytes, side)
        except CannotScale as error:
            too_large.append(image)
            reason = str(error)
    if too_large:
        raise ImagesTooLarge(reason, too_large)
    turns = [evolve(turn, images=[fitted[id(image)] for image in turn.images]) for turn in request.turns]
    return evolve(request, turns=turns)
