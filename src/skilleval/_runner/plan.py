"""Checks everything that can be checked for free, and settles exactly what will run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import evolve, fields_dict, frozen

from skilleval._collect.collector import Collector
from skilleval._collect.keys import annotated_files
from skilleval._core.case import Case
from skilleval._core.chat import Model, model_name
from skilleval._core.errors import ConfigError, Problem, raise_problems, suggest
from skilleval._core.paths import safe_names
from skilleval._core.score import TRIGGER
from skilleval._io.files import shown, source_files
from skilleval._io.text import listed, plain
from skilleval._record.info import CaseInfo, SkillInfo, SuiteInfo
from skilleval._record.thresholds import ALL_TRIALS, PAIRWISE
from skilleval._runner.identity import Hasher
from skilleval._runner.invocations import batch_case, batch_entries, invocation_for, settings_for
from skilleval._runner.job import Job, StagedSkill
from skilleval._runner.panel import Panel
from skilleval._runner.staging import Project, stage_skill
from skilleval._suite.config import Config
from skilleval._suite.skill import Skill, digest_of
from skilleval.backends._base import Backend
from skilleval.judges._base import BaseJudge, as_judge
from skilleval.judges._expectations import Expectations

# Where and how a run happens is no part of its revision. The dataset, judges and skill are hashed apart.
_NOT_SETTINGS = (
    *("name", "skill", "dataset", "judges", "judge_model", "pairwise", "backend", "concurrency"),
    *("root", "source", "hidden", "blockers", "matrix", "generation", "mlflow"),
)
_AS_THE_REFERENCE = "The result agrees in substance with the reference for a good answer."


@frozen
class Seat:
    """A judge, and what it judges with."""

    judge: BaseJudge
    model: Model | None
    agent: Backend | None

    @property
    def is_paid(self) -> bool:
        return self.model is not None or self.agent is not None


@frozen(kw_only=True)
class PlannedCase:
    case: Case
    info: CaseInfo
    judges: Mapping[str, Seat]
    job: Job | None
    """The first trial's. In a batch every case has the same; when only judging, there is none."""


@frozen(kw_only=True)
class Plan:
    config: Config
    backend: Backend
    panel: Panel
    collector: Collector
    skill: StagedSkill | None
    skill_info: SkillInfo | None
    cases: tuple[PlannedCase, ...]
    suite: SuiteInfo
    revision: str
    warnings: tuple[str, ...]


class Planner:
    """`plan` raises a ConfigError that lists every problem. It blocks, and belongs on a thread."""

    def __init__(self, config: Config, backend: Backend, panel: Panel, collector: Collector | None) -> None:
        self._config, self._backend, self._panel = config, backend, panel
        self._collector = collector or Collector(config.outputs)
        self._hasher = Hasher()
        self._problems: list[Problem] = list(config.blockers)
        self._shared = [self._seat(as_judge(each), "") for each in config.judges]
        self._folders: dict[Path, dict[str, Path]] = {}

    def plan(self, version: Skill | None = None, *, without_skill: bool = False) -> Plan:
        """The config's own skill runs, unless another `version` or none at all takes its place."""
        config = self._config
        own = self._own_skill()
        has_skill = config.skill is not None and not without_skill
        cases = self.judged_cases(has_skill=has_skill)
        hidden = [*config.hidden, *(each.case.folder for each in cases if each.case.folder)]
        hidden += {path for each in cases for seat in each.judges.values() for path in seat.judge._sources()}
        if without_skill:
            # With no skill there is no trigger to check, and so no reason to pay for these.
            cases = [each for each in cases if each.judges or config.mode == "batch"]
        skill = None
        if has_skill and own is not None:
            # Another version of the skill keeps its eval material where this one does.
            moved = (
                [version.path / each.relative_to(own.path) for each in hidden if each.is_relative_to(own.path)]
                if version
                else []
            )
            skill = stage_skill(version or own, [*hidden, *moved])
        project = Project(config.root, config.resources, hidden, filter(None, (own, version)))
        cases = self._with_jobs(cases, skill and evolve(skill, homes=tuple(project.skill_homes)), project)
        skill_info = SkillInfo(name=skill.skill.name, digest=digest_of(skill.files)) if skill else None
        return self.finish(cases, skill, skill_info, project.files, quiet=without_skill)

    def judged_cases(self, *, has_skill: bool) -> list[PlannedCase]:
        keys = safe_names(case.id for case in self._config.dataset)
        return [self._judged(case, keys[case.id], has_skill) for case in self._config.dataset]

    def finish(
        self,
        cases: list[PlannedCase],
        skill: StagedSkill | None,
        skill_info: SkillInfo | None,
        project_files: Mapping[str, Path],
        *,
        quiet: bool = False,
    ) -> Plan:
        config = self._config
        names = {name for each in cases for name in each.info.judges}
        for name in sorted(config.reward.judges - names if config.reward and cases else ()):
            self._problems.append(Problem(f'no judge is called "{name}". {suggest(name, names)}', key="reward"))
        raise_problems(self._problems)
        values = {name: getattr(config, name) for name in fields_dict(Config) if name not in _NOT_SETTINGS}
        values |= {"outputs": self._collector.outputs, "resources": project_files or ()}
        defaults = Config(root=config.root)
        settings = {name: self._hasher.digest(each) for name, each in values.items() if each != getattr(defaults, name)}
        identities = [(each.info.id, each.info.digest, each.info.judges) for each in cases]
        return Plan(
            config=config,
            backend=self._backend,
            panel=self._panel,
            collector=self._collector,
            skill=skill,
            skill_info=skill_info,
            cases=tuple(cases),
            suite=SuiteInfo(settings=settings, cases=tuple(each.info for each in cases)),
            revision=self._hasher.digest((settings, identities, skill_info and skill_info.digest)),
            warnings=() if quiet else tuple(self._warnings(cases, names)),
        )

    def _own_skill(self) -> Skill | None:
        try:
            return self._config.load_skill()
        except ConfigError as error:
            self._problems += error.problems
            return None

    def _judged(self, case: Case, key: str, has_skill: bool) -> PlannedCase:
        judges = self._judges(case)
        should_trigger = case.should_trigger if has_skill else None
        answers = (case.annotations, case.reference, [file for _, file in annotated_files(case)])
        judged_by = {name: self._hasher.digest((seat.judge, _grader(seat), answers)) for name, seat in judges.items()}
        if should_trigger is not None:
            judged_by = {TRIGGER: str(should_trigger).lower(), **judged_by}
        info = CaseInfo(
            id=case.id,
            key=key,
            digest=self._hasher.digest((case.prompt, case.input, case.files, case.overrides)),
            judges=judged_by,
            prompt=case.prompt,
            input=plain(case.input),
            annotations=plain(case.annotations),
            should_trigger=should_trigger,
            tags=case.tags,
        )
        return PlannedCase(case=case, info=info, judges=judges, job=None)

    def _judges(self, case: Case) -> dict[str, Seat]:
        own = [as_judge(each) for each in case.judges]
        if case.expectations:
            own.append(Expectations(case.expectations))
        elif case.reference and not own and not self._shared:
            own.append(Expectations((_AS_THE_REFERENCE,)))
        named: dict[str, Seat] = {}
        for seat in (*self._shared, *(self._seat(each, f"case {case.id}: ") for each in own)):
            name, repeat = seat.judge.name, 1
            while name in named:
                repeat += 1
                name = f"{seat.judge.name}#{repeat}"
            named[name] = seat
        return named

    def _seat(self, judge: BaseJudge, place: str) -> Seat:
        faults = list(judge._problems())
        if judge.name in (TRIGGER, ALL_TRIALS, PAIRWISE):
            faults.append("that name is reserved. Choose another.")
        self._problems += [Problem(each, key=f"{place}judge {judge.name}") for each in faults]
        return Seat(judge, self._panel.model_for(judge), self._panel.agent_for(judge))

    def _with_jobs(self, cases: list[PlannedCase], skill: StagedSkill | None, project: Project) -> list[PlannedCase]:
        if self._config.mode == "batch" and cases:
            job = self._job(cases, skill, project)
            return [evolve(each, job=job) for each in cases]
        return [evolve(each, job=self._job([each], skill, project)) for each in cases]

    def _job(self, cases: list[PlannedCase], skill: StagedSkill | None, project: Project) -> Job | None:
        is_batch = self._config.mode == "batch"
        place = "batch" if is_batch else f"case {cases[0].case.id}"
        try:
            case = batch_case([each.case for each in cases]) if is_batch else cases[0].case
            files = self._files(case, place)
            invocation = invocation_for(self._config, case, self._backend, skill.skill.slug if skill else None)
        except ConfigError as error:
            self._problems.append(Problem(str(error), key=place))
            return None
        finally:
            self._check_settings(cases[0].case.overrides)
        return Job(
            keys={each.info.id: each.info.key for each in cases},
            entry_counts={each.info.id: len(batch_entries(each.case)) for each in cases} if is_batch else None,
            backend=self._backend,
            collector=self._collector,
            skill=skill,
            invocation=invocation,
            input=case.input,
            files=files,
            project_files=project.files,
            judged_paths=tuple(
                {path: None for each in cases for seat in each.judges.values() for path in seat.judge._reads()}
            ),
            folders=self._config.folders,
            traces=self._config.traces,
        )

    def _check_settings(self, overrides: Mapping[str, object]) -> None:
        used = settings_for(self._config, overrides, self._backend).in_use()
        for name in sorted(used - set(self._backend.supports)):
            fault = f"the {self._backend.name} backend cannot honour this. Remove it, or use a backend that can."
            self._problems.append(Problem(fault, key=name))

    def _files(self, case: Case, place: str) -> dict[str, Path | bytes]:
        files: dict[str, Path | bytes] = {}
        for name, source in case.files.items():
            if isinstance(source, bytes) or os.path.isfile(source):  # noqa: PTH113
                files[name] = source
            elif os.path.isdir(source):  # noqa: PTH112
                if source not in self._folders:
                    self._folders[source] = dict(source_files(source))
                files |= {f"{name}/{inner}": file for inner, file in self._folders[source].items()}
            else:
                fault = f"the fixture {shown(source)} does not exist. Create it, or correct the path."
                self._problems.append(Problem(fault, key=place))
        return files

    def _warnings(self, cases: list[PlannedCase], names: set[str]) -> Iterable[str]:
        if unjudged := [each.case.id for each in cases if not each.info.judges]:
            yield f"Nothing judges {listed(unjudged)}, so those trials will be errors."
        for name in sorted(self._config.thresholds.keys() - names - {ALL_TRIALS, PAIRWISE}):
            yield f'There is a threshold for "{name}", but no judge of that name, so the gate cannot be green.'


def _grader(seat: Seat) -> str | None:
    if seat.agent is not None:
        return f"{seat.agent.name}:{seat.agent.model}"
    # Most functions never touch the model that they are offered, and must not change with it.
    return None if seat.model is None or seat.judge._model_use() == "offered" else model_name(seat.model)
