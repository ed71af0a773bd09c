"""The Runner: where and how a config is evaluated."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack

from attrs import asdict, evolve

from skilleval._collect.collector import Collector
from skilleval._compare.comparison import Comparison
from skilleval._compare.matrix import Matrix
from skilleval._compare.pairwise import Pairwise
from skilleval._containers.container import Container
from skilleval._core.case import Case
from skilleval._core.errors import describe, require_int, warn
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath
from skilleval._io.sync import in_thread, sync_method
from skilleval._record import wire
from skilleval._record.gate import Gate, expecting_failure
from skilleval._record.info import RunInfo
from skilleval._record.run import Run
from skilleval._runner import comparing
from skilleval._runner.execute.executor import Executor, local_executor
from skilleval._runner.execute.sandbox import make_sandbox
from skilleval._runner.job import Sandbox
from skilleval._runner.pairwise import check_pairwise, judge_pairs
from skilleval._runner.plan.backend_choice import installed_backend, to_backend
from skilleval._runner.plan.images import needs_container, own_container, with_images
from skilleval._runner.plan.judge_models import AnyModel, JudgeModels
from skilleval._runner.plan.plan import Plan
from skilleval._runner.plan.planner import make_plan, make_rescore_plan
from skilleval._runner.plan.released_runs import config_for_run
from skilleval._runner.plan.staging import OWN_VERSION, Version
from skilleval._runner.schedule import run_log
from skilleval._runner.schedule.agent_events import OnAgentEvent
from skilleval._runner.schedule.estimate import Estimate, estimate_new_runs
from skilleval._runner.schedule.open_run import OpenRun, checked_run_id, new_run_id, record_folders
from skilleval._runner.schedule.options import RunnerKeywords, RunOptions
from skilleval._runner.schedule.progress import OnEvent
from skilleval._runner.schedule.reuse import original_id
from skilleval._runner.schedule.scheduler import Scheduler
from skilleval._runner.schedule.sharing import fetch_to_resume
from skilleval._suite.config import Config
from skilleval._suite.dataset import subset
from skilleval.backends._base import AnyBackend, Backend
from skilleval.judges import Rubric

Cases: TypeAlias = str | Iterable[str | Case]

DEFAULT_CONCURRENCY = 4


class Runner:
    """Runs a config's cases on an agent, judges them and records the result.

    Args:
        config: A Config, or the path of a skill folder or an eval file.
        backend: The agent, or its name. By default the config's, or else an installed agent program.
        judge_model: The model for judges that name none.
        collector: What to collect, in place of the config's `outputs`.
        runs_dir: The folder in which each run gets a folder of its own.
        concurrency: How many trials run at once. By default the config's, or else 4.
        max_cost_usd: At this cost a call starts no more trials. It can then be resumed.
        retries: How often a trial is tried again after a temporary fault, such as a rate limit.
        sandbox: True confines the agent with bubblewrap, and a Container gives each trial a container. A function
            wraps the agent's command line in another sandbox.
        executor: "ray" or a RayExecutor runs the agent on a cluster.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        on_event: A function, sync or async, that gets each `events.Progress`.
        on_agent_event: A function that gets each `events.AgentEvent` while the agent works. A sync one is called
            on a thread. No trial waits for it.
        keep_workspaces: Whether to leave each trial's workspace on disk.
        payload: Any data of yours to keep in the record.
        reuse: True takes attempts of the last 7 days from `runs_dir`, where the agent's side was the same. A
            timedelta sets another age limit.
        store: A URL such as "s3://bucket/runs". Each run is uploaded there, and resuming, `reuse` and `estimate`
            look there too. Needs the `remote` extra.

    Raises:
        ConfigError: The config cannot be loaded, or an option is wrong.
    """

    def __init__(
        self,
        config: Config | StrPath,
        *,
        backend: AnyBackend | str | None = None,
        judge_model: AnyModel | None = None,
        collector: Collector | None = None,
        runs_dir: StrPath = "eval/runs",
        concurrency: int | None = None,
        max_cost_usd: float | None = None,
        retries: int = 2,
        sandbox: bool | Container | Sandbox = False,
        executor: Executor | str | None = None,
        progress: bool | None = None,
        on_event: OnEvent | None = None,
        on_agent_event: OnAgentEvent | None = None,
        keep_workspaces: bool = False,
        payload: Mapping[str, Any] | None = None,
        reuse: bool | timedelta = False,
        store: StrPath | None = None,
    ) -> None:
        self.config = config if isinstance(config, Config) else Config.load(config)
        self._options = RunOptions(
            backend=backend,
            judge_model=judge_model,
            collector=collector,
            runs_dir=runs_dir,
            concurrency=concurrency,
            max_cost_usd=max_cost_usd,
            retries=retries,
            sandbox=sandbox,
            executor=executor,
            progress=progress,
            on_event=on_event,
            on_agent_event=on_agent_event,
            keep_workspaces=keep_workspaces,
            payload=payload,
            reuse=reuse,
            store=store,
        )
        if concurrency is None:
            concurrency = self.config.concurrency or DEFAULT_CONCURRENCY
        self._concurrency = require_int("concurrency", concurrency)
        self._backend: Backend | None = None

    def __repr__(self) -> str:
        return f"<Runner {self.config.name!r}: {pluralize(len(self.config.dataset), 'case')}>"

    @property
    def runs_dir(self) -> Path:
        return self._options.runs_dir

    @property
    def max_cost_usd(self) -> float | None:
        return self._options.max_cost_usd

    def evolve(self, config: Config | StrPath | None = None, **changes: Unpack[RunnerKeywords]) -> Runner:
        """A runner like this one, with another config or other options."""
        keywords: dict[str, Any] = {**asdict(self._options, recurse=False), **changes}
        return Runner(self.config if config is None else config, **keywords)

    async def run(
        self,
        *,
        trials: int | None = None,
        cases: Cases | None = None,
        run_id: str | None = None,
        retry_errors: bool = False,
    ) -> Run:
        """Tries each case `trials` times, once by default. The `run_id` of an unfinished run resumes it.

        With `retry_errors`, what could not be measured in that run is tried again, and nothing else.
        """
        run_id = run_id or new_run_id(self.config.name)
        await self._fetch(run_id)
        trials = self._trials(run_id, trials, default=1)
        plan = await self._plan(await self._config_for(run_id, cases))
        (run,) = await self._schedule([OpenRun(plan, run_id, trials, retry_errors=retry_errors)], run_id)
        return run

    async def compare(
        self,
        baseline: Run | Config | StrPath | None = None,
        *,
        trials: int | None = None,
        cases: Cases | None = None,
        run_id: str | None = None,
        retry_errors: bool = False,
        stop_early: bool = False,
    ) -> Comparison:
        """Runs this version and a baseline, interleaved, three times each by default.

        The baseline is no skill at all, or the old version's folder, "git:<ref>", another Config or a stored run.

        With `stop_early`, `trials` is the most, and 10 by default. The call ends after the first round, of one trial
        for each case in each arm, that settles the verdict.
        """
        run_id = run_id or new_run_id(self.config.name)
        return await comparing.run_comparison(
            self, baseline, trials, cases, run_id, retry_errors=retry_errors, stop_early=stop_early
        )

    async def estimate(
        self,
        baseline: Run | Config | StrPath | Literal[False] | None = False,
        *,
        trials: int | None = None,
        cases: Cases | None = None,
    ) -> Estimate:
        """What a run or a comparison would take, going by the runs in `runs_dir`. It spends and writes nothing.

        Args:
            baseline: Leave it out for `run`. For `compare`, give its baseline: None stands for no skill.
            trials: As for that call. With `stop_early`, give the most trials: the estimate is then the most too.
            cases: As for that call.

        Raises:
            ConfigError: That call would be refused.
            UnavailableError: The agent is not ready, so its version cannot be known.
        """
        run_id = new_run_id(self.config.name)
        if baseline is not False:
            async with comparing.planned_arms(self, baseline, trials, cases, run_id) as (_, runs):
                return await self._estimate(runs)
        trials = self._trials(run_id, trials, default=1)
        return await self._estimate([OpenRun(await self._plan(await self._config_for(run_id, cases)), run_id, trials)])

    async def matrix(
        self,
        *,
        backends: Sequence[AnyBackend | str] | None = None,
        models: Sequence[str] | None = None,
        versions: Sequence[StrPath | None] | None = None,
        efforts: Sequence[str] | None = None,
        trials: int | None = None,
        cases: Cases | None = None,
        run_id: str | None = None,
        retry_errors: bool = False,
    ) -> Matrix:
        """Runs every combination, interleaved, and compares each with the first. By default, the config's `matrix`.

        A version is None for no skill, a folder, or "git:<ref>".
        """
        named = backends if backends is None or isinstance(backends, str) else list(map(to_backend, backends))
        given = {"backend": named, "model": models, "version": versions, "effort": efforts}
        factors = {factor: levels for factor, levels in given.items() if levels is not None}
        run_id = run_id or new_run_id(self.config.name)
        return await comparing.run_matrix(self, factors, trials, cases, run_id, retry_errors=retry_errors)

    async def check(
        self,
        *,
        expect_fail: bool = False,
        trials: int | None = None,
        cases: Cases | None = None,
        run_id: str | None = None,
        retry_errors: bool = False,
    ) -> Gate:
        """Runs, and gives the gate. What `run` would raise is exit code 2. `expect_fail` swaps 0 and 1."""
        try:
            gate = (await self.run(trials=trials, cases=cases, run_id=run_id, retry_errors=retry_errors)).gate
        except Warning:  # the caller asked for warnings to be raised
            raise
        except Exception as error:
            return Gate(2, tuple(describe(error).splitlines()))
        return expecting_failure(gate) if expect_fail else gate

    async def rescore(self, run: Run | StrPath) -> Run:
        """Judges a stored run with this config's judges, as a new run. No agent runs, and the old scores stay.

        A model judgment that has not changed is taken over, not paid for again.
        """
        source = await _loaded(run)
        backend = self._chosen_backend() if self._given_backend() else None
        plan = await in_thread(
            make_rescore_plan, self.config, source, backend, self._judge_models(), self._sandbox(self.config)
        )
        plan = await self._with_images(plan, self.config)
        run_id = f"{original_id(source)}-rescored-{os.urandom(4).hex()}"
        (rescored,) = await self._schedule([OpenRun(plan, run_id, source.info.trials_per_case)], None)
        return rescored

    async def pairwise(
        self, baseline: Run | StrPath, candidate: Run | StrPath, rubric: Rubric | str | None = None
    ) -> Pairwise:
        """A model picks the better of each pair of trials, blind and in both orders."""
        return await self._judge_pairs(await _loaded(baseline), await _loaded(candidate), rubric, earlier=())

    rescore_sync = sync_method(rescore)
    pairwise_sync = sync_method(pairwise)
    run_sync = sync_method(run)
    compare_sync = sync_method(compare)
    estimate_sync = sync_method(estimate)
    matrix_sync = sync_method(matrix)
    check_sync = sync_method(check)

    async def _plan(
        self,
        config: Config,
        version: Version = OWN_VERSION,
        backend: Backend | None = None,
        judging_backend: Backend | None = None,
    ) -> Plan:
        backend, options = backend or self._chosen_backend(), self._options
        judge_models = self._judge_models(judging_backend)
        plan = await in_thread(
            make_plan, config, backend, judge_models, version, options.collector, self._sandbox(config)
        )
        plan = await self._with_images(plan, config)
        run_log.planned(plan)
        return plan

    def _sandbox(self, config: Config) -> Callable[[frozenset[Path]], Sandbox | None]:
        given = self._options.sandbox
        if isinstance(given, Container) or any(map(own_container, config.dataset)):
            return lambda answers: needs_container
        records = record_folders(self.runs_dir, self._options.store)
        return partial(make_sandbox, given, config.root, config.load_skill, records)

    async def _with_images(self, plan: Plan, config: Config) -> Plan:
        options = self._options
        default = options.sandbox if isinstance(options.sandbox, Container) else None
        records = await in_thread(record_folders, self.runs_dir, options.store)
        return await with_images(plan, config, default, records, is_local=options.executor is local_executor)

    async def _schedule(self, runs: Sequence[OpenRun], run_id: str | None) -> list[Run]:
        return await Scheduler(runs, self._options, self._concurrency, run_id).run()

    async def _estimate(self, runs: Sequence[OpenRun]) -> Estimate:
        for message in dict.fromkeys(message for run in runs for message in run.plan.warnings):
            warn(message)
        async with AsyncExitStack() as stack:
            for backend in {id(backend): backend for run in runs for backend in run.setup.backends}.values():
                await stack.enter_async_context(backend)
            plans = [(run.plan, run.trials) for run in runs]
            baselines = [run.compared_with for run in runs if run.compared_with]
            store, max_age = self._options.store, self._options.max_age
            return await in_thread(estimate_new_runs, plans, baselines, self.runs_dir, store, max_age)

    async def _check_pairwise(self, rubric: Rubric | str) -> None:
        await check_pairwise(rubric, self._judge_models())

    async def _judge_pairs(
        self, baseline: Run, candidate: Run, rubric: Rubric | str | None, earlier: Sequence[Run]
    ) -> Pairwise:
        rubric, judge_models = rubric or self.config.pairwise, self._judge_models()
        return await judge_pairs(baseline, candidate, rubric, judge_models, self._options, self._concurrency, earlier)

    async def _fetch(self, *run_ids: str) -> None:
        await fetch_to_resume(self._options.store, self.runs_dir, *run_ids)

    def _trials(self, run_id: str, given: int | None, default: int) -> int:
        """The trials for each case: as given, or as the run of this id began with, or the default."""
        file = self.runs_dir / checked_run_id(run_id) / "run.json"
        if given is None:
            given = wire.read(file, RunInfo).trials_per_case if file.is_file() else default
        return require_int("trials", given)

    async def _config_for(self, run_id: str, cases: Cases | None) -> Config:
        """The config with only these cases. For a run that 0.1.0 began, it has the meaning that it had then."""
        return await in_thread(config_for_run, self._selected(cases), self.runs_dir / run_id)

    def _selected(self, cases: Cases | None) -> Config:
        """The config with only these cases."""
        if cases is None:
            return self.config
        given, dataset = [cases] if isinstance(cases, str) else list(cases), self.config.dataset
        ids = [str(case) for case in given if not isinstance(case, Case)]
        by_id = {case.id: case for case in dataset.filter(ids=ids)}
        chosen = [case if isinstance(case, Case) else by_id[str(case)] for case in given]
        return evolve(self.config, dataset=subset(dataset, chosen))

    def _judge_models(self, judging_backend: Backend | None = None) -> JudgeModels:
        """`judging_backend` is the agent that judges, if one must, when the runner has no backend of its own."""
        backend = self._chosen_backend() if self._given_backend() else self._backend or judging_backend
        return JudgeModels(self._options.judge_model, self.config.judge_model, backend)

    def _given_backend(self) -> AnyBackend | str | None:
        steps = self.config.steps
        of_steps = steps[0].backend if steps and all(step.backend for step in steps) else None
        return self._options.backend or self.config.backend or of_steps

    def _chosen_backend(self) -> Backend:
        if self._backend is None:
            self._backend = to_backend(self._given_backend() or installed_backend())
        return self._backend


def options_of(runner: Runner) -> RunOptions:
    return runner._options


async def plan_of(runner: Runner) -> Plan:
    """What `runner.run()` would do. It spends nothing."""
    return await runner._plan(runner.config)


async def _loaded(run: Run | StrPath) -> Run:
    return run if isinstance(run, Run) else await in_thread(Run.load, run)
