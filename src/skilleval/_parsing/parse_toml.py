"""TOML as a `Node`. tomllib gives the values, and a scan of the text gives their lines."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem
from skilleval._io.fences import strip_fence
from skilleval._io.files import display_path
from skilleval._parsing.document import Findings, Node, ParseError, Value, check_depth
from skilleval._parsing.reading import read_text

_TABLE = re.compile(r"\s*\[\[?([\w.\"' \t-]+)\]\]?\s*(#|$)")
_KEY = re.compile(r"\s*([\w.\"' \t-]+)=")
_FIX = "Write key = value, with plain spaces, and with text in straight quotes."
_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")


def read_toml(path: Path, findings: Findings) -> Node:
    """The root node of a TOML file. Raises ConfigError if it cannot be read or parsed."""
    text = strip_fence(read_text(path))
    try:
        return Node(_value(tomllib.loads(text), (), _key_lines(text), 1), path, findings)
    except tomllib.TOMLDecodeError as error:
        place = _PLACE.search(str(error))
        line = int(place[1]) if place and place[1] else text.count("\n") + 1
        fault = f"is not valid TOML: {_PLACE.sub('', str(error))}. {_FIX}"
    except ParseError as error:
        fault, line = str(error), error.line
    except (RecursionError, ValueError):
        fault, line = "has a value that is too deeply nested or too long. Simplify it.", 1
    raise ConfigError(Problem(fault, display_path(path), line))


def _key_lines(text: str) -> dict[tuple[str, ...], int]:
    """The first line of each table and key. A key in an inline table has no entry, and takes its parent's line."""
    lines: dict[tuple[str, ...], int] = {}
    table: tuple[str, ...] = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := _TABLE.match(line):
            key = table = _parts(header[1])
        elif assignment := _KEY.match(line):
            key = (*table, *_parts(assignment[1]))
        else:
            continue
        for length in range(1, len(key) + 1):
            lines.setdefault(key[:length], number)
    return lines


def _parts(key: str) -> tuple[str, ...]:
    return tuple(part.strip("\"' \t") for part in key.split("."))


def _value(data: object, key: tuple[str, ...], lines: Mapping[tuple[str, ...], int], line: int) -> Value:
    line = lines.get(key, line)
    check_depth(len(key), line)
    if isinstance(data, dict):
        return Value({name: _value(item, (*key, name), lines, line) for name, item in data.items()}, line)
    if isinstance(data, list):
        return Value([_value(item, (*key, "[]"), lines, line) for item in data], line)
    if isinstance(data, bool | int | float):
        return Value(data, line, str(data).lower())
    return Value(str(data), line)
