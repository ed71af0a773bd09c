"""Threads for a user's code, which may never return. The process can exit without them."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import anyio
import anyio.from_thread
import anyio.to_thread

_T = TypeVar("_T")


def start_daemon(work: Callable[[], _T]) -> Future[_T]:
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=contextvars.copy_context().run, args=(_fill, future, work), daemon=True).start()
    return future


def _fill(future: Future[_T], work: Callable[[], _T]) -> Future[_T]:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
    return future


class DaemonExecutor(ThreadPoolExecutor):
    """The executor for `asyncio.to_thread` on our own loop, which does not wait for these threads when it closes."""

    def submit(self, function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> Future[_T]:
        return start_daemon(partial(function, *args, **kwargs))


async def in_daemon_thread(work: Callable[[], _T]) -> _T:
    """Runs `work` on a thread that a cancel leaves behind."""
    is_over = threading.Event()

    def run() -> Future[_T]:
        if threading.current_thread().daemon:
            return _fill(Future(), work)
        # What anyio keeps for its own threads goes along, so that `anyio.from_thread` works in the new one.
        anyio_state = getattr(anyio.from_thread, "threadlocals", threading.local())
        inherited = dict(vars(anyio_state))

        def work_as_worker() -> _T:
            vars(anyio_state).update(inherited)
            return work()

        future = start_daemon(work_as_worker)
        future.add_done_callback(lambda _: is_over.set())
        is_over.wait()
        return future

    try:
        # Its own limiter, so that slow user code never queues behind, or starves, file work.
        outcome = await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
    finally:
        is_over.set()
    # Raised here and not by the loop, which gives some exceptions a meaning of its own.
    return outcome.result()
