"""What every reader gives: a document as lines, each in three forms."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from attrs import frozen

from skilleval._documents.errors import past_limit

MAX_CHARACTERS = 100_000_000

# XML cannot hold this character. One string for a row takes far less memory than one for each cell.
CELL_SEPARATOR = "\x1f"

Kind = Literal["section", "text", "row", "sheet row"]


class Line(NamedTuple):
    """A paragraph, a row of a table or a sheet, or the title of a section such as a slide."""

    shown: str
    """For a reader, with our labels."""
    words: str = ""
    """For a search: only what the document itself says."""
    compared: str = ""
    """For a golden: without what changes when another program saves the file."""
    kind: Kind = "text"
    unread: str = ""
    """What the document holds here that a search cannot see. It follows the file's name in a sentence."""

    @property
    def cells(self) -> list[str]:
        """The cells of a row. In a sheet row, each starts with its address, as in "B2: 4.2"."""
        return self.shown.split(CELL_SEPARATOR)

    @property
    def text(self) -> str:
        if self.kind == "section":
            return f"\n[{self.shown}]"
        joined = self.shown.replace(CELL_SEPARATOR, " | ")
        return f"| {joined} |" if self.kind == "row" else joined


@frozen
class Document:
    """The content of an office file or a PDF."""

    lines: Sequence[Line]
    size: int
    """The number of characters in all forms of all lines."""
    has_uncalculated: bool
    unread: Sequence[str]


NEVER_CALCULATED = Line("(Some formulas were never calculated, so their results are not known.)")

NUMBERED = "[numbered] "
"""Starts an item of a numbered list."""


def gather(lines: Iterable[Line], name: str) -> Document:
    """Raises Unreadable as soon as there is too much text. A small file can repeat one long string many times."""
    kept, size = [], 0
    for line in lines:
        size += len(line.shown) + len(line.words) + len(line.compared)
        if size > MAX_CHARACTERS:
            raise past_limit(name, f"{MAX_CHARACTERS:,} characters of extracted text")
        if line.shown or line.compared or line.unread:
            kept.append(line)
    unread = [line.unread for line in kept if line.unread]
    return Document(kept, size, any(line is NEVER_CALCULATED for line in kept), unread)


def plain(text: str) -> Line:
    return Line(text, text, text)


def label(text: str) -> Line:
    """Words of ours, which a search does not find."""
    return Line(text, "", text)


def section(title: str, words: str = "") -> Line:
    return Line(title, words, title, "section")


def picture(data: bytes, description: str = "") -> Line:
    shown = f"[picture: {description}]" if description else "[picture]"
    return Line(shown, "", f"[picture {hashlib.sha256(data).hexdigest()[:12]}]")


def join(parts: Iterable[Line], separator: str = "") -> Line:
    kept = [part for part in parts if part.shown]
    shown = separator.join(part.shown.replace(CELL_SEPARATOR, " | ") for part in kept)
    words = separator.join(part.words for part in kept if part.words)
    return Line(shown, words, separator.join(part.compared for part in kept if part.compared))


def row(cells: Sequence[Line]) -> Line:
    shown = CELL_SEPARATOR.join(cell.shown.replace("\n", " ") for cell in cells)
    return Line(shown, "\t".join(cell.words for cell in cells), " | ".join(cell.compared for cell in cells), "row")


def titled(title: str, lines: Iterable[Line]) -> list[Line]:
    """A section, or nothing if it would be empty."""
    kept = [line for line in lines if line.shown.strip()]
    return [section(title), *kept] if kept else []
