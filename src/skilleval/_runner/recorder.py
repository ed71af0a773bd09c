"""Takes a backend's events, within a fixed amount of memory."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

from attrs import asdict

from skilleval._core.events import Event, Message, SkillLoaded, ToolCall, ToolResult, Usage
from skilleval._core.logs import shorten
from skilleval._io.text import to_jsonable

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
        # Each is made anew from checked parts: what cannot be stored must fail here, and not after the work is done.
        if isinstance(event, Usage):
            self.events.append(Usage(**{name: _amount(name, each) for name, each in asdict(event).items()}))
        elif isinstance(event, SkillLoaded):
            self.events.append(SkillLoaded(_word("name", event.name)))
        elif len(self.events) >= MAX_EVENTS:
            self.dropped += 1
        elif isinstance(event, Message):
            text = self._fitted(str(event.text))
            self.events.append(Message(text, role=_word("role", event.role), parent=_as_id(event.parent)))
        elif isinstance(event, ToolCall):
            name, given = _word("name", event.name), self._fitted(to_jsonable(dict(event.input)))
            self.events.append(ToolCall(name, given, id=_as_id(event.id), parent=_as_id(event.parent)))
        else:
            content = self._fitted(str(event.content))
            self.events.append(ToolResult(content, id=_as_id(event.id), is_error=bool(event.is_error)))

    def _fitted(self, value: Any) -> Any:
        if isinstance(value, str):
            text = shorten(value, max(_TEXT_PAST_THE_TOTAL, min(MAX_TEXT, self._room)))
            self._room -= len(text)
            return text
        if isinstance(value, dict):
            return {key: self._fitted(each) for key, each in value.items()}
        return [self._fitted(each) for each in value] if isinstance(value, list) else value


def _as_id(given: object) -> str | None:
    return None if given is None else str(given)


def _word(name: str, given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"an event's {name} must be a str, not {given!r:.60}")
    return given


def _amount(name: str, given: Any) -> Any:
    if given is None:
        return None
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(given)):
            return number if name == "cost_usd" and not isinstance(given, int) else int(number)
    raise TypeError(f"Usage's {name} must be a finite number or None, not {given!r:.60}")
