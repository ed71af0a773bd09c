"""Checks, before anything is spent, that the skills which `SkillUsed` judges name are installed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from attrs import evolve

from skilleval._core.errors import ConfigError, Problem, suggest
from skilleval._core.skill_use import SkillCheck, is_among, own_name
from skilleval._core.wording import format_list
from skilleval._runner.installed_skills import installed_skills
from skilleval._runner.job import JobSpec, Setup
from skilleval._runner.plan.judge_models import BoundJudge
from skilleval._runner.plan.plan import PlannedCase
from skilleval._runner.plan.staging import Version
from skilleval._suite.config import Config
from skilleval._suite.skill_search import find_skill
from skilleval.judges._skills import SkillUsed


def skill_checks(judges: Mapping[str, BoundJudge]) -> dict[str, SkillCheck]:
    """What the `SkillUsed` judges among these expect, by the judge's name."""
    return {
        name: SkillCheck(skill=bound.judge.skill, absent=bound.judge.absent)
        for name, bound in judges.items()
        if isinstance(bound.judge, SkillUsed) and bound.is_scored
    }


def withheld_names(config: Config, version: Version, setup: Setup) -> tuple[str, ...]:
    """The name of the skill under test, in a baseline that lacks it."""
    names = [version.compared_with] if version.compared_with else []
    if config.skill is not None and (version.skill or not version.has_skill):
        with suppress(ConfigError):
            names.append(find_skill(config.skill, config.root).name)
    return tuple(name for name in names if not is_among(name, installed_skills(setup, {}).values()))


def checks_only_withheld(case: PlannedCase, withheld: Sequence[str]) -> bool:
    """Whether the case has judges, all of which ask about a skill that the run goes without."""
    skipped = [name for name, check in case.info.skill_checks.items() if is_among(check.skill, withheld)]
    return bool(skipped) and len(skipped) == len(case.info.scored_judges)


def with_installed_skills(specs: Sequence[JobSpec], setup: Setup) -> list[JobSpec]:
    shared = installed_skills(setup, {})
    return [
        evolve(spec, skills=installed_skills(setup, spec.files) if _brings_skills(spec) else shared) for spec in specs
    ]


def missing_skill_problems(cases: Sequence[PlannedCase], specs: Sequence[JobSpec], setup: Setup) -> Iterator[Problem]:
    """A check that a skill is loaded could never pass without that skill."""
    if "before_each" in setup.hooks:
        return  # A hook may install it. If none does, the check is an error.
    installed = sorted({name for spec in specs for name in spec.skills.values()})
    for skill, case_ids in _missing(cases, specs, setup, absent=False).items():
        fix = f"Add it to other_skills, or correct the name. {suggest(skill, installed) if installed else ''}".strip()
        yield Problem(f'SkillUsed names "{skill}", which is not installed. {fix}', key=f"case {format_list(case_ids)}")


def missing_skill_notes(cases: Sequence[PlannedCase], specs: Sequence[JobSpec], setup: Setup) -> Iterator[str]:
    """A check that a skill is not loaded shows little without that skill."""
    unless = ", unless a hook installs it" if "before_each" in setup.hooks else ""
    for skill, case_ids in _missing(cases, specs, setup, absent=True).items():
        yield (
            f'The skill "{skill}" is not installed{unless}, so the check that it is not loaded shows little in case '
            f"{format_list(case_ids)}. Add it to other_skills, or correct the name."
        )


def _brings_skills(spec: JobSpec) -> bool:
    return any(name.endswith("/SKILL.md") for name in spec.files)


def _missing(
    cases: Sequence[PlannedCase], specs: Sequence[JobSpec], setup: Setup, *, absent: bool
) -> dict[str, list[str]]:
    """Each skill that is not installed -> the cases that name it."""
    installed_for = {case_id: spec.skills for spec in specs for case_id in spec.case_keys}
    missing: dict[str, list[str]] = {}
    for case in (case.info for case in cases if case.info.id in installed_for):
        installed = installed_for[case.id]
        for check in case.skill_checks.values():
            known = (*installed.values(), *setup.withheld_names)
            if check.absent is absent and not is_among(own_name(check.skill, installed), known):
                missing.setdefault(check.skill, []).append(case.id)
    return missing
