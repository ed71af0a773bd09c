"""Reads an Excel file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from functools import cached_property, lru_cache
from itertools import islice

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from skilleval._documents import libreoffice
from skilleval._documents.cells import Cell, Sheet, Value, Workbook, rich_text
from skilleval._documents.content import CELL_SEPARATOR, NEVER_CALCULATED, Line, join, label, plain, section
from skilleval._documents.drawings import read_drawing
from skilleval._documents.errors import Unreadable
from skilleval._documents.formulas import can_be_calculated, normal_formula
from skilleval._documents.number_formats import show_date, show_number
from skilleval._documents.package import Package

# A font, a size, a colour, a position, or a field such as the page number.
_MARGIN_CODE = re.compile(r'&(?:"[^"]*"|\d+|K[0-9A-Fa-f+-]{6}|.)')
_ZERO = Value("0", is_number=True)


def read_excel(package: Package, *, calculate: bool, most_rows: int | None) -> Iterator[Line]:
    """With `calculate`, LibreOffice gives the results that the file does not hold."""
    return _Reader(Workbook(package), calculate=calculate).lines(most_rows)


def calculable(workbook: Workbook) -> bool:
    """False if any formula cannot be calculated here. Its wrong result would spread to the cells that use it."""
    formulas = (cell.formula for sheet in workbook.sheets for row in workbook.rows(sheet) for cell in row)
    named = (formula for _, formula in workbook.names)
    return all(map(can_be_calculated, named)) and all(map(can_be_calculated, filter(None, formulas)))


class _Reader:
    def __init__(self, workbook: Workbook, *, calculate: bool) -> None:
        self._workbook = workbook
        self._calculate = calculate
        self._has_uncalculated = False
        self._notes: list[Line] = []
        self._why_uncalculated = "Install LibreOffice, which calculates most."

    def lines(self, most_rows: int | None) -> Iterator[Line]:
        for index, sheet in enumerate(self._workbook.sheets):
            yield section(f'Sheet "{sheet.name}"' + (" (hidden)" if sheet.is_hidden else ""), sheet.name)
            for cells in islice(self._workbook.rows(sheet), most_rows):
                yield self._row(index, cells)
            yield from _margins(self._workbook.margins.get(sheet.part, []))
            yield from _comments_and_drawings(self._workbook.package, sheet)
        for name, formula in self._workbook.names:
            if not name.startswith("_xl"):
                yield Line(f"[name] {name}: ={formula}", f"{name}\t={formula}", f"{name}: ={normal_formula(formula)}")
        if self._has_uncalculated:
            yield NEVER_CALCULATED
            yield Line("", unread=f"has formulas that were never calculated. {self._why_uncalculated}")
        yield from self._notes

    @cached_property
    def _results(self) -> dict[tuple[int, str], Value | None]:
        """(Sheet index, address) -> the result of its formula, from LibreOffice."""
        if not self._calculate:
            return {}
        if not calculable(self._workbook):
            self._why_uncalculated = "It uses outside data or recent Excel functions, so it was not calculated here."
            self._notes.append(Line(f"({self._why_uncalculated})"))
            return {}
        package = self._workbook.package
        try:
            saved = Workbook(Package(libreoffice.convert(package, "Excel file", "xlsx"), package.name))
        except Unreadable as error:
            self._why_uncalculated = str(error)
            self._notes.append(Line(f"({error})"))
            return {}
        self._notes.append(Line("(LibreOffice calculated the formulas that had no stored result, or a doubtful 0.)"))
        rows = ((index, row) for index, sheet in enumerate(saved.sheets) for row in saved.rows(sheet))
        return {(index, cell.address): cell.value for index, row in rows for cell in row if cell.formula}

    @cached_property
    def _is_mostly_zeros(self) -> bool:
        rows = (row for sheet in self._workbook.sheets for row in self._workbook.rows(sheet))
        is_zero = Counter(cell.value == _ZERO for row in rows for cell in row if cell.formula)
        return is_zero[True] >= is_zero[False]

    def _value(self, sheet_index: int, cell: Cell) -> Value | None:
        # When LibreOffice converts a file, it keeps XlsxWriter's placeholder zeros and drops the request to calculate.
        is_doubtful = cell.formula and cell.value == _ZERO and self._workbook.is_from_libreoffice
        if cell.value and not is_doubtful:
            return cell.value
        if self._results:
            return self._results.get((sheet_index, cell.address))
        return cell.value if is_doubtful and not self._is_mostly_zeros else None

    def _row(self, sheet_index: int, cells: list[Cell]) -> Line:
        shown, displayed, underlying, compared = [], [], [], []
        for cell in cells:
            value = self._value(sheet_index, cell)
            stored, display = self._spellings(value, cell.number_format) if value else ("", "")
            text = stored if display == stored else f'{stored} (shown as "{display}")'
            if cell.formula:
                self._has_uncalculated |= value is None
                text = f"{cell.formula} -> {text or '(empty)'}" if value else f"{cell.formula} (never calculated)"
                underlying.append(cell.formula)
                compared.append(f"{cell.address}: {normal_formula(cell.formula)}")
            else:
                is_text = value is not None and not value.is_number
                compared.append(f'{cell.address}: "{stored}"' if is_text else f"{cell.address}: {stored}")
            shown.append(f"{cell.address}: {text.replace(CELL_SEPARATOR, ' ')}")
            displayed.append(display)
            if stored not in display:
                underlying.append(stored)
        words = "\t".join(displayed) + ("\n" + "\t".join(underlying) if underlying else "")
        return Line(CELL_SEPARATOR.join(shown), words, CELL_SEPARATOR.join(compared), "sheet row")

    def _spellings(self, value: Value, code: str) -> tuple[str, str]:
        """The value as it is stored, and as it is displayed. A date is stored in ISO form."""
        if not value.is_number or code == "General":
            return value.text, value.text
        if not _is_date(code):
            return value.text, show_number(value.text, code) or value.text
        with suppress(ValueError, OverflowError):
            moment = from_excel(float(value.text), MAC_EPOCH if self._workbook.counts_from_1904 else WINDOWS_EPOCH)
            if isinstance(moment, time):
                return moment.isoformat(), show_date(datetime.combine(date(1900, 1, 1), moment), code)
            if isinstance(moment, datetime):
                return str(moment).removesuffix(" 00:00:00"), show_date(moment, code)
        return value.text, value.text


@lru_cache(256)
def _is_date(code: str) -> bool:
    return is_date_format(re.sub(r"\\.", "", code)) and not is_timedelta_format(code)


def _margins(margins: list[str]) -> Iterator[Line]:
    for margin in dict.fromkeys(margins):
        text = _MARGIN_CODE.sub(
            lambda code: {"&&": "&", "&L": " ", "&C": " ", "&R": " "}.get(code[0], ""), margin
        ).strip()
        # LibreOffice gives every sheet the footer "Page &P".
        if text not in ("", "Page"):
            yield join([label("[header or footer] "), plain(text)])


def _comments_and_drawings(package: Package, sheet: Sheet) -> Iterator[Line]:
    for part in package.related(sheet.part, "comments"):
        for comment in sorted(package.xml(part).iter("{*}comment"), key=lambda comment: comment.get("ref", "")):
            text = "".join(map(rich_text, comment.iterfind("{*}text")))
            yield join([label(f"[comment on {comment.get('ref')}] "), plain(text)])
    for part in package.related(sheet.part, "drawing"):
        # Programs store the drawings of a sheet in different orders.
        drawings = [list(read_drawing(package, part, anchor)) for anchor in package.xml(part)]
        for drawing in sorted(drawings, key=lambda lines: [line.compared for line in lines]):
            yield from drawing
