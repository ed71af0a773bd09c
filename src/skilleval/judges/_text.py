"""Judges that search text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, Unpack

from attrs import evolve, field, frozen

from skilleval._core.errors import ConfigError, suggest
from skilleval._core.logs import start_of
from skilleval._core.paths import as_workspace_path
from skilleval._core.score import Score
from skilleval._core.wording import pluralize
from skilleval._documents import name_problems, unwrapped
from skilleval.judges import _searched
from skilleval.judges._base import BaseJudge, JudgeKeywords
from skilleval.judges._context import Context
from skilleval.judges._file_names import unwritten
from skilleval.judges._operands import check_count, check_pattern
from skilleval.judges._patterns import Pattern
from skilleval.judges._redacted import without_marks
from skilleval.judges._searched import Searched
from skilleval.judges._unseen import undecided, untraced

TARGETS = ("output", "reply", "trace", "file_names")


def _check_all_messages(judge: Contains | Regex, attribute: object, all_messages: bool) -> None:
    if all_messages and (judge.path is not None or getattr(judge, "target", "output") not in ("output", "reply")):
        raise ConfigError("all_messages widens the reply, which this judge does not search. Leave it out.")


def _earlier_message_hint(ctx: Context, is_in: Callable[[Searched], bool]) -> str:
    if is_in(_searched.reply(ctx, all_messages=True)):
        return ". It is in an earlier message, which is searched with all_messages=True"
    return ""


@frozen(init=False)
class Contains(BaseJudge):
    """Passes if every string is in the reply or in a collected file.

    Args:
        *given: The strings to look for.
        path: Search only this file.
        ignore_case: Ignore letter case.
        absent: Pass only if none of the strings is there.
        all_messages: Search everything that the agent said, and not only its last message. Its reasoning and its
            sub-agents are left out.
        strings: The same as `given`, as a list. Eval files use this name.
    """

    strings: tuple[str, ...]
    path: str | None = field(default=None, kw_only=True, converter=as_workspace_path)
    ignore_case: bool = field(default=False, kw_only=True)
    absent: bool = field(default=False, kw_only=True)
    all_messages: bool = field(default=False, kw_only=True, validator=_check_all_messages)
    name: str = field(default="contains", kw_only=True)

    def __init__(
        self,
        *given: str,
        path: str | None = None,
        ignore_case: bool = False,
        absent: bool = False,
        all_messages: bool = False,
        strings: Iterable[str] | None = None,
        **options: Unpack[JudgeKeywords],
    ) -> None:
        strings = tuple(given if strings is None else strings)
        if not strings or not all(isinstance(text, str) and text for text in strings):
            raise ConfigError(f'Contains needs strings that are not empty, like Contains("a", "b"); got {strings}.')
        self.__attrs_init__(
            strings, path=path, ignore_case=ignore_case, absent=absent, all_messages=all_messages, **options
        )

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            return failure
        searched = _searched.output(ctx, self.path, all_messages=self.all_messages)
        found = self._found(self.strings, searched)
        missing = [string for string in self.strings if string not in found]
        place = self.path or "The output"
        if not self.absent and not missing and (doubts := self._found_only_in_a_mark(searched)):
            return undecided(f"{place} has {_quoted(found)}", doubts)
        if found if self.absent else not missing:
            return Score(not self.absent, f"{place} has {_quoted(found)}")
        reason = f"{place} lacks {_quoted(missing)}"
        searched.unseen += searched.doubts(
            " ".join(missing), lambda parts: self._found(missing, Searched({"": [*parts]}))
        )
        if not self.absent and self.path is None and not self.all_messages:
            reason += _earlier_message_hint(ctx, lambda said: bool(self._found(missing, said)))
        return searched.unless_missed(self.absent, reason)

    def _found(self, strings: Iterable[str], searched: Searched) -> list[str]:
        texts = [self._folded(part) for parts in searched.texts.values() for part in parts]
        pdfs = [self._folded(part) for place in searched.pdfs for part in searched.texts[place]]

        def is_found(string: str) -> bool:
            if any(string in text for text in texts):
                return True
            matches = (Pattern(re.escape(string), timeout=self.timeout, wraps=True).search([pdf]) for pdf in pdfs)
            return any(matches)

        return [string for string in strings if is_found(self._folded(string))]

    def _found_only_in_a_mark(self, searched: Searched) -> list[str]:
        """The doubts about strings such as "API_KEY", which "[redacted API_KEY]" holds and the agent never wrote."""
        unmarked = {
            place: without_marks(parts) if place in searched.recorded else parts
            for place, parts in searched.texts.items()
        }
        if unmarked == searched.texts:
            return []
        found = self._found(self.strings, evolve(searched, texts=unmarked))
        rest = [string for string in self.strings if string not in found and "[redacted" not in string]
        return searched.doubts("", lambda parts: self._found(rest, Searched({"": [*parts]}))) if rest else []

    def _folded(self, text: str) -> str:
        """Without the differences that nobody can see: line ends, and accents stored apart from their letters."""
        return unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text).replace("\r\n", "\n")

    def _problems(self) -> Iterable[str]:
        return name_problems(self.path)


def _quoted(strings: Iterable[str]) -> str:
    return ", ".join(f'"{string}"' for string in strings)


def _check_target(judge: Regex, attribute: object, target: str) -> None:
    if target not in TARGETS:
        raise ConfigError(f'target: "{target}" cannot be searched. {suggest(str(target), TARGETS)}')
    if target != "output" and judge.path is not None:
        raise ConfigError("path and target each say where to search. Keep one of them.")


@frozen
class Regex(BaseJudge):
    """Passes if a regular expression matches in the reply or in a collected file.

    Args:
        pattern: The expression, in the syntax of Python's `re`. A search that takes longer than `timeout`, as `(a+)+$`
            can, is an error.
        path: Search only this file.
        ignore_case: Ignore letter case.
        absent: Pass only if it matches nowhere.
        times: Pass only if it matches exactly this many times.
        target: What to search. "output" is the reply and the files, "reply" is the reply alone, "trace" is the events
            as JSON lines, and "file_names" is the names of the files that the agent created, one on each line.
        all_messages: Search everything that the agent said, and not only its last message. Its reasoning and its
            sub-agents are left out.
    """

    pattern: str = field(validator=lambda judge, attribute, pattern: check_pattern(pattern))
    path: str | None = field(default=None, kw_only=True, converter=as_workspace_path)
    ignore_case: bool = field(default=False, kw_only=True)
    absent: bool = field(default=False, kw_only=True)
    times: int | None = field(default=None, kw_only=True, validator=check_count)
    target: Literal["output", "reply", "trace", "file_names"] = field(
        default="output", kw_only=True, validator=_check_target
    )
    all_messages: bool = field(default=False, kw_only=True, validator=_check_all_messages)
    name: str = field(default="regex", kw_only=True)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not isinstance(self.pattern, str) or not self.pattern:
            raise ConfigError(f'Regex needs a pattern as text, like Regex("[0-9]+ min"); got {self.pattern!r}.')
        if self.absent and self.times is not None:
            raise ConfigError("absent is the same as times=0. Keep one of them.")

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            return failure
        pattern = Pattern(self.pattern, timeout=self.timeout, ignore_case=self.ignore_case)
        wrapping = Pattern(self.pattern, timeout=self.timeout, ignore_case=self.ignore_case, wraps=True)
        searched = self._texts(ctx)

        def readings(place: str) -> Iterator[tuple[Pattern, list[str]]]:
            parts = searched.texts[place]
            yield pattern, parts
            if place in searched.pdfs:
                yield wrapping, parts
                yield wrapping, list(map(unwrapped, parts))

        where = self.path or f"the {self.target.replace('_', ' ')}"
        if self.times is not None:
            count = sum(max(sought.count(parts) for sought, parts in readings(place)) for place in searched.texts)
            searched.unseen += searched.doubts(self.pattern, pattern.count)
            reason = f"/{self.pattern}/ matches {pluralize(count, 'time')} in {where}; expected {self.times}"
            if count > self.times:
                return Score(False, reason)
            passed = count == self.times
        else:
            for place in searched.texts:
                matches = (sought.search(parts) for sought, parts in readings(place))
                match = next((match for match in matches if match is not None), None)
                if match is None:
                    continue
                if self.absent or not self._may_be_a_mark(pattern, searched, place):
                    return Score(not self.absent, f'/{self.pattern}/ matches "{start_of(match, 200)}" in {place}')
            searched.unseen += searched.doubts(self.pattern, lambda parts: pattern.search(parts) is None)
            count, passed, reason = 0, self.absent, f"/{self.pattern}/ matches nothing in {where}"
        if self.target == "trace" and passed and not count and (error := untraced(ctx, "what its trace contains")):
            return error
        if not passed and self.path is None and self.target in ("output", "reply") and not self.all_messages:
            in_reply = pattern.count([ctx.outputs.reply])
            reason += _earlier_message_hint(ctx, lambda said: sum(map(pattern.count, said.texts.values())) > in_reply)
        return searched.unless_missed(passed, reason)

    def _may_be_a_mark(self, pattern: Pattern, searched: Searched, place: str) -> bool:
        """Whether the only match may be in a "[redacted NAME]", which the agent never wrote."""
        parts = searched.texts[place]
        if place not in searched.recorded or "redacted" in self.pattern:
            return False
        unmarked = without_marks(parts)
        if unmarked == parts or pattern.search(unmarked) is not None:
            return False
        return bool(searched.doubts(self.pattern, lambda parts: pattern.search(parts) is None))

    def _texts(self, ctx: Context) -> Searched:
        if self.target == "reply":
            return _searched.reply(ctx, all_messages=self.all_messages)
        if self.target == "trace":
            return _searched.trace(ctx)
        if self.target == "file_names":
            return _searched.created_names(ctx)
        return _searched.output(ctx, self.path, all_messages=self.all_messages)

    def _problems(self) -> Iterable[str]:
        return name_problems(self.path)
