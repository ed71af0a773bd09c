"""A parsed file that remembers its lines, so that every complaint has a place."""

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

_FLAGS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(("false", "no", "n", "off", "0"), False)
_NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")


class Value(NamedTuple):
    """`data` is a dict or list of Values, or a scalar. `written` is a scalar as the file has it."""

    data: Any
    line: int
    written: str | None = None


@define
class Findings:
    """What is wrong with the files of one load."""

    problems: list[Problem] = field(factory=list)
    warnings: list[Problem] = field(factory=list)

    def settle(self) -> None:
        raise_problems(self.problems)
        # One warning for each kind, however many cases share it.
        kinds: dict[tuple[str | None, str, str], Problem] = {}
        for each in self.warnings:
            kinds.setdefault((each.file, re.sub(r"\[\d+]", "", each.key or ""), each.message), each)
        for each in kinds.values():
            warn(each)


@frozen
class Node:
    """A place in a file. Each reader gives a usable value even after noting a problem, so that a load goes on."""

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
        return Problem(message, display_path(self.path), self.value.line, self.key or None)

    def complain(self, message: str) -> None:
        self.findings.problems.append(self.problem(message))

    def warn(self, message: str) -> None:
        self.findings.warnings.append(self.problem(message))

    def build(self, make: Callable[..., _T], *args: Any, **kwargs: Any) -> _T | None:
        """Makes a value, and puts what its constructor objects to at this place."""
        try:
            return make(*args, **kwargs)
        except ConfigError as error:
            for each in error.problems:
                if each.file:
                    self.findings.problems.append(each)
                elif each.key and each.key in self:
                    self[each.key].complain(each.message)
                else:
                    self.complain(str(each))
            return None

    def plain(self) -> Any:
        return _plain(self.value)

    def text(self) -> str | None:
        """A scalar as it was written, so that 18.40 and 007 stay as they are."""
        if self.is_mapping or self.is_list:
            self._mistyped("text", "If it is meant as text, put it in quotes.")
            return None
        return self.value.written if self.is_set and self.value.written is not None else self.value.data

    def required_text(self, fix: str) -> str:
        text = self.text()
        if not (text or "").strip() and not (self.is_mapping or self.is_list):
            self.complain(f"missing. {fix}")
        return text or ""

    def texts(self) -> list[str]:
        """A list of scalars, or a lone one. Blank ones are dropped."""
        found = (each.text() for each in (self.items() if self.is_list else [self]))
        return [text for text in found if text and text.strip()]

    def flag(self) -> bool | None:
        text = (self.text() or "").strip().lower()
        if text and text not in _FLAGS:
            self._mistyped("true or false", "Write one of those.")
        return _FLAGS.get(text)

    def number(self, least: float = -math.inf) -> float | None:
        text = (self.text() or "").strip()
        if not text:
            return None
        if not _NUMBER.fullmatch(text):
            self._mistyped("a number", "Use digits, with a point for decimals and no separators or units.")
            return None
        number = int(text) if text.lstrip("+-").isdigit() else float(text)
        if number < least:
            self.complain(f"{text} is too small. Give {least:g} or more.")
            return None
        return number

    def whole(self, least: int = 0) -> int | None:
        number = self.number(least)
        if number is not None and number != int(number):
            self._mistyped("a whole number", "Round it.")
            return None
        return None if number is None else int(number)

    def choice(self, choices: Collection[str]) -> str | None:
        text = (self.text() or "").strip()
        match = next((each for each in choices if each.lower() == text.lower()), None)
        if text and match is None:
            self.complain(f'"{text:.60}" is not known here. {suggest(text, choices)}')
        return match

    def items(self) -> list[Node]:
        if not self.is_list:
            self._mistyped("a list", 'Put it in [ ], or start each item with "- ".')
            return []
        return [Node(each, self.path, self.findings, f"{self.key}[{n}]") for n, each in enumerate(self.value.data)]

    def fields(self) -> dict[str, Node]:
        if not self.is_mapping:
            self._mistyped("keys and values", "Write it as key: value pairs.")
            return {}
        return {key: self[key] for key in self.value.data}

    def mapping(self) -> dict[str, Any]:
        return {key: each.plain() for key, each in self.fields().items()}

    def extras(self, known: Iterable[str], innocent: Collection[str] = ()) -> dict[str, Node]:
        """The keys that are not `known`. One that is nearly a known key is a slip, and a problem."""
        names = list(known)
        extra = {key: each for key, each in self.fields().items() if key not in names}
        unused = [name for name in names if name not in self]
        for key, each in extra.items():
            spelled = re.sub(r"[\s-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key.strip())).lower()
            if key not in innocent and (match := nearest(spelled[:60], unused, cutoff=0.86)):
                each.complain(f'unknown key. Did you mean "{match}"?')
        return extra

    def _mistyped(self, wanted: str, fix: str) -> None:
        if self.is_set:
            found = "a mapping" if self.is_mapping else "a list" if self.is_list else f'"{self.text():.60}"'
            self.complain(f"expected {wanted}, found {found}. {fix}")


def _plain(value: Value) -> Any:
    if isinstance(value.data, dict):
        return {key: _plain(each) for key, each in value.data.items()}
    return [_plain(each) for each in value.data] if isinstance(value.data, list) else value.data


class Unreadable(Exception):
    """A parser cannot go on."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def check_depth(depth: int, line: int) -> None:
    if depth > MAX_DEPTH:
        raise Unreadable(f"nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it.", line)


def repeated_key(key: str, first: Value, line: int) -> Unreadable:
    return Unreadable(f'the key "{key}" is already on line {first.line}. Remove one of the two.', line)
