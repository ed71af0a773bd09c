"""Makes a plan from a config. A ConfigError from here lists every problem that was found."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import evolve

from skilleval._collect.collector import Collector
from skilleval._core.errors import Problem, SkillEvalError
from skilleval._core.wording import format_list
from skilleval._io.files import display_path
from skilleval._parsing.skill import digest_of
from skilleval._record.exposure import RUN_NOTES
from skilleval._record.identity import BESIDE_SKILL, agent_change, is_container
from skilleval._record.info import Fingerprint, SkillInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import require_outputs
from skilleval._runner.job import JobSpec, Sandbox, Setup
from skilleval._runner.plan.backend_choice import to_backend
from skilleval._runner.plan.builder import JUDGING_SETTINGS, PlanBuilder
from skilleval._runner.plan.cli_suite import cli_notes, skill_label
from skilleval._runner.plan.fingerprints import (
    agent_fingerprint,
)
from skilleval._runner.plan.harbor import HarborPlanner
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.images import needs_container
from skilleval._runner.plan.jobs import job_specs
from skilleval._runner.plan.judge_models import JudgeModels
from skilleval._runner.plan.leaks import held_back_paths, leak_notes, leak_warnings
from skilleval._runner.plan.plan import Plan, PlannedCase
from skilleval._runner.plan.revision import settings_digests
from skilleval._runner.plan.skill_checks import (
    checks_only_withheld,
    missing_skill_notes,
    missing_skill_problems,
    with_installed_skills,
    withheld_names,
)
from skilleval._runner.plan.skill_needs import unmet_needs
from skilleval._runner.plan.staging import OWN_VERSION, Staging, Version
from skilleval._suite.config import Config
from skilleval._suite.config_parts import request_spec_of, workspace_spec_of
from skilleval._suite.dataset import answer_files, left_out_notes, missing_skill_of
from skilleval._suite.hooks import TRIAL_PHASES
from skilleval._suite.tool_rules import needs_model
from skilleval.backends._base import Backend
from skilleval.judges._base import source_files_of
from skilleval.judges._command import Command

_JUDGING_PHASES = ("before_scoring", "before_report")


def make_plan(
    config: Config,
    backend: Backend,
    judge_models: JudgeModels,
    version: Version,
    collector: Collector | None,
    make_sandbox: Callable[[frozenset[Path]], Sandbox | None],
    *,
    as_released: bool = False,
) -> Plan:
    """The plan for running one version. `make_sandbox` is given the answers that the sandbox is to hide."""
    builder = PlanBuilder(config, judge_models)
    cases = builder.cases(has_skill=config.skill is not None and version.has_skill)
    for_pairs = _judged_in_pairs(config, cases)
    if not version.has_skill and config.mode == "case":
        # With no skill there is no trigger to check, and so no reason to pay for cases that check nothing else.
        cases = [case for case in cases if case.info.scored_judges or case.info.id in for_pairs]
    backends = tuple(to_backend(step.backend or backend) for step in config.steps) or (backend,)
    takes_plugins = all("plugins" in backend.supports for backend in backends)
    fixtures = {source for case in config.dataset for source in case.files.values() if isinstance(source, Path)}
    label = skill_label(config, backend, version)
    staging = Staging(
        evolve(workspace_spec_of(config), skill=None) if label else workspace_spec_of(config),
        version,
        hidden_files(config),
        takes_plugins=takes_plugins,
        fixtures=fixtures,
        skills_dirs={backend.skills_dir for backend in backends},
        as_released=as_released,
    )
    needs_hook_model = any(step.persona for step in config.steps) or needs_model(config.tool_rules)
    uses_hook_model = needs_hook_model or (config.hook_model and config.tool_rules)
    trial_hooks = {phase: hooks for phase, hooks in config.hooks.items() if phase in TRIAL_PHASES}
    answers = staging.answers
    setup = Setup(
        collector=collector or Collector(config.outputs),
        backends=backends,
        skill=staging.skill,
        other_skills=staging.other_skills,
        plugins=staging.plugins,
        project_files=staging.project_files,
        surroundings=staging.surroundings,
        folders=config.folders,
        traces=config.traces,
        tools=config.tools,
        tool_rules=config.tool_rules,
        hook_model=judge_models.hook_model(config.hook_model) if uses_hook_model else None,
        hooks=trial_hooks if config.mode == "case" else {},
        sandbox=make_sandbox(answers),
        answers=answers,
        withheld_skill=staging.withheld_skill,
    )
    harbor = HarborPlanner(config, version, staging.admission)
    cases = [harbor.case(case) for case in cases]
    setup = evolve(setup, withheld_names=(*withheld_names(config, version, setup), *harbor.withheld_names()))
    if config.mode == "case":
        cases = [case for case in cases if not checks_only_withheld(case, setup.withheld_names)]
    specs, job_problems = job_specs(request_spec_of(config, label), setup, cases, staging.commands, staging.admission)
    specs = [evolve(spec, stops_at_trigger=False) if for_pairs & spec.case_keys.keys() else spec for spec in specs]
    specs = [harbor.spec(spec, setup) for spec in with_installed_skills(specs, setup)]
    job_problems += [*missing_skill_problems(cases, specs, setup), *harbor.problems(setup)]
    builder.problems += [*staging.problems, *job_problems, *_hook_problems(config), *_no_skill_problems(config)]
    skill = SkillInfo(name=setup.skill.skill.name, digest=digest_of(setup.skill.files)) if setup.skill else None
    plan = builder.plan(cases, setup, specs, skill or harbor.skill(specs))
    # A baseline with no skill would only repeat the candidate's warnings, or miss the trigger check.
    warnings = (*(plan.warnings if version.has_skill else ()), *leak_warnings(staging.admission, setup, specs))
    is_invoked = config.arguments is not None or any(step.skill for step in config.steps)
    warnings += (*staging.warnings, *unmet_needs(setup, cases, is_invoked=is_invoked), *harbor.warnings())
    held_back = held_back_paths(staging.admission)
    released = partial(make_plan, config, backend, judge_models, version, collector, make_sandbox, as_released=True)
    return evolve(
        plan,
        warnings=warnings,
        notes=(
            *left_out_notes(config.dataset),
            *staging.notes,
            *leak_notes(staging.admission),
            *missing_skill_notes(cases, specs, setup),
            *cli_notes(config, backend, label),
        ),
        held_back=held_back,
        as_released=released if held_back else None,
    )


def make_rescore_plan(
    config: Config,
    source: Run,
    backend: Backend | None,
    judge_models: JudgeModels,
    make_sandbox: Callable[[frozenset[Path]], Sandbox | None],
) -> Plan:
    """The plan for judging the attempts of `source` with the config's judges."""
    require_outputs(source.trials)
    stored = record_of(source).cases
    current = {case.id: case for case in config.dataset}
    judging = config.evolve(
        dataset=[current.get(info.id) or info.as_case() for info in stored.values()],
        mode="case",
        hooks={phase: hooks for phase, hooks in config.hooks.items() if phase in _JUDGING_PHASES},
        blockers=tuple(problem for problem in config.blockers if "judges" in str(problem.key)),
    )
    builder = PlanBuilder(judging, judge_models)
    cases, edited = [], []
    for case in builder.cases(has_skill=source.info.skill is not None):
        as_it_ran = stored[case.info.id]
        if as_it_ran.id in current and as_it_ran.digest != case.info.digest:
            edited.append(as_it_ran.id)
        info = evolve(
            case.info, key=as_it_ran.key, digest=as_it_ran.digest, prompt=as_it_ran.prompt, files=as_it_ran.files
        )
        cases.append(evolve(case, info=info))
    specs = [JobSpec(case_keys={case.info.id: case.info.key}) for case in cases]
    runs_commands = any(isinstance(bound.judge, Command) for case in cases for bound in case.judges.values())
    sandbox = (
        make_sandbox(frozenset(path.resolve() for path in answer_files(config.dataset))) if runs_commands else None
    )
    answers = _answers(config) if sandbox is needs_container else frozenset()
    setup = Setup(collector=Collector(source.info.outputs), sandbox=sandbox, answers=answers)
    if runs_commands and sandbox is not needs_container and _ran_in_container(source):
        builder.problems.append(
            Problem(
                "this run was made in a container, where judges.Command must run too. Give it again.", key="sandbox"
            )
        )
    plan = builder.plan(cases, setup, specs, source.info.skill, source)
    warnings = list(plan.warnings)
    if edited:
        warnings.append(
            f"The agent saw another prompt or other fixtures for {format_list(edited)} than the config has now."
        )
    if added := [case_id for case_id in current if case_id not in stored]:
        warnings.append(f"The run has no attempt at {format_list(added)}, so the rescore leaves those cases out.")
    exposures = tuple(note for note in source.notes if note.startswith(RUN_NOTES))
    return evolve(
        plan,
        warnings=tuple(warnings),
        notes=(*exposures, *left_out_notes(config.dataset), *_rescore_notes(config, source, backend)),
    )


def _answers(config: Config) -> frozenset[Path]:
    """The answers as a run finds them, so that a rescore builds the same image."""
    with suppress(SkillEvalError):
        return Staging(workspace_spec_of(config), OWN_VERSION, hidden_files(config), takes_plugins=True).answers
    return frozenset(path.resolve() for path in hidden_files(config))


def _ran_in_container(run: Run) -> bool:
    return any(is_container(path) for agent in run.info.agents for path in agent.parts)


def _rescore_notes(config: Config, source: Run, backend: Backend | None) -> Iterator[str]:
    """A rescore cannot show the effect of a change on the agent's side, so it names those that the config has."""
    hasher, ran_with = Hasher(), record_of(source).settings
    setup = Setup(collector=Collector(config.outputs), backends=(backend,) if backend else ())
    settings = settings_digests(hasher, config, setup)
    changed = [
        name for name, digest in settings.items() if name not in JUDGING_SETTINGS and ran_with.get(name) != digest
    ]
    with suppress(SkillEvalError):
        skill = Staging(workspace_spec_of(config), OWN_VERSION, hidden_files(config), takes_plugins=True).skill
        if skill and source.info.skill and digest_of(skill.files) != source.info.skill.digest:
            changed.append("skill")
    if backend and not config.steps:
        agent = Fingerprint(agent_fingerprint(hasher, setup, record_of(source).cases, config.root))
        paths = agent_change(source.info, [agent])
        if not all(path.startswith(BESIDE_SKILL) or is_container(path) for path in paths):
            changed.append("agent")
    if changed:
        yield (
            "A rescore judges what the agent did then. "
            f"These have changed since, with no effect: {format_list(changed)}."
        )


def hidden_files(config: Config) -> list[Path]:
    """The config's eval material: its own files, its cases' folders and what its judges judge by."""
    return [*config.hidden, *answer_files(config.dataset), *source_files_of(config.judges)]


def _judged_in_pairs(config: Config, cases: Sequence[PlannedCase]) -> set[str]:
    """The cases whose work only `pairwise` judges. Beside cases with judges, one with a trigger check is just that."""
    if config.pairwise is None:
        return set()
    triggers = (None,) if any(case.info.scored_judges for case in cases) else (None, True)
    return {case.info.id for case in cases if not case.info.scored_judges and case.case.should_trigger in triggers}


def _no_skill_problems(config: Config) -> Iterator[Problem]:
    """A suite that was written for a skill would measure the bare agent, and could go green."""
    has_subject = config.skill or config.prompt or config.steps or config.other_skills or config.plugins
    reason = missing_skill_of(config.dataset)
    if reason and config.source and not has_subject:
        yield Problem(reason, display_path(config.source))


def _hook_problems(config: Config) -> Iterator[Problem]:
    hooks = (hook for phase in config.hooks.values() for hook in phase)
    if any(isinstance(hook.command, str) or hook.condition for hook in hooks) and not shutil.which("bash"):
        yield Problem("their commands need bash, which is not on PATH. Install it, or use functions.", key="hooks")
