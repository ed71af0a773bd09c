"""The Runner: where and how a config is evaluated."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from attrs import evolve

from skilleval._collect.collector import Collector
from skilleval._compare.comparison import Comparison, compare
from skilleval._compare.matrix import Matrix, matrix_of
from skilleval._compare.pairwise import Pairwise
from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, SkillEvalError, require_int
from skilleval._io.files import StrPath
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_own_task, in_thread, sync_twin
from skilleval._record import wire
from skilleval._record.gate import Gate, expecting_failure
from skilleval._record.info import RunInfo
from skilleval._record.run import Run
from skilleval._runner.arm import Arm, checked_run_id, new_run_id
from skilleval._runner.backend_choice import installed_backend, to_backend
from skilleval._runner.budget import Budget
from skilleval._runner.cells import cells_of, input_factors
from skilleval._runner.executor import Executor
from skilleval._runner.foresight import check_shared_cases, warn_if_hopeless
from skilleval._runner.options import Options, conditions_of, sandbox_for
from skilleval._runner.pairing import DEFAULT_RUBRIC, judge_pairs
from skilleval._runner.panel import AnyModel, Panel
from skilleval._runner.plan import Planner
from skilleval._runner.progress import OnEvent
from skilleval._runner.rescoring import Rescoring
from skilleval._runner.sandbox import Sandbox
from skilleval._runner.session import Session
from skilleval._runner.staging import Version
from skilleval._runner.versions import find_version
from skilleval._suite.config import Config
from skilleval._suite.dataset import subset
from skilleval.backends._base import AnyBackend, Backend
from skilleval.judges import Rubric

Cases: TypeAlias = str | Iterable[str | Case]

_OWN_VERSION = Version()
_TRIALS_TO_COMPARE = 3


class Runner:
    """Runs a config's cases on an agent, judges them and records the result under `runs_dir`.

    With no `backend`, it uses the config's, or else an installed agent program. At `max_cost_usd` a call starts
    no more trials, and can be resumed. `retries` is how often a trial is tried again after a fault that may
    pass. `sandbox=True` confines the agent with bubblewrap, and `executor="ray"` runs it on a cluster.
    `progress` shows a bar; by default, only in a terminal or a notebook. `on_event`, sync or async, gets each
    `events.Progress`. `payload` is any data of yours to keep in the record.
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
        sandbox: bool | Sandbox = False,
        executor: Executor | str | None = None,
        progress: bool | None = None,
        on_event: OnEvent | None = None,
        keep_workspaces: bool = False,
        payload: Mapping[str, Any] | None = None,
    ) -> None:
        self.config = config if isinstance(config, Config) else Config.load(config)
        self._options = Options(
            backend=backend,
            judge_model=judge_model,
            collector=collector,
            runs_dir=Path(runs_dir).absolute(),
            concurrency=concurrency,
            max_cost_usd=max_cost_usd,
            retries=retries,
            sandbox=sandbox,
            executor=executor,
            progress=progress,
            on_event=on_event,
            keep_workspaces=keep_workspaces,
            payload=payload,
        )
        self._conditions = conditions_of(self._options, self.config)
        self._backend: Backend | None = None
        # False where a matrix is only a way to interleave runs, which are then tested otherwise.
        self._gives_verdicts = True

    @property
    def runs_dir(self) -> Path:
        return self._conditions.runs_dir

    @property
    def max_cost_usd(self) -> float | None:
        return self._conditions.max_cost_usd

    def evolve(self, config: Config | StrPath | None = None, **changes: Unpack[Options]) -> Runner:
        """A runner like this one, with another config or other options."""
        return Runner(self.config if config is None else config, **self._options | changes)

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
        name = run_id or new_run_id(self.config.name)
        arm = await self._arm(self._selected(cases), name, trials, retry_errors=retry_errors)
        (run,) = await Session([arm], self._conditions, name).run()
        return run

    async def compare(
        self,
        baseline: Run | Config | StrPath | None = None,
        *,
        trials: int | None = None,
        cases: Cases | None = None,
        run_id: str | None = None,
        retry_errors: bool = False,
    ) -> Comparison:
        """Runs this version and a baseline, interleaved, three times each by default.

        The baseline is no skill at all, or the old version's folder, "git:<ref>", another Config or a stored run.
        """
        config, name = self._selected(cases), run_id or new_run_id(self.config.name)
        if not isinstance(baseline, Run | Config | str | os.PathLike | None):
            raise ConfigError(f'baseline: {baseline!r:.60} is not one. Give a folder, "git:<ref>", a Run or a Config.')
        if isinstance(baseline, str | os.PathLike):
            baseline = await in_thread(_stored_run, baseline, self.runs_dir) or baseline
        arm = partial(self._arm, default_trials=_TRIALS_TO_COMPARE, retry_errors=retry_errors)
        new = await arm(config, f"{name}-candidate", trials)
        if isinstance(baseline, Run):
            check_shared_cases(baseline, new.plan)
            warn_if_hopeless(new, baseline.info.trials_per_case, baseline.info.skill)
            runs = [baseline, *await Session([new], self._conditions, name).run()]
        else:
            async with temporary_folder() as scratch:
                if isinstance(baseline, Config):
                    other = self.evolve(baseline)
                    old = await other._arm(
                        other._selected(cases), f"{name}-baseline", new.trials, retry_errors=retry_errors
                    )
                else:
                    version = await in_thread(find_version, baseline, config, scratch)
                    old = await arm(config, f"{name}-baseline", new.trials, version=version)
                warn_if_hopeless(new, old.trials, old.plan.skill_info)
                runs = await Session([old, new], self._conditions, name).run()
        comparison = await in_thread(compare, *runs)
        if config.pairwise is not None and all(each.state == "finished" for each in runs):
            spent = sum(each.cost_usd or 0 for each in runs if each is not baseline)
            return evolve(comparison, pairwise=await self._judge_pairs(runs[0], runs[1], None, spent))
        return comparison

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
        config, name = self._selected(cases), run_id or new_run_id(self.config.name)
        named = backends if backends is None or isinstance(backends, str) else [to_backend(each) for each in backends]
        given = {"backend": named, "model": models, "version": versions, "effort": efforts}
        factors = {factor: levels for factor, levels in given.items() if levels is not None}
        inputs = [] if factors else input_factors(config.matrix.get("factors", {}))
        default_trials = _TRIALS_TO_COMPARE if factors else config.matrix.get("replications", _TRIALS_TO_COMPARE)
        cells, arms = cells_of(factors or config.matrix.get("factors", {})), []
        async with temporary_folder() as scratch:
            for number, cell in enumerate(cells, 1):
                version = _OWN_VERSION
                if versions is not None:
                    version = await in_thread(find_version, cell.levels["version"], config, scratch)
                arms.append(
                    await self._arm(
                        cell.config(config, inputs),
                        f"{name}-{number}",
                        trials,
                        default_trials=default_trials,
                        version=version,
                        backend=cell.backend(None if backends else self._chosen_backend()),
                        grader=cells[0].levels["backend"] if backends else None,
                        retry_errors=retry_errors,
                    )
                )
            if self._gives_verdicts:
                warn_if_hopeless(arms[-1], arms[0].trials, arms[0].plan.skill_info, comparisons=len(arms) - 1)
            runs = await Session(arms, self._conditions, name).run()
        return await in_thread(matrix_of, [(cell.labels, run) for cell, run in zip(cells, runs, strict=True)])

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
        except SkillEvalError as error:
            return Gate(2, tuple(str(error).splitlines()))
        return expecting_failure(gate) if expect_fail else gate

    async def rescore(self, run: Run | StrPath) -> Run:
        """Judges a stored run with this config's judges, as a new run. No agent runs, and the old scores stay.

        A model judgment that has not changed is taken over, not paid for again.
        """
        source = await _loaded(run)
        arm = await in_thread(Rescoring, source, self.config, self._panel(), self.runs_dir)
        (rescored,) = await Session([arm], self._conditions, None).run()
        return rescored

    async def pairwise(
        self, baseline: Run | StrPath, candidate: Run | StrPath, rubric: Rubric | str | None = None
    ) -> Pairwise:
        """A model picks the better of each pair of trials, blind and in both orders."""
        return await self._judge_pairs(await _loaded(baseline), await _loaded(candidate), rubric, 0)

    rescore_sync = sync_twin(rescore)
    pairwise_sync = sync_twin(pairwise)
    run_sync = sync_twin(run)
    compare_sync = sync_twin(compare)
    matrix_sync = sync_twin(matrix)
    check_sync = sync_twin(check)

    async def _judge_pairs(self, old: Run, new: Run, rubric: Rubric | str | None, spent: float) -> Pairwise:
        chosen = rubric or self.config.pairwise or DEFAULT_RUBRIC
        judge = Rubric(chosen) if isinstance(chosen, str) else chosen
        budget, limit = Budget(self.max_cost_usd), self._conditions.concurrency
        budget.start_from(spent)
        return await in_own_task(partial(judge_pairs, old, new, judge, self._panel(), self.runs_dir, limit, budget))

    def _selected(self, cases: Cases | None) -> Config:
        if cases is None:
            return self.config
        listed = [cases] if isinstance(cases, str) else list(cases)
        by_id = {
            case.id: case
            for case in self.config.dataset.filter(ids=[str(each) for each in listed if not isinstance(each, Case)])
        }
        return evolve(
            self.config,
            dataset=subset(
                self.config.dataset, (each if isinstance(each, Case) else by_id[str(each)] for each in listed)
            ),
        )

    async def _arm(
        self,
        config: Config,
        run_id: str,
        trials: int | None,
        *,
        default_trials: int = 1,
        version: Version = _OWN_VERSION,
        backend: Backend | None = None,
        grader: Backend | None = None,
        retry_errors: bool = False,
    ) -> Arm:
        record = self.runs_dir / checked_run_id(run_id) / "run.json"
        if trials is None:
            trials = wire.read(record, RunInfo).trials_per_case if record.is_file() else default_trials
        chosen = backend or self._chosen_backend()
        panel, collector = self._panel(grader), self._options["collector"]
        sandbox = partial(sandbox_for, self._options["sandbox"], config, self.runs_dir)
        plan = await in_thread(lambda: Planner(config, chosen, panel, collector).plan(version, sandbox))
        return Arm(plan, run_id, require_int("trials", trials), retry_errors=retry_errors)

    def _panel(self, grader: Backend | None = None) -> Panel:
        """`grader` is the agent that judges, if need be, when the runner has no backend of its own."""
        backend = self._chosen_backend() if self._given_backend() else self._backend or grader
        return Panel(self._options["judge_model"], self.config.judge_model, backend)

    def _given_backend(self) -> AnyBackend | str | None:
        of_steps = (step.backend for step in self.config.steps if all(each.backend for each in self.config.steps))
        return self._options["backend"] or self.config.backend or next(of_steps, None)

    def _chosen_backend(self) -> Backend:
        if self._backend is None:
            self._backend = to_backend(self._given_backend() or installed_backend())
        return self._backend


def _stored_run(name: StrPath, runs_dir: Path) -> Run | None:
    """By its folder or, where there is no such folder, by its id."""
    folder = Path(name) if os.path.exists(name) else runs_dir / name  # noqa: PTH110
    return Run.load(folder) if os.path.isfile(folder / "suite.json") else None  # noqa: PTH113


async def _loaded(run: Run | StrPath) -> Run:
    return run if isinstance(run, Run) else await in_thread(Run.load, run)
