"""The Runner: where and how a config is evaluated."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from attrs import evolve

from skilleval._collect.collector import Collector
from skilleval._compare.comparison import Comparison, compare
from skilleval._compare.pairwise import Pairwise
from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, SkillEvalError, UnavailableError, warn
from skilleval._io.files import StrPath
from skilleval._io.progress import announce, is_watched
from skilleval._io.sync import in_thread, sync_twin
from skilleval._record import wire
from skilleval._record.gate import Gate, expecting_failure
from skilleval._record.info import RunInfo
from skilleval._record.run import Run
from skilleval._runner.arm import Arm, checked_run_id, new_run_id
from skilleval._runner.pairing import DEFAULT_RUBRIC, judge_pairs
from skilleval._runner.panel import AnyModel, Panel
from skilleval._runner.plan import Planner
from skilleval._runner.progress import OnEvent
from skilleval._runner.rescoring import Rescoring
from skilleval._runner.session import Conditions, Session
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval.backends._base import AnyBackend, Backend, as_backend
from skilleval.backends._installed import installed_program
from skilleval.judges import Rubric

Cases: TypeAlias = str | Iterable[str | Case]

DEFAULT_CONCURRENCY = 4


class Runner:
    """Runs a config's cases on an agent, judges them and records the result under `runs_dir`.

    With no `backend`, it uses the config's, or else an installed agent program. `progress` shows a bar; by
    default, only in a terminal or a notebook. `on_event`, sync or async, gets each `events.Progress`.
    `payload` is any data of yours to keep in the record.
    """

    def __init__(
        self,
        config: Config | StrPath,
        *,
        backend: AnyBackend | None = None,
        judge_model: AnyModel | None = None,
        collector: Collector | None = None,
        runs_dir: StrPath = "eval/runs",
        concurrency: int | None = None,
        progress: bool | None = None,
        on_event: OnEvent | None = None,
        keep_workspaces: bool = False,
        payload: Mapping[str, Any] | None = None,
    ) -> None:
        self.config = config if isinstance(config, Config) else Config.load(config)
        if backend is not None and (not callable(backend) or isinstance(backend, type)):
            raise ConfigError(f"backend: {backend!r} is not one. Give backends.ClaudeCode(), or a function of a Task.")
        self._backend = backend
        self._judge_model = judge_model
        self._collector = collector
        limit = self.config.concurrency or DEFAULT_CONCURRENCY if concurrency is None else concurrency
        self._conditions = Conditions(
            runs_dir=Path(runs_dir).absolute(),
            concurrency=_positive("concurrency", limit),
            show_bar=is_watched() if progress is None else progress,
            on_event=on_event,
            keep_workspaces=keep_workspaces,
            payload=payload or {},
        )

    @property
    def runs_dir(self) -> Path:
        return self._conditions.runs_dir

    async def run(self, *, trials: int | None = None, cases: Cases | None = None, run_id: str | None = None) -> Run:
        """Tries each case `trials` times, once by default. The `run_id` of an unfinished run resumes it."""
        arm = await self._arm(self._selected(cases), run_id or new_run_id(self.config.name), trials, 1)
        (run,) = await self._conduct([arm])
        return run

    async def compare(
        self, *, trials: int | None = None, cases: Cases | None = None, run_id: str | None = None
    ) -> Comparison:
        """Runs the cases with the skill and without it, three times each by default."""
        config = self._selected(cases)
        if config.skill is None:
            raise ConfigError("There is no skill to leave out. Set the config's skill.")
        name = run_id or new_run_id(config.name)
        new = await self._arm(config, f"{name}-candidate", trials, 3)
        old = await self._arm(config, f"{name}-baseline", new.trials, 3, without_skill=True)
        return compare(*await self._conduct([old, new]))

    async def check(
        self,
        *,
        expect_fail: bool = False,
        trials: int | None = None,
        cases: Cases | None = None,
        run_id: str | None = None,
    ) -> Gate:
        """Runs, and gives the gate. What `run` would raise is exit code 2. `expect_fail` swaps 0 and 1."""
        try:
            gate = (await self.run(trials=trials, cases=cases, run_id=run_id)).gate
        except SkillEvalError as error:
            return Gate(2, tuple(str(error).splitlines()))
        return expecting_failure(gate) if expect_fail else gate

    async def rescore(self, run: Run | StrPath) -> Run:
        """Judges a stored run with this config's judges, as a new run. No agent runs, and the old scores stay.

        A model judgment that has not changed is taken over, not paid for again.
        """
        source = await _loaded(run)
        (rescored,) = await self._conduct(
            [await in_thread(Rescoring, source, self.config, self._panel(), self.runs_dir)]
        )
        return rescored

    async def pairwise(
        self, baseline: Run | StrPath, candidate: Run | StrPath, rubric: Rubric | str | None = None
    ) -> Pairwise:
        """A model picks the better of each pair of trials, blind and in both orders."""
        chosen = rubric or self.config.pairwise or DEFAULT_RUBRIC
        old, new = await _loaded(baseline), await _loaded(candidate)
        judge = Rubric(chosen) if isinstance(chosen, str) else chosen
        return await judge_pairs(old, new, judge, self._panel(), self.runs_dir, self._conditions.concurrency)

    rescore_sync = sync_twin(rescore)
    pairwise_sync = sync_twin(pairwise)
    run_sync = sync_twin(run)
    compare_sync = sync_twin(compare)
    check_sync = sync_twin(check)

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
            dataset=Dataset(each if isinstance(each, Case) else by_id[str(each)] for each in listed),
        )

    async def _arm(
        self,
        config: Config,
        run_id: str,
        trials: int | None,
        default_trials: int,
        *,
        without_skill: bool = False,
    ) -> Arm:
        record = self.runs_dir / checked_run_id(run_id) / "run.json"
        if trials is None:
            trials = wire.read(record, RunInfo).trials_per_case if record.is_file() else default_trials
        backend = self._chosen_backend()
        panel = self._panel()
        plan = await in_thread(
            lambda: Planner(config, backend, panel, self._collector).plan(without_skill=without_skill)
        )
        return Arm(plan, run_id, _positive("trials", trials))

    async def _conduct(self, arms: list[Arm]) -> list[Run]:
        for message in dict.fromkeys(each for arm in arms for each in arm.plan.warnings):
            warn(message)
        for message in dict.fromkeys(each for arm in arms for each in arm.plan.panel.notices):
            announce(message)
        return await Session(arms, self._conditions).run()

    def _panel(self) -> Panel:
        backend = self._backend or self.config.backend
        return Panel(self._judge_model, self.config.judge_model, as_backend(backend) if backend else None)

    def _chosen_backend(self) -> Backend:
        if self._backend is None:
            self._backend = self.config.backend or self._installed_backend()
        self._backend = as_backend(self._backend)
        return self._backend

    def _installed_backend(self) -> Backend:
        backend = installed_program()
        if backend is None:
            raise UnavailableError(
                "No backend was given, and no agent program is installed. Pass one as Runner(backend=...):\n"
                "backends.ClaudeCode(), after: npm install -g @anthropic-ai/claude-code\n"
                'backends.Local(), a small model that needs no key, after: pip install ".[local]"\n'
                "backends.Command([...]) for any program, or any function of a Task"
            )
        announce(f"no backend was given, so this runs on the installed {backend.name}, which spends money.")
        return backend


async def _loaded(run: Run | StrPath) -> Run:
    return run if isinstance(run, Run) else await in_thread(Run.load, run)


def _positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise ConfigError(f"{name}: {value!r} will not do. Give a whole number, 1 or more.")
    return value
