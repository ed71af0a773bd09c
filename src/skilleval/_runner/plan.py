"""Checks everything that can be checked for free, and settles exactly what will run."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from attrs import evolve, fields_dict, frozen

from skilleval._collect.collector import Collector
from skilleval._collect.keys import annotated_files
from skilleval._core.case import Case
from skilleval._core.chat import Model, model_name
from skilleval._core.errors import Problem, raise_problems, suggest
from skilleval._core.paths import safe_names
from skilleval._core.score import TRIGGER
from skilleval._core.wording import format_list
from skilleval._io.text import to_jsonable
from skilleval._parsing.skill import digest_of
from skilleval._record.info import CaseInfo, SkillInfo, SuiteInfo
from skilleval._record.thresholds import ALL_TRIALS, PAIRWISE
from skilleval._runner.backend_choice import to_backend
from skilleval._runner.identity import Hasher
from skilleval._runner.job import Job, Setup
from skilleval._runner.job_building import JobBuilder
from skilleval._runner.panel import Panel
from skilleval._runner.sandbox import Sandbox
from skilleval._runner.staging import Staging, Version
from skilleval._suite.config import Config
from skilleval._suite.dataset import answer_files
from skilleval._suite.hooks import TRIAL_PHASES
from skilleval._suite.tool_rules import needs_model
from skilleval.backends._base import Backend
from skilleval.backends._task import IfSupported
from skilleval.judges._base import BaseJudge, as_judge
from skilleval.judges._expectations import Expectations

# Where and how a run happens is no part of its revision. The dataset, judges and skill are hashed apart.
_NOT_SETTINGS = (
    *("name", "skill", "dataset", "judges", "judge_model", "pairwise", "backend", "concurrency"),
    *("root", "source", "other_skills", "plugins", "hidden", "blockers", "matrix", "generation", "mlflow"),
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
    setup: Setup
    panel: Panel
    skill_info: SkillInfo | None
    cases: tuple[PlannedCase, ...]
    suite: SuiteInfo
    revision: str
    warnings: tuple[str, ...]


class Planner:
    """`plan` raises a ConfigError that lists every problem. It blocks, and belongs on a thread."""

    def __init__(self, config: Config, backend: Backend, panel: Panel, collector: Collector | None) -> None:
        self._config, self._panel = config, panel
        self._bare = Setup(backend=backend, collector=collector or Collector(config.outputs))
        self._hasher = Hasher()
        self._problems: list[Problem] = list(config.blockers)
        self._shared = [self._seat(as_judge(each), "") for each in config.judges]

    def plan(self, version: Version, sandbox: Callable[[frozenset[Path]], Sandbox | None]) -> Plan:
        """`sandbox` is given the answers that it is to hide."""
        config = self._config
        cases = self.judged_cases(has_skill=config.skill is not None and version.has_skill)
        hidden = {*config.hidden, *answer_files(config.dataset)}
        hidden.update(*(seat.judge._sources() for seat in self._shared))
        if not version.has_skill:
            # With no skill there is no trigger to check, and so no reason to pay for these.
            cases = [each for each in cases if each.judges or config.mode == "batch"]
        default = self._bare.backend
        setup = evolve(self._bare, step_backends=tuple(to_backend(each.backend or default) for each in config.steps))
        takes_plugins = all("plugins" in each.supports for each in setup.backends)
        staging = Staging(config, version, hidden, takes_plugins=takes_plugins)
        is_played = any(step.persona for step in config.steps)
        setup = evolve(
            setup,
            skill=staging.skill,
            other_skills=staging.other_skills,
            plugins=staging.plugins,
            project_files=staging.project_files,
            folders=config.folders,
            traces=config.traces,
            tools=config.tools,
            tool_rules=config.tool_rules,
            hook_model=self._panel.hook_model(config, is_needed=is_played or needs_model(config.tool_rules)),
            hooks={phase: each for phase, each in config.hooks.items() if phase in TRIAL_PHASES}
            if config.mode == "case"
            else {},
            sandbox=sandbox(answers := staging.answers),
            answers=answers,
        )
        builder = JobBuilder(config, setup, staging.commands)
        cases = self._with_jobs(cases, builder)
        self._problems += (*staging.problems, *builder.problems, *self._hook_problems())
        skill = staging.skill
        skill_info = SkillInfo(name=skill.skill.name, digest=digest_of(skill.files)) if skill else None
        return self.finish(cases, skill_info, setup, quiet=not version.has_skill)

    def judged_cases(self, *, has_skill: bool) -> list[PlannedCase]:
        keys = safe_names(case.id for case in self._config.dataset)
        return [self._judged(case, keys[case.id], has_skill) for case in self._config.dataset]

    def finish(
        self, cases: list[PlannedCase], skill_info: SkillInfo | None, setup: Setup | None = None, *, quiet: bool = False
    ) -> Plan:
        setup = setup or self._bare
        config = self._config
        names = {name for each in cases for name in each.info.judges}
        for name in sorted(config.reward.judges - names if config.reward and cases else ()):
            self._problems.append(Problem(f'no judge is called "{name}". {suggest(name, names)}', key="reward"))
        raise_problems(self._problems)
        values = {name: getattr(config, name) for name in fields_dict(Config) if name not in _NOT_SETTINGS}
        values |= {"outputs": setup.collector.outputs, "resources": setup.project_files or ()}
        values |= {"plugins": setup.plugins or (), "other_skills": tuple(each.files for each in setup.other_skills)}
        defaults = Config(root=config.root)
        settings = {name: self._hasher.digest(each) for name, each in values.items() if each != getattr(defaults, name)}
        identities = [(each.info.id, each.info.digest, each.info.judges) for each in cases]
        return Plan(
            config=config,
            setup=setup,
            panel=self._panel,
            skill_info=skill_info,
            cases=tuple(cases),
            suite=SuiteInfo(settings=settings, cases=tuple(each.info for each in cases)),
            revision=self._hasher.digest((settings, identities, skill_info and skill_info.digest)),
            warnings=() if quiet else tuple(self._warnings(cases, names, setup)),
        )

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
            input=to_jsonable(case.input),
            annotations=to_jsonable(case.annotations),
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
        if judge.step is not None and judge.step not in (ids := [each.id for each in self._config.steps]):
            faults.append(f'there is no step "{judge.step}". {suggest(judge.step, ids)}')
        agent = self._panel.agent_for(judge)
        has_budget = not isinstance(getattr(judge, "max_budget_usd", None), IfSupported | None)
        if agent is not None and has_budget and "max_budget_usd" not in agent.supports:
            faults.append(f"the {agent.name} backend cannot honour max_budget_usd. Remove it, or use one that can.")
        self._problems += [Problem(each, key=f"{place}judge {judge.name}") for each in faults]
        return Seat(judge, self._panel.model_for(judge), agent)

    def _with_jobs(self, cases: list[PlannedCase], builder: JobBuilder) -> list[PlannedCase]:
        planned = []
        for group in [cases] if self._config.mode == "batch" and cases else ([each] for each in cases):
            job = builder.job(
                [each.case for each in group],
                {each.info.id: each.info.key for each in group},
                (path for each in group for seat in each.judges.values() for path in seat.judge._reads()),
                only_trigger=not group[0].judges and group[0].info.should_trigger is not None,
            )
            planned += [evolve(each, job=job) for each in group]
        return planned

    def _hook_problems(self) -> Iterable[Problem]:
        hooks = (hook for phase in self._config.hooks.values() for hook in phase)
        if any(isinstance(hook.command, str) or hook.condition for hook in hooks) and not shutil.which("bash"):
            yield Problem("their commands need bash, which is not on PATH. Install it, or use functions.", key="hooks")

    def _warnings(self, cases: list[PlannedCase], names: set[str], setup: Setup) -> Iterable[str]:
        config = self._config
        if setup.skill is not None and config.arguments is None and not any(step.skill for step in config.steps):
            yield from filter(None, (each.trigger_caveat for each in setup.backends))
        idle = {"before_step", "after_step"} if config.mode == "case" else set(TRIAL_PHASES)
        if not config.steps and (skipped := sorted(idle & config.hooks.keys())):
            reason = "a batch is one invocation" if config.mode == "batch" else "there are no steps"
            yield f"The {format_list(skipped)} hooks do not run, because {reason}."
        if unjudged := [each.case.id for each in cases if not each.info.judges]:
            yield f"Nothing judges {format_list(unjudged)}, so those trials will be errors."
        for name in sorted(self._config.thresholds.keys() - names - {ALL_TRIALS, PAIRWISE}):
            fix = suggest(name, sorted(names))
            yield f'There is a threshold for "{name}", but no such judge, so the gate cannot be green. {fix}'


def _grader(seat: Seat) -> str | None:
    if seat.agent is not None:
        return f"{seat.agent.name}:{seat.agent.model}"
    # Most functions never touch the model that they are offered, and must not change with it.
    return None if seat.model is None or seat.judge._model_use() == "offered" else model_name(seat.model)
