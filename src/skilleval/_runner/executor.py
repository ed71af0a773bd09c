"""The executor seam: where a job runs."""

from __future__ import annotations

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Protocol, TypeAlias

import anyio

from skilleval._core.attempt import Attempt
from skilleval._io.environment import inherited
from skilleval._io.files import remove_tree
from skilleval._io.reaper import OWNER_VARIABLE, kill_owned, new_owner
from skilleval._io.sync import in_thread
from skilleval._record.folder import RunFolder
from skilleval._runner.attempt import Site, run_job
from skilleval._runner.job import Job

Execute: TypeAlias = Callable[[Job, RunFolder], Awaitable[list[Attempt]]]
"""Runs the job's agent, and returns once its attempts are in the record. Judging is the caller's work."""


class Executor(Protocol):
    def __call__(self, *, keep_workspaces: bool) -> AbstractAsyncContextManager[Execute]: ...


@asynccontextmanager
async def local_executor(*, keep_workspaces: bool) -> AsyncIterator[Execute]:
    owner = new_owner()
    root = Path(await in_thread(tempfile.mkdtemp, "", "skilleval-")).resolve()
    site = Site(root=root, env={**inherited(), OWNER_VARIABLE: owner}, keep_workspaces=keep_workspaces)
    try:
        yield lambda job, record: run_job(job, site, record)
    finally:
        with anyio.CancelScope(shield=True):
            await in_thread(kill_owned, owner)
            if not keep_workspaces:
                await in_thread(remove_tree, root)
