"""Works through one or more runs under one concurrency limit and one cost ceiling."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import anyio
import anyio.lowlevel
from attrs import field, frozen

from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.errors import SkillEvalError, UnavailableError, warn
from skilleval._core.wording import format_list
from skilleval._io.progress import announce
from skilleval._io.scratch import open_scratch_dir
from skilleval._io.sync import in_own_task, in_parallel, in_thread, in_thread_regardless
from skilleval._record.attempts import stored_outputs
from skilleval._record.run import Run
from skilleval._record.trial import judge_usage_of
from skilleval._runner.answers import READ_ANSWERS
from skilleval._runner.arm import Arm, Work
from skilleval._runner.budget import Budget
from skilleval._runner.executor import Execute, Executor, local_executor
from skilleval._runner.grading import Hearing, grade
from skilleval._runner.lifecycle import Lifecycle
from skilleval._runner.plan import PlannedCase
from skilleval._runner.progress import OnEvent, Reporter, RunFinished, RunStarted, TrialStarted
from skilleval._runner.retrying import obtain_attempts
from skilleval._runner.tracking import check_tracking, track


@frozen(kw_only=True)
class Conditions:
    """Where and how runs happen."""

    runs_dir: Path
    concurrency: int
    max_cost_usd: float | None = None
    retries: int = 0
    show_bar: bool = False
    on_event: OnEvent | None = None
    keep_workspaces: bool = False
    payload: Mapping[str, Any] = field(factory=dict)
    executor: Executor = local_executor


class Session:
    """Where the runs are `independent`, one that cannot start goes into `refused`, and stops no other.

    `run_id` is what resumes the call.
    """

    def __init__(
        self, arms: Sequence[Arm], conditions: Conditions, run_id: str | None, *, independent: bool = False
    ) -> None:
        self._how_to_resume = f' To resume, make the same call with run_id="{run_id}".' if run_id else ""
        self._arms, self._conditions, self._independent = arms, conditions, independent
        self.refused: dict[Arm, str] = {}
        self._reporter = Reporter(conditions.on_event, show_bar=conditions.show_bar)
        self._budget = Budget(conditions.max_cost_usd)
        self._stop_reason: str | None = None
        self._unjudged: list[tuple[Work, list[Attempt]]] = []

    async def run(self) -> list[Run]:
        try:
            return await in_own_task(self._run)
        except anyio.get_cancelled_exc_class():
            if self._conditions.show_bar:
                announce(f"stopped.{self._how_to_resume}")
            raise

    async def _run(self) -> list[Run]:
        self._say_what_the_plans_found()
        async with AsyncExitStack() as stack:
            self._site = await stack.enter_async_context(open_scratch_dir(keep=self._conditions.keep_workspaces))
            async with AsyncExitStack() as writing:
                execute = await self._open(writing)
                suites = Lifecycle.for_each_suite(self._arms, self._site)
                for suite in suites:
                    writing.push_async_callback(self._guarded, suite.end)
                    await self._guarded(partial(self._begin, suite))
                await self._share_out(self._interleaved(), partial(self._do, execute))
                await self._judge_what_waited(suites)
            for suite in suites:
                await suite.run("before_report")
        runs = [arm.store.as_run() for arm in self._arms]
        self._warn_of(runs)
        for arm, run in zip(self._arms, runs, strict=True):
            await track(run, arm.plan.config)
            await self._reporter.tell(RunFinished(run))
        return runs

    def _say_what_the_plans_found(self) -> None:
        for message in dict.fromkeys(each for arm in self._arms for each in arm.plan.warnings):
            warn(message)
        for message in dict.fromkeys(each for arm in self._arms for each in arm.plan.panel.notices):
            announce(message)

    async def _open(self, stack: AsyncExitStack) -> Execute:
        """Whatever can be unavailable is entered before any record is made."""
        conditions = self._conditions
        await self._enter_agents_and_models(stack)
        executor = conditions.executor(self._site, keep_workspaces=conditions.keep_workspaces)
        execute = await stack.enter_async_context(executor)
        for arm in self._arms:
            await anyio.lowlevel.checkpoint_if_cancelled()
            with anyio.CancelScope(shield=True), self._refusing([arm]):
                if arm not in self.refused:
                    await in_thread(arm.open, conditions.runs_dir, conditions.payload)
                    stack.push_async_callback(self._close, arm)
        self._arms = arms = [arm for arm in self._arms if arm not in self.refused]
        self._budget.start_from(sum(arm.store.as_run().cost_usd or 0 for arm in arms))
        stack.callback(self._reporter.end)
        names = dict.fromkeys(arm.plan.config.name for arm in arms)
        title = next(iter(names)) if len(names) == 1 else f"{len(names)} suites"
        self._reporter.begin(title, sum(len(arm.store.trials) for arm in arms), sum(arm.planned for arm in arms))
        for arm in arms:
            await self._reporter.tell(RunStarted(arm.run_id, len(arm.store.trials), arm.planned))
        return execute

    async def _enter_agents_and_models(self, stack: AsyncExitStack) -> None:
        needs: dict[int, tuple[AbstractAsyncContextManager[object], list[Arm]]] = {}
        for arm in self._arms:
            with self._refusing([arm]):
                check_tracking(arm.plan.config)
            needs.setdefault(id(arm.plan.panel), (arm.plan.panel.seated(self._site), []))[1].append(arm)
            for backend in arm.setup.backends:
                needs.setdefault(id(backend), (backend, []))[1].append(arm)
        for needed, arms in needs.values():
            with self._refusing(arms):
                await stack.enter_async_context(needed)

    @contextmanager
    def _refusing(self, arms: Sequence[Arm]) -> Iterator[None]:
        try:
            yield
        except SkillEvalError as error:
            if not self._independent:
                raise
            self.refused |= dict.fromkeys(arms, str(error))

    async def _begin(self, suite: Lifecycle) -> None:
        try:
            await suite.begin()
        except SkillEvalError as error:
            if not self._independent:
                raise
            for arm in suite.arms:
                arm.stop_reason = str(error)

    async def _close(self, arm: Arm) -> None:
        # On a full disk the state cannot be written; the run opens as unfinished all the same.
        with anyio.CancelScope(shield=True), suppress(OSError):
            await in_thread(arm.close, self._why_unfinished(arm))

    def _why_unfinished(self, arm: Arm) -> str | None:
        trials = arm.store.trials.values()
        if len(trials) == arm.planned and all(each.ending != "unavailable" for each in trials):
            return None
        waiting = arm.waiting and (
            f"A call with side effects may have happened in {format_list(arm.waiting)}. "
            "Look at run.uncertain, settle each with run.resolve(), and resume."
        )
        return " ".join(filter(None, (arm.stop_reason, self._stop_reason, waiting or None))) or "It was interrupted."

    def _warn_of(self, runs: Sequence[Run]) -> None:
        for reason in dict.fromkeys(filter(None, (run.info.stop_reason for run in runs))):
            warn(f"The run stopped early. {reason}{self._how_to_resume}")
        trials = (trial for run in runs for trial in run.trials)
        if peeked := {each.case_id: None for each in trials if any(READ_ANSWERS in note for note in each.notes)}:
            warn(f"The agent looked at the suite's own files in {format_list(peeked)}. Use Runner(sandbox=True).")

    def _interleaved(self) -> Iterator[Work]:
        """Round by round and case by case, the arms taking turns to go first, so that drift hits all alike."""
        for index in range(1, max((arm.trials for arm in self._arms), default=0) + 1):
            for turn, row in enumerate(zip_longest(*(arm.work(index) for arm in self._arms)), index):
                yield from filter(None, row if turn % 2 else reversed(row))

    async def _share_out(self, waiting: Iterator[Work], do: Callable[[Work], Awaitable[None]]) -> None:
        async def worker() -> None:
            while not self._stop_reason:
                is_admitted = await self._budget.admit()
                try:
                    work = next((each for each in waiting if not each.arm.stop_reason), None)
                    if work is None or self._stop_reason:
                        return
                    if not is_admitted:
                        self._stop(self._budget.explanation)
                        return
                    await self._guarded(partial(do, work))
                finally:
                    if is_admitted:
                        self._budget.release()

        await in_parallel(worker, min(self._conditions.concurrency, sum(arm.planned for arm in self._arms)))

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except UnavailableError as error:
            self._stop(str(error))
        except OSError as error:
            self._stop(f"The record could not be written: {error}")

    def _stop(self, reason: str) -> None:
        """Starts nothing more. What is under way has been paid for, and is left to finish."""
        self._stop_reason = self._stop_reason or reason

    async def _do(self, execute: Execute, work: Work) -> None:
        arm = work.arm
        for planned in work.cases:
            await self._reporter.tell(TrialStarted(arm.run_id, planned.info.id, work.index))
        attempts = await obtain_attempts(work, execute, self._conditions.retries, self._budget)
        if attempts is None:
            arm.waiting.append(work.cases[0].info.id)
            return
        if attempts[0].ending in MEASURED:
            self._budget.learn_price()
        elif attempts[0].ending == "unavailable" and arm.runs_agent:
            self._stop(attempts[0].error or "The agent is not available.")
        if "before_scoring" in arm.plan.config.hooks and attempts[0].ending == "finished":
            self._unjudged.append((work, attempts))
        else:
            await self._judge_all(work, attempts)

    async def _judge_what_waited(self, suites: Sequence[Lifecycle]) -> None:
        if self._stop_reason or not self._unjudged:
            return
        for suite in suites:
            await suite.run("before_scoring")
        attempts = {id(work): each for work, each in self._unjudged}
        await self._share_out(
            (work for work, _ in self._unjudged), lambda work: self._judge_all(work, attempts[id(work)])
        )

    async def _judge_all(self, work: Work, attempts: Sequence[Attempt]) -> None:
        for planned, attempt in zip(work.cases, attempts, strict=True):
            if (attempt.case_id, attempt.index) not in work.arm.store.trials:
                await self._judge(work.arm, planned, attempt)

    async def _judge(self, arm: Arm, planned: PlannedCase, attempt: Attempt) -> None:
        key = planned.info.trial_key(attempt.index)
        hearing = Hearing(
            outputs=stored_outputs(arm.store.folder.path, key, attempt, arm.setup.collector.outputs, planned.case),
            reward=arm.plan.config.reward,
            site=self._site,
            ledger=arm.store.journal.ledger(key),
            known=arm.known_scores(planned, attempt.index),
        )
        trial = await grade(planned, attempt, hearing)
        trial = await in_thread_regardless(arm.store.save, planned.info, trial)
        self._budget.charge_judge(judge_usage_of(trial))
        await self._reporter.finished(arm.run_id, trial)
