"""Cases in a CSV, TSV or JSON Lines file: one to a row, with the keys of evals.json as columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skilleval._core.wording import pluralize
from skilleval._io.fences import strip_fence
from skilleval._parsing.document import Findings, Node, ParseError, Value
from skilleval._parsing.parse_json import parse_json
from skilleval._suite.config import Config
from skilleval._suite.formats.delimited import Row, split_rows
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.entries import Entry, look_like_cases, was_meant_as_suite
from skilleval._suite.formats.loose.keys import spelled
from skilleval._suite.formats.loose.suite import read_suite

_DELIMITED = (".csv", ".tsv", ".tab")
_JSON_LINES = (".jsonl", ".ndjson")
_TWO_JSON_LINES = re.compile(r'\s*+\{ *"[^\n]*\}[ \t]*\n\s*+\{')
_HEADER_WITHIN = 20
_INPUT = re.compile(r"inputs?\.(.+)", re.IGNORECASE | re.DOTALL)
_SHORT_ITEMS = (*keys.FILES, *keys.TAGS, *keys.FILES_EXIST, *keys.FILES_ABSENT)
_LISTS = (*keys.CHECKS, *keys.FILES, *keys.TAGS)
# A spreadsheet writes its booleans in the language of its menus.
_LOCAL_FLAGS = {
    word: meaning
    for meaning, words in (
        ("true", "wahr vrai verdadero verdadeiro vero waar sant sand sann tosi prawda pravda igaz истина ja oui sí"),
        ("false", "falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis ложь nein non nee"),
    )
    for word in words.split()
}


def detect(path: Path, text: str) -> bool:
    """Whether the file is a table at all, so that one with no cases gets a table's error."""
    if _is_json_lines(path, text) or path.suffix.lower() in _DELIMITED:
        return True
    # Excel's "Unicode Text" is tab-separated, and ends in .txt.
    return path.suffix.lower() == ".txt" and _find_header(path, text) is not None


def is_suite(path: Path, text: str) -> bool:
    """Whether the file is a table of cases, and not a fixture, a log or a table of results."""
    if not detect(path, text):
        return False
    found: list[Entry] = []
    findings = Findings()
    try:
        found.extend(islice(_entries(Node(Value(None, 1), path, findings), text), 50))
        is_broken = bool(findings.problems) or not any(entry.has_prompt for entry in found)
    except ParseError:
        is_broken = True
    return look_like_cases(found, path) or (is_broken and was_meant_as_suite(path, text))


def read(path: Path, text: str, findings: Findings) -> Config | None:
    document = Node(Value(None, 1), path, findings)
    found: list[Entry] = []
    try:
        found.extend(_entries(document, text))
    except ParseError as error:
        _at(document, error.line).complain(str(error))
    return read_suite(document, found)


def _at(document: Node, line: int, data: object = None) -> Node:
    return Node(Value(data, line), document.path, document.findings)


def _is_json_lines(path: Path, text: str) -> bool:
    if path.suffix.lower() in _JSON_LINES:
        return not re.match(r"\s*\[", text)
    return bool(_TWO_JSON_LINES.match(text))


def _entries(document: Node, text: str) -> Iterator[Entry]:
    if not text.strip():
        raise ParseError("the file is empty. Save it again, or remove it.", 1)
    return (_json_lines if _is_json_lines(document.path, text) else _rows)(document, strip_fence(text))


def _json_lines(document: Node, text: str) -> Iterator[Entry]:
    # Not splitlines(): a JSON string may hold U+2028.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(("//", "#")):
            continue
        try:
            node = _at(document, number, parse_json(line.rstrip().removesuffix(","), number).data)
        except ParseError as error:
            if line.strip() == "{":
                raise ParseError("a case spans several lines. Put each on one, or in a [ ] list.", number) from None
            _at(document, number).complain(str(error))
            continue
        if node.is_mapping:
            yield Entry(node)
        else:
            node.complain('expected a case. Write each line as {"prompt": "..."}.')


def _find_header(path: Path, text: str) -> tuple[str, Row] | None:
    """The separator, and the row near the top, that give the most columns of known name."""
    best, most = None, 0
    for separator in ",;\t|" if path.suffix.lower() == ".csv" else "\t,;|":
        with suppress(ParseError):
            for row in islice(split_rows(text, separator), _HEADER_WITHIN):
                columns = [cell for cell in row.cells if len(cell) < 100]
                asks = sum(_asks(cell) for cell in columns)
                known = asks + sum(_column(cell) in keys.KNOWN for cell in columns)
                if asks and known > most:
                    best, most = (separator, row), known
                if asks and len(columns) > 1 and all(row.cells):
                    break
    return best


def _asks(heading: str) -> bool:
    if not set(",;\t|").isdisjoint(heading):
        return False
    return _column(heading) in keys.PROMPT or keys.slip_for(heading) in keys.PROMPT or bool(_INPUT.fullmatch(heading))


def _column(heading: str) -> str:
    """The key that a heading stands for. "Expectation 1" and "Expectation 2" are one list."""
    name = spelled(heading)
    unnumbered = name.rstrip("0123456789").rstrip("_")
    return unnumbered if unnumbered in _LISTS else name


def _rows(document: Node, text: str) -> Iterator[Entry]:
    found = _find_header(document.path, text)
    if found is None:
        first = text.strip().partition("\n")[0]
        seen = f"The first row is {first[:80]!r}."
        raise ParseError(f'no column is headed "prompt". {seen} Add a header row such as id,prompt,expectations.', 1)
    separator, header = found
    _refuse_repeats(header)
    for row in split_rows(text, separator):
        if row.line <= header.line or row.cells == header.cells or _is_comment(row, header):
            continue
        unheaded = [cell for n, cell in enumerate(row.cells) if cell and not any(header.cells[n : n + 1])]
        # The index that pandas writes has no heading.
        if unheaded and not (unheaded == row.cells[:1] and not header.cells[0]):
            _at(document, row.line).complain(
                f"{unheaded[-1][:40]!r} is under no heading; the header has {pluralize(len(header.cells), 'column')}. "
                f"Put text that holds {separator!r} in double quotes, or add the heading."
            )
        else:
            cells = [(heading, Value(cell, row.line)) for heading, cell in zip(header.cells, row.cells, strict=False)]
            members = row_members(cells, row.line)
            if not document.findings.as_released:
                members |= blank_expectation(header.cells, row.line, members)
            node = _at(document, row.line, members)
            if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", seconds := node["timeout_seconds"].text() or ""):
                node["timeout_seconds"].complain(
                    f'the point in "{seconds}" may mark thousands or decimals. Write whole seconds, with no separator.'
                )
            yield Entry(node)


def _is_comment(row: Row, header: Row) -> bool:
    return row.cells[0].startswith("# ") and len(row.cells) < len(header.cells)


def _refuse_repeats(header: Row) -> None:
    seen = set()
    for heading in filter(None, header.cells):
        name = _column(heading) or heading
        if name in seen and name not in _LISTS:
            raise ParseError(f'two columns are headed "{heading}". Rename or remove one.', header.line)
        seen.add(name)


def row_members(cells: Sequence[tuple[str, Value]], line: int) -> dict[str, Value]:
    """The keys of a case, from each heading and cell of its row. A cell from Python need not be text."""
    members: dict[str, Value] = {}
    inputs: dict[str, Value] = {}
    for heading, value in cells:
        name, cell = _column(heading), value.data
        if field := _INPUT.fullmatch(heading):
            inputs |= {} if cell is None else {field[1]: value}
        elif not heading or cell is None or cell == "":
            continue
        elif name in _LISTS and not isinstance(cell, str):
            members.setdefault(name, Value([], line)).data.extend(cell if isinstance(cell, list) else [value])
        elif not isinstance(cell, str):
            members[name if name in keys.KNOWN else heading] = value
        elif name in _LISTS:
            members.setdefault(name, Value([], line)).data.extend(_items(name, cell, line))
        elif name in (*keys.FLAG, *keys.OPPOSITE_FLAG):
            members[name] = Value(_LOCAL_FLAGS.get(cell.lower(), cell.removesuffix(".0")), line)
        else:
            # ="007" is how an export keeps a spreadsheet from dropping the zeros.
            kept = re.fullmatch(r'="([^"]*)"', cell)
            members[name if name in keys.KNOWN else heading] = Value(kept[1] if kept else cell, line)
    if any(value.data != "" for value in inputs.values()):
        if "input" in members:
            members.setdefault("prompt", members["input"])
        members["input"] = Value(inputs, line)
    return members


def blank_expectation(headings: Iterable[str], line: int, members: dict[str, Value]) -> dict[str, Value]:
    """In a row that nothing else judges, a blank expected skill says that none should fire."""
    columns = [name for name in map(_column, headings) if name in (*keys.EXPECTED_SKILL, *keys.EXPECTED_SKILLS)]
    judging = (*columns, *keys.CHECKS, *keys.REFERENCE, *keys.FLAG, *keys.OPPOSITE_FLAG, *keys.FORBIDDEN_SKILLS)
    is_unjudged = members and not any(spelled(key) in judging for key in members)
    return {keys.EXPECTED_SKILL[0]: Value(None, line)} if columns and is_unjudged else {}


def _items(name: str, cell: str, line: int) -> list[Value]:
    """A JSON list, or one item to a line. Paths and tags may also share a line."""
    if re.match(r'\[\s*["{\]]', cell):
        with suppress(ParseError):
            return list(parse_json(cell, line).data)
    parts = re.split(r"[\n;,|]" if name in _SHORT_ITEMS else r"\n", cell)
    if name in (*keys.SENTENCES, *keys.FORBIDDEN):
        parts = [re.sub(r"^\s*[-*\u2022] ", "", part) for part in parts]
    return [Value(part.strip(), line) for part in parts if part.strip()]
