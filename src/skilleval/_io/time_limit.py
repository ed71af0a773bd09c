"""A time limit that tells an agent's own time from the time that it spent waiting for others."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from skilleval._io.supervision import Supervised
from skilleval._io.sync import asyncio_loop

if TYPE_CHECKING:
    from asyncio import TimerHandle

_T = TypeVar("_T")

SHARE_FOR_WAITING = 0.25
"""How much of its time an agent may lose to its provider before the trial says nothing about the agent."""

_SHARE_FOR_ONE_ANSWER = 0.5
_TICK_SECONDS = 0.05
_KEPT_WAITING = "The agent's time ran out while it was kept waiting."

_current: ContextVar[TimeLimit | None] = ContextVar("time_limit", default=None)


class TimeLimit:
    """Cancels work that has used up its time. Reported waits, and stalls of the loop by other code, do not count."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._loop = asyncio_loop()
        # Ticks run outside any task, where anyio cannot find the loop once sniffio is installed.
        self._now = self._loop.time if self._loop else anyio.current_time
        self._started = self._last_tick = anyio.current_time()
        self._scope = anyio.CancelScope(deadline=self._started + seconds)
        self._waited = self._stalled = 0.0
        self.is_kept = False
        """Whether the work ended by itself, and in time."""
        self.excuse: str | None = None
        """Why the work is not to blame for being late, if it is not."""
        self._timer: TimerHandle | None = None

    async def run(self, work: Awaitable[_T]) -> _T | None:
        """The result of `work`, or None if it was cancelled."""
        supervised = Supervised(work)
        token = _current.set(self)
        self._tick(supervised)
        try:
            with self._scope:
                result = await supervised
                self._count_stall(supervised)
                # Work that blocks the loop, or swallows the cancel, is late all the same.
                now = anyio.current_time()
                self.is_kept = now <= self._scope.deadline - self._stalled
                if not self.is_kept and now <= self._scope.deadline:
                    self.excuse = (
                        f"Other code blocked the event loop for {self._stalled:.2g} s, so the agent could not be timed."
                    )
                return result
            return None
        finally:
            _current.reset(token)
            if self._timer is not None:
                self._timer.cancel()

    def _tick(self, work: Supervised[Any]) -> None:
        """A callback and not a task: after a stall it must move the deadline before that takes effect."""
        self._count_stall(work)
        if self._loop:
            self._timer = self._loop.call_later(_TICK_SECONDS, self._tick, work)

    def _count_stall(self, work: Supervised[Any]) -> None:
        # The clock of all but the work's own steps, so that work which blocks the loop gets nothing back.
        now = self._now() - work.busy_seconds
        stall, self._last_tick = now - self._last_tick - _TICK_SECONDS, now
        if stall > _TICK_SECONDS:
            self._stalled += stall
            self._move_deadline()

    def _add_wait(self, seconds: float, cause: str) -> None:
        self._waited += seconds
        if self._waited > self._seconds * SHARE_FOR_WAITING:
            self.excuse = f"{_KEPT_WAITING} {cause}"
        self._move_deadline()

    def _move_deadline(self) -> None:
        given_back = self._stalled + min(self._waited, self._seconds * SHARE_FOR_WAITING)
        self._scope.deadline = self._started + self._seconds + given_back


def report_wait(seconds: float, cause: str) -> None:
    """Tells the time limit around the caller, if there is one, of a wait that is not the agent's doing."""
    if limit := _current.get():
        limit._add_wait(seconds, cause)


@contextmanager
def awaiting_answer(provider: str, is_waiting: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """For one request to a provider. If that takes most of the time limit, the agent is not to blame."""
    sent = anyio.current_time()
    try:
        yield
    except anyio.get_cancelled_exc_class():
        limit, seconds = _current.get(), anyio.current_time() - sent
        if limit and seconds > limit._seconds * _SHARE_FOR_ONE_ANSWER and is_waiting():
            limit.excuse = f"{_KEPT_WAITING} {provider} gave no answer in {seconds:.3g} s."
        raise
