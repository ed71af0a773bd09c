"""How a Word, Excel, PowerPoint or PDF file is shown."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from itertools import groupby

from skilleval import _documents
from skilleval._documents import Damaged, Unreadable
from skilleval._report.blocks import Block, Heading, Line, Table
from skilleval._report.embedded import Embedded
from skilleval._report.exhibits import MOST_COLUMNS, MOST_ROWS, Exhibit

MOST_PAGES = 4
# Both take time: a PDF a part of a second, and a workbook some seconds.
MOST_DRAWN, MOST_CALCULATED = 100, 20
_LARGEST_CALCULATED = 200_000
_ROOM_PER_CELL = 10


class OfficeFiles:
    """Shows the documents of one page."""

    def __init__(self, images: Embedded) -> None:
        self._images = images
        self._drawn: set[bytes] = set()
        self._calculated: set[bytes] = set()

    def show(self, content: bytes, name: str, longest: int) -> Exhibit:
        """Raises Damaged or Unreadable."""
        digest = hashlib.sha256(content).digest()
        is_small = len(content) <= _LARGEST_CALCULATED
        # One more row than is shown, to know that there are more.
        lines = _documents.read_lines(content, name, calculate=False, most_rows=None if is_small else MOST_ROWS + 1)
        if is_small and _documents.NEVER_CALCULATED in lines and _admit(self._calculated, digest, MOST_CALCULATED):
            lines = _documents.read_lines(content, name)
        kept, is_cut = _within(lines, longest)
        remarks = ["Cut: only the start of the text, or of a sheet or table, is shown."] if is_cut else []
        pages: list[int] = []
        if content.startswith(b"%PDF-"):
            pages, remark = self._pages(content, name, digest)
            remarks.append(remark)
        if not kept:
            remarks.append("The document has no text.")
        return Exhibit("document", list(_blocks(kept)), remark=" ".join(filter(None, remarks)), pages=pages)

    def _pages(self, content: bytes, name: str, digest: bytes) -> tuple[list[int], str]:
        if not _admit(self._drawn, digest, MOST_DRAWN):
            return [], f"Not shown: its pages. The report draws those of {MOST_DRAWN} PDFs."
        try:
            images, total = _documents.page_images(content, name, MOST_PAGES)
        except (Damaged, Unreadable) as error:
            return [], f"Not shown: its pages. {error}"
        numbers = []
        for image in images:
            number = self._images.add(image, "image/png")
            if number is None:
                break
            numbers.append(number)
        return numbers, f"Cut: {len(numbers)} of {total:,} pages are drawn." if len(numbers) < total else ""


def _admit(admitted: set[bytes], digest: bytes, most: int) -> bool:
    if len(admitted) < most:
        admitted.add(digest)
    return digest in admitted


def _within(lines: Sequence[_documents.Line], room: int) -> tuple[list[_documents.Line], bool]:
    """The lines that fit, and whether anything was left out."""
    kept: list[_documents.Line] = []
    rows, is_cut = 0, False
    for line in lines:
        is_row = line.kind in ("row", "sheet row")
        rows = rows + 1 if is_row else 0
        if rows > MOST_ROWS:
            is_cut = True
            continue
        if len(line.shown) > room:
            return [*kept, line._replace(shown=line.shown[: max(room, 0)])] if not is_row else kept, True
        kept.append(line)
        room -= len(line.shown) + _ROOM_PER_CELL * len(line.cells)
    return kept, is_cut


def _blocks(lines: Sequence[_documents.Line]) -> Iterator[Block]:
    for kind, group in groupby(lines, key=lambda line: line.kind):
        if kind == "section":
            yield from (Heading(line.shown) for line in group)
        elif kind == "text":
            for line in group:
                is_heading = line.shown.startswith("#") and not line.words.startswith("#")
                yield Line(line.shown.lstrip("# ") if is_heading else line.text, strong=is_heading)
        else:
            rows = [line.cells for line in group]
            header, *body = _sheet(rows) if kind == "sheet row" else rows
            yield Table(header[: MOST_COLUMNS + 1], [row[: MOST_COLUMNS + 1] for row in body])
            if max(map(len, [header, *body])) > MOST_COLUMNS + 1:
                yield Line("Cut: the other columns are not shown.", "unsure")


def _sheet(rows: list[list[str]]) -> list[list[str]]:
    """A grid with column letters on top and row numbers on the left. Empty rows and columns are left out."""
    grid: dict[str, dict[str, str]] = {}
    for cells in rows:
        for cell in cells:
            address, _, text = cell.partition(": ")
            column = address.rstrip("0123456789")
            grid.setdefault(address[len(column) :], {})[column] = text
    used = {column for cells in grid.values() for column in cells}
    columns = sorted(used, key=lambda column: (len(column), column))[: MOST_COLUMNS + 1]
    return [
        ["", *columns],
        *([number, *(cells.get(column, "") for column in columns)] for number, cells in grid.items()),
    ]
