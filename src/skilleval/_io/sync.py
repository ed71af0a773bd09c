"""Crossing between synchronous and asynchronous code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import wait
from typing import Any, Concatenate, ParamSpec, TypeVar

import anyio
import anyio.from_thread
import anyio.to_thread

from skilleval._core.errors import first_error

_P = ParamSpec("_P")
_Self = TypeVar("_Self")
_T = TypeVar("_T")

_FILE_THREADS = 2


def run_sync(work: Callable[[], Awaitable[_T]]) -> _T:
    """Runs `work` on its own thread and loop, so it works inside a notebook's. Ctrl-C cancels it."""
    with anyio.from_thread.start_blocking_portal() as portal:
        future = portal.start_task_soon(work)
        try:
            # An endless wait cannot be interrupted on Windows.
            while not wait([future], timeout=0.1).done:
                pass
        except BaseException:
            future.cancel()
            raise
    return future.result()


def sync_twin(function: Callable[_P, Awaitable[_T]]) -> Callable[_P, _T]:
    @functools.wraps(function)
    def twin(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        return run_sync(lambda: function(*args, **kwargs))

    twin.__name__ += "_sync"
    twin.__qualname__ += "_sync"
    return twin


def sync_method(
    method: Callable[Concatenate[_Self, _P], Awaitable[_T]],
) -> Callable[Concatenate[_Self, _P], _T]:
    """The sync twin of a method. It looks the method up on each call, so that a subclass's own is used."""

    @functools.wraps(method)
    def overridable(self: _Self, /, *args: _P.args, **kwargs: _P.kwargs) -> Awaitable[_T]:
        result: Awaitable[_T] = getattr(self, method.__name__)(*args, **kwargs)
        return result

    return sync_twin(overridable)


def file_threads() -> anyio.CapacityLimiter:
    """A limit for file work that every trial does.

    Each system call hands the interpreter to another waiting thread, so more threads cost CPU and gain little.
    """
    return anyio.CapacityLimiter(_FILE_THREADS)


async def in_thread(work: Callable[..., _T], *args: Any, limiter: anyio.CapacityLimiter | None = None) -> _T:
    """Runs our own blocking work off the loop. Once started it is waited for, even on cancel."""
    return await anyio.to_thread.run_sync(work, *args, limiter=limiter)


async def in_thread_regardless(work: Callable[..., _T], *args: Any, limiter: anyio.CapacityLimiter | None = None) -> _T:
    """For what must happen even after a cancel, such as saving work that has been paid for."""
    with anyio.CancelScope(shield=True):
        result = await anyio.to_thread.run_sync(work, *args, limiter=limiter)
    return result  # noqa: RET504


async def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a user's function, sync or async. A sync one gets a thread, which a cancel leaves behind."""
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        return await awaited(function(*args, **kwargs))
    result = await anyio.to_thread.run_sync(
        functools.partial(function, *args, **kwargs),
        abandon_on_cancel=True,
        # Its own limiter, so that slow user code never queues behind, or starves, file work.
        limiter=anyio.CapacityLimiter(1),
    )
    return await awaited(result) if inspect.isawaitable(result) else result


async def awaited(work: Awaitable[_T]) -> _T:
    """Awaits a user's code. A CancelledError that nobody asked for is its fault, and must not end the run."""
    try:
        return await work
    except anyio.get_cancelled_exc_class() as error:
        import asyncio

        task = asyncio.current_task() if isinstance(error, asyncio.CancelledError) else None
        if task is None or task.cancelling() or anyio.current_effective_deadline() <= anyio.current_time():
            raise
        raise RuntimeError("something that it awaited was cancelled") from error


async def in_own_task(work: Callable[[], Awaitable[_T]]) -> _T:
    """asyncio's own cancel goes through anyio's shields. A child task gets it as anyio's, and can clear up."""
    (result,) = await map_limited(lambda _: work(), [None], 1)
    return result


async def map_limited(work: Callable[[Any], Awaitable[_T]], items: Sequence[Any], limit: int) -> list[_T]:
    """The results in the order of the items, with at most `limit` under way. The first error ends it."""
    results: dict[int, _T] = {}
    waiting = enumerate(items)

    async def worker() -> None:
        for position, item in waiting:
            results[position] = await work(item)

    await in_parallel(worker, min(limit, len(items)))
    return [results[position] for position in range(len(items))]


async def in_parallel(worker: Callable[[], Coroutine[Any, Any, None]], count: int) -> None:
    try:
        async with anyio.create_task_group() as workers:
            for _ in range(count):
                workers.start_soon(worker)
    except BaseExceptionGroup as group:
        raise first_error(group) from None
