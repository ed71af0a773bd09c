"""What a job leaves behind besides its workspace."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

from skilleval._collect.output import tool_matches
from skilleval._core.attempt import StepRecord
from skilleval._core.effects import Call, TrialJournal
from skilleval._core.events import Event, Message, OnEmit, SkillLoaded, ToolCall, ToolResult, Usage, amounts_of
from skilleval._core.logs import Log, Logs, shorten
from skilleval._io.json_data import to_jsonable
from skilleval._runner.job import Setup
from skilleval.backends._tools.tool import full_name

MAX_TEXT = 1_000_000
"""Characters in one event, and in the final reply."""
MAX_TOTAL_TEXT = 8_000_000
MAX_EVENTS = 50_000

_TEXT_PAST_THE_TOTAL = 200


class Trace:
    """The events, logs and attachments of a job while it runs, kept within a fixed amount of memory."""

    def __init__(self, setup: Setup, journal: TrialJournal, on_emit: OnEmit | None = None) -> None:
        self.journal = journal
        self.on_emit = on_emit
        """Gets each event that is kept, at once. It must not block."""
        self.events: list[Event] = []
        self.dropped = 0
        """How many events came past the limit."""
        self.logs, self.hook_log, self.verifier_log = Logs(), Log(), Log()
        self.attachments: dict[str, bytes] = {}
        self.steps: list[StepRecord] = []
        self.step_files: dict[str, Any] = {}
        """JSON for the record, by its name under steps/<key>/."""
        self.traceback: str | None = None
        self.cost_is_partial = False
        self._declared_tools = [output.tool for output in setup.collector.outputs if output.tool]
        self._mock_tools = {full_name(tool) for tool in setup.tools}
        self._real_calls: list[Call] = []
        self._room = MAX_TOTAL_TEXT
        self._is_open = True

    def emit(self, event: Event) -> None:
        """Takes one of the backend's events, from any thread."""
        if not isinstance(event, Event):
            raise TypeError(f"emit() takes one of skilleval.events, not {event!r:.60}")
        if not self._is_open:
            return
        if isinstance(event, ToolCall):
            self._journal_real_call(event)
        if len(self.events) < MAX_EVENTS or isinstance(event, Usage | SkillLoaded):
            checked = self._checked(event)
            self.events.append(checked)
            if self.on_emit is not None:
                self.on_emit(checked)
        else:
            self.dropped += 1

    def close(self) -> None:
        """Takes no more events. A thread that timed out may go on emitting after its trial is recorded."""
        self._is_open = False

    def confirm_real_calls(self) -> None:
        """Call this when the attempt is in the record, so that there is no reason to run the agent again."""
        for call in self._real_calls:
            self.journal.end(call, "confirmed", None)

    def _journal_real_call(self, event: ToolCall) -> None:
        """A call to a declared `tool` output that is not a mock acts on the world, and must not be repeated.

        This blocks on purpose: an agent in this process must not go on until the entry is on disk.
        """
        if event.name not in self._mock_tools and any(tool_matches(tool, event.name) for tool in self._declared_tools):
            request, scope = to_jsonable(dict(event.input)), str(len(self._real_calls) + 1)
            call = Call(kind="agent_tool", name=event.name, request=request, scope=scope, side_effects=True)
            self._real_calls.append(call)
            self.journal.begin(call)

    def _checked(self, event: Event) -> Event:
        """A copy made from checked parts. What cannot be stored must fail here, and not after the work is done."""
        if isinstance(event, Usage):
            amounts = {name: _amount(name, amount) for name, amount in amounts_of(event).items()}
            return Usage(**amounts, cost_is_estimate=bool(event.cost_is_estimate))
        if isinstance(event, SkillLoaded):
            return SkillLoaded(_text("name", event.name))
        if isinstance(event, Message):
            return Message(self._fitted(str(event.text)), role=_text("role", event.role), parent=_id(event.parent))
        if isinstance(event, ToolCall):
            name, arguments = _text("name", event.name), self._fitted(to_jsonable(dict(event.input)))
            return ToolCall(name, arguments, id=_id(event.id), parent=_id(event.parent))
        return ToolResult(self._fitted(str(event.content)), id=_id(event.id), is_error=bool(event.is_error))

    def _fitted(self, value: Any) -> Any:
        if isinstance(value, str):
            text = shorten(value, max(_TEXT_PAST_THE_TOTAL, min(MAX_TEXT, self._room)))
            self._room -= len(text)
            return text
        if isinstance(value, dict):
            return {key: self._fitted(item) for key, item in value.items()}
        return [self._fitted(item) for item in value] if isinstance(value, list) else value


def _id(given: object) -> str | None:
    return None if given is None else str(given)


def _text(name: str, given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"an event's {name} must be a str, not {given!r:.60}")
    return given


def _amount(name: str, given: Any) -> Any:
    if given is None:
        return None
    with suppress(TypeError, ValueError):
        number = float(given)
        if math.isfinite(number):
            return number if name == "cost_usd" and not isinstance(given, int) else int(number)
    raise TypeError(f"Usage's {name} must be a finite number or None, not {given!r:.60}")
