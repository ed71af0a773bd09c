"""Where a job runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Protocol, TypeAlias

from skilleval._core.attempt import Attempt
from skilleval._core.effects import TrialJournal
from skilleval._core.events import OnEmit
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import file_threads
from skilleval._record.folder import RunFolder
from skilleval._runner.execute.run_job import run_job
from skilleval._runner.job import Job

Execute: TypeAlias = Callable[[Job, RunFolder, TrialJournal, OnEmit | None], Awaitable[list[Attempt]]]
"""Runs the job's agent, and returns once its attempts are in the record. Judging is the caller's work.

The last argument, if there is one, gets the agent's events as they happen, not yet redacted.

It raises TransientError when the job was lost on the way, and never runs a job twice by itself.
"""


class Executor(Protocol):
    """A place where jobs run, such as this machine or a cluster. It is entered once for each call of a Runner."""

    def __call__(self, scratch: ScratchDir, /, *, keep_workspaces: bool) -> AbstractAsyncContextManager[Execute]: ...


@asynccontextmanager
async def local_executor(scratch: ScratchDir, *, keep_workspaces: bool) -> AsyncIterator[Execute]:
    # Two queues, so that when many agents finish at once, the next ones start without waiting for all to be saved.
    preparing, saving = file_threads(), file_threads()
    yield partial(run_job, scratch=scratch, keep_workspace=keep_workspaces, preparing=preparing, saving=saving)
