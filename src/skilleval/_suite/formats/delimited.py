"""CSV and TSV text as rows of cells, each row with its line number."""

from __future__ import annotations

import csv
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from skilleval._parsing.document import ParseError

_MAX_CELL_LENGTH = 2**31 - 1
_LIMIT_LOCK = threading.Lock()


class Row(NamedTuple):
    """One row of a table, and the line on which it starts."""

    line: int
    cells: list[str]


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that are not empty, with each cell trimmed. Raises ParseError at a badly quoted cell."""
    lines = text.split("\n")
    start = 0
    while start < len(lines):
        try:
            cells, line_count = _read_row(lines, start, separator)
        except csv.Error:
            if separator != "\t":
                fix = 'Close it, and write a quote inside it as "".'
                raise ParseError(f"a quoted cell does not end at its closing quote. {fix}", start + 1) from None
            # Programs that write tabs often quote nothing, so there a cell may begin with a quote.
            cells, line_count = [_unquote(cell) for cell in lines[start].split("\t")], 1
        row = Row(start + 1, [cell.strip() for cell in cells])
        start += line_count
        if any(row.cells):
            yield row


def _read_row(lines: list[str], start: int, separator: str) -> tuple[list[str], int]:
    """The cells of the row that begins at `lines[start]`, and the number of lines that it takes."""

    def remaining_lines() -> Iterable[str]:
        return (lines[index] + "\n" for index in range(start, len(lines)))

    # Only strict mode notices a missing quote. It also refuses spaces after a closing quote, which people do type,
    # so it checks a copy without them.
    padding = re.compile(rf'" +(?={re.escape(separator)}|\n)')
    unpadded = (padding.sub('"', line) for line in remaining_lines())
    reader = csv.reader(remaining_lines(), delimiter=separator, skipinitialspace=True)
    with _long_cells_allowed():
        next(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
        return next(reader), reader.line_num


def _unquote(cell: str) -> str:
    """The content of a correctly quoted cell. Any other cell is returned as it is."""
    try:
        cells, _ = _read_row([cell], 0, "\t")
    except csv.Error:
        return cell
    return "".join(cells)


@contextmanager
def _long_cells_allowed() -> Iterator[None]:
    """Lifts the csv module's limit on a cell's length. The limit is process-wide, so it is then put back."""
    with _LIMIT_LOCK:
        previous = csv.field_size_limit(_MAX_CELL_LENGTH)
        try:
            yield
        finally:
            csv.field_size_limit(previous)
