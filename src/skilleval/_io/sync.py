"""Crossing between synchronous and asynchronous code."""

from __future__ import annotations

import dis
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import wait
from contextvars import ContextVar
from types import CodeType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import anyio
import anyio.from_thread
import anyio.to_thread

from skilleval._core.errors import describe, first_error
from skilleval._io.daemon_threads import DaemonExecutor, in_daemon_thread

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_P = ParamSpec("_P")
_Self = TypeVar("_Self")
_T = TypeVar("_T")

_FILE_THREADS = 2

_is_our_loop = ContextVar("is_our_loop", default=False)
"""Whether `run_sync` made the loop, so that none of the caller's objects belongs to it or to its thread."""


def asyncio_loop() -> AbstractEventLoop | None:
    """The running loop, unless it is another library's, such as Trio's."""
    import asyncio

    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def run_sync(work: Callable[[], Awaitable[_T]]) -> _T:
    """Runs `work` on its own thread and loop, so it works inside a notebook's. Ctrl-C cancels it."""

    async def main() -> _T:
        _is_our_loop.set(True)
        if loop := asyncio_loop():
            loop.set_default_executor(DaemonExecutor())
        return await work()

    with anyio.from_thread.start_blocking_portal() as portal:
        future = portal.start_task_soon(main)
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


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def call(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a user's function, sync or async. A sync one gets a thread, which a cancel leaves behind."""
    if is_async(function):
        return await awaited(function(*args, **kwargs))
    result = await awaited(in_daemon_thread(functools.partial(function, *args, **kwargs)))
    return await awaited(result) if inspect.isawaitable(result) else result


async def call_off_loop(function: Callable[..., Any], *args: Any) -> Any:
    """Like `call`, but an async function with no `await` in it can only block, and so gets a thread where it may."""
    target = function if inspect.isroutine(function) else type(function).__call__
    code = getattr(target, "__code__", None)
    if _is_our_loop.get() and code is not None and _is_async_without_await(code):
        return await call(anyio.run, function, *args)
    return await call(function, *args)


@functools.lru_cache
def _is_async_without_await(code: CodeType) -> bool:
    yields = (instruction.opname == "YIELD_VALUE" for instruction in dis.get_instructions(code))
    return bool(code.co_flags & inspect.CO_COROUTINE) and not any(yields)


def is_interrupt(error: BaseException) -> bool:
    """Whether it may be the user's Ctrl-C, which only the main thread gets."""
    return isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread()


async def awaited(work: Awaitable[_T]) -> _T:
    """Awaits a user's code. A cancel that nobody asked for, or a `pytest.fail`, becomes an ordinary error."""
    try:
        return await work
    except anyio.get_cancelled_exc_class() as error:
        import asyncio

        task = asyncio.current_task() if isinstance(error, asyncio.CancelledError) else None
        if task is None or task.cancelling() or anyio.current_effective_deadline() <= anyio.current_time():
            raise
        raise RuntimeError("something that it awaited was cancelled") from error
    except (Exception, SystemExit, KeyboardInterrupt, GeneratorExit, BaseExceptionGroup):
        raise
    except BaseException as error:
        raise RuntimeError(describe(error)) from error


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
