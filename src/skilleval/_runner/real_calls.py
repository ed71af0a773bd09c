"""Writes down an agent's calls to real tools as soon as its trace shows them."""

from __future__ import annotations

from skilleval._collect.output import tool_matches
from skilleval._core.effects import Call, TrialJournal
from skilleval._core.events import Event, ToolCall
from skilleval._io.text import to_jsonable
from skilleval._runner.job import Setup
from skilleval.backends._tools.tool import full_name


class RealCalls:
    """A call to a declared `tool` output, unless we lend that tool, acts on the world behind our back."""

    def __init__(self, setup: Setup, ledger: TrialJournal) -> None:
        self._patterns = [output.tool for output in setup.collector.outputs if output.tool]
        self._lent = {full_name(tool) for tool in setup.tools}
        self._ledger = ledger
        self._calls: list[Call] = []

    def see(self, event: Event) -> None:
        """It blocks the caller on purpose: an agent in this process must not go on until the entry is on disk."""
        if not isinstance(event, ToolCall) or event.name in self._lent:
            return
        if any(tool_matches(each, event.name) for each in self._patterns):
            request, scope = to_jsonable(dict(event.input)), str(len(self._calls) + 1)
            self._calls.append(
                Call(kind="agent_tool", name=event.name, request=request, scope=scope, side_effects=True)
            )
            self._ledger.begin(self._calls[-1])

    def confirm(self) -> None:
        """For when the agent's work is in the record, so that there is no reason to run it again."""
        for call in self._calls:
            self._ledger.end(call, "confirmed", None)
