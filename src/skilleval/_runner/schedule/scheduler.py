"""Works through one or more runs under one concurrency limit and one cost ceiling."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, suppress
from functools import partial
from typing import TypeVar

import anyio
import anyio.lowlevel

from skilleval._core.attempt import Attempt
from skilleval._core.errors import SkillEvalError, UnavailableError, describe, warn
from skilleval._core.wording import format_list
from skilleval._io.progress import announce
from skilleval._io.scratch import ScratchDir, open_scratch_dir
from skilleval._io.sync import file_threads, in_own_task, in_parallel, in_thread, in_thread_regardless
from skilleval._record.costs import lacks_judge_cost
from skilleval._record.exposure import READ_ANSWERS
from skilleval._record.run import Run
from skilleval._record.trial import judge_usage_of
from skilleval._runner.execute.executor import Execute, local_executor
from skilleval._runner.execute.hooks import HookFailed
from skilleval._runner.grading import grade
from skilleval._runner.job import Job
from skilleval._runner.schedule import run_log
from skilleval._runner.schedule.agent_events import AgentFeed
from skilleval._runner.schedule.concurrency import affordable_concurrency
from skilleval._runner.schedule.cost_limit import Bill, CostLimit, uncounted
from skilleval._runner.schedule.estimate import Estimate, reuse_and_estimate, total_of
from skilleval._runner.schedule.open_run import OpenRun
from skilleval._runner.schedule.options import RunOptions
from skilleval._runner.schedule.progress import Reporter, RunStarted, TrialStarted
from skilleval._runner.schedule.retries import with_retries
from skilleval._runner.schedule.rounds import goes_on_after, jobs_of_round
from skilleval._runner.schedule.shared_runs import Uploads
from skilleval._runner.schedule.suite_hooks import SuiteHooks
from skilleval._runner.schedule.tracking import check_tracking, track

_Item = TypeVar("_Item")


class Scheduler:
    """Interleaves the jobs of the runs of one call.

    Args:
        runs: The runs to make or resume.
        options: The Runner's options.
        concurrency: How many jobs may run at once.
        run_id: What the user passes to resume the call, if it can be resumed.
        independent: Whether a run that cannot start goes into `refused`, and does not stop the others.
    """

    _scratch: ScratchDir
    _execute: Execute

    def __init__(
        self,
        runs: Sequence[OpenRun],
        options: RunOptions,
        concurrency: int,
        run_id: str | None,
        *,
        independent: bool = False,
    ) -> None:
        self._runs, self._options, self._concurrency, self._independent = runs, options, concurrency, independent
        self._how_to_resume = f' To resume, make the same call with run_id="{run_id}".' if run_id else ""
        self._reporter = Reporter(options.on_event, show_bar=options.shows_bar)
        self._feed = None if options.on_agent_event is None else AgentFeed(options.on_agent_event)
        self._cost_limit = CostLimit(options.max_cost_usd)
        self._saving = file_threads()
        self.refused: dict[OpenRun, str] = {}
        self._stop_reason: str | None = None
        self._stopped: dict[OpenRun, str] = {}
        """The runs that go no further while the others do, each with the reason."""
        self._uncertain: dict[OpenRun, list[str]] = defaultdict(list)
        """For each run, the cases with a trial that waits for `Run.resolve`."""
        self._warned: set[str] = set()
        self._ungraded: list[tuple[OpenRun, list[Attempt]]] = []

    async def run(self) -> list[Run]:
        try:
            return await in_own_task(self._run_to_an_end)
        except anyio.get_cancelled_exc_class():
            if self._options.shows_bar:
                announce(f"stopped.{self._how_to_resume}")
            raise

    async def _run_to_an_end(self) -> list[Run]:
        try:
            return await self._run_all()
        except (Exception, anyio.get_cancelled_exc_class()):
            for run in self._runs:
                if self._reporter.awaits_end_of(run.id):
                    await self._reporter.cut_short(run.recorder.as_run())
            raise

    async def _run_all(self) -> list[Run]:
        self._announce_plans()
        async with open_scratch_dir(keep=self._options.keep_workspaces) as self._scratch:
            async with AsyncExitStack() as stack:
                await self._open(stack)
                if self._feed:
                    await stack.enter_async_context(self._feed.delivering())
                suites = SuiteHooks.for_each_suite(self._runs, self._scratch)
                for suite in suites:
                    stack.push_async_callback(self._stopping_on_faults, suite.end)
                    await self._stopping_on_faults(partial(self._start_suite, suite))
                await self._run_jobs()
                await self._grade_after_hooks(suites)
            for suite in suites:
                await suite.run("before_report")
        results = [run.recorder.as_run() for run in self._runs]
        self._warn_of(results)
        for run, result in zip(self._runs, results, strict=True):
            await track(result, run.plan.mlflow)
            await self._reporter.run_finished(result)
        return results

    # The path of one trial.

    async def _run_job(self, run: OpenRun, job: Job, bill: Bill) -> None:
        for case_id in job.spec.case_keys:
            await self._reporter.tell(TrialStarted(run.id, case_id, job.index))
        attempts = await self._stored_attempts(run, job, bill) or await self._new_attempts(run, job, bill)
        if attempts and attempts[0].is_judged and "before_scoring" in run.plan.hooks:
            self._ungraded.append((run, attempts))
        else:
            await self._grade(run, attempts, bill)

    async def _stored_attempts(self, run: OpenRun, job: Job, bill: Bill) -> list[Attempt]:
        attempts = await in_thread(run.stored_attempts, job) if run.stored.endings else []
        if run.runs_agent:
            # This run paid for them, but its total counts only the trials that have been graded.
            self._cost_limit.charge_attempts(bill, [attempt for attempt in attempts if not attempt.reused_from])
        return attempts

    async def _new_attempts(self, run: OpenRun, job: Job, bill: Bill) -> list[Attempt]:
        retries = self._options.retries
        attempts = await with_retries(self._execute, run, job, retries, self._cost_limit, bill, self._feed)
        if not attempts:
            self._uncertain[run].append(job.case_id)
        elif attempts[0].ending == "unavailable":
            self._stop(attempts[0].error or "The agent is not available.")
        elif attempts[0].ending == "finished" and attempts[0].usage.cost_usd is None and not job.spec.stops_at_trigger:
            await self._note_uncounted(run, f"The {run.plan.agent.name} backend")
        return attempts

    async def _grade(self, run: OpenRun, attempts: Sequence[Attempt], bill: Bill) -> None:
        for attempt in attempts:
            if (attempt.case_id, attempt.index) in run.recorder.trials:
                continue
            planned = run.plan.cases[attempt.case_id]
            trial = await grade(
                planned,
                run.outputs(attempt),
                known_scores=run.stored.scores.get((attempt.case_id, attempt.index), {}),
                reward=run.plan.reward,
                redactor=run.recorder.folder.redactor,
                journal=run.recorder.journal.for_trial(planned.info.trial_key(attempt.index)),
                scratch=self._scratch,
                sandbox=run.setup.sandbox,
                image=run.plan.images.get(attempt.case_id),
            )
            self._cost_limit.charge_judges(bill, trial)
            trial = await in_thread_regardless(run.save, trial, limiter=self._saving)
            if lacks_judge_cost(trial) and judge_usage_of(trial).cost_usd is None and trial.status != "error":
                await self._note_uncounted(run, "The judge model")
            run_log.trial_judged(run, trial)
            await self._reporter.finished(run.id, trial)

    async def _note_uncounted(self, run: OpenRun, spender: str) -> None:
        if self._cost_limit.ceiling is not None:
            await self._note(run, uncounted(spender))

    async def _note(self, run: OpenRun, note: str) -> None:
        """Keeps a note in the run's record, and gives it as a warning once in a call."""
        if note not in run.recorder.info.notes:
            await in_thread(run.recorder.add_note, note)
        if note not in self._warned:
            self._warned.add(note)
            warn(note)

    # The order of the jobs, and when to stop.

    async def _run_jobs(self) -> None:
        indexes = range(1, max((run.trials for run in self._runs), default=0) + 1)
        if self._may_stop_early:
            await self._stopping_on_faults(partial(self._run_until_settled, indexes))
        else:
            jobs = (job for index in indexes for job in jobs_of_round(self._runs, index))
            await self._for_each(jobs, self._run_job, is_free=OpenRun.is_free)

    async def _run_until_settled(self, indexes: range) -> None:
        """Each round ends before the next begins, so that nothing is paid for after the round that settles it."""
        for index in indexes:
            await self._for_each(jobs_of_round(self._runs, index), self._run_job, is_free=OpenRun.is_free)
            if not await in_thread_regardless(goes_on_after, self._runs, index):
                return

    @property
    def _may_stop_early(self) -> bool:
        return any(run.max_rounds for run in self._runs)

    async def _for_each(
        self,
        queue: Iterator[tuple[OpenRun, _Item]],
        handle: Callable[[OpenRun, _Item, Bill], Awaitable[None]],
        is_free: Callable[[OpenRun, _Item], bool] = lambda run, item: False,
    ) -> None:
        """Handles the items of the queue, as many at once as the concurrency and the cost ceiling allow."""

        async def worker() -> None:
            while not self._stop_reason:
                bill = await self._cost_limit.admit()
                try:
                    entry = next(((run, item) for run, item in queue if run not in self._stopped), None)
                    if entry is None or self._stop_reason:
                        return
                    if bill is None and not is_free(*entry):
                        self._stop(self._cost_limit.explanation)
                        return
                    await self._stopping_on_faults(partial(handle, *entry, bill or Bill()))
                finally:
                    if bill is not None:
                        self._cost_limit.release(bill)

        await in_parallel(worker, self._concurrency)

    async def _stopping_on_faults(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except UnavailableError as error:
            self._stop(str(error))
        except OSError as error:
            self._stop(f"The record could not be written: {error}")

    def _stop(self, reason: str) -> None:
        """Starts nothing more. The jobs that are running have been paid for, and are left to finish."""
        self._stop_reason = self._stop_reason or reason

    # Before the first job.

    def _announce_plans(self) -> None:
        for message in dict.fromkeys(message for run in self._runs for message in run.plan.warnings):
            warn(message)
        for message in dict.fromkeys(message for run in self._runs for message in run.plan.judge_models.notices):
            announce(message)

    async def _open(self, stack: AsyncExitStack) -> None:
        """Whatever can be unavailable is entered before any record is made."""
        options = self._options
        uploads = await stack.enter_async_context(Uploads(options.store)) if options.store else None
        await self._enter_agents_and_models(stack)
        executor = options.executor(self._scratch, keep_workspaces=options.keep_workspaces)
        self._execute = await stack.enter_async_context(executor)
        for run in self._runs:
            await anyio.lowlevel.checkpoint_if_cancelled()
            with anyio.CancelScope(shield=True), self._refusing([run]):
                if run not in self.refused:
                    await in_thread(run.open, options.runs_dir, options.payload or {}, options.store)
                    stack.push_async_callback(self._close, run)
                    run_log.run_opened(run)
        self._runs = runs = [run for run in self._runs if run not in self.refused]
        if uploads:
            uploads.begin(runs)
        self._cost_limit.count_earlier(run.recorder.as_run() for run in runs)
        await self._fit_concurrency()
        estimates = await self._reuse_and_estimate()
        stack.callback(self._reporter.end)
        names = dict.fromkeys(run.plan.name for run in runs)
        title = next(iter(names)) if len(names) == 1 else f"{len(names)} suites"
        done, total = sum(len(run.recorder.trials) for run in runs), sum(run.planned for run in runs)
        await self._reporter.begin(title, done, total)
        for run in runs:
            await self._reporter.run_started(
                RunStarted(run.id, len(run.recorder.trials), run.planned, estimates.get(run))
            )

    async def _reuse_and_estimate(self) -> dict[OpenRun, Estimate]:
        """Brings in the attempts to reuse, and says what is left to pay for. Unless that is wanted, reads no run."""
        options, runs = self._options, self._runs
        if options.max_age is None and options.on_event is None and not options.shows_bar:
            return {}
        with anyio.CancelScope(shield=True):
            estimates = await in_thread(reuse_and_estimate, runs, options.runs_dir, options.store, options.max_age)
        if options.shows_bar and any(run.runs_agent for run in runs):
            announce(f"{total_of(estimates)}{' That is the most: it may stop early.' * self._may_stop_early}")
        return dict(zip(runs, estimates, strict=True))

    async def _fit_concurrency(self) -> None:
        wanted = min(self._concurrency, sum(run.planned for run in self._runs))
        plans, is_local = [run.plan for run in self._runs], self._options.executor is local_executor
        self._concurrency = min(wanted, affordable_concurrency(wanted, plans, is_local=is_local))
        if self._concurrency < wanted:
            note = f"This process may open too few files for {wanted} trials at once, so fewer ran. Raise `ulimit -n`."
            for run in self._runs:
                await self._stopping_on_faults(partial(self._note, run, note))

    async def _enter_agents_and_models(self, stack: AsyncExitStack) -> None:
        needed: dict[int, tuple[AbstractAsyncContextManager[object], list[OpenRun]]] = {}
        for run in self._runs:
            with self._refusing([run]):
                check_tracking(run.plan.mlflow)
            models = run.plan.judge_models
            needed.setdefault(id(models), (models.entered(self._scratch), []))[1].append(run)
            for backend in run.setup.backends:
                needed.setdefault(id(backend), (backend, []))[1].append(run)
        for manager, runs in needed.values():
            with self._refusing(runs):
                await stack.enter_async_context(manager)

    @contextmanager
    def _refusing(self, runs: Sequence[OpenRun]) -> Iterator[None]:
        try:
            yield
        except SkillEvalError as error:
            if not self._independent:
                raise
            self.refused |= dict.fromkeys(runs, str(error))
        except OSError as error:
            if not self._independent:
                raise
            self.refused |= dict.fromkeys(runs, describe(error))

    async def _start_suite(self, suite: SuiteHooks) -> None:
        """A hook that fails stops the runs of its suite, and no others."""
        try:
            for run, setup in zip(suite.runs, await suite.start(), strict=True):
                run.setup = setup
        except SkillEvalError as error:
            if not self._independent and not isinstance(error, HookFailed):
                raise
            self._stopped |= dict.fromkeys(suite.runs, str(error))

    # After the last job.

    async def _grade_after_hooks(self, suites: Sequence[SuiteHooks]) -> None:
        """Grades the attempts that had to wait for a `before_scoring` hook."""
        if self._stop_reason or not self._ungraded:
            return
        for suite in suites:
            try:
                await suite.run("before_scoring")
            except HookFailed as error:
                self._stopped |= dict.fromkeys(suite.runs, str(error))
        self._cost_limit.start_stage()
        await self._for_each(iter(self._ungraded), self._grade)

    async def _close(self, run: OpenRun) -> None:
        # On a full disk the state cannot be written. The run then opens as unfinished.
        with anyio.CancelScope(shield=True), suppress(OSError):
            await in_thread(run.close, self._why_unfinished(run), self._listener_notes(run))
            run_log.run_closed(run)

    def _listener_notes(self, run: OpenRun) -> list[str]:
        return [run.recorder.folder.redactor.text(note) for note in self._feed.notes(run.id)] if self._feed else []

    def _why_unfinished(self, run: OpenRun) -> str | None:
        trials = run.recorder.trials.values()
        if len(trials) == run.planned and all(trial.ending != "unavailable" for trial in trials):
            return None
        reasons = [self._stopped.get(run), self._stop_reason]
        if self._uncertain[run]:
            reasons.append(
                f"A call with side effects may have happened in {format_list(self._uncertain[run])}. "
                "Look at run.uncertain, settle each with run.resolve(), and resume."
            )
        return " ".join(filter(None, reasons)) or "It was interrupted."

    def _warn_of(self, results: Sequence[Run]) -> None:
        for note in dict.fromkeys(note for run in self._runs for note in self._listener_notes(run)):
            warn(note)
        for reason in dict.fromkeys(filter(None, (result.info.stop_reason for result in results))):
            warn(f"The run stopped early. {reason}{self._how_to_resume}")
        trials = (trial for result in results for trial in result.trials)
        if cases := [trial.case_id for trial in trials if any(READ_ANSWERS in note for note in trial.notes)]:
            warn(f"The agent looked at the suite's own files in {format_list(cases)}. Use Runner(sandbox=True).")
