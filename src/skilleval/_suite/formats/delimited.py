"""CSV and TSV text as rows of cells.

The csv module is not used: its limit on a cell's size is process-wide, and it cannot say where an open quote began.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from skilleval._parsing.document import Unreadable


class Row(NamedTuple):
    line: int
    cells: list[str]


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that are not empty, with each cell trimmed."""
    mark = re.escape(separator)
    quoted = re.compile(rf' *+"((?:[^"]++|"")*+)" *+(?={mark}|\n|\Z)')
    bare = re.compile(rf"[^{mark}\n]*")
    at, line = 0, 1
    while at < len(text):
        row = Row(line, [])
        while True:
            match = quoted.match(text, at) or bare.match(text, at)
            assert match is not None
            cell = match[1].replace('""', '"') if match.re is quoted else match[0]
            # Programs that write tabs often quote nothing, so there a cell may well begin with a quote.
            if match.re is bare and separator != "\t" and cell.lstrip().startswith('"'):
                raise Unreadable(
                    'a quoted cell does not end at its closing quote. Close it, and write a quote inside it as "".',
                    line,
                )
            row.cells.append(cell.strip())
            line += cell.count("\n")
            at = match.end() + 1
            if text[at - 1 : at] != separator:
                break
        line += 1
        if any(row.cells):
            yield row
