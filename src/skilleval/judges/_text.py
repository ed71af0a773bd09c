"""Judges that search text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, Unpack

from attrs import field, frozen

from skilleval._core.errors import ConfigError, suggest
from skilleval._core.logs import start_of
from skilleval._core.paths import as_workspace_path
from skilleval._core.score import Score
from skilleval._core.wording import pluralize
from skilleval.judges._base import BaseJudge, JudgeKeywords
from skilleval.judges._content import (
    created_files,
    pdf_problems,
    searched,
    trace_lines,
    unsearched,
    untraced,
    unwritten,
)
from skilleval.judges._context import Context
from skilleval.judges._operands import check_count, check_pattern

TARGETS = ("output", "reply", "trace", "file_names")


@frozen(init=False)
class Contains(BaseJudge):
    """Every string is in the file at `path` or, with no path, somewhere in the reply or the files.

    With `absent`, none of them may be.
    """

    strings: tuple[str, ...]
    path: str | None = field(default=None, kw_only=True, converter=as_workspace_path)
    ignore_case: bool = field(default=False, kw_only=True)
    absent: bool = field(default=False, kw_only=True)
    name: str = field(default="contains", kw_only=True)

    def __init__(
        self,
        *given: str,
        path: str | None = None,
        ignore_case: bool = False,
        absent: bool = False,
        strings: Iterable[str] | None = None,
        **options: Unpack[JudgeKeywords],
    ) -> None:
        strings = tuple(given if strings is None else strings)
        if not strings or not all(isinstance(each, str) and each for each in strings):
            raise ConfigError(f'Contains needs strings that are not empty, like Contains("a", "b"); got {strings}.')
        self.__attrs_init__(strings, path=path, ignore_case=ignore_case, absent=absent, **options)

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            return failure
        texts = [self._folded(text) for text in searched(ctx, self.path).values()]
        wrong = [each for each in self.strings if any(self._folded(each) in text for text in texts) == self.absent]
        is_present = bool(wrong) == self.absent
        if not is_present and (doubt := unsearched(ctx, self.path)):
            return doubt
        listed = ", ".join(f'"{each}"' for each in wrong or self.strings)
        return Score(not wrong, f"{self.path or 'The output'} {'has' if is_present else 'lacks'} {listed}")

    def _folded(self, text: str) -> str:
        """Without the differences that nobody can see: line ends, and accents stored apart from their letters."""
        return unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text).replace("\r\n", "\n")

    def _problems(self) -> Iterable[str]:
        return pdf_problems(self.path)


def _check_target(judge: Regex, attribute: object, target: str) -> None:
    if target not in TARGETS:
        raise ConfigError(f'target: "{target}" cannot be searched. {suggest(str(target), TARGETS)}')
    if target != "output" and judge.path is not None:
        raise ConfigError("path and target each say where to search. Keep one of them.")


@frozen
class Regex(BaseJudge):
    """The pattern matches in the file at `path`, or in the reply or any file. With `absent`, nowhere.

    With `times`, it matches exactly that often. `target` searches elsewhere: the "reply" alone, the "trace"
    as JSON lines, or the "file_names" that the agent created, one a line.
    """

    pattern: str = field(validator=lambda judge, attribute, pattern: check_pattern(pattern))
    path: str | None = field(default=None, kw_only=True, converter=as_workspace_path)
    ignore_case: bool = field(default=False, kw_only=True)
    absent: bool = field(default=False, kw_only=True)
    times: int | None = field(default=None, kw_only=True, validator=check_count)
    target: Literal["output", "reply", "trace", "file_names"] = field(
        default="output", kw_only=True, validator=_check_target
    )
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
        pattern = re.compile(self.pattern, re.IGNORECASE if self.ignore_case else 0)
        texts = self._texts(ctx)
        where = self.path or f"the {self.target.replace('_', ' ')}"
        if self.times is not None:
            count = sum(1 for text in texts.values() for _ in pattern.finditer(text))
            found = f"/{self.pattern}/ matches {pluralize(count, 'time')} in {where}"
            doubt = self._unseen(ctx) if count <= self.times else None
            return doubt or Score(count == self.times, f"{found}; expected {self.times}")
        for place, text in texts.items():
            if match := pattern.search(text):
                return Score(not self.absent, f'/{self.pattern}/ matches "{start_of(match[0], 200)}" in {place}')
        return self._unseen(ctx) or Score(self.absent, f"/{self.pattern}/ matches nothing in {where}")

    def _unseen(self, ctx: Context) -> Score | None:
        if self.target == "trace" and (self.absent or self.times == 0):
            return untraced(ctx, "what its trace contains")
        return unsearched(ctx, self.path) if self.target == "output" else None

    def _texts(self, ctx: Context) -> dict[str, str]:
        if self.target == "reply":
            return {"the reply": ctx.outputs.reply}
        if self.target == "trace":
            return {"the trace": trace_lines(ctx)}
        if self.target == "file_names":
            return {"the file names": "\n".join(created_files(ctx))}
        return searched(ctx, self.path)

    def _problems(self) -> Iterable[str]:
        return pdf_problems(self.path)
