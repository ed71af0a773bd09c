"""Hands the agents' events to the user's listener as they happen. No agent ever waits for the listener."""

from __future__ import annotations

import inspect
import math
import sys
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any, TypeAlias

import anyio
import anyio.lowlevel
from attrs import define, evolve, field, frozen

from skilleval._core.data import Serializable, Shape
from skilleval._core.errors import describe, first_error
from skilleval._core.events import Event, Message, OnEmit, ToolCall, ToolResult
from skilleval._core.logs import shorten
from skilleval._core.wording import pluralize
from skilleval._io.supervision import within
from skilleval._io.sync import awaited, call, is_async, is_interrupt
from skilleval._record import wire
from skilleval._record.redaction import Redactor
from skilleval._runner.job import Job

MOST_WAITING = 10_000
MOST_WAITING_TEXT = 16_000_000
"""Characters, in all the events that wait."""
SECONDS_TO_CATCH_UP = 5
"""How long the end of a run waits for a listener that is behind."""
SECONDS_AFTER_CANCEL = 1

_SECONDS_ON_LOOP = 0.005
_LONGEST_ERROR = 300


@frozen
class AgentEvent(Serializable):
    """One event of an agent that is at work, redacted as in its transcript.

    Attributes:
        run_id: The run. Each arm of a comparison has its own.
        case_id: The case. For a batch, its first case.
        index: The trial's number, from 1.
        event: What the agent did.
        retry: 0 for the first try. When it goes up, the trial has started again and its earlier events do not count.
        dropped: How many events of this try were left out just before this one, because the listener was behind.
    """

    run_id: str
    case_id: str
    index: int
    event: Event
    retry: int = field(default=0, kw_only=True)
    dropped: int = field(default=0, kw_only=True)

    _shape = Shape(type="agent_event")


OnAgentEvent: TypeAlias = Callable[[AgentEvent], object]


@define
class _Source:
    """One try of one job."""

    job: Job
    retry: int
    redactor: Redactor
    dropped: int = 0
    """Since its last event that was kept."""


class _Backlog:
    """The events that wait for the listener, within a fixed amount of memory. Any thread may use it."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[AgentEvent, Redactor, int]] = deque()
        self._text = 0
        self._changed = threading.Condition()
        self._is_open = True
        self.untold = Counter[str]()
        """For each run, how many events have come and have not been taken."""

    def put(self, source: _Source, event: Event) -> None:
        job, size = source.job, _text_size(event)
        with self._changed:
            if not self._is_open:
                return
            self.untold[job.setup.run_id] += 1
            if len(self._waiting) >= MOST_WAITING or self._text + size > MOST_WAITING_TEXT:
                source.dropped += 1
                return
            told = AgentEvent(
                job.setup.run_id, job.case_id, job.index, event, retry=source.retry, dropped=source.dropped
            )
            self._waiting.append((told, source.redactor, size))
            self._text += size
            source.dropped = 0
            self._changed.notify()

    def take(self) -> AgentEvent | None:
        """The oldest event, as a redacted copy that the listener is free to change."""
        with self._changed:
            if not self._waiting:
                return None
            told, redactor, size = self._waiting.popleft()
            self._text -= size
            self.untold[told.run_id] -= 1
        return evolve(told, event=wire.event_from_json(redactor.record(wire.event_to_json(told.event))))

    def wait(self) -> bool:
        """Blocks until there is an event to take. False when there never will be."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or not self._is_open)
            return bool(self._waiting)

    def close(self) -> None:
        """Takes no more events. Those that wait can still be taken."""
        with self._changed:
            self._is_open = False
            self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._waiting.clear()


class AgentFeed:
    """Calls `on_agent_event` for the runs of one call: one event at a time, in the order in which they came."""

    def __init__(self, listener: OnAgentEvent) -> None:
        self._listener = listener
        self._backlog = _Backlog()
        self._errors: dict[str, str] = {}
        """For each run, the first error that the listener raised."""
        self._failures = Counter[str]()

    def emitter(self, job: Job, retry: int, redactor: Redactor) -> OnEmit:
        """What takes the events of one try of a job. It never waits, and any thread may call it."""
        source = _Source(job, retry, redactor)
        return lambda event: self._backlog.put(source, event)

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[None]:
        """Delivers events during the block. At its end, a listener that is behind gets a short time to catch up."""
        scope, is_over = anyio.CancelScope(shield=True), anyio.Event()

        async def deliver() -> None:
            with scope:
                await within(math.inf, self._deliver())
            is_over.set()

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(deliver)
                try:
                    yield
                    self._backlog.close()
                    with anyio.move_on_after(SECONDS_TO_CATCH_UP - SECONDS_AFTER_CANCEL):
                        await is_over.wait()
                finally:
                    self._backlog.close()
                    scope.deadline = anyio.current_time() + SECONDS_AFTER_CANCEL
        except BaseExceptionGroup as errors:
            raise first_error(errors) from None
        finally:
            self._backlog.clear()

    def notes(self, run_id: str) -> Iterator[str]:
        """What the listener missed of one run, once delivery has ended."""
        if untold := self._backlog.untold[run_id]:
            yield f"on_agent_event was too slow, and missed {pluralize(untold, 'event')}. No result is affected."
        if failures := self._failures[run_id]:
            first = self._errors[run_id]
            yield f"on_agent_event failed on {pluralize(failures, 'event')}. No result is affected. It raised {first}"

    async def _deliver(self) -> None:
        is_for_loop = is_async(self._listener) or _is_queue_method(self._listener)
        while await call(self._backlog.wait):
            await (self._tell_on_loop() if is_for_loop else call(self._tell_on_thread))

    async def _tell_on_loop(self) -> None:
        # A listener with no `await` in it must not keep the loop for a whole backlog.
        pause_at = anyio.current_time() + _SECONDS_ON_LOOP
        while told := self._backlog.take():
            if rest := self._tell(told):
                await rest
            if anyio.current_time() > pause_at:
                await anyio.lowlevel.checkpoint()
                pause_at = anyio.current_time() + _SECONDS_ON_LOOP

    def _tell_on_thread(self) -> Awaitable[None] | None:
        while told := self._backlog.take():
            if rest := self._tell(told):
                return rest
        return None

    def _tell(self, told: AgentEvent) -> Awaitable[None] | None:
        """Calls the listener. Gives what is left to await on the loop, if anything is."""
        try:
            result = self._listener(told)
        except BaseException as error:
            if is_interrupt(error):
                raise
            self._note_failure(told, error)
            return None
        return self._finish(told, result) if inspect.isawaitable(result) else None

    async def _finish(self, told: AgentEvent, result: Awaitable[object]) -> None:
        try:
            await awaited(result)
        except (Exception, SystemExit) as error:
            self._note_failure(told, error)

    def _note_failure(self, told: AgentEvent, error: BaseException) -> None:
        self._errors.setdefault(told.run_id, shorten(describe(error), _LONGEST_ERROR))
        self._failures[told.run_id] += 1


def _is_queue_method(listener: OnAgentEvent) -> bool:
    """`asyncio.Queue.put_nowait` is a likely listener. It never blocks, and is not safe to call from a thread."""
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(getattr(listener, "__self__", None), asyncio.Queue)


def _text_size(value: Any) -> int:
    """About how many characters an event holds."""
    match value:
        case str():
            return len(value)
        case Message(text=inner) | ToolResult(content=inner) | ToolCall(input=inner):
            return _text_size(inner)
        case dict():
            return sum(len(key) + _text_size(item) for key, item in value.items())
        case list():
            return sum(map(_text_size, value))
    return 8
