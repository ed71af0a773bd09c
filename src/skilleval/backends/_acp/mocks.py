"""The calls of mock tools as our own server saw them. Some agents report a call without its input."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from attrs import define, evolve

from skilleval._core.events import Event, ToolCall, ToolResult
from skilleval._core.tools import BoundTool
from skilleval.backends._acp.calls import TOOLS
from skilleval.backends._task import Task


@define(eq=False)
class _Served:
    call: ToolCall
    result: ToolResult | None = None


class MockCalls:
    """Keeps each call until the agent reports it, which gives the call its place among the other events."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._served: list[_Served] = []
        self.tools = [evolve(tool, call=partial(self._call, tool)) for tool in task.tools]
        """The tools to serve. They apply the tool rules, whether the agent asks for permission or not."""

    def take(self, call: ToolCall, result: ToolResult) -> tuple[ToolCall, ToolResult] | None:
        """The served call that the agent's report is about, if there is one."""
        is_named = any(call.name == tool.spec.name for tool in self.tools)

        def likeness(served: _Served) -> int:
            if served.result is None or call.name in TOOLS or (is_named and call.name != served.call.name):
                return 0
            has_input = bool(call.input) and call.input == served.call.input
            has_result = bool(served.result.content) and served.result.content in result.content
            has_name = served.call.name.split("__", 2)[2] in call.name
            if is_named:
                # A call that failed inside the agent never reached us, and must not take another's place.
                return 2 * has_input + has_result + (served.result.is_error or not result.is_error)
            return 2 * has_input + has_result + has_name if has_input + has_result + has_name > 1 else 0

        best = max(self._served, key=likeness, default=None)
        if best is None or best.result is None or not likeness(best):
            return None
        self._served.remove(best)
        return evolve(best.call, id=call.id), evolve(best.result, id=call.id)

    def is_running(self, call: ToolCall) -> bool:
        """Whether a report that has not ended is about a call that `unreported` will give."""
        return any(served.call.name == call.name for served in self._served)

    def unreported(self) -> Iterator[Event]:
        """The calls that no report was matched with."""
        while self._served:
            served = self._served.pop(0)
            call_id = os.urandom(8).hex()
            yield evolve(served.call, id=call_id)
            if served.result is not None:
                yield evolve(served.result, id=call_id)

    async def _call(self, tool: BoundTool, input: Mapping[str, Any]) -> ToolResult:
        served, guard = _Served(ToolCall(tool.spec.name, input)), self._task.guard
        self._served.append(served)
        refusal = await guard.refusal(tool.spec.name, input) if guard else None
        served.result = ToolResult(refusal, is_error=True) if refusal else await tool.call(input)
        return served.result
