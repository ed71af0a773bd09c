"""Binds a config's judges to its cases, and hashes the result into a plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from attrs import evolve

from skilleval._collect.keys import annotated_files
from skilleval._core.case import Case
from skilleval._core.errors import Problem, raise_problems, suggest
from skilleval._core.paths import safe_names
from skilleval._core.score import TRIGGER
from skilleval._core.wording import format_list
from skilleval._io.json_data import to_jsonable
from skilleval._record.info import CaseInfo, Fingerprint, SkillInfo, SuiteInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.thresholds import ALL_TRIALS, PAIRWISE
from skilleval._runner.job import JobSpec, Setup
from skilleval._runner.plan.fingerprints import (
    agent_fingerprint,
    judge_fingerprint,
    surroundings_fingerprint,
    variables_fingerprint,
)
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.inputs import plan_inputs
from skilleval._runner.plan.judge_models import BoundJudge, JudgeModels
from skilleval._runner.plan.plan import Plan, PlannedCase
from skilleval._runner.plan.revision import case_digest, judge_digests, revision_of, settings_digests
from skilleval._runner.plan.skill_checks import (
    skill_checks,
)
from skilleval._suite.config import Config
from skilleval._suite.config_parts import provenance_of
from skilleval._suite.hooks import TRIAL_PHASES
from skilleval.judges._base import BaseJudge, as_judge, is_scored, problems_of, source_files_of
from skilleval.judges._expectations import AGREES_WITH_REFERENCE, Expectations
from skilleval.judges._skills import SkillUsed

JUDGING_SETTINGS = ("thresholds", "reward")


class PlanBuilder:
    """The part of planning that a run and a rescore share: binding judges, hashing, and gathering problems."""

    def __init__(self, config: Config, judge_models: JudgeModels) -> None:
        self._config, self._judge_models = config, judge_models
        self._hasher = Hasher()
        self._fingerprints: dict[str, Mapping[str, str]] = {}
        self._fingerprint_keys: dict[int, str] = {}
        self.problems: list[Problem] = list(config.blockers)
        self._shared_judges = [self._bind(as_judge(judge), "") for judge in config.judges]

    def cases(self, *, has_skill: bool) -> list[PlannedCase]:
        keys = safe_names(case.id for case in self._config.dataset)
        return [self._case(case, keys[case.id], has_skill) for case in self._config.dataset]

    def plan(
        self,
        cases: Sequence[PlannedCase],
        setup: Setup,
        specs: Sequence[JobSpec],
        skill: SkillInfo | None,
        source: Run | None = None,
    ) -> Plan:
        config = self._config
        names = {name for case in cases for name in case.info.judges}
        self.problems += _name_problems(config, cases, names) if cases else ()
        raise_problems(self.problems)
        settings = settings_digests(self._hasher, config, setup)
        ran_with = None if source is None else _with_agents_side(settings, record_of(source).settings)
        inputs = plan_inputs(self._hasher, setup, specs if setup.backends else ())
        cases = [
            evolve(case, info=evolve(case.info, files=inputs.by_case.get(case.info.id, case.info.files)))
            for case in cases
        ]
        suite = SuiteInfo(
            settings=settings,
            cases=tuple(case.info for case in cases),
            fingerprints=self._fingerprints,
            ran_with=ran_with,
        )
        return Plan(
            name=config.name,
            provenance=provenance_of(config),
            setup=setup,
            job_specs=tuple(specs),
            cases={case.info.id: case for case in cases},
            inputs=inputs,
            judge_models=self._judge_models,
            model=config.model,
            hooks=config.hooks,
            reward=config.reward,
            thresholds=config.thresholds,
            mlflow=config.mlflow,
            skill=skill,
            suite=suite,
            revision=revision_of(self._hasher, suite, skill),
            agents=source.info.agents if source else (self._agent(setup),),
            source=source,
            warnings=tuple(_warnings(config, setup, cases, names)),
        )

    def _case(self, case: Case, key: str, has_skill: bool) -> PlannedCase:
        judges = self._judges(case)
        should_trigger = case.should_trigger if has_skill else None
        fingerprint_keys = {name: self._fingerprint_key(bound) for name, bound in judges.items()}
        info = CaseInfo(
            id=case.id,
            key=key,
            judges=judge_digests(self._hasher, case, judges, should_trigger),
            digest=case_digest(self._hasher, case),
            prompt=case.prompt,
            input=to_jsonable(case.input),
            annotations=to_jsonable(case.annotations),
            should_trigger=should_trigger,
            skill_checks=skill_checks(judges),
            unscored=tuple(name for name, bound in judges.items() if not bound.is_scored),
            tags=case.tags,
            fingerprints={name: key for name, key in fingerprint_keys.items() if key},
        )
        files = [*source_files_of(bound.judge for bound in judges.values()), *dict(annotated_files(case)).values()]
        return PlannedCase(
            case=case, info=info, judges=judges, sources={file: self._hasher.content(file) for file in files}
        )

    def _fingerprint_key(self, bound: BoundJudge) -> str:
        """Cases that share a judge share one entry in the record. The key is empty where there is nothing to add."""
        if id(bound) not in self._fingerprint_keys:
            parts = judge_fingerprint(self._hasher, bound)
            key = self._fingerprint_keys[id(bound)] = self._hasher.digest(parts)[:12] if parts else ""
            self._fingerprints |= {key: parts} if parts else {}
        return self._fingerprint_keys[id(bound)]

    def _agent(self, setup: Setup) -> Fingerprint:
        config = self._config
        envs = [
            config.env,
            *(part.overrides.get("env", {}) for part in config.steps),
            *(case.overrides.get("env", {}) for case in config.dataset),
        ]
        return Fingerprint(
            agent_fingerprint(self._hasher, setup, {case.id for case in config.dataset}, config.root)
            | variables_fingerprint(self._hasher, envs)
            | surroundings_fingerprint(self._hasher, setup)
        )

    def _judges(self, case: Case) -> dict[str, BoundJudge]:
        own = [as_judge(judge) for judge in case.judges]
        scored = [judge for judge in own if is_scored(judge) and not isinstance(judge, SkillUsed)]
        if case.expectations:
            own.append(Expectations(case.expectations))
        elif case.reference and not scored and not any(bound.is_scored for bound in self._shared_judges):
            own.append(Expectations((AGREES_WITH_REFERENCE,)))
        named: dict[str, BoundJudge] = {}
        for bound in (*self._shared_judges, *(self._bind(judge, f"case {case.id}: ") for judge in own)):
            name, repeat = bound.judge.name, 1
            while name in named:
                repeat += 1
                name = f"{bound.judge.name}#{repeat}"
            named[name] = bound
        return named

    def _bind(self, judge: BaseJudge, place: str) -> BoundJudge:
        faults = problems_of(judge)
        if judge.name in (TRIGGER, ALL_TRIALS, PAIRWISE):
            faults.append("that name is reserved. Choose another.")
        step_ids = [step.id for step in self._config.steps]
        if judge.step is not None and judge.step not in step_ids:
            faults.append(f'there is no step "{judge.step}". {suggest(judge.step, step_ids)}')
        bound = self._judge_models.bind(judge)
        agent = bound.agent
        if agent is not None and bound.needs.has_own_budget and "max_budget_usd" not in agent.supports:
            faults.append(f"the {agent.name} backend cannot honour max_budget_usd. Remove it, or use one that can.")
        self.problems += [Problem(fault, key=f"{place}judge {judge.name}") for fault in faults]
        return bound


def _with_agents_side(settings: Mapping[str, str], stored: Mapping[str, str]) -> dict[str, str]:
    judging = {name: digest for name, digest in settings.items() if name in JUDGING_SETTINGS}
    return judging | {name: digest for name, digest in stored.items() if name not in JUDGING_SETTINGS}


def _name_problems(config: Config, cases: Sequence[PlannedCase], names: set[str]) -> Iterator[Problem]:
    """What is wrong with the judges that the reward and the thresholds name."""
    in_reward = sorted(config.reward.judges) if config.reward else []
    for name in in_reward:
        if not _judges_behind(name, cases):
            yield Problem(f'no judge is called "{name}". {suggest(name, names)}', key="reward")
    for key, used in (("reward", in_reward), ("thresholds", config.thresholds)):
        for name in used:
            if _judges_behind(name, cases) == {False}:
                yield Problem(f'"{name}" is only recorded. Let it count, or remove it from here.', key=key)


def _judges_behind(name: str, cases: Sequence[PlannedCase]) -> set[bool]:
    """For each judge that may give a score of this name, whether it counts. A dict's keys are not known yet."""
    found = {True} if any(name == TRIGGER and name in case.info.judges for case in cases) else set()
    return found | {
        bound.is_scored
        for case in cases
        for judge, bound in case.judges.items()
        if name == judge or (name.startswith(f"{judge}.") and bound.may_return_dict)
    }


def _warnings(config: Config, setup: Setup, cases: Sequence[PlannedCase], judge_names: set[str]) -> Iterator[str]:
    if setup.skill is not None and config.arguments is None and not any(step.skill for step in config.steps):
        yield from filter(None, (backend.trigger_caveat for backend in setup.backends))
    unused_phases = {"before_step", "after_step"} if config.mode == "case" else set(TRIAL_PHASES)
    skipped = sorted(unused_phases & config.hooks.keys())
    if skipped and not config.steps:
        reason = "a batch is one invocation" if config.mode == "batch" else "there are no steps"
        yield f"The {format_list(skipped)} hooks do not run, because {reason}."
    unjudged = [case.info.id for case in cases if len(case.info.judges) == len(case.info.unscored)]
    if unjudged and config.pairwise is None:
        yield f"Nothing judges {format_list(unjudged)}, so those trials will be errors."
    if config.dataset.drafts and not config.dataset and not cases:
        yield "Every case is a draft, so nothing runs. Accept some, or try them with cases=dataset.drafts."
        return
    for name in sorted(config.thresholds.keys() - judge_names - {ALL_TRIALS, PAIRWISE}):
        if _judges_behind(name, cases):
            continue
        fix = suggest(name, sorted(judge_names))
        yield f'There is a threshold for "{name}", but no such judge, so the gate cannot be green. {fix}'
