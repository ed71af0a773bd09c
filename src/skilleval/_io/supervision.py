"""Awaiting a user's code that may block the event loop, or ignore a cancel."""

from __future__ import annotations

import threading
import time
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Generic, TypeVar

import anyio

from skilleval._io.daemon_threads import start_daemon
from skilleval._io.sync import asyncio_loop

_T = TypeVar("_T")

_SECONDS_TO_CLEAN_UP = 2


class Supervised(Generic[_T]):
    """Awaits `work` one step at a time, so that its steps can be timed and it can be dropped between two of them."""

    def __init__(self, work: Awaitable[_T]) -> None:
        self._work = work
        self.busy_seconds = 0.0
        """How long it has held the loop."""
        self.is_dropped = False

    def __await__(self) -> Generator[Any, Any, _T]:
        steps = self._work.__await__()
        resume: Callable[[Any], Any] = steps.send
        message: Any = None
        while not self.is_dropped:
            started = time.monotonic()
            try:
                waits_for = resume(message)
            except StopIteration as stop:
                result: _T = stop.value
                return result
            finally:
                self.busy_seconds += time.monotonic() - started
            try:
                resume, message = steps.send, (yield waits_for)
            except BaseException as error:
                resume, message = steps.throw, error
        # Freeing the coroutine would run it once more, with no loop to stop it. A sleeping thread keeps it for good.
        start_daemon(lambda: threading.Event().wait() or steps)
        raise TimeoutError


async def within(seconds: float, work: Awaitable[_T]) -> _T | None:
    """The result of `work`, or None if it is late. Work that ignores the cancel is never resumed."""
    deadline = anyio.current_time() + seconds
    scope, supervised = anyio.CancelScope(deadline=deadline), Supervised(work)

    async def run() -> _T | None:
        with scope:
            result = await supervised
            # Work that blocked the loop, or swallowed the cancel, is late all the same.
            if anyio.current_time() < deadline:
                return result
        return None

    loop = asyncio_loop()
    if loop is None:
        return await run()
    import asyncio

    task = loop.create_task(run())
    try:
        await asyncio.wait([task], timeout=seconds)
        return task.result() if task.done() else None
    finally:
        if not task.done():
            scope.cancel()
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task], timeout=_SECONDS_TO_CLEAN_UP)
            supervised.is_dropped = True
            task.cancel()
