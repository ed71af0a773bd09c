"""The pieces that a model judge's evidence is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TypeAlias

from attrs import define, field

from skilleval._core.chat import Image

Span: TypeAlias = tuple[int, int]
"""The start and the end of a piece of text."""

_LONGEST_KEPT_IN_MEMORY = 1_000_000


class Rank(IntEnum):
    """What gets room first."""

    WORK = 0
    SUPPORT = 1
    """Inputs, the results of tools, and the whole text of a file whose diff is shown."""
    OTHER = 2
    """Files outside the declared outputs."""
    GENERATED = 3
    """Build output, caches and dependencies."""
    PROJECT = 4
    """Unchanged files that every case gets. They are shown only if all of them fit."""


class Unavailable(Exception):
    """A part cannot be shown. The message says why, in words that a judge and a user can both read."""


@define(eq=False)
class Part:
    """One piece of evidence. This class alone stands for something that was never kept."""

    label: str
    rank: Rank = field(default=Rank.WORK, kw_only=True)
    path: str | None = field(default=None, kw_only=True)
    """The agent's file that it comes from."""
    lost: str = field(default="", kw_only=True)
    """Why some or all of it can be neither shown nor fetched."""
    turn: int = field(default=0, kw_only=True)
    """Among parts of one rank, a lower turn gets room first."""


@define(eq=False)
class TextPart(Part):
    """Text that is read only when it is needed. `load` may raise Unavailable."""

    load: Callable[[], str]
    _text: str | None = field(default=None, init=False)

    def text(self) -> str:
        """Empty when it cannot be read, and then `lost` says why."""
        if self._text is not None:
            return self._text
        try:
            text = self.load()
        except Unavailable as error:
            text, self.lost = "", str(error)
        if len(text) <= _LONGEST_KEPT_IN_MEMORY:
            self._text = text
        return text


@define(eq=False)
class CallsPart(TextPart):
    """The tool calls. When they do not fit, each is cut by itself so that all are still listed."""

    calls: Sequence[tuple[Span, Span]]
    """Where each call and its result are in the text."""


@define(eq=False)
class PicturePart(Part):
    """An image file, or the pages of a document."""

    draw: Callable[[int], tuple[Sequence[Image], int]]
    """Gives the first so many pictures, and the number of all. It may raise Unavailable."""
    is_document: bool = field(default=False, kw_only=True)
    on_request: bool = field(default=False, kw_only=True)
    """Whether it is drawn only when the judge asks."""
    count: int | None = field(default=None, init=False)
    """None until it has been drawn."""

    def pictures(self, most: int) -> Sequence[Image]:
        """Empty when it cannot be drawn, and then `lost` says why."""
        try:
            images, self.count = self.draw(most)
        except Unavailable as error:
            images, self.count, self.lost = (), 0, str(error)
        return images


def text_part(label: str, text: str, rank: Rank = Rank.WORK) -> TextPart:
    return TextPart(label, lambda: text, rank=rank)
