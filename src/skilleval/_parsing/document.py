"""A parsed file that remembers its lines, so that every problem can name its file, line and key."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from attrs import define, field, frozen

from skilleval._core.errors import ConfigError, Problem, nearest, raise_problems, suggest, warn
from skilleval._io.files import display_path

_T = TypeVar("_T")

MAX_DEPTH = 64
NO_LINE = -1
"""The line of a value that comes from Python data, and not from a file."""

_FLAGS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(("false", "no", "n", "off", "0"), False)
_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")


class Value(NamedTuple):
    """A parsed value and its line.

    `data` is a scalar, or a dict or list of Values. `written` is a scalar's text as it appears in the file.
    """

    data: Any
    line: int
    written: str | None = None


REFUSED = Value(None, NO_LINE)
"""Stands in for a value whose problem is already recorded, and gets no second one."""


@define
class Findings:
    """The problems and warnings collected while loading a suite's files."""

    problems: list[Problem] = field(factory=list)
    warnings: list[Problem] = field(factory=list)
    left_out: list[Problem] = field(factory=list)
    """The warnings about checks, cases and settings that are not applied. A run names these in its notes."""
    as_released: bool = False
    """Whether to read the files as 0.1.0 did, to finish a run that it began."""

    def settle(self) -> None:
        """Raises a ConfigError with all the problems. If there are none, emits the warnings."""
        raise_problems(self.problems)
        for first, *_ in by_kind(self.warnings):
            warn(first)


def by_kind(problems: Iterable[Problem]) -> list[list[Problem]]:
    """The problems in groups. Those of one group differ only in which item of a list has them."""
    kinds: dict[tuple[str | None, str, str], list[Problem]] = {}
    for problem in problems:
        kinds.setdefault((problem.file, re.sub(r"\[\d+]", "", problem.key or ""), problem.message), []).append(problem)
    return list(kinds.values())


@frozen
class Node:
    """A value in a parsed file, with its path and key.

    The typed readers (`text`, `flag`, `number` and so on) do not raise. They add a problem to `findings` and return
    an empty value, so that one load reports every problem.
    """

    value: Value
    path: Path
    findings: Findings
    key: str = ""

    @property
    def is_set(self) -> bool:
        return self.value.data is not None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value.data, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value.data, list)

    def __contains__(self, key: str) -> bool:
        return self.is_mapping and key in self.value.data

    def __getitem__(self, key: str) -> Node:
        value = self.value.data[key] if key in self else Value(None, self.value.line)
        return Node(value, self.path, self.findings, f"{self.key}.{key}" if self.key else key)

    def first(self, *keys: str) -> Node:
        """The first of several spellings that is set."""
        return next((self[key] for key in keys if self[key].is_set), self[keys[0]])

    def problem(self, message: str) -> Problem:
        """A Problem located at this node."""
        if self.value.line == NO_LINE:
            return Problem(message, key=self.key or None)
        return Problem(message, display_path(self.path), self.value.line, self.key or None)

    def complain(self, message: str) -> None:
        """Records a problem at this node. The load will fail, but goes on for now."""
        if self.value is not REFUSED:
            self.findings.problems.append(self.problem(message))

    def warn(self, message: str) -> None:
        """Records a warning at this node."""
        self.findings.warnings.append(self.problem(message))

    def leave_out(self, message: str) -> None:
        """Records that what this node asks for is not applied: as a warning, and for the notes of each run."""
        self.warn(message)
        self.findings.left_out.append(self.problem(message))

    def build(self, make: Callable[..., _T], *args: Any, **kwargs: Any) -> _T | None:
        """The result of `make`. If it raises ConfigError, None, and the problems are recorded at this node."""
        try:
            return make(*args, **kwargs)
        except ConfigError as error:
            for problem in error.problems:
                if problem.file:
                    self.findings.problems.append(problem)
                elif problem.key and problem.key in self:
                    self[problem.key].complain(problem.message)
                elif not self.key and self.value.line == NO_LINE:
                    self.findings.problems.append(problem)
                else:
                    self.complain(str(problem))
            return None

    def plain(self) -> Any:
        """The value as ordinary Python data, without line numbers."""
        return _plain(self.value)

    def text(self) -> str | None:
        """A scalar as it was written, so that 18.40 and 007 stay as they are."""
        if self.is_mapping or self.is_list:
            self._wrong_type("text", "If it is meant as text, put it in quotes.")
            return None
        return self.value.written if self.is_set and self.value.written is not None else self.value.data

    def required_text(self, fix: str) -> str:
        """The same as `text`, but a missing or blank value is a problem, reported with `fix`."""
        text = self.text()
        if not (text or "").strip() and not (self.is_mapping or self.is_list):
            self.complain(f"missing. {fix}")
        return text or ""

    def texts(self) -> list[str]:
        """A list of scalars, or a lone one. Blank ones are dropped."""
        found = (item.text() for item in (self.items() if self.is_list else [self]))
        return [text for text in found if text and text.strip()]

    def flag(self) -> bool | None:
        """A boolean, written as true or false, yes or no, on or off, or 1 or 0."""
        text = (self.text() or "").strip().lower()
        if text and text not in _FLAGS:
            self._wrong_type("true or false", "Write one of those.")
        return _FLAGS.get(text)

    def number(self, least: float = -math.inf) -> float | None:
        """A number that is `least` or more."""
        text = (self.text() or "").strip()
        if not text:
            return None
        if not _NUMBER.fullmatch(text):
            self._wrong_type("a number", "Use digits, with a point for decimals and no separators or units.")
            return None
        number = int(text) if text.lstrip("+-").isdigit() else float(text)
        if number < least:
            self.complain(f"{text} is too small. Give {least:g} or more.")
            return None
        return number

    def whole(self, least: int = 0) -> int | None:
        """An integer that is `least` or more."""
        number = self.number(least)
        if number is not None and number != int(number):
            self._wrong_type("a whole number", "Round it.")
            return None
        return None if number is None else int(number)

    def choice(self, choices: Collection[str]) -> str | None:
        """One of `choices`, matched in any letter case."""
        text = (self.text() or "").strip()
        match = next((choice for choice in choices if choice.lower() == text.lower()), None)
        if text and match is None:
            self.complain(f'"{text:.60}" is not known here. {suggest(text, choices)}')
        return match

    def items(self) -> list[Node]:
        """The items of a list."""
        if not self.is_list:
            self._wrong_type("a list", 'Put it in [ ], or start each item with "- ".')
            return []
        return [Node(item, self.path, self.findings, f"{self.key}[{n}]") for n, item in enumerate(self.value.data)]

    def fields(self) -> dict[str, Node]:
        """The entries of a mapping, as nodes."""
        if not self.is_mapping:
            self._wrong_type("keys and values", "Write it as key: value pairs.")
            return {}
        return {key: self[key] for key in self.value.data}

    def mapping(self) -> dict[str, Any]:
        """The entries of a mapping, as ordinary Python data."""
        return {key: node.plain() for key, node in self.fields().items()}

    def extras(self, known: Iterable[str], allowed: Collection[str] = ()) -> dict[str, Node]:
        """The entries whose keys are not `known`. A misspelt known key is a problem, unless it is `allowed`."""
        names = list(known)
        extra = {key: node for key, node in self.fields().items() if key not in names}
        unused = [name for name in names if name not in self]
        for key, node in extra.items():
            snake_case = re.sub(r"[\s-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip())).lower()
            if key not in allowed and (match := nearest(snake_case[:60], unused, cutoff=0.86)):
                node.complain(f'unknown key. Did you mean "{match}"?')
        return extra

    def _wrong_type(self, wanted: str, fix: str) -> None:
        if self.is_set:
            found = "a mapping" if self.is_mapping else "a list" if self.is_list else f'"{self.text():.60}"'
            self.complain(f"expected {wanted}, found {found}. {fix}")


def _plain(value: Value) -> Any:
    if isinstance(value.data, dict):
        return {key: _plain(item) for key, item in value.data.items()}
    return [_plain(item) for item in value.data] if isinstance(value.data, list) else value.data


class ParseError(Exception):
    """A syntax error that stops a parser, and its line."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def check_depth(depth: int, line: int) -> None:
    """Raises ParseError if values are nested too deeply."""
    if depth > MAX_DEPTH:
        raise ParseError(f"nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it.", line)


def repeated_key(key: str, first: Value, line: int) -> ParseError:
    """The error for a key that appears twice in one mapping."""
    return ParseError(f'the key "{key}" is already on line {first.line}. Remove one of the two.', line)
