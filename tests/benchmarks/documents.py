"""The time and the peak memory to read a large workbook. Linux only: python -m tests.benchmarks.documents"""

import subprocess
import sys
import tempfile
from pathlib import Path

import xlsxwriter

ROWS = 100_000
READ = """
import resource, sys, time
from pathlib import Path
from skilleval._documents import read_text, searchable_text
content = Path(sys.argv[1]).read_bytes()
texts = read_text(content, "a.xlsx"), searchable_text(content, "a.xlsx")
peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
child = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{time.process_time():.0f} s, {int(peak.split()[1]) // 1024} MB.", end=" ")
print(f"LibreOffice: {child.ru_utime:.0f} s, {child.ru_maxrss // 1024} MB.")
"""


def write(path, *, with_results):
    with xlsxwriter.Workbook(path) as book:
        sheet, money = book.add_worksheet(), book.add_format({"num_format": "$#,##0.00"})
        for row in range(ROWS):
            sheet.write_row(row, 0, [f"order-{row}", f"customer {row % 5000}", "Sencha", row % 9 + 1, row, row * 7])
            sheet.write_row(row, 6, [row / 7 + 1, 4.2, 0.5], money)
            result = (row % 9 + 1) * 4.2 if with_results else 0
            sheet.write_formula(row, 9, f"=D{row + 1}*H{row + 1}", money, result)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for with_results in (True, False):
            write(Path(folder, "a.xlsx"), with_results=with_results)
            print(f"{ROWS:,} rows of 10 cells, {'with' if with_results else 'without'} results:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", READ, str(Path(folder, "a.xlsx"))], check=True)
