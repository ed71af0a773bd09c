"""Usage: report.py SALES.csv FOLDER. Writes sales.xlsx and memo.docx into the folder."""

import csv
import sys
from pathlib import Path
from typing import NamedTuple

import docx
import xlsxwriter


class Sale(NamedTuple):
    item: str
    units: int
    price: float

    @property
    def revenue(self) -> float:
        return self.units * self.price


def write_workbook(sales: list[Sale], path: Path) -> None:
    with xlsxwriter.Workbook(path) as book:
        sheet, money = book.add_worksheet("Sales"), book.add_format({"num_format": "#,##0.00"})
        sheet.write_row("A1", ["Item", "Units", "Price", "Revenue"], book.add_format({"bold": True}))
        # Each formula is stored with its result, for programs that do not calculate.
        for row, sale in enumerate(sales, 2):
            sheet.write_row(f"A{row}", sale)
            sheet.write_formula(f"D{row}", f"=B{row}*C{row}", money, sale.revenue)
        last = len(sales) + 1
        sheet.write(f"A{last + 1}", "Total")
        sheet.write_formula(f"D{last + 1}", f"=SUM(D2:D{last})", money, sum(sale.revenue for sale in sales))


def write_memo(sales: list[Sale], path: Path) -> None:
    best = max(sales, key=lambda sale: sale.revenue)
    memo = docx.Document()
    memo.add_heading("Sales report")
    memo.add_paragraph(f"Total revenue was {sum(sale.revenue for sale in sales):,.2f}.")
    memo.add_paragraph(f"{best.item} earned the most, with {best.revenue:,.2f}.")
    memo.save(str(path))


if __name__ == "__main__":
    source, folder = map(Path, sys.argv[1:])
    with source.open(encoding="utf-8", newline="") as file:
        sales = [Sale(row["item"], int(row["units"]), float(row["price"])) for row in csv.DictReader(file)]
    folder.mkdir(parents=True, exist_ok=True)
    write_workbook(sales, folder / "sales.xlsx")
    write_memo(sales, folder / "memo.docx")
