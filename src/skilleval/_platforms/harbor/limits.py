"""What a Harbor task cannot hold. Whatever would make its reward wrong is refused, and the rest is named."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from attrs import fields_dict

from skilleval._core.case import Case
from skilleval._core.errors import Problem, SkillEvalError
from skilleval._core.wording import format_list
from skilleval._record.secret_forms import secret_forms
from skilleval._runner.job import JobSpec
from skilleval._runner.plan.judge_models import BoundJudge, default_model
from skilleval._runner.plan.plan import Plan, PlannedCase
from skilleval._suite.config import Config
from skilleval._suite.formats.native.schema import judge_types
from skilleval.backends._base import Backend
from skilleval.backends._task import Settings, Task, settings_in_use
from skilleval.judges import AgentJudge, InlineCheck, Rubric, SkillUsed
from skilleval.judges._base import BaseJudge, as_judge, is_scored
from skilleval.judges._check import Condition, ModuleCheck
from skilleval.judges._verifier import Solved, Verifier
from skilleval.models._names import provider_of

MODEL_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "openrouter": ("OPENROUTER_API_KEY",),
    "gemini": ("GEMINI_API_KEY",),
}
"""The providers that a verifier can reach, and the variables that it needs for each."""

_CANNOT_HOLD = "a Harbor task cannot hold this. Remove it with config.evolve()."
_UNSEEN_KEY = re.compile(r"""(?:["']|\boutputs\.)(duration_s|stdout|stderr)\b""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


class HarborAgent(Backend):
    """Stands in for the agent in the plan. Harbor chooses the real one."""

    supports = frozenset(fields_dict(Settings)) - {"system_prompt", "deny"}

    def _refusal(self, option: str) -> str:
        return _CANNOT_HOLD

    async def __call__(self, task: Task, /) -> str:
        raise SkillEvalError("An export runs no agent.")


def suite_problems(config: Config) -> Iterator[Problem]:
    """What must be refused before planning, which would look for these judges' programs and import their code."""
    parts = {"steps": config.steps, "hooks": config.hooks, "tools": config.tools, "tool_rules": config.tool_rules}
    yield from (Problem(_CANNOT_HOLD, key=key) for key, value in parts.items() if value)
    if config.mode == "batch":
        yield Problem('a Harbor task has one case. Use config.evolve(mode="case").', key="mode")
    owners = [("", config.judges), *((f"case {case.id}: ", case.judges) for case in config.dataset)]
    for place, judges in owners:
        for judge in filter(is_scored, map(as_judge, judges)):
            if fault := _judge_fault(judge):
                yield Problem(fault, key=f"{place}judge {judge.name}")
    for case in config.dataset:
        if "sandbox" in case.overrides:
            yield Problem("its own container cannot be carried. Remove it, and give image=.", key=f"case {case.id}")
        for name, value in variables(config, case).items():
            if not value.startswith("${") and secret_forms(name, value):
                yield Problem(f'this secret would be written to a file. Give it as "${name}".', key=f"env.{name}")


def _judge_fault(judge: BaseJudge) -> str | None:
    if isinstance(judge, Verifier | Solved):
        return "this case is a Harbor task already. Copy its folder."
    if type(judge) not in judge_types().values() or isinstance(judge, ModuleCheck):
        return "a task cannot carry your Python code. Write it as a judges.InlineCheck or a judges.Command."
    if isinstance(judge, AgentJudge):
        return "a verifier has no agent program. Use a judges.Rubric."
    if isinstance(judge, SkillUsed):
        return "a verifier cannot tell which skills were installed. Remove it."
    if not isinstance(judge.when, Condition | None):
        return "a task cannot carry its `when` function. Give the judge to the cases that it applies to."
    if not isinstance(getattr(judge, "model", None), str | None):
        return 'a task cannot carry a model object. Give its name, such as "claude-haiku-4-5".'
    texts = [
        judge.when.expression if judge.when else "",
        judge.code if isinstance(judge, InlineCheck) else "",
        judge.text if isinstance(judge, Rubric) and judge.template else "",
    ]
    if found := _UNSEEN_KEY.search("\n".join(texts)):
        return f'it reads "{found[1]}", which a verifier cannot see. Use the reply, the files or the tool calls.'
    return None


def plan_problems(config: Config, plan: Plan) -> Iterator[Problem]:
    jobs = scored_jobs(plan)
    if not jobs:
        yield Problem("No case has a judge that gives a score, so no task could give a reward. Add one.")
    for case, _ in jobs:
        for name in model_names(config, case):
            if provider_of(name) not in MODEL_VARIABLES:
                fix = f"Use a model from one of: {', '.join(MODEL_VARIABLES)}."
                yield Problem(f'a verifier cannot reach "{name}". {fix}', key="judge_model")


def notes(config: Config, plan: Plan) -> Iterator[str]:
    """What the tasks go without."""
    jobs = scored_jobs(plan)
    cases = [case for case, _ in jobs]
    if left_out := sorted(plan.cases.keys() - {case.info.id for case in cases}):
        yield f"These cases have no judge that gives a score, so they have no task: {', '.join(left_out)}."
    if config.dataset.drafts:
        yield f"These drafts have no task: {', '.join(case.id for case in config.dataset.drafts)}."
    if triggers := [case.info.id for case in cases if case.info.should_trigger is not None]:
        yield f"The trigger check is no part of a score, so it is not applied to: {', '.join(triggers)}."
    if recorded := sorted({name for case in cases for name in case.info.unscored}):
        yield f"These judges only record, so they are left out: {', '.join(recorded)}."
    unused = {name for _, spec in jobs for name in settings_in_use(spec.request.settings)}
    unused |= {name for name in ("backend", "thresholds", "pairwise", "matrix", "mlflow") if getattr(config, name)}
    if unused:
        yield f"These settings are not in the tasks. Give them to whatever runs those: {', '.join(sorted(unused))}."
    judges = [bound.judge for case in cases for bound in scored_judges(case).values()]
    if rooted := sorted({judge.name for judge in judges if isinstance(judge, InlineCheck) and judge.root}):
        yield f"These checks run without the project's folder, so they cannot use its files: {', '.join(rooted)}."
    yield from _skill_notes(config, plan)


def _skill_notes(config: Config, plan: Plan) -> Iterator[str]:
    setup = plan.setup
    if config.arguments is not None:
        yield f'Each instruction starts with "/{setup.command}", whichever agent runs, and in a baseline too.'
    if setup.other_skills:
        names = ", ".join(staged.skill.name for staged in setup.other_skills)
        yield f"A task does not say which skill is under test, so a baseline also goes without: {names}."
    if setup.skill and setup.skill.project_folders:
        yield f"The skill is installed, but has no copy at {format_list(setup.skill.project_folders)}."
    if setup.surroundings.linked:
        files = format_list(sorted(setup.surroundings.linked))
        yield f"Harbor installs skills outside the workspace, so the skill's links will not lead to {files}."
    for staged in filter(None, (setup.skill, *setup.other_skills)):
        if "requirements.txt" in staged.files:
            yield f"The tasks do not install the requirements.txt of {staged.skill.name}. Give an image that has them."


def scored_judges(case: PlannedCase) -> dict[str, BoundJudge]:
    return {name: bound for name, bound in case.judges.items() if bound.is_scored}


def scored_jobs(plan: Plan) -> list[tuple[PlannedCase, JobSpec]]:
    """The cases that can have a reward, each with what its agent is given."""
    jobs = [(plan.cases[case_id], spec) for spec in plan.job_specs for case_id in spec.case_keys]
    return [(case, spec) for case, spec in jobs if scored_judges(case)]


def model_names(config: Config, case: PlannedCase) -> list[str]:
    """The models that may grade the case."""
    default = default_model(None, config.judge_model)
    return [str(bound.needs.model or default) for bound in scored_judges(case).values() if bound.model is not None]


def variables(config: Config, case: Case) -> Mapping[str, str]:
    """The agent's variables. One that is taken from the host is written as Harbor's reference, never as its value."""
    found = {}
    for name, value in {**config.env, **case.overrides.get("env", {})}.items():
        match = _VARIABLE.fullmatch(str(value))
        found[name] = from_host(match[1] or match[2]) if match else str(value)
    return found


def from_host(name: str) -> str:
    return f"${{{name}:-}}"
