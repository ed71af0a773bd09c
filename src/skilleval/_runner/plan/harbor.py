"""Plans the Harbor tasks of a suite: each one's skills, its image's context, its variables and its scripts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from skilleval._containers.container import Adjustments, Container, adjusted
from skilleval._core.case import Case
from skilleval._core.errors import Problem
from skilleval._core.harbor import TASK_SKILLS, Environment, HarborTask, Script, task_of
from skilleval._core.wording import format_list
from skilleval._io.files import display_path, read_regular, source_files
from skilleval._io.scripts import script_digest
from skilleval._parsing.skill import Skill, digest_of, skill_file
from skilleval._record.exposure import ABOUT_LIFT
from skilleval._record.info import SkillInfo
from skilleval._runner.job import HarborJob, JobSpec, PlannedScript, Setup
from skilleval._runner.plan.plan import PlannedCase
from skilleval._runner.plan.staging import Version
from skilleval._suite.admission import Admission
from skilleval._suite.config import Config
from skilleval._suite.formats.dockerfile import copies
from skilleval.backends._oracle import Oracle

_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_MOST_BYTES_SEARCHED = 2**20


class HarborPlanner:
    """Adds to a plan what its Harbor tasks need. It leaves other cases as they are.

    The tasks' own skills are what is under test, unless the config has a skill. Then every arm has them.
    """

    def __init__(self, config: Config, version: Version, admission: Admission) -> None:
        self._config, self._admission = config, admission
        self._version = version if config.skill is None else Version()
        self._tasks = {case.id: task for case in config.dataset if (task := task_of(case))}
        self._files = {case_id: self._skill_files(task.environment) for case_id, task in self._tasks.items()}

    def case(self, planned: PlannedCase) -> PlannedCase:
        """The case, with a container whose build sees this version's skills and no others."""
        task, container = task_of(planned.case), planned.case.overrides.get("sandbox")
        if task is None or not isinstance(container, Container):
            return planned
        environment = task.environment
        adjustments = Adjustments(
            emptied=tuple(self._skill_places(environment)),
            added=tuple((f"{environment.skills}/{name}", file) for name, file in self._files[planned.info.id].items()),
            workdir=environment.workdir,
            user=environment.user,
            build_timeout=environment.build_timeout,
        )
        overrides = {**planned.case.overrides, "sandbox": adjusted(container, adjustments)}
        return evolve(planned, case=evolve(planned.case, overrides=overrides))

    def spec(self, spec: JobSpec, setup: Setup) -> JobSpec:
        """The job, with its task's skills, variables and scripts."""
        case_id = next(iter(spec.case_keys))
        task = self._tasks.get(case_id)
        if task is None:
            return spec
        is_oracle = any(isinstance(backend, Oracle) for backend in setup.backends)
        solution, shared = task.solution if is_oracle else None, task.environment.env
        if is_oracle and solution is None:
            return evolve(spec, refusal="The task has no solution/solve.sh for the oracle to run.")
        agent_env, verifier_env = {**shared, **(solution.env if solution else {})}, {**shared, **task.verifier.env}
        if unset := [*_unset_variables(agent_env), *_unset_variables(verifier_env)]:
            return evolve(spec, refusal=f"Its task.toml needs {format_list(unset)} from your environment. Set that.")
        files = self._files[case_id]
        skills = _skills_in(files)
        harbor = HarborJob(
            verifier=_planned(task.verifier, verifier_env),
            verifier_timeout=task.verifier_timeout,
            solution=_planned(solution, {}) if solution else None,
            skill_files=files,
            skills=skills,
            are_skills_tested=self._config.skill is None,
        )
        request = evolve(spec.request, env={**_resolved(agent_env), **spec.request.env})
        return evolve(spec, harbor=harbor, request=request, skills={**skills, **spec.skills})

    def skill(self, specs: Sequence[JobSpec]) -> SkillInfo | None:
        """All the tasks' skills as one, which is how the record keeps them."""
        files = tested_skill_files(specs)
        return SkillInfo(name=TASK_SKILLS, digest=digest_of(files)) if files else None

    def withheld_names(self) -> tuple[str, ...]:
        """In a baseline with no skills: the names of those that it goes without."""
        if self._version.has_skill:
            return ()
        folders = (folder for task in self._tasks.values() for folder in _skill_folders(task.environment))
        return tuple(dict.fromkeys(Skill.load(folder).name for folder in folders))

    def problems(self, setup: Setup) -> Iterator[Problem]:
        config = self._config
        if self._tasks and (config.mode == "batch" or config.steps):
            yield Problem("a Harbor task is one prompt in one container.", key="steps" if config.steps else "mode")
        others = [case.id for case in config.dataset if case.id not in self._tasks]
        if others and any(isinstance(backend, Oracle) for backend in setup.backends):
            yield Problem(f"the Oracle runs only Harbor tasks, and not {format_list(others)}.", key="backend")
        if self._tasks and self._version.root and not any(self._files.values()):
            fix = f"Give the old version of {display_path(config.root)}."
            yield Problem(f"{display_path(self._version.root)} has none of these tasks' skills. {fix}", key="baseline")

    def warnings(self) -> Iterable[str]:
        """For a baseline with no skills: what would make the lift mean something else."""
        return () if self._version.has_skill else (f"{ABOUT_LIFT}: {caveat}" for caveat in self._lift_caveats())

    def _lift_caveats(self) -> Iterator[str]:
        with_skills = {case.id: case for case in self._config.dataset if has_skills(case)}
        if without := [case_id for case_id in self._tasks if case_id not in with_skills]:
            yield f"these tasks have no skills, so both arms are the same there: {format_list(without)}."
        if prebuilt := [case.id for case in with_skills.values() if _is_prebuilt(case)]:
            yield f"these tasks use a prebuilt image, and any skills in it are in both arms: {format_list(prebuilt)}."
        if dependent := [case_id for case_id in with_skills if _tests_name_a_skill(self._tasks[case_id])]:
            yield (
                "the tests of these tasks name the folder of a skill, so the baseline may fail for lack of it, "
                f"whatever the agent does: {format_list(dependent)}."
            )

    def _skill_files(self, environment: Environment) -> dict[str, Path]:
        """This version's files under a task's skills folder."""
        folder, old_root = environment.skills_folder, self._version.root
        if old_root and folder.is_relative_to(self._config.root):
            folder = old_root / folder.relative_to(self._config.root)
        return self._admission.skill_files(folder) if self._version.has_skill and folder.is_dir() else {}

    def _skill_places(self, environment: Environment) -> Iterator[str]:
        """The folders of the context that are emptied before this version's skills are put in."""
        if not environment.skills_folder.is_dir():
            return
        yield environment.skills
        # A folder that the Dockerfile copies by name must exist.
        for source, _ in copies(environment.folder / "Dockerfile"):
            if source.startswith(f"{environment.skills}/") and (environment.folder / source).is_dir():
                yield source
        if not self._version.has_skill or self._version.root:
            yield from _other_copies(environment)


def has_skills(case: Case) -> bool:
    """Whether a case is a Harbor task that brings skills."""
    task = task_of(case)
    return task is not None and bool(_skill_folders(task.environment))


def tested_skill_files(specs: Sequence[JobSpec]) -> dict[str, Path]:
    """The tasks' skills, if they are under test, by their names under skill/ in the record."""
    return {
        f"{key}/{name}": file
        for spec in specs
        if spec.harbor and spec.harbor.are_skills_tested
        for key in spec.case_keys.values()
        for name, file in spec.harbor.skill_files.items()
    }


def _skill_folders(environment: Environment) -> list[Path]:
    return list(filter(skill_file, sorted(environment.skills_folder.glob("*"))))


def _skills_in(files: Mapping[str, Path]) -> dict[str, str]:
    """The name of each skill's folder -> the skill's own name."""
    places = {tuple(name.split("/")): file for name, file in files.items()}
    return {
        parts[0]: Skill.load(file).name
        for parts, file in places.items()
        if len(parts) == 2 and parts[1].upper() == "SKILL.MD"
    }


def _other_copies(environment: Environment) -> Iterator[str]:
    """The folders elsewhere in the context that hold one of the task's skills again."""
    names = {Skill.load(folder).name for folder in _skill_folders(environment)}
    for name, file in source_files(environment.folder, lambda path: path == environment.skills_folder):
        if file.name.upper() == "SKILL.MD" and "/" in name and Skill.load(file).name in names:
            yield name.rpartition("/")[0]


def _is_prebuilt(case: Case) -> bool:
    container = case.overrides.get("sandbox")
    return not isinstance(container, Container) or container.dockerfile is None


def _tests_name_a_skill(task: HarborTask) -> bool:
    paths = [os.fsencode(f"skills/{folder.name}") for folder in _skill_folders(task.environment)]
    scripts = (file for name, file in source_files(task.verifier.folder) if name.endswith((".sh", ".py")))
    texts = (read_regular(file.resolve(), _MOST_BYTES_SEARCHED) for file in scripts)
    return any(path in text for text in texts for path in paths)


def _planned(script: Script, env: Mapping[str, str]) -> PlannedScript:
    return PlannedScript(script=script, digest=script_digest(script), env=_resolved(env))


def _unset_variables(env: Mapping[str, str]) -> Iterator[str]:
    for match in map(_VARIABLE.fullmatch, env.values()):
        if match and match[2] is None and match[1] not in os.environ:
            yield match[1]


def _resolved(env: Mapping[str, str]) -> dict[str, str]:
    """The variables, with this machine's value in place of "${NAME}" or "${NAME:-default}"."""
    matches = {name: _VARIABLE.fullmatch(value) for name, value in env.items()}
    return {name: os.environ.get(match[1], match[2]) if match else env[name] for name, match in matches.items()}
