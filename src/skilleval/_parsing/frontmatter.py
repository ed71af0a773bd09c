"""The YAML block at the top of a Markdown file, read as leniently as agents read it."""

from __future__ import annotations

import re
from typing import NamedTuple

from skilleval._parsing.document import ParseError, Value
from skilleval._parsing.parse_yaml import parse_yaml

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---(.*)$\n?", re.MULTILINE)
_KEY = re.compile(r"([\w-]+)[ \t]*:(.*)")


class FrontMatter(NamedTuple):
    """A Markdown file, split into the fields of its YAML block and the body after it."""

    fields: dict[str, Value]
    body: str
    faults: list[tuple[int, str]]
    """Line and message, for each thing that a strict reader would refuse."""


def split_front_matter(text: str) -> FrontMatter:
    """The front matter and body of `text`. It never raises: what is malformed is listed in `faults`."""
    opening = _OPENING.match(text)
    if opening is None:
        return FrontMatter({}, text, [])
    first_line = opening[0].count("\n") + 1
    faults = [(1, 'the file must start with "---". Remove the blank lines above it.')] if first_line > 2 else []
    rest = text[opening.end() :]
    closing = _CLOSING.search(rest)
    if closing is None:
        block, _, body = rest.partition("\n\n")
        faults.append((1, 'the front matter never ends. Add a "---" line after it.'))
    else:
        block, body = rest[: closing.start()], rest[closing.end() :]
        if trailing := closing[1].strip():
            faults.append((first_line + block.count("\n"), 'put the closing "---" on a line of its own.'))
            body = f"{trailing}\n{body}"
    try:
        data = parse_yaml(block, first_line).data
        if data is not None and not isinstance(data, dict):
            raise ParseError("the front matter must be key: value pairs.", first_line)
        return FrontMatter(data or {}, body, faults)
    except ParseError as error:
        return FrontMatter(_key_by_key(block, first_line), body, [*faults, (error.line, str(error))])


def _key_by_key(block: str, first_line: int) -> dict[str, Value]:
    """The fields of a block that is not valid YAML, parsed one key at a time. An invalid value becomes plain text."""
    entries: dict[str, tuple[int, list[str]]] = {}
    lines: list[str] = []
    for number, line in enumerate(block.split("\n"), first_line):
        if key := _KEY.match(line):
            lines = [key[2]]
            entries[key[1]] = number, lines
        else:
            lines.append(line)
    fields = {}
    for name, (number, lines) in entries.items():
        try:
            fields[name] = parse_yaml("key: " + "\n".join(lines), number).data["key"]
        except ParseError:
            fields[name] = Value(" ".join(filter(None, map(str.strip, lines))), number)
    return fields


def field_text(value: Value | None) -> str:
    """One field as text, which is empty if the field is missing or is a mapping."""
    if value is None or value.data is None or isinstance(value.data, dict):
        return ""
    if isinstance(value.data, list):
        return f"[{', '.join(map(field_text, value.data))}]"
    return str(value.written or value.data).strip()
