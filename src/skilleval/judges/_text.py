"""Judges that search text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from attrs import field, frozen

from skilleval._core.context import Context
from skilleval._core.errors import ConfigError
from skilleval._core.paths import as_workspace_path
from skilleval._core.score import Score
from skilleval.judges._base import BaseJudge
from skilleval.judges._content import pdf_problems, searched, unwritten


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
        **options: Any,
    ) -> None:
        strings = tuple(options.pop("strings", given))
        if not strings or not all(isinstance(each, str) and each for each in strings):
            raise ConfigError(f'Contains needs strings that are not empty, like Contains("a", "b"); got {strings}.')
        self.__attrs_init__(strings, path=path, ignore_case=ignore_case, absent=absent, **options)

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            return failure
        fold = str.casefold if self.ignore_case else str
        texts = [fold(text).replace("\r\n", "\n") for text in searched(ctx, self.path).values()]
        wrong = [each for each in self.strings if any(fold(each) in text for text in texts) == self.absent]
        is_present = bool(wrong) == self.absent
        listed = ", ".join(f'"{each}"' for each in wrong or self.strings)
        return Score(not wrong, f"{self.path or 'The output'} {'has' if is_present else 'lacks'} {listed}")

    def _problems(self) -> Iterable[str]:
        return pdf_problems(self.path)


def _check_pattern(judge: object, attribute: object, pattern: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ConfigError(f"{pattern!r} is not a Python regular expression: {error}.") from None


@frozen
class Regex(BaseJudge):
    """The pattern matches in the file at `path`, or in the reply or any file. With `absent`, nowhere."""

    pattern: str = field(validator=_check_pattern)
    path: str | None = field(default=None, kw_only=True, converter=as_workspace_path)
    ignore_case: bool = field(default=False, kw_only=True)
    absent: bool = field(default=False, kw_only=True)
    name: str = field(default="regex", kw_only=True)

    def __call__(self, ctx: Context, /) -> Score:
        if failure := unwritten(ctx, self.path):
            return failure
        for place, text in searched(ctx, self.path).items():
            if match := re.search(self.pattern, text, re.IGNORECASE if self.ignore_case else 0):
                return Score(not self.absent, f'/{self.pattern}/ matches "{match[0][:200]}" in {place}')
        return Score(self.absent, f"/{self.pattern}/ matches nothing in {self.path or 'the output'}")

    def _problems(self) -> Iterable[str]:
        return pdf_problems(self.path)
