"""CSV that a spreadsheet shows and never runs."""

from __future__ import annotations

import io
import json
import re
from csv import QUOTE_NONNUMERIC, writer
from pathlib import Path

from skilleval._core.display import Displayed
from skilleval._core.logs import shorten
from skilleval._io.files import StrPath
from skilleval._io.json_data import to_jsonable
from skilleval.export._writing import expect, printable, write

# A spreadsheet that splits on semicolons or tabs does not see our quotes, so a cell can start inside a text too.
_FORMULA = re.compile('(^|[;\t\r\n])(?=(?:[^\\S\t\r\n]|")*+[-+=@\uff0b\uff0d\uff1d\uff20])')
# Excel holds 32,767 characters in a cell, and spills the rest into new rows.
_LONGEST_CELL = 16_000


def csv(result: Displayed, path: StrPath) -> Path:
    """Writes the `to_records()` of a result as a CSV file. Text that looks like a formula gets an apostrophe first.

    The file is UTF-8, with the mark that Excel needs. An unknown value is an empty cell. The apostrophe goes before
    `=`, `+`, `-` or `@` at the start of a text, and after a semicolon, tab or line break in it. Numbers stay as they
    are. Text of more than 16,000 characters is cut in the middle.

    Args:
        result: A run, a comparison or another result.
        path: The file to write.

    Returns:
        The path of the file.

    Raises:
        ConfigError: `result` is not a result, or the file cannot be written.
    """
    expect(result, Displayed, "a Run, a Comparison, or another result that has to_records()")
    records = result.to_records()
    columns = list({name: None for record in records for name in record})
    text = io.StringIO()
    table = writer(text, quoting=QUOTE_NONNUMERIC)
    table.writerow(map(_cell, columns))
    table.writerows([_cell(record.get(name)) for name in columns] for record in records)
    # Without the byte order mark, Excel reads the locale's encoding.
    return write(path, text.getvalue().encode("utf-8-sig"))


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    data = to_jsonable(value)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return _FORMULA.sub(r"\1'", shorten(printable(text), _LONGEST_CELL))
