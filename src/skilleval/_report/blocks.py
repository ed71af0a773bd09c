"""A summary, before it is drawn as text, HTML or Markdown.

Any object whose `_summary()` gives these blocks has every view. All text in a block is plain text, never markup.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from attrs import frozen

Tone: TypeAlias = Literal["good", "bad", "unsure", "plain"]


@frozen
class Heading:
    """One that starts a summary is its title."""

    text: str


@frozen
class Line:
    """A sentence, or a table's cell. The tone only colours it, so the words must carry the meaning too."""

    text: str
    tone: Tone = "plain"
    strong: bool = False


@frozen
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Line]]


@frozen
class Bullets:
    items: Sequence[str]


@frozen
class Diff:
    """A unified diff."""

    text: str


@frozen
class Passage:
    """Preformatted text, with a label that says why it is good, bad or unsure."""

    text: str
    tone: Tone = "plain"
    label: str = ""


Block: TypeAlias = Heading | Line | Table | Bullets | Diff | Passage
Summary: TypeAlias = Sequence[Block | Sequence[Block]]
"""Paragraphs, each of one block or several."""


def paragraphs(summary: Summary) -> list[list[Block]]:
    """The summary without the blocks that have nothing to show."""
    grouped = (part if isinstance(part, Sequence) else [part] for part in summary)
    return [kept for group in grouped if (kept := [block for block in group if _has_content(block)])]


def _has_content(block: Block) -> bool:
    if isinstance(block, Table):
        return bool(block.rows)
    if isinstance(block, Bullets):
        return bool(block.items)
    return bool(block.text or (isinstance(block, Passage) and block.label))


def cell_text(cell: str | Line) -> str:
    return cell if isinstance(cell, str) else cell.text
