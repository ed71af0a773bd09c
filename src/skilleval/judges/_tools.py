"""Judges of what the agent did."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import Any, Unpack

from attrs import field, frozen

from skilleval._core.errors import ConfigError
from skilleval._core.events import ToolCall
from skilleval._core.score import Score
from skilleval._core.wording import pluralize
from skilleval.judges._base import BaseJudge, JudgeKeywords
from skilleval.judges._content import compact_json, untraced
from skilleval.judges._context import Context
from skilleval.judges._operands import check_count, check_pattern


def is_tool(pattern: str, call: ToolCall) -> bool:
    """By whole name or glob. An MCP tool also answers to its name without the server's."""
    return fnmatchcase(call.name, pattern) or call.name.endswith(f"__{pattern}")


def calls(ctx: Context) -> list[ToolCall]:
    return [event for event in ctx.transcript if isinstance(event, ToolCall)]


def _matches(call: ToolCall, tool: str, input_pattern: str | None) -> bool:
    return is_tool(tool, call) and (not input_pattern or bool(re.search(input_pattern, compact_json(call.input))))


def _described(tool: str, input_pattern: str | None) -> str:
    return f"{tool} with /{input_pattern}/" if input_pattern else tool


@frozen
class ToolCalled(BaseJudge):
    """The agent called the tool: at least once, exactly `times` times (0 for never), or within two bounds.

    `tool` is a name or a glob. With `input`, only calls that have those arguments count. With `input_pattern`,
    only those whose arguments, as JSON without spaces, match that regular expression.
    """

    tool: str = ""
    times: int | None = field(default=None, kw_only=True, validator=check_count)
    min_times: int | None = field(default=None, kw_only=True, validator=check_count)
    max_times: int | None = field(default=None, kw_only=True, validator=check_count)
    """Given alone, it also allows no call at all."""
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
        count = sum(
            _matches(call, self.tool, self.input_pattern)
            and all(call.input.get(key) == each for key, each in self.input.items())
            for call in calls(ctx)
        )
        least, most = self._bounds()
        if least == 0 and most is not None and (error := untraced(ctx, f"whether it called {self.tool}")):
            return error
        wanted = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
        found = f"{_described(self.tool, self.input_pattern)} was called {pluralize(count, 'time')}"
        return Score(least <= count and (most is None or count <= most), f"{found}; expected {wanted}")

    def _bounds(self) -> tuple[int, int | None]:
        if self.times is not None:
            return self.times, self.times
        return int(self.max_times is None) if self.min_times is None else self.min_times, self.max_times


@frozen(init=False)
class ToolOrder(BaseJudge):
    """The tools were called in this order. Other calls may come between them.

    With `first`, each tool's first call decides, so none may come early. `input_patterns` pairs up with the
    tools, and means what ToolCalled's `input_pattern` does.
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
        if not tools or not all(isinstance(each, str) and each for each in tools):
            raise ConfigError(f'ToolOrder needs tool names, like ToolOrder("Read", "Write"); got {tools}.')
        if isinstance(input_patterns, str) or len(patterns) not in (0, len(tools)):
            raise ConfigError('input_patterns: give a list with one pattern for each tool, and "" for any input.')
        for each in patterns:
            check_pattern(each)
        self.__attrs_init__(tools, first=first, input_patterns=patterns, **options)

    def __call__(self, ctx: Context, /) -> Score:
        made = calls(ctx)
        position, seen = -1, list[str]()
        for tool, pattern in zip_longest(self.tools, self.input_patterns, fillvalue=""):
            what = _described(tool, pattern)
            matching = [n for n, call in enumerate(made) if _matches(call, tool, pattern)]
            if not matching:
                return Score(False, f"{what} was not called")
            if self.first and matching[0] <= position:
                return Score(False, f"{what} was first called before {seen[-1]}")
            if matching[-1] <= position:
                return Score(False, f"{what} was not called after {seen[-1]}")
            position = next(n for n in matching if n > position)
            seen.append(what)
        return Score(True, f"Called in order: {', '.join(seen)}")
