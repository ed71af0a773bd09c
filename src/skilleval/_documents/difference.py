"""Compares two documents by what they hold."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from skilleval._documents.content import CELL_SEPARATOR
from skilleval._documents.errors import Damaged, Unreadable
from skilleval._documents.reader import read_document

_SHOWN_CHARACTERS = 160


def content_difference(expected: bytes, actual: bytes, name: str) -> str | None:
    """The first difference between two office files or PDFs, or None if their content is the same.

    Content is text, values, formulas, chart data and pictures. It is not styles, dates of saving or stored results.

    Raises:
        Damaged: `actual` is damaged.
        Unreadable: One of them cannot be read, or `expected` is damaged, which is not the agent's doing.
    """
    if expected == actual:
        return None
    try:
        wanted = list(_items(expected, name))
    except Damaged as error:
        raise Unreadable(f"The expected file is damaged. {error}") from error
    for (place, want), (other_place, got) in zip_longest(wanted, _items(actual, name), fillvalue=("", "")):
        if want != got:
            first = next(index for index, (one, other) in enumerate(zip_longest(want, got)) if one != other)
            start = max(0, first - _SHOWN_CHARACTERS // 2)
            where = f"{place or other_place}: " if place or other_place else ""
            return f"{where}expected {_excerpt(want, start)}, but found {_excerpt(got, start)}"
    return None


def _items(content: bytes, name: str) -> Iterator[tuple[str, str]]:
    """Each paragraph or cell, with the section that it is in."""
    place = ""
    for line in read_document(content, name, calculate=False).lines:
        if line.kind == "section":
            place = line.compared
        if line.kind == "sheet row":
            yield from ((place, cell) for cell in line.compared.split(CELL_SEPARATOR))
        elif line.compared.strip():
            yield place, " ".join(line.compared.split())


def _excerpt(text: str, start: int) -> str:
    end = start + _SHOWN_CHARACTERS
    return f"`{'...' if start else ''}{text[start:end]}{'...' if len(text) > end else ''}`" if text else "nothing more"
