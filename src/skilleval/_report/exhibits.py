"""How one text or file of a trial is shown, and how much of it."""

from __future__ import annotations

import codecs
import csv
import difflib
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from attrs import evolve, frozen

from skilleval._collect.output import Output
from skilleval._core.paths import is_under
from skilleval._documents import is_html, without_embedded_data
from skilleval._io.files import read_regular
from skilleval._io.media import image_type
from skilleval._io.text import decode, decode_if_text, encode, text_or_bytes
from skilleval._report.blocks import Table
from skilleval._report.embedded import LARGEST_DOWNLOAD, LARGEST_IMAGE, Embedded
from skilleval._report.graphs import sketch
from skilleval._report.prose import Allowance, disarmed, from_markdown, has_markup
from skilleval._report.wording import one_line, size

MOST_ROWS, MOST_COLUMNS, _MOST_METRICS = 200, 40, 48
_MOST_GROWTH = 12
_MOST_LINES_DIFFED = 4000

Kind = Literal[
    "none", "prose", "code", "markdown", "json", "table", "diff", "image", "html", "graph", "metrics", "document"
]


@frozen
class Exhibit:
    """One text or file, in the form in which the report shows it."""

    kind: Kind
    content: Any = ""
    source: str = ""
    """The text as it was written, where `content` is a rendering of it."""
    remark: str = ""
    """What is not shown, and why."""
    rest: str = ""
    """The end of a long Markdown text, which is not rendered."""
    pages: Sequence[int] = ()
    """The numbers of the images of a document's pages."""
    download: int | None = None
    """The number of the file among the page's downloads."""


def hint_for(path: str, declared: Iterable[Output]) -> str | None:
    """The `types` entry for a file. An exact name wins over any glob."""
    hints = [
        (pattern, kind, name)
        for output in declared
        if output.path and is_under(path, output.path)
        for pattern, kind in output.types.items()
        for name in (path, path.removeprefix(f"{output.path}/"), PurePosixPath(path).name)
    ]
    exact = (kind for pattern, kind, name in hints if pattern == name)
    return next(exact, None) or next((kind for pattern, kind, name in hints if fnmatchcase(name, pattern)), None)


def cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}\n[cut: {len(text) - longest:,} more characters]"


def of_text(text: str, longest: int, allowance: Allowance) -> Exhibit:
    """A reply or a message."""
    part = text[:longest]
    remark = f"Cut: the first {longest:,} of {len(text):,} characters are shown." if len(text) > longest else ""
    shown = _json(part) if part.lstrip().startswith(("{", "[")) else None
    return evolve(shown or _markdown(part, allowance), remark=remark)


def of_change(before: bytes, after: bytes, longest: int) -> Exhibit | None:
    """The diff of an edited text file. None for other files, and where a diff would be empty or take too long."""
    old, new = text_or_bytes(before), text_or_bytes(after)
    if isinstance(old, bytes) or isinstance(new, bytes) or "\0" in old + new:
        return None
    old_lines, new_lines = old.splitlines(), new.splitlines()
    if old_lines == new_lines or max(len(old_lines), len(new_lines)) > _MOST_LINES_DIFFED:
        return None
    diff = "\n".join(difflib.unified_diff(old_lines, new_lines, "input", "edited", lineterm=""))
    remark = f"Cut: the first {longest:,} of {len(diff):,} characters are shown." if len(diff) > longest else ""
    return Exhibit("diff", diff[:longest], remark=remark)


def of_file(
    path: Path, name: str, total: int, longest: int, hint: str | None, images: Embedded, allowance: Allowance
) -> Exhibit:
    """Reads no more of the file than will be shown."""
    head = read_regular(path, longest)
    suffix = PurePosixPath(name).suffix.lower()
    if media_type := image_type(head) or ("image/svg+xml" if suffix == ".svg" and b"<svg" in head else None):
        if total > LARGEST_IMAGE:
            return Exhibit("none", remark=f"Not shown: the image is larger than {size(LARGEST_IMAGE)}.")
        number = images.add(head if total <= longest else read_regular(path, LARGEST_IMAGE), media_type)
        if number is None:
            return Exhibit("none", remark=f"Not shown: the report holds at most {size(images.most_bytes)} of images.")
        return Exhibit("image", number, decode(head) if "svg" in media_type and total <= longest else "")
    if not head:
        return Exhibit("none", remark="The file is empty.")
    text = decode_if_text(head, truncated=total > longest)
    if text is None or _is_noise(head, text):
        return Exhibit("none", remark="Not shown: a binary file.")
    if is_html(name):
        return _html(decode(read_regular(path, LARGEST_DOWNLOAD), truncated=total > LARGEST_DOWNLOAD), longest)
    shown = _rendered(text, suffix, hint if total <= longest else None, allowance)
    if total > longest:
        return evolve(shown, remark=f"Cut: the first {size(longest)} of {size(total)} are shown. {shown.remark}")
    return shown


def _is_noise(head: bytes, text: str) -> bool:
    """Any bytes decode as Windows-1252. Real text in that encoding is mostly ASCII."""
    start = text[:400]
    if head.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return False
    is_utf8 = all(encode(line) in head for line in start.split("\n"))
    return not is_utf8 and sum(not "\t" <= character <= "~" for character in start) * 4 >= len(start)


def _html(source: str, longest: int) -> Exhibit:
    lean = without_embedded_data(source)
    remarks = [f"Cut: the first {longest:,} of {len(lean):,} characters are shown."] if len(lean) > longest else []
    if len(source) > longest and lean != source:
        remarks.append("Its embedded fonts and pictures are left out of the preview.")
    remarks.append("Scripts, links and remote content are switched off.")
    preview = source if len(source) <= longest else lean[:longest]
    return Exhibit("html", disarmed(preview), lean[:longest], " ".join(remarks))


def _rendered(text: str, suffix: str, hint: str | None, allowance: Allowance) -> Exhibit:
    if hint == "graph" and (drawn := sketch(text)):
        return Exhibit("graph", drawn, text, "A sketch of the nodes and edges alone.")
    if hint == "metrics" and (figures := _metrics(text)):
        more = f"Cut: the first {_MOST_METRICS} figures are shown." if len(figures) > _MOST_METRICS else ""
        return Exhibit("metrics", figures[:_MOST_METRICS], text, more)
    if suffix in (".md", ".markdown"):
        return _markdown(text, allowance)
    if suffix in (".diff", ".patch"):
        return Exhibit("diff", text)
    if suffix in (".json", ".jsonl"):
        return _json(text) or Exhibit("json", text)
    return (_table(text, suffix) if suffix in (".csv", ".tsv") else None) or Exhibit("code", text)


def _markdown(text: str, allowance: Allowance) -> Exhibit:
    if not has_markup(text):
        return Exhibit("prose", text)
    start = allowance.take(text)
    html = from_markdown(start)
    if not start or len(html) > 2000 + len(start) * _MOST_GROWTH:
        return Exhibit("code", text)
    return Exhibit("markdown", html, text, rest=text[len(start) :].lstrip("\n"))


def _json(text: str) -> Exhibit | None:
    try:
        data = json.loads(text)
        spread = text if "\n" in text.strip() or len(text) < 60 else json.dumps(data, indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return None
    return Exhibit("json", text) if spread == text or len(spread) > len(text) * 3 else Exhibit("json", spread, text)


def _table(text: str, suffix: str) -> Exhibit | None:
    delimiter = "\t" if suffix == ".tsv" else max(",;\t", key=text.partition("\n")[0].count)
    try:
        rows = list(islice(filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)), MOST_ROWS + 2))
    except csv.Error:
        return None
    if len(rows) < 2:
        return None
    columns = max(map(len, rows))
    is_cut = len(rows) > MOST_ROWS + 1 or columns > MOST_COLUMNS
    header, *body = (row[:MOST_COLUMNS] for row in rows[: MOST_ROWS + 1])
    remark = f"Cut: at most {MOST_ROWS} rows and {MOST_COLUMNS} columns are shown." if is_cut else ""
    return Exhibit("table", Table(header, body), text, remark)


def _metrics(text: str) -> list[tuple[str, str]]:
    """From a JSON object, or from lines of "name: value"."""
    try:
        data = json.loads(text)
        return list(islice(_flattened(data, ""), _MOST_METRICS + 1)) if isinstance(data, dict) else []
    except (ValueError, RecursionError):
        pairs = [line.partition(": ") for line in text.splitlines() if line.strip()]
        is_flat = all(value and not name.startswith((" ", "{")) for name, _, value in pairs)
        return [(one_line(name, 60), one_line(value, 40)) for name, _, value in pairs] if is_flat else []


def _flattened(data: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in data.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield one_line(prefix + name, 60), one_line(f"{value:.6g}" if isinstance(value, float) else shown, 40)
