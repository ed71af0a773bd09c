"""Judges of what the agent did."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import combinations, zip_longest
from typing import Any, NamedTuple, Unpack

from attrs import field, frozen

from skilleval._collect.omissions import PAST_EVENT_LIMIT, kept_parts, lost_events, was_cut
from skilleval._collect.outputs import attempt_in
from skilleval._core.errors import ConfigError
from skilleval._core.events import ToolCall
from skilleval._core.score import Score
from skilleval._core.wording import pluralize
from skilleval.judges._base import BaseJudge, JudgeKeywords
from skilleval.judges._content import compact_json
from skilleval.judges._context import Context
from skilleval.judges._operands import check_count, check_pattern
from skilleval.judges._patterns import Pattern
from skilleval.judges._redacted import redaction_doubts
from skilleval.judges._unseen import undecided, unseen_events, untraced


def is_tool(pattern: str, call: ToolCall) -> bool:
    """By whole name or glob. An MCP tool also answers to its name without the server's."""
    return fnmatchcase(call.name, pattern) or call.name.endswith(f"__{pattern}")


def calls(ctx: Context) -> list[ToolCall]:
    return [event for event in ctx.transcript if isinstance(event, ToolCall)]


class _Matching(NamedTuple):
    """The positions of the calls that a check asks about."""

    sure: list[int]
    possible: list[int]
    """With those whose input was cut or redacted where it may have matched."""


def _matching(
    ctx: Context, tool: str, input_pattern: str | None, arguments: Mapping[str, Any], timeout: float | None
) -> _Matching:
    pattern = Pattern(input_pattern, timeout=timeout) if input_pattern else None
    matching = _Matching([], [])
    for position, call in enumerate(calls(ctx)):
        if not is_tool(tool, call):
            continue
        answers = [_is_equal(call.input.get(key), wanted) for key, wanted in arguments.items()]
        if pattern is not None:
            parts = kept_parts(compact_json(call.input))
            is_unsure = len(parts) > 1 or redaction_doubts(parts, input_pattern or "", pattern.search)
            answers.append(pattern.search(parts) is not None or (None if is_unsure else False))
        if False not in answers:
            matching.possible.append(position)
            if None not in answers:
                matching.sure.append(position)
    return matching


def _is_equal(given: object, wanted: object) -> bool | None:
    """None if it depends on a part that was cut."""
    if given == wanted:
        return True
    wanted_json = compact_json(wanted)
    if redaction_doubts([compact_json(given)], wanted_json, lambda parts: parts[0] == wanted_json):
        return None
    if isinstance(given, str):
        start, *rest = kept_parts(given)
        return None if rest and isinstance(wanted, str) and wanted.startswith(start) else False
    return None if was_cut(compact_json(given)) else False


def _unseen(ctx: Context, *matchings: _Matching) -> list[str]:
    is_cut = any(matching.sure != matching.possible for matching in matchings)
    return unseen_events(ctx) + (
        ["The input of a tool call was cut, or a secret in it was redacted."] if is_cut else []
    )


def _described(tool: str, input_pattern: str | None) -> str:
    return f"{tool} with /{input_pattern}/" if input_pattern else tool


@frozen
class ToolCalled(BaseJudge):
    """Passes if the agent called a tool. By default, one call is enough.

    Args:
        tool: The tool's name, or a glob.
        times: The exact number of calls. 0 means that the tool must not be called.
        min_times: The lowest number of calls.
        max_times: The highest number of calls. If it is given alone, no call at all also passes.
        input: Count only the calls that have these arguments.
        input_pattern: Count only the calls whose arguments, as JSON without spaces, match this regular expression.
    """

    tool: str = ""
    times: int | None = field(default=None, kw_only=True, validator=check_count)
    min_times: int | None = field(default=None, kw_only=True, validator=check_count)
    max_times: int | None = field(default=None, kw_only=True, validator=check_count)
    input: Mapping[str, Any] = field(factory=dict, kw_only=True)
    input_pattern: str | None = field(default=None, kw_only=True)
    name: str = field(default="tool_called", kw_only=True)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not self.tool and self.name != "tool_called":
            # ToolCalled(name="Write") can only mean the tool.
            object.__setattr__(self, "tool", self.name)
            object.__setattr__(self, "name", "tool_called")
        if not isinstance(self.tool, str) or not self.tool:
            raise ConfigError(f'ToolCalled needs one tool name or glob, like ToolCalled("Write"); got {self.tool!r}.')
        check_pattern(self.input_pattern or "")
        if self.times is not None and (self.min_times, self.max_times) != (None, None):
            raise ConfigError("times is an exact count. Give either that, or min_times and max_times.")
        least, most = self._bounds()
        if most is not None and least > most:
            raise ConfigError(f"the minimum, {least}, is greater than the maximum, {most}. Lower the minimum.")

    def __call__(self, ctx: Context, /) -> Score:
        matching = _matching(ctx, self.tool, self.input_pattern, self.input, self.timeout)
        count = len(matching.sure)
        least, most = self._bounds()
        if least == 0 and most is not None and (error := untraced(ctx, f"whether it called {self.tool}")):
            return error
        wanted = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
        found = f"{_described(self.tool, self.input_pattern)} was called {pluralize(count, 'time')}"
        reason = f"{found}; expected {wanted}"
        highest = math.inf if unseen_events(ctx) else len(matching.possible)
        allowed = math.inf if most is None else most
        if count > allowed or highest < least:
            return Score(False, reason)
        if least <= count and highest <= allowed:
            return Score(True, reason)
        return undecided(reason, _unseen(ctx, matching))

    def _bounds(self) -> tuple[int, int | None]:
        if self.times is not None:
            return self.times, self.times
        return int(self.max_times is None) if self.min_times is None else self.min_times, self.max_times


@frozen(init=False)
class ToolOrder(BaseJudge):
    """Passes if the agent called some tools in this order. Other calls may come between them.

    Args:
        *given: The names of the tools, or globs.
        first: Look only at the first call of each tool, so that an early call fails the check.
        input_patterns: One regular expression for each tool, like the `input_pattern` of `ToolCalled`. Use "" for any
            input.
        tools: The same as `given`, as a list. Eval files use this name.
    """

    tools: tuple[str, ...]
    first: bool = field(default=False, kw_only=True)
    input_patterns: tuple[str, ...] = field(default=(), kw_only=True)
    name: str = field(default="tool_order", kw_only=True)

    def __init__(
        self,
        *given: str,
        first: bool = False,
        input_patterns: Iterable[str] = (),
        tools: Iterable[str] | None = None,
        **options: Unpack[JudgeKeywords],
    ) -> None:
        tools, patterns = tuple(given if tools is None else tools), tuple(input_patterns)
        if not tools or not all(isinstance(tool, str) and tool for tool in tools):
            raise ConfigError(f'ToolOrder needs tool names, like ToolOrder("Read", "Write"); got {tools}.')
        if isinstance(input_patterns, str) or len(patterns) not in (0, len(tools)):
            raise ConfigError('input_patterns: give a list with one pattern for each tool, and "" for any input.')
        for pattern in patterns:
            check_pattern(pattern)
        self.__attrs_init__(tools, first=first, input_patterns=patterns, **options)

    def __call__(self, ctx: Context, /) -> Score:
        wanted = list(zip_longest(self.tools, self.input_patterns, fillvalue=""))
        matchings = [_matching(ctx, tool, pattern, {}, self.timeout) for tool, pattern in wanted]
        names = [_described(tool, pattern) for tool, pattern in wanted]
        score = self._in_order(names, [matching.sure for matching in matchings])
        unseen = _unseen(ctx, *matchings)
        if not unseen:
            return score
        if self.first:
            is_settled = _first_calls_settle(ctx, matchings, passed=bool(score.value))
        else:
            at_best = self._in_order(names, [matching.possible for matching in matchings])
            is_settled = bool(score.value) or not (at_best.value or unseen_events(ctx))
        return score if is_settled else undecided(score.reason, unseen)

    def _in_order(self, names: list[str], positions: list[list[int]]) -> Score:
        position, seen = -1, list[str]()
        for what, matching in zip(names, positions, strict=True):
            if not matching:
                return Score(False, f"{what} was not called")
            if self.first and matching[0] <= position:
                return Score(False, f"{what} was first called before {seen[-1]}")
            if matching[-1] <= position:
                return Score(False, f"{what} was not called after {seen[-1]}")
            position = next(n for n in matching if n > position)
            seen.append(what)
        return Score(True, f"Called in order: {', '.join(seen)}")


def _first_calls_settle(ctx: Context, matchings: list[_Matching], *, passed: bool) -> bool:
    """Whether the order of the first calls stays right, or stays wrong, whatever the missing parts hold."""
    lost = lost_events(attempt_in(ctx.outputs))
    if any(omission.reason != PAST_EVENT_LIMIT for omission in lost):
        return False  # an event may be missing from anywhere, and not only from the end
    # For each tool, the earliest and the latest position that its first call can have.
    spans = [(min(matching.possible, default=math.inf), min(matching.sure, default=math.inf)) for matching in matchings]
    pairs = list(combinations(spans, 2))
    if passed:
        return all(before[1] < after[0] for before, after in pairs)
    is_never_called = not lost and not all(matching.possible for matching in matchings)
    return is_never_called or any(after[1] <= before[0] and after[1] < math.inf for before, after in pairs)
