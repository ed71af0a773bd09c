"""Judges of what the agent did."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from attrs import field, frozen

from skilleval._core.context import Context
from skilleval._core.errors import ConfigError
from skilleval._core.events import ToolCall
from skilleval._core.score import Score
from skilleval._io.text import counted
from skilleval.judges._base import BaseJudge


def is_tool(pattern: str, call: ToolCall) -> bool:
    """By whole name or glob. An MCP tool also answers to its name without the server's."""
    return fnmatchcase(call.name, pattern) or call.name.endswith(f"__{pattern}")


def calls(ctx: Context) -> list[ToolCall]:
    return [event for event in ctx.transcript if isinstance(event, ToolCall)]


@frozen
class ToolCalled(BaseJudge):
    """The agent called the tool: at least once, or exactly `times` times (0 for never).

    `tool` is a name or a glob. With `input`, only calls that have those arguments count.
    """

    tool: str
    times: int | None = field(default=None, kw_only=True)
    input: Mapping[str, Any] = field(factory=dict, kw_only=True)
    name: str = field(default="tool_called", kw_only=True)

    def __call__(self, ctx: Context, /) -> Score:
        count = sum(
            is_tool(self.tool, call) and all(call.input.get(key) == each for key, each in self.input.items())
            for call in calls(ctx)
        )
        wanted = "at least 1" if self.times is None else self.times
        passed = count > 0 if self.times is None else count == self.times
        return Score(passed, f"{self.tool} was called {counted(count, 'time')}; expected {wanted}")


@frozen(init=False)
class ToolOrder(BaseJudge):
    """The tools were called in this order. Other calls may come between them."""

    tools: tuple[str, ...]
    name: str = field(default="tool_order", kw_only=True)

    def __init__(self, *given: str, **options: Any) -> None:
        tools = tuple(options.pop("tools", given))
        if not tools or not all(isinstance(each, str) and each for each in tools):
            raise ConfigError(f'ToolOrder needs tool names, like ToolOrder("Read", "Write"); got {tools}.')
        self.__attrs_init__(tools, **options)

    def __call__(self, ctx: Context, /) -> Score:
        remaining = iter(calls(ctx))
        for n, tool in enumerate(self.tools):
            if not any(is_tool(tool, call) for call in remaining):
                return Score(False, f"{tool} was not called" + (f" after {self.tools[n - 1]}" if n else ""))
        return Score(True, f"Called in order: {', '.join(self.tools)}")
