"""Writes a suite as Harbor tasks."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import field, frozen

from skilleval._core.data import Serializable
from skilleval._core.errors import ConfigError, Problem, UnavailableError, raise_problems
from skilleval._core.paths import absolute
from skilleval._io.files import StrPath, display_path
from skilleval._io.sync import run_sync
from skilleval._platforms.harbor import limits
from skilleval._platforms.harbor.task_folder import TaskWriter
from skilleval._runner.plan.judge_models import NO_JUDGE_MODEL
from skilleval._runner.plan.plan import Plan
from skilleval._runner.runner import Runner, plan_of
from skilleval._suite.config import Config


@frozen
class HarborExport(Serializable):
    """The tasks that `export.harbor` wrote, and what it could not carry into them.

    Attributes:
        tasks: The folder of each task, by its case's id.
        notes: Each case, check and setting that the tasks go without.
    """

    tasks: Mapping[str, Path] = field(hash=False)
    notes: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([f"Harbor tasks: {len(self.tasks)}", *(f"- {note}" for note in self.notes)])


def harbor(config: Config | StrPath, folder: StrPath, *, image: str | None = None) -> HarborExport:
    """Writes a Harbor task for each case. Its verifier applies the case's judges, and the reward is the score.

    It blocks, and spends nothing. A task's `environment/` has a Dockerfile, the workspace for `/app` and the skills.
    The build installs skilleval's dependencies in `/opt/skilleval`, at your versions. The answers are in `tests/`, with
    the judges and a copy of this skilleval. A variable that you give as "$NAME" is not filled in.

    These judges are refused: Python judges and `when` functions, `AgentJudge`, `SkillUsed`, local judge models, and
    checks that read `duration_s`, `stdout` or `stderr`. So are steps, batch mode, hooks, mock tools, tool rules,
    plugins with more than skills, `system_prompt`, `deny` and a secret in `env`.

    Args:
        config: A Config, or the path to load one from.
        folder: A new or empty folder.
        image: The base image, with what the skill needs, Python 3.11 or later, and pip 22.3 or later. By default,
            the official slim image of this version of Python.

    Returns:
        The tasks' folders, and notes on what they go without.

    Raises:
        ConfigError: The suite has something that a task cannot hold, and that could change a score. Nothing is written.
    """
    config = config if isinstance(config, Config) else Config.load(config)
    target = absolute(folder)
    image = f"python:3.{sys.version_info.minor}-slim" if image is None else image
    if not isinstance(image, str) or not re.fullmatch(r"\w[\w./:@-]*", image):
        raise ConfigError(f'image: must be the name of an image, such as "python:3.12-slim", not {image!r:.60}.')
    raise_problems(limits.suite_problems(config))
    plan = _plan(config)
    raise_problems([*limits.plan_problems(config, plan), *_folder_problems(config, plan, target)])
    notes = tuple(dict.fromkeys([*limits.notes(config, plan), *plan.notes, *plan.warnings]))
    try:
        return HarborExport(_write(config, plan, image, notes, target), notes)
    except OSError as error:
        raise ConfigError(Problem(f"the tasks cannot be written: {error}.", display_path(target))) from None


def _plan(config: Config) -> Plan:
    """The plan of a run, so that a task's agent is given the same prompt and files, and no answers."""
    runner = Runner(config, backend=limits.HarborAgent())
    try:
        return run_sync(lambda: plan_of(runner))
    except UnavailableError as error:
        if str(error) != NO_JUDGE_MODEL:
            raise
        fix = 'Name one, as in config.evolve(judge_model="claude-haiku-4-5").'
        raise ConfigError(Problem(f"the verifier needs a model to grade with. {fix}", key="judge_model")) from None


def _folder_problems(config: Config, plan: Plan, target: Path) -> list[Problem]:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        # A task of an earlier export would stay among the new ones.
        return [Problem("is not an empty folder. Remove it, or choose another.", display_path(target))]
    skills = [staged.skill.path for staged in (plan.setup.skill, *plan.setup.other_skills) if staged]
    fixtures = [source for case in config.dataset for source in case.files.values() if isinstance(source, Path)]
    for given in (*skills, *fixtures, *(config.root / name for name in config.resources)):
        if target.resolve().is_relative_to(given.resolve()):
            fault = f"is inside {display_path(given)}, which agents are given, and tasks hold answers. Choose another."
            return [Problem(fault, display_path(target))]
    return []


def _write(config: Config, plan: Plan, image: str, notes: Sequence[str], target: Path) -> dict[str, Path]:
    """Writes all the tasks, or none."""
    target.mkdir(parents=True, exist_ok=True)
    specs = limits.scored_jobs(plan)
    with tempfile.TemporaryDirectory(dir=target, prefix=".") as staging:
        writer = TaskWriter(config, plan, image, notes)
        for case, spec in specs:
            writer.write(case, spec, Path(staging, case.info.key))
        return {case.info.id: Path(staging, case.info.key).rename(target / case.info.key) for case, _ in specs}
