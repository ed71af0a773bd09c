"""Searching with a user's regular expression, within a time limit, in text that may have been cut."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, TypeVar

import anyio.from_thread

from skilleval._core.errors import SkillEvalError
from skilleval.judges._pattern_syntax import Translation

if TYPE_CHECKING:
    import regex

_T = TypeVar("_T")

USUAL_TIMEOUT = 300


class Pattern:
    """A pattern with the meaning that Python's `re` gives it. All of its searches share one `timeout`.

    A text is given as its `parts`: what was kept of it, with a cut between each part and the next. A match counts
    only if it would also be one in the whole text. With `wraps`, a space in the pattern also matches a line end.
    """

    def __init__(self, pattern: str, *, timeout: float | None, ignore_case: bool = False, wraps: bool = False) -> None:
        self._pattern = pattern
        self._translation = _translated(pattern, ignore_case, wraps)
        self._compiled = _compiled(self._translation.source)
        self._timeout = USUAL_TIMEOUT if timeout is None else timeout
        self._deadline = time.monotonic() + self._timeout

    def search(self, parts: Sequence[str]) -> str | None:
        """The text of the first match."""
        return self._in_time(lambda seconds: next((match[0] for _, match in self._matches(parts, seconds)), None))

    def count(self, parts: Sequence[str]) -> int:
        """How often it matches. For a text that was cut, the least that this can be."""
        return self._in_time(partial(self._count, parts))

    def _count(self, parts: Sequence[str], seconds: float) -> int:
        matches = self._matches(parts, seconds)
        if len(parts) == 1 or self._translation.has_one_length:
            return sum(1 for _ in matches)
        # One long match may run into the first cut, and take in all the matches after its start.
        to_the_cut = _compiled(rf"{self._translation.source}\Z").search(parts[0], partial=True, timeout=seconds)
        start = to_the_cut.start() if to_the_cut else len(parts[0])
        is_before = [number == 0 and match.start() < start for number, match in matches]
        return sum(is_before) + (not all(is_before))

    def _matches(self, parts: Sequence[str], seconds: float) -> Iterator[tuple[int, regex.Match[str]]]:
        reach = self._translation.reach
        for number, part in enumerate(parts):
            first = reach if number else 0
            last = len(part) if number == len(parts) - 1 else len(part) - reach
            if first <= last:
                for match in self._compiled.finditer(part, pos=first, concurrent=True, timeout=seconds):
                    if match.end() <= last:
                        yield number, match

    def _in_time(self, search: Callable[[float], _T]) -> _T:
        """Tries with ever more time, so that a search that nobody waits for any longer ends soon."""
        seconds = 1.0
        while (left := self._deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                return search(min(seconds, left))
            with suppress(RuntimeError):  # not called by a runner
                anyio.from_thread.check_cancelled()
            seconds *= 2
        raise SkillEvalError(f"The judge ran out of time after {self._timeout:g} s, searching for /{self._pattern}/.")


@lru_cache(512)
def _translated(pattern: str, ignore_case: bool, wraps: bool) -> Translation:
    return Translation(pattern, ignore_case=ignore_case, wraps=wraps)


def _compiled(source: str) -> regex.Pattern[str]:
    import regex

    return regex.compile(source, regex.VERSION0)
