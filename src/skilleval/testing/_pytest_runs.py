"""Runs a suite once for all of its tests, with nothing that the user did not ask for."""

from __future__ import annotations

from pathlib import Path

import pytest
from filelock import FileLock

from skilleval._core.errors import SkillEvalError, UnavailableError, raise_problems
from skilleval._core.wording import format_list
from skilleval._io.files import replace_file, sha256
from skilleval._io.sync import run_sync
from skilleval._io.text import encode
from skilleval._record.run import Run
from skilleval._runner.plan.backend_choice import to_backend
from skilleval._runner.plan.judge_models import AnyModel
from skilleval._runner.runner import Runner, plan_of
from skilleval._runner.schedule.open_run import new_run_id
from skilleval._suite.config import Config
from skilleval.backends._base import Backend
from skilleval.backends._programs.base import Program

_CHOOSE_A_JUDGE = "pass --skilleval-judge-model=NAME, or define a skilleval_judge_model fixture."
_NO_BACKEND = (
    "No backend was chosen. Pass --skilleval-backend=claude-code (or local, codex, ...), define a skilleval_backend "
    "fixture in conftest.py, or pass --skilleval-paid to use the suite's own agent or an installed one."
)


@pytest.fixture(scope="session")
def skilleval_backend() -> None:
    """Override this in a conftest.py to give the backend. --skilleval-backend wins over it."""


@pytest.fixture(scope="session")
def skilleval_judge_model() -> None:
    """Override this in a conftest.py to give the judge model. --skilleval-judge-model wins over it."""


def runs_dir(config: pytest.Config) -> Path:
    given = config.getoption("skilleval_runs_dir")
    return config.invocation_params.dir / str(given) if given else config.rootpath / "eval" / "runs"


class SuiteRun:
    """One run of a suite, which all of its tests share."""

    def __init__(self, suite: Config) -> None:
        self.suite = suite
        self.selected: list[str | None] = []
        """The ids of the cases that pytest will test. None stands for the gate."""
        self._result: Run | str | None = None

    def result(self, request: pytest.FixtureRequest) -> Run | str:
        """The run of the selected cases, or of all when only the gate is selected; or else why there is no run."""
        if self._result is None:
            try:
                runner, trials = self._runner(request), request.config.getoption("skilleval_trials")
                # If a time limit or the like cuts the run off, the next test must not pay for it again.
                self._result = "The run was cut off in the setup of an earlier test."
                if hasattr(request.config, "workerinput"):
                    shared = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
                    self._result = _run_in_one_worker(runner, trials, shared)
                else:
                    self._result = runner.run_sync(trials=trials)
            except SkillEvalError as error:
                self._result = str(error)
        return self._result

    def _runner(self, request: pytest.FixtureRequest) -> Runner:
        raise_problems(self.suite.blockers)
        case_ids = [selected for selected in self.selected if selected is not None]
        suite = self.suite.evolve(dataset=self.suite.dataset.filter(ids=case_ids)) if case_ids else self.suite
        option = request.config.getoption
        given = option("skilleval_backend") or request.getfixturevalue("skilleval_backend")
        backend = None if given is None else to_backend(given)
        judge_model = option("skilleval_judge_model") or request.getfixturevalue("skilleval_judge_model")
        folder, store = runs_dir(request.config), option("skilleval_store")
        runner = Runner(suite, backend=backend, judge_model=judge_model, runs_dir=folder, store=store, progress=False)
        if not option("skilleval_paid"):
            if backend is None:
                raise UnavailableError(_NO_BACKEND)
            _refuse_others(runner, backend, judge_model)
        return runner


def _run_in_one_worker(runner: Runner, trials: int, shared: Path) -> Run:
    """The first xdist worker to get here does the work. If it dies, the next resumes it."""
    note = shared / f"skilleval-{sha256(encode(str(runner.config.source)))[:16]}"
    done = note.with_suffix(".done")
    with FileLock(note.with_suffix(".lock")):
        if not note.exists():
            replace_file(note, encode(new_run_id(runner.config.name)))
        run_id = note.read_text("utf-8")
        if done.exists():
            return Run.load(runner.runs_dir / run_id)
        run = runner.run_sync(trials=trials, run_id=run_id)
        done.touch()
        return run


def _refuse_others(runner: Runner, backend: Backend, judge_model: AnyModel | None) -> None:
    """A suite can name models and agents of its own, and an agent judge falls back on an installed program."""
    try:
        plan = run_sync(lambda: plan_of(runner))
    except UnavailableError as error:
        raise UnavailableError(f"{error}\nUnder pytest: {_CHOOSE_A_JUDGE}") from None
    chosen = [None, *(plan.judge_models.model(choice) for choice in (judge_model, backend) if choice is not None)]
    has_program = isinstance(judge_model, Program) or isinstance(backend, Program)
    others = ["a step"] if any(other is not backend for other in plan.setup.backends) else []
    if not any(plan.setup.hook_model is model for model in chosen):
        others.append("tool rules or a played user")
    for name, bound in (judge for case in plan.cases.values() for judge in case.judges.items()):
        is_other_agent = bound.agent is not None and (bound.needs.agent or not has_program)
        if is_other_agent or not any(bound.model is model for model in chosen):
            others.append(f'the judge "{name}"')
    if others:
        fix = f" For a judge that names no model itself: {_CHOOSE_A_JUDGE}" if judge_model is None else ""
        raise UnavailableError(
            f"The suite would use a model or an agent that you did not choose, for {format_list(others)}. "
            f"That may cost money, so pass --skilleval-paid to allow it.{fix}"
        )
