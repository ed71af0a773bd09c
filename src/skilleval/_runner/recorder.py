"""Takes a backend's events, within a fixed amount of memory."""

from __future__ import annotations

from typing import Any

from attrs import evolve

from skilleval._core.events import Event, Message, SkillLoaded, ToolCall, ToolResult, Usage
from skilleval._core.logs import shorten
from skilleval._io.text import plain

MAX_TEXT = 1_000_000
"""Characters in one event, and in the final reply."""
MAX_TOTAL_TEXT = 8_000_000
MAX_EVENTS = 50_000

_TEXT_PAST_THE_TOTAL = 200


class Recorder:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.dropped = 0
        self.is_open = True
        self._room = MAX_TOTAL_TEXT

    def emit(self, event: Event) -> None:
        if not isinstance(event, Event):
            raise TypeError(f"emit() takes one of skilleval.events, not {event!r:.60}")
        # A timed-out thread may go on emitting after its trial is recorded.
        if not self.is_open:
            return
        if isinstance(event, SkillLoaded | Usage):
            self.events.append(event)
        elif len(self.events) >= MAX_EVENTS:
            self.dropped += 1
        elif isinstance(event, Message):
            self.events.append(evolve(event, text=self._fitted(str(event.text))))
        elif isinstance(event, ToolCall):
            self.events.append(evolve(event, input=self._fitted(plain(dict(event.input))), id=_as_id(event)))
        else:
            self.events.append(evolve(event, content=self._fitted(str(event.content)), id=_as_id(event)))

    def _fitted(self, value: Any) -> Any:
        if isinstance(value, str):
            text = shorten(value, max(_TEXT_PAST_THE_TOTAL, min(MAX_TEXT, self._room)))
            self._room -= len(text)
            return text
        if isinstance(value, dict):
            return {key: self._fitted(each) for key, each in value.items()}
        return [self._fitted(each) for each in value] if isinstance(value, list) else value


def _as_id(event: ToolCall | ToolResult) -> str | None:
    return None if event.id is None else str(event.id)
