"""Streams the cells of a workbook, each with its formula and its stored value. openpyxl gives only one of the two."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from openpyxl.formula.translate import Translator
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.utils.escape import unescape

from skilleval._documents.package import Element, Package, attribute, tag


class Value(NamedTuple):
    """The value that a workbook has stored for a cell."""

    text: str
    is_number: bool = False


class Cell(NamedTuple):
    """One cell of a sheet, with its formula and its stored value."""

    address: str
    formula: str
    value: Value | None
    """None for a formula that was never calculated."""
    number_format: str


class Sheet(NamedTuple):
    """One sheet of a workbook, and the part of the file that holds it."""

    name: str
    part: str
    is_hidden: bool


class Workbook:
    """The sheets of an Excel file, and the tables that their cells refer to."""

    def __init__(self, package: Package) -> None:
        self.package = package
        part, root = package.main_part("workbook")
        links = package.links(part)
        self.sheets = [
            Sheet(
                sheet.get("name", ""), links[attribute(sheet, "id")].target, sheet.get("state", "visible") != "visible"
            )
            for sheet in root.iterfind("{*}sheets/{*}sheet")
        ]
        self.names = sorted((name.get("name", ""), name.text or "") for name in root.iter("{*}definedName"))
        self.counts_from_1904 = _is_set(root.find("{*}workbookPr"), "date1904")
        # XlsxWriter stores 0 as the result of every formula, and asks the next program to calculate them.
        self._zero_is_a_placeholder = _is_set(root.find("{*}calcPr"), "fullCalcOnLoad")
        self.is_from_libreoffice = root.find("{*}fileVersion[@appName='Calc']") is not None
        tables = package.related(part, "sharedStrings")
        self._strings = [rich_text(item) for table in tables for item in package.stream(table, "si")]
        styles = package.related(part, "styles")
        # Sheet part -> its printed headers and footers. `rows` fills it in, because they follow the last row.
        self.margins: dict[str, list[str]] = {}
        self._formats = _number_formats(package.xml(styles[0])) if styles else {}

    def rows(self, sheet: Sheet) -> Iterator[list[Cell]]:
        """The cells that are not empty, row by row."""
        shared: dict[str, Translator] = {}
        number = 0
        for row in self.package.stream(sheet.part, "row", "headerFooter"):
            if tag(row) == "headerFooter":
                self.margins[sheet.part] = [margin.text or "" for margin in row]
                continue
            number = int(float(row.get("r") or number + 1))
            cells, address = [], ""
            for element in row.iterchildren("{*}c"):
                address = element.get("r") or _next_address(address, number)
                cell = self._cell(element, address, shared)
                if cell.formula or (cell.value and cell.value.text):
                    cells.append(cell)
            if cells:
                yield cells

    def _cell(self, element: Element, address: str, shared: dict[str, Translator]) -> Cell:
        formula, stored, kind = "", None, element.get("t", "n")
        for child in element:
            name = tag(child)
            if name == "v":
                stored = child.text or ""
            elif name == "is":
                stored = rich_text(child)
            elif name == "f":
                formula = _formula(child, address, shared)
        value: Value | None
        if stored is None or (not stored and kind != "str"):
            value = None
        elif kind == "n":
            is_placeholder = formula and stored == "0" and self._zero_is_a_placeholder
            value = None if is_placeholder else Value(f"{float(stored):.15g}", is_number=True)
        elif kind == "b":
            value = Value("TRUE" if stored in ("1", "true") else "FALSE")
        else:
            value = Value(self._strings[int(stored)] if kind == "s" else stored)
        # LibreOffice saves a typed TRUE as a formula.
        if formula in ("=TRUE()", "=FALSE()"):
            formula, value = "", Value(formula[1:-2])
        return Cell(address, formula, value, self._formats.get(element.get("s", "0"), "General"))


def rich_text(element: Element) -> str:
    """The text of a string that may be in several runs, without its pronunciation guide."""
    runs = [child if tag(child) == "t" else child.find("{*}t") for child in element.iterchildren("{*}t", "{*}r")]
    return unescape("".join(run.text or "" for run in runs if run is not None))


def _formula(element: Element, address: str, shared: dict[str, Translator]) -> str:
    formula = f"={element.text or ''}"
    if element.get("t") == "shared":
        group = element.get("si", "")
        if not element.text:
            return str(shared[group].translate_formula(address))
        shared[group] = Translator(formula, address)
    return formula


def _next_address(previous: str, row: int) -> str:
    return f"{get_column_letter(coordinate_to_tuple(previous)[1] + 1 if previous else 1)}{row}"


def _is_set(element: Element | None, name: str) -> bool:
    return element is not None and element.get(name) in ("1", "true")


def _number_formats(styles: Element) -> dict[str, str]:
    """Style index -> format code."""
    # Format 14 is the reader's short date.
    codes = {str(number): code for number, code in BUILTIN_FORMATS.items()} | {"14": "m/d/yyyy"}
    codes["44"] = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'  # openpyxl's copy lacks the ";".
    codes |= {
        number_format.get("numFmtId", ""): number_format.get("formatCode", "")
        for number_format in styles.iterfind("{*}numFmts/*")
    }
    ids = (style.get("numFmtId", "0") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(index): codes.get(number) or "General" for index, number in enumerate(ids)}
