"""Keeping secrets out of the record."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

from attrs import define

from skilleval._core.logs import CUT_MARK
from skilleval._record.secret_forms import secret_forms

_SHORTEST_PART = 4
"""Of a secret, beside the mark of a cut."""
_SHORTEST_UNMARKED_PART = 16
"""Of a secret's start or end, anywhere else. Keys of one provider share a shorter start."""
# Lower-case words, a header's name and a URL's host also occur in ordinary text.
_KEY_LIKE = re.compile(r"(?=.*(?:\d|[a-z][A-Z]))[\w+/=-]+")
# The record is looked up by these. A password such as "postgres" must not rename the case "postgres-1".
_NAMES = frozenset(
    {"id", "case_id", "key", "transcript_key", "trial", "parent", "rescored_from", "path", "places", "scope"}
    | {"name", "tool", "model", "judge", "formula", "raw", "type", "kind", "role", "status", "ending", "state"}
    | {"reused_from"}
)
_FREE_FORM = frozenset({"input", "annotations", "result", "hook_outputs", "payload"})


@define(repr=False)
class Redactor:
    """Replaces each known secret with the name of the variable that held it."""

    _secrets: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, variables: Iterable[tuple[str, str]]) -> Redactor:
        redactor = cls()
        redactor.add(variables)
        return redactor

    def add(self, variables: Iterable[tuple[str, str]]) -> None:
        found = {form: name for name, value in variables for form in secret_forms(name, value)}
        self._secrets = tuple(sorted((dict(self._secrets) | found).items(), key=lambda pair: -len(pair[0])))

    def spellings_of(self, name: str) -> list[str]:
        """The texts that are replaced with this variable's name."""
        return [secret for secret, variable in self._secrets if variable == name]

    def text(self, text: str) -> str:
        """Redacts each secret, and each part of one that a cut has left."""
        if len(text) < _SHORTEST_PART or not self._secrets:
            return text
        pieces, done = [], 0
        for start, end, name in sorted(self._places(text), key=lambda place: (place[0], -place[1])):
            if start >= done:
                pieces += [text[done:start], f"[redacted {name}]"]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _places(self, text: str) -> Iterator[tuple[int, int, str]]:
        cuts = (
            [_cut_span(text, mark) for mark in CUT_MARK.finditer(text)]
            if "...]" in text or "characters]" in text
            else []
        )
        for secret, name in self._secrets:
            for start, end in (*_wholes_and_long_parts(text, secret), *_parts_beside(cuts, text, secret)):
                yield start, end, name

    def data(self, value: Any) -> Any:
        """Redacts every string in JSON data."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.data(item) for key, item in value.items()}
        return [self.data(item) for item in value] if isinstance(value, list | tuple) else value

    def record(self, value: Any, field: str = "") -> Any:
        """Redacts one of our own values as JSON, and leaves its keys and names as they are."""
        if not self._secrets or field in _FREE_FORM:
            return self.data(value)
        if isinstance(value, str):
            return value if field in _NAMES else self.text(value)
        if isinstance(value, dict):
            return {key: self.record(item, key) for key, item in value.items()}
        return [self.record(item, field) for item in value] if isinstance(value, list | tuple) else value

    def found_in(self, content: bytes) -> list[str]:
        """The variables whose secrets, or parts of them, are in the content."""
        return sorted({name for _, _, name in self._places(content.decode(errors="replace"))}) if self._secrets else []


def _cut_span(text: str, mark: re.Match[str]) -> tuple[int, int]:
    """The mark, with the remains of any character that a cut between bytes has split."""
    start, end = mark.span()
    before, after = text[max(0, start - 3) : start], text[end : end + 3]
    return start - len(before) + len(before.rstrip("\ufffd")), end + len(after) - len(after.lstrip("\ufffd"))


def _parts_beside(cuts: Iterable[tuple[int, int]], text: str, secret: str) -> Iterator[tuple[int, int]]:
    for start, end in cuts:
        before, after = text[max(0, start - len(secret)) : start], text[end : end + len(secret)]
        if size := _overlap(before, secret):
            yield start - size, start
        if size := _overlap(secret, after):
            yield end, end + size


def _overlap(left: str, right: str) -> int:
    """The length of the longest end of `left` that is a start of `right`, or 0 if that is too short to matter."""
    starts = _positions(left, right[:_SHORTEST_PART]) if len(right) >= _SHORTEST_PART else ()
    return next((len(left) - start for start in starts if right.startswith(left[start:])), 0)


def _wholes_and_long_parts(text: str, secret: str) -> Iterator[tuple[int, int]]:
    """The long parts are what an agent's own tools, or a user's judge, leave when they cut without a mark."""
    for start in _positions(text, secret):
        yield start, start + len(secret)
    if len(secret) <= _SHORTEST_UNMARKED_PART:
        return
    head, tail = secret[:_SHORTEST_UNMARKED_PART], secret[-_SHORTEST_UNMARKED_PART:]
    for start in _positions(text, head) if _KEY_LIKE.fullmatch(head) else ():
        yield start, start + _shared_length(secret, text[start : start + len(secret)])
    for start in _positions(text, tail) if _KEY_LIKE.fullmatch(tail) else ():
        end = start + len(tail)
        yield end - _shared_length(secret[::-1], text[max(0, end - len(secret)) : end][::-1]), end


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(operator.eq, one, other)))


def _positions(text: str, part: str) -> Iterator[int]:
    position = text.find(part)
    while position >= 0:
        yield position
        position = text.find(part, position + 1)
