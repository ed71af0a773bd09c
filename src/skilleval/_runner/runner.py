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
from skilleval._record.info import RunInfo, original_id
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
from skilleval._runner.schedule.scheduler import Scheduler
from skilleval._runner.schedule.shared_runs import fetch_to_resume
from skilleval._suite.config import Config
from skilleval._suite.dataset import subset
from skilleval.backends._base import AnyBackend, Backend
from skilleval.judges import Rubric

Cases: TypeAlias = str | Iterable[str | Case]

DEFAULT_CONCURRENCY = 4


class Runner:
    """Runs a config's cases on an agent, judges them and records the result.

    Each async method has a blocking twin, such as `run_sync`, which also works in a notebook.

    Args:
        config: A Config, or the path of a skill folder or an eval file.
        backend: The agent: a backend, its name, or any function of a Task. By default the config's, or else an
            installed agent program.
        judge_model: The model for judges that name none.
        collector: What to collect, in place of the config's `outputs`.
        runs_dir: The folder in which each run gets a folder of its own.
        concurrency: How many trials run at once. By default the config's, or else 4.
        max_cost_usd: The cost at which no more trials start. The run can then be resumed. `rescore` and `pairwise`
            count only the judges, and `compare` does not count a stored baseline.
        retries: How often a trial is tried again after a temporary fault, such as a rate limit.
        sandbox: True confines the agent with bubblewrap, and a Container gives each trial a container. A function
            wraps the agent's command line in another sandbox.
        executor: "ray" or a RayExecutor runs the agent on a cluster.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        on_event: A function, sync or async, that gets each `events.Progress`. It runs on the event loop, so keep it
            quick. If it raises, you get one warning and the run goes on.
        on_agent_event: A function that gets each `events.AgentEvent` while the agent works. A sync one is called
            on a thread. No trial waits for it.
        keep_workspaces: Whether to leave each trial's workspace on disk. `Trial.notes` then says where it is.
        payload: Any data of yours to keep in the run's record.
        reuse: True reuses attempts of the last 7 days whose inputs were the same. A timedelta sets another age limit.
        store: A URL such as "s3://bucket/runs". Each run is uploaded there, and resuming, `reuse` and `estimate`
            look there too. Needs the `remote` extra.

    Raises:
        ConfigError: The config cannot be loaded, or an option is wrong.

    Example:
        ```python
        import skilleval as se

        config = se.Config(dataset=[se.Case("cup", "Brew a cup")], judges=[se.judges.Contains("3 min")])
        runner = se.Runner(config, backend=lambda task: "Steep for 3 min.")
        assert runner.run_sync(trials=2).pass_rate == 1
        ```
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
        """The folder that holds the runs."""
        return self._options.runs_dir

    @property
    def max_cost_usd(self) -> float | None:
        """The cost at which no more trials start, or None for no limit."""
        return self._options.max_cost_usd

    def evolve(self, config: Config | StrPath | None = None, **changes: Unpack[RunnerKeywords]) -> Runner:
        """Makes a copy of this runner with another config or other options.

        Args:
            config: The new config, or its path. By default, this runner's.
            **changes: Any keyword arguments of `Runner`.

        Returns:
            The new runner.
        """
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
        """Runs the agent on each case, and judges its work.

        Args:
            trials: How many times to try each case. By default 1, or the number that a resumed run has.
            cases: The cases to run, as ids or Case objects. By default, all of them.
            run_id: The name of the run's folder. The id of an earlier run resumes that run.
            retry_errors: Whether a resumed run tries its errors again. If only a judge had an error, only that judge
                is asked again, and it keeps the answers that it got before a rate limit or a timeout.

        Returns:
            The run. It is unfinished if it had to stop, for example at `max_cost_usd`.

        Raises:
            ConfigError: The suite has faults, or has changed since the run began. The error lists every fault.
            UnavailableError: The agent, its login or a judge model is missing.
            SkillEvalError: The run's record is damaged, is in use or cannot be written.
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
        """Runs this version and a baseline, with their trials interleaved, and tests the difference.

        Args:
            baseline: None for no skill, the folder of an older version, "git:<ref>", another Config, or a stored run
                or its folder. A git ref does not touch your working tree or index.
            trials: The trials for each case in each version, 3 by default. With `stop_early` it is the upper limit,
                10 by default.
            cases: As for `run`.
            run_id: As for `run`. It resumes both versions.
            retry_errors: As for `run`. With `stop_early`, the test is repeated on the new scores. It keeps the rounds
                that it has, and may need more.
            stop_early: Whether to stop after the first round that settles the verdict. A round is one trial of each
                case in each version, and ends before the next begins. When you resume, neither this nor `trials` may
                change. It is refused with a `before_scoring` hook, and with `pairwise` if there is no judge.

        Returns:
            The comparison.

        Raises:
            ConfigError: The baseline cannot be used, or as for `run`.
            UnavailableError: As for `run`.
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
        """Estimates the trials and the cost of a run or a comparison. It spends and writes nothing.

        It builds and pulls no image. The trials of an image that is not there yet count as trials to run.

        Args:
            baseline: Leave it out for `run`. For `compare`, give its baseline: None stands for no skill.
            trials: As for that call. With `stop_early`, give the upper limit. The estimate is then an upper limit too.
            cases: As for that call.

        Returns:
            The estimate, at the prices that earlier runs paid.

        Raises:
            ConfigError: That call would be refused.
            UnavailableError: The agent is not ready, so its version cannot be known.
        """
        run_id = new_run_id(self.config.name)
        if baseline is not False:
            async with comparing.planned_arms(self, baseline, trials, cases, run_id, may_build=False) as (_, runs):
                return await self._estimate(runs)
        trials = self._trials(run_id, trials, default=1)
        plan = await self._plan(await self._config_for(run_id, cases), may_build=False)
        return await self._estimate([OpenRun(plan, run_id, trials)])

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
        """Runs every combination of the given factors, interleaved, and compares each with the first.

        With no factors, it uses the config's `matrix`.

        Args:
            backends: The agents, or their names.
            models: The names of the agent's models.
            versions: The versions of the skill. Each is None for no skill, a folder, or "git:<ref>".
            efforts: The values for the agent's `effort` setting.
            trials: The trials for each case in each combination, 3 by default.
            cases: As for `run`.
            run_id: As for `run`. It resumes every combination.
            retry_errors: As for `run`.

        Returns:
            The matrix, with one cell for each combination.

        Raises:
            ConfigError: A factor is wrong, or as for `run`.
            UnavailableError: As for `run`.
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
        """Runs the suite and returns its gate, for use in CI.

        Args:
            expect_fail: Whether to swap the exit codes 0 and 1, for a skill that you broke on purpose.
            trials: As for `run`.
            cases: As for `run`.
            run_id: As for `run`.
            retry_errors: As for `run`.

        Returns:
            The gate. Where `run` would raise, its exit code is 2 and its reasons are the error's message.
        """
        try:
            gate = (await self.run(trials=trials, cases=cases, run_id=run_id, retry_errors=retry_errors)).gate
        except Warning:  # the caller asked for warnings to be raised
            raise
        except Exception as error:
            return Gate(2, tuple(describe(error).splitlines()))
        return expecting_failure(gate) if expect_fail else gate

    async def rescore(self, run: Run | StrPath) -> Run:
        """Judges a stored run again with this config's judges. No agent runs.

        If a model judge has not changed, its earlier score is kept and is not paid for again.

        Args:
            run: A run, its folder or its URL.

        Returns:
            A new run. The stored run is not changed.

        Raises:
            ConfigError: The suite has faults, or there is no run at that path.
            UnavailableError: A judge model is missing.
            SkillEvalError: The stored run is damaged, or its outputs are gone.
        """
        source = await _loaded(run)
        backend = self._chosen_backend() if self._given_backend() else None
        plan = await in_thread(
            make_rescore_plan, self.config, source, backend, self._judge_models(), self._sandbox(self.config)
        )
        plan = await self._with_images(plan, self.config)
        run_id = f"{original_id(source.info)}-rescored-{os.urandom(4).hex()}"
        (rescored,) = await self._schedule([OpenRun(plan, run_id, source.info.trials_per_case)], None)
        return rescored

    async def pairwise(
        self, baseline: Run | StrPath, candidate: Run | StrPath, rubric: Rubric | str | None = None
    ) -> Pairwise:
        """Asks a model to pick the better trial of each pair from two runs.

        The model is not told which version made which trial, and it sees each pair in both orders.

        Args:
            baseline: A run, its folder or its URL.
            candidate: The run to compare with it.
            rubric: What makes one trial better. By default the config's `pairwise`, or else a general rubric.

        Returns:
            The model's preferences. A pair that `max_cost_usd` keeps from being judged counts as an error.

        Raises:
            ConfigError: The rubric is wrong, or the runs have no case in common.
            UnavailableError: The judge model is missing.
            SkillEvalError: A run is damaged, or its outputs are gone.
        """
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
        *,
        may_build: bool = True,
    ) -> Plan:
        backend, options = backend or self._chosen_backend(), self._options
        judge_models = self._judge_models(judging_backend)
        plan = await in_thread(
            make_plan, config, backend, judge_models, version, options.collector, self._sandbox(config)
        )
        plan = await self._with_images(plan, config, may_build=may_build)
        run_log.planned(plan)
        return plan

    def _sandbox(self, config: Config) -> Callable[[frozenset[Path]], Sandbox | None]:
        given = self._options.sandbox
        if isinstance(given, Container) or any(map(own_container, config.dataset)):
            return lambda answers: needs_container
        records = record_folders(self.runs_dir, self._options.store)
        return partial(make_sandbox, given, config.root, config.load_skill, records)

    async def _with_images(self, plan: Plan, config: Config, *, may_build: bool = True) -> Plan:
        options = self._options
        default = options.sandbox if isinstance(options.sandbox, Container) else None
        records = await in_thread(record_folders, self.runs_dir, options.store)
        is_local = options.executor is local_executor
        return await with_images(plan, config, default, records, is_local=is_local, may_build=may_build)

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
