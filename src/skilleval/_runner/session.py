"""Works through one or more runs under one concurrency limit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import anyio
from attrs import field, frozen

from skilleval._core.attempt import Attempt
from skilleval._core.errors import UnavailableError, warn
from skilleval._io.scratch import open_site
from skilleval._io.sync import in_parallel, in_thread, in_thread_regardless
from skilleval._record.attempts import stored_outputs
from skilleval._record.run import Run
from skilleval._runner.arm import Arm, Work
from skilleval._runner.executor import Execute, Executor, local_executor
from skilleval._runner.grading import Hearing, grade
from skilleval._runner.plan import PlannedCase
from skilleval._runner.progress import OnEvent, Reporter, RunFinished, RunStarted, TrialStarted


@frozen(kw_only=True)
class Conditions:
    """Where and how runs happen."""

    runs_dir: Path
    concurrency: int
    show_bar: bool = False
    on_event: OnEvent | None = None
    keep_workspaces: bool = False
    payload: Mapping[str, Any] = field(factory=dict)
    executor: Executor = local_executor


class Session:
    def __init__(self, arms: Sequence[Arm], conditions: Conditions) -> None:
        self._arms, self._conditions = arms, conditions
        self._reporter = Reporter(conditions.on_event, show_bar=conditions.show_bar)
        self._stop_reason: str | None = None

    async def run(self) -> list[Run]:
        conditions = self._conditions
        async with AsyncExitStack() as stack:
            self._site = await stack.enter_async_context(open_site(keep=conditions.keep_workspaces))
            for panel in {id(arm.plan.panel): arm.plan.panel for arm in self._arms}.values():
                await stack.enter_async_context(panel.seated(self._site))
            for backend in {id(arm.plan.backend): arm.plan.backend for arm in self._arms}.values():
                await stack.enter_async_context(backend)
            for arm in self._arms:
                with anyio.CancelScope(shield=True):
                    await in_thread(arm.open, conditions.runs_dir, conditions.payload)
                    stack.push_async_callback(self._close, arm)
            execute = await stack.enter_async_context(
                conditions.executor(self._site, keep_workspaces=conditions.keep_workspaces)
            )
            stack.callback(self._reporter.end)
            await self._announce()
            await self._work_through(execute)
        runs = [arm.store.as_run() for arm in self._arms]
        if self._stop_reason:
            warn(f"The run stopped early. {self._stop_reason}")
        for run in runs:
            await self._reporter.tell(RunFinished(run))
        return runs

    async def _announce(self) -> None:
        done, total = sum(len(arm.store.trials) for arm in self._arms), sum(arm.planned for arm in self._arms)
        self._reporter.begin(self._arms[0].plan.config.name, done, total)
        for arm in self._arms:
            await self._reporter.tell(RunStarted(arm.run_id, len(arm.store.trials), arm.planned))

    async def _close(self, arm: Arm) -> None:
        # On a full disk the state cannot be written; the run opens as unfinished all the same.
        with anyio.CancelScope(shield=True), suppress(OSError):
            is_whole = len(arm.store.trials) == arm.planned and not self._stop_reason
            await in_thread(arm.close, None if is_whole else self._stop_reason or "It was interrupted.")

    async def _work_through(self, execute: Execute) -> None:
        waiting = self._interleaved()

        async def worker() -> None:
            for work in waiting:
                if self._stop_reason:
                    return
                try:
                    await self._do(work, execute)
                except UnavailableError as error:
                    self._stop(str(error))
                except OSError as error:
                    self._stop(f"The record could not be written: {error}")

        await in_parallel(worker, min(self._conditions.concurrency, sum(arm.planned for arm in self._arms)))

    def _interleaved(self) -> Iterator[Work]:
        """Round by round and case by case, the arms taking turns to go first, so that drift hits all alike."""
        for index in range(1, max(arm.trials for arm in self._arms) + 1):
            for turn, row in enumerate(zip_longest(*(arm.work(index) for arm in self._arms)), index):
                yield from filter(None, row if turn % 2 else reversed(row))

    def _stop(self, reason: str) -> None:
        """Starts nothing more. What is under way has been paid for, and is left to finish."""
        self._stop_reason = self._stop_reason or reason

    async def _do(self, work: Work, execute: Execute) -> None:
        arm = work.arm
        for planned in work.cases:
            await self._reporter.tell(TrialStarted(arm.run_id, planned.info.id, work.index))
        attempts = await in_thread(arm.stored_attempts, work) if arm.may_have_attempts else None
        attempts = attempts or await execute(arm.job(work), arm.store.folder)
        if attempts[0].ending == "unavailable":
            self._stop(attempts[0].error or "The agent is not available.")
        for planned, attempt in zip(work.cases, attempts, strict=True):
            if (attempt.case_id, attempt.index) not in arm.store.trials:
                await self._judge(arm, planned, attempt)

    async def _judge(self, arm: Arm, planned: PlannedCase, attempt: Attempt) -> None:
        key = planned.info.trial_key(attempt.index)
        outputs = stored_outputs(arm.store.folder.path, key, attempt, arm.plan.collector.outputs, planned.case)
        hearing = Hearing(
            outputs=outputs,
            reward=arm.plan.config.reward,
            site=self._site,
            ledger=arm.store.journal.ledger(key),
            known=arm.known_scores(planned, attempt.index),
        )
        trial = await grade(planned, attempt, hearing)
        trial = await in_thread_regardless(arm.store.save, planned.info, trial)
        await self._reporter.finished(arm.run_id, trial)
