"""Python data as a `Node`, so that it is read and checked like a file. Its problems have a key, and no line."""

from __future__ import annotations

import base64
import datetime
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from attrs import define, frozen

from skilleval._core.errors import ConfigError, Problem
from skilleval._io.text import encode
from skilleval._parsing.document import MAX_DEPTH, NO_LINE, REFUSED, Findings, Node, Value

_LARGEST_INTEGER = 10**100


@frozen(kw_only=True)
class DataLimits:
    """How much data may be read."""

    depth: int = MAX_DEPTH
    values: float = math.inf
    size: float = math.inf
    """Characters and bytes, in keys and values together."""
    key_length: float = math.inf
    takes_objects: bool = True
    """Whether values that JSON has no form for, such as functions, are passed on. If not, each is a problem."""


def data_node(data: object, findings: Findings, limits: DataLimits, folder: Path) -> Node:
    """The root node of `data`, whose relative paths start at `folder`. Raises ConfigError at the first limit."""
    return Node(_Reader(findings, limits).value(data, "", 0), folder / "data", findings)


def file_content(node: Node) -> bytes:
    """The content that a node gives as {"text": ...} or {"base64": ...}."""
    encoded = "".join((node["base64"].text() or "").split())
    try:
        # In a file, stray characters have always been skipped.
        return base64.b64decode(encoded, validate=node.value.line == NO_LINE) or encode(node["text"].text() or "")
    except ValueError:
        node["base64"].complain("this is not base64. Copy it again.")
        return b""


@define
class _Reader:
    findings: Findings
    limits: DataLimits
    values: int = 0
    size: int = 0

    def value(self, data: object, key: str, depth: int) -> Value:
        self._count(data, key, depth)
        if isinstance(data, Mapping):
            return Value(self._members(data, key, depth), NO_LINE)
        if isinstance(data, list | tuple):
            return Value([self.value(item, f"{key}[{n}]", depth + 1) for n, item in enumerate(data)], NO_LINE)
        if isinstance(data, bytes | bytearray):
            return Value({"base64": Value(base64.b64encode(data).decode(), NO_LINE)}, NO_LINE)
        if isinstance(data, datetime.date | datetime.time):
            return Value(data.isoformat(), NO_LINE)
        if isinstance(data, bool):
            return Value(data, NO_LINE, str(data).lower())
        if isinstance(data, int | float):
            if abs(data) < _LARGEST_INTEGER or (isinstance(data, float) and math.isfinite(data)):
                return Value(data, NO_LINE, str(data))
            self.findings.problems.append(Problem("this number is NaN or too large. Give another.", key=key))
            return REFUSED
        if data is None or isinstance(data, str):
            return Value(data, NO_LINE)
        if not self.limits.takes_objects:
            fault = f"a {type(data).__name__} is not JSON data. Give text, numbers, lists and mappings."
            self.findings.problems.append(Problem(fault, key=key))
            return REFUSED
        return Value(data, NO_LINE, os.fspath(data) if isinstance(data, os.PathLike) else f"{data!r:.60}")

    def _members(self, data: Mapping[object, object], key: str, depth: int) -> dict[str, Value]:
        members = {}
        for name, item in data.items():
            if not isinstance(name, str):
                fault = f"a key must be text, not {type(name).__name__}. Put it in quotes."
                self.findings.problems.append(Problem(fault, key=key or None))
                continue
            if len(name) > self.limits.key_length:
                self._stop(f"a key has more than {self.limits.key_length:,} characters. Shorten it.", key)
            self.size += len(name)
            members[name] = self.value(item, f"{key}.{name:.200}" if key else name[:200], depth + 1)
        return members

    def _count(self, data: object, key: str, depth: int) -> None:
        self.values += 1
        self.size += len(data) if isinstance(data, str | bytes | bytearray) else 0
        if depth > self.limits.depth:
            self._stop(f"nested more than {self.limits.depth} levels deep, which is the limit. Flatten it.", key)
        if self.values > self.limits.values:
            self._stop(f"the data has more than {self.limits.values:,} values, which is the limit. Split it.", key)
        if self.size > self.limits.size:
            self._stop(f"the data is over the limit of {self.limits.size / 2**20:g} MB. Use smaller files.", key)

    def _stop(self, message: str, key: str) -> NoReturn:
        raise ConfigError(*self.findings.problems, Problem(message, key=key or None))
