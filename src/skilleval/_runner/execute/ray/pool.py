"""The workers of one call. There are as many as there have been jobs at once, as far as the cluster has room."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup

from skilleval._core.errors import SkillEvalError, TransientError, UnavailableError, first_error
from skilleval._io.progress import announce
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._runner.execute.ray.remote import Remote, host_class

_TRIES_TO_START = 3
_SECONDS_BEFORE_NOTICE = 30
_SECONDS_TO_CLOSE = 30
_SECONDS_TO_CLOSE_IN_HASTE = 0.5


class Pool:
    """The workers of one call. A job takes one, and gives it back when it ends."""

    def __init__(
        self, group: TaskGroup, host: tuple[Any, str], cpus: float, memory_mb: float, keep_workspaces: bool
    ) -> None:
        self._group, (self._host, self._fingerprint) = group, host
        self._cpus, self._memory_mb, self._keep_workspaces = cpus, memory_mb, keep_workspaces
        self._put, self._get = anyio.create_memory_object_stream[Remote | UnavailableError](math.inf)
        self._alive: set[Remote] = set()
        self._spare = 0
        """Workers that are idle or starting, less the jobs that wait."""

    async def take(self) -> Remote:
        """Whichever is free first: one that is given back, or a new one."""
        if self._spare > 0:
            self._spare -= 1
        else:
            self._group.start_soon(self._start)
        if isinstance(taken := await self._get.receive(), UnavailableError):
            raise taken
        return taken

    def give_back(self, worker: Remote) -> None:
        self._spare += 1
        self._put.send_nowait(worker)

    async def drop(self, worker: Remote) -> None:
        self._alive.discard(worker)
        await in_thread_regardless(worker.kill)

    async def check(self) -> None:
        """Waits for a first worker, so that a cluster which cannot work says so before anything is spent."""
        notice = anyio.CancelScope()
        self._group.start_soon(self._explain_the_wait, notice)
        self.give_back(await self.take())
        notice.cancel()

    async def close(self, seconds: float) -> None:
        async def close_one(worker: Remote) -> None:
            if worker.is_open:
                with anyio.move_on_after(seconds), suppress(SkillEvalError):
                    await worker.ask("close")
            await self.drop(worker)

        with anyio.CancelScope(shield=True), self._put, self._get:
            async with anyio.create_task_group() as closing:
                for worker in list(self._alive):
                    closing.start_soon(close_one, worker)

    async def _start(self) -> None:
        for _ in range(_TRIES_TO_START):
            worker = await in_thread_regardless(Remote, self._host, self._cpus, self._memory_mb)
            self._alive.add(worker)
            try:
                await worker.open(self._fingerprint, self._keep_workspaces)
            except (TransientError, UnavailableError) as error:
                await self.drop(worker)
                if isinstance(fault := error, UnavailableError):
                    break
            else:
                self._put.send_nowait(worker)
                return
        self._put.send_nowait(UnavailableError(str(fault)))

    async def _explain_the_wait(self, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.sleep(_SECONDS_BEFORE_NOTICE)
            announce(
                f"waiting for Ray to find room for a worker with cpus={self._cpus:g} and "
                f"memory_mb={self._memory_mb:g}. `ray status` shows what is free."
            )


@asynccontextmanager
async def open_pool(cpus: float, memory_mb: float, keep_workspaces: bool) -> AsyncIterator[Pool]:
    host, group = await in_thread(host_class), anyio.create_task_group()
    pool, seconds = Pool(group, host, cpus, memory_mb, keep_workspaces), _SECONDS_TO_CLOSE_IN_HASTE
    try:
        async with group:
            await pool.check()
            yield pool
            seconds = _SECONDS_TO_CLOSE
            group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        raise first_error(errors)  # noqa: B904
    finally:
        await pool.close(seconds)
