"""A summary, before it is drawn as text, HTML or Markdown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from attrs import frozen

Tone: TypeAlias = Literal["good", "bad", "unsure", "plain"]


@frozen
class Line:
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


Block: TypeAlias = Line | Table | Bullets
Summary: TypeAlias = Sequence[Sequence[Block]]
"""Paragraphs of blocks."""


def cell_text(cell: str | Line) -> str:
    return cell if isinstance(cell, str) else cell.text
