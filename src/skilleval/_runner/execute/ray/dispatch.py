"""The driver's side of a job: deliver it to a worker, keep its journal, and fetch what it left."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import ray
from attrs import define
from ray.exceptions import RayError

from skilleval._core.attempt import Attempt
from skilleval._core.effects import OutcomeUnknown, TrialJournal
from skilleval._core.errors import SkillEvalError, TransientError, UnavailableError
from skilleval._core.events import OnEmit
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._record.folder import RunFolder
from skilleval._runner.execute.ray.messages import Begin, Done, Emitted, End, Request, Secrets
from skilleval._runner.execute.ray.packing import PackedJob, SharedWriter, pack_job
from skilleval._runner.execute.ray.parcels import pieces_of
from skilleval._runner.execute.ray.pool import Pool
from skilleval._runner.execute.ray.remote import Remote
from skilleval._runner.execute.ray.results import ResultWriter
from skilleval._runner.execute.save import save_error
from skilleval._runner.job import Job, Setup

_TRANSFERS_AT_ONCE = 4
_SECONDS_TO_STOP = 1
_MOST_NEW_WORKERS_LOST = 2


@define
class _Run:
    """What a run's jobs share. It waits in Ray's object store, which sends it to each node once."""

    number: int
    pickled: Any
    files: Mapping[str, Path]
    pieces: list[Any] | None = None


class Dispatcher:
    """Runs jobs on the workers of a pool, and puts what they leave into the record."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._writer = SharedWriter()
        self._runs: dict[Setup, _Run] = {}
        self._sharing = anyio.Lock()
        # However many trials are under way, the driver holds only so many files at once.
        self._transfers = anyio.Semaphore(_TRANSFERS_AT_ONCE)

    async def execute(
        self, job: Job, record: RunFolder, journal: TrialJournal, on_emit: OnEmit | None
    ) -> list[Attempt]:
        try:
            return await self._execute(job, record, journal, on_emit)
        except UnavailableError as error:
            raise UnavailableError(record.redactor.text(str(error))) from None

    async def _execute(
        self, job: Job, record: RunFolder, journal: TrialJournal, on_emit: OnEmit | None
    ) -> list[Attempt]:
        try:
            worker = await self._prepared_worker(await self._shared(job), await in_thread(pack_job, job))
        except OSError as error:
            return await in_thread(save_error, job, record, f"The workspace could not be set up: {error}")
        worker.has_worked = True
        channel = _WorkerChannel(worker, record, journal, on_emit)
        try:
            done = await channel.until_done()
            with anyio.CancelScope(shield=True):
                attempts = await self._fetch(worker, job, done, record)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):
                await self._stop(worker, job, channel, record)
            raise
        except Exception:
            await self._pool.drop(worker)
            raise
        self._pool.give_back(worker)
        return attempts

    async def _shared(self, job: Job) -> _Run:
        def share() -> _Run:
            if job.setup not in self._runs:
                pickled, files = self._writer.write(job)
                self._runs[job.setup] = _Run(len(self._runs), ray.put(pickled), files)
            run = self._runs[job.setup]
            run.pieces = [ray.put(piece) for piece in pieces_of(run.files)]
            return run

        async with self._sharing:
            if (run := self._runs.get(job.setup)) and run.pieces is not None:
                return run
            try:
                return await in_thread(share)
            except RayError as error:
                raise UnavailableError(f"Ray could not store the skill and the project's files: {error}") from error

    async def _prepared_worker(self, run: _Run, packed: PackedJob) -> Remote:
        """A worker that was lost while it stood idle does not cost the trial a retry."""
        new_ones_lost = 0
        while True:
            worker = await self._pool.take()
            try:
                await self._deliver(worker, run, packed)
            except OSError:
                self._pool.give_back(worker)
                raise
            except Exception as error:
                await self._pool.drop(worker)
                new_ones_lost += not worker.has_worked
                # The job itself may be what kills them.
                if not isinstance(error, TransientError) or new_ones_lost > _MOST_NEW_WORKERS_LOST:
                    raise
            else:
                return worker

    async def _deliver(self, worker: Remote, run: _Run, packed: PackedJob) -> None:
        if worker.runs_known <= run.number:
            for unsent in list(self._runs.values())[worker.runs_known : run.number + 1]:
                await worker.ask("learn", unsent.pickled)
                worker.runs_known += 1
        if run.number not in worker.runs_stocked:
            for stored in run.pieces or ():
                await worker.ask("receive", stored)
            worker.runs_stocked.add(run.number)
        if missing := {name: source for name, source in packed.files.items() if name not in worker.files}:
            pieces = pieces_of(missing)
            async with self._transfers:
                while piece := await in_thread(next, pieces, None):
                    await worker.ask("receive", piece)
        await worker.ask("prepare", run.number, packed.pickled, list(worker.files - packed.files.keys()))
        worker.files = set(packed.files)

    async def _fetch(self, worker: Remote, job: Job, done: Done, record: RunFolder) -> list[Attempt]:
        writer = ResultWriter(job, done, record)
        for names in writer.groups():
            async with self._transfers:
                await in_thread(writer.store, names, await worker.ask("read", names))
        return await in_thread(writer.commit)

    async def _stop(self, worker: Remote, job: Job, channel: _WorkerChannel, record: RunFolder) -> None:
        """As on one machine, the hooks that clean up get their time, and work that is finished is kept."""
        cleaning = (hook for phase in ("after_step", "after_each") for hook in job.setup.hooks.get(phase, ()))
        with suppress(SkillEvalError, OSError):
            worker.send("cancel")
            done = None
            with anyio.move_on_after(_SECONDS_TO_STOP + sum(hook.timeout for hook in cleaning)):
                done = await channel.until_done()
            if done is not None:
                if done.attempts:
                    await self._fetch(worker, job, done, record)
                return
        await self._pool.drop(worker)


class _WorkerChannel:
    """Starts the job, and answers the worker. After a cancel it can be taken up where it was."""

    def __init__(self, worker: Remote, record: RunFolder, journal: TrialJournal, on_emit: OnEmit | None) -> None:
        self._worker, self._record, self._journal, self._on_emit = worker, record, journal, on_emit
        self._awaited = worker.send("start", on_emit is not None)

    async def until_done(self) -> Done:
        while not isinstance(message := await self._worker.reply(self._awaited), Done):
            if isinstance(message, Emitted):
                assert self._on_emit is not None
                for event in message.events:
                    self._on_emit(event)
                self._awaited = self._worker.send("listen")
            else:
                self._awaited = self._worker.send("resume", await self._answer(message))
        return message

    async def _answer(self, request: Request) -> object:
        try:
            match request:
                case Secrets(variables):
                    self._record.redactor.add(variables)
                case Begin(call):
                    return await in_thread_regardless(self._journal.begin, call)
                case End(call, state, result):
                    await in_thread_regardless(self._journal.end, call, state, result)
        except (OutcomeUnknown, OSError) as error:
            return error
        return None
