"""Several versions in one call: the work behind `Runner.compare` and `Runner.matrix`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import count, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import evolve

from skilleval._compare.comparison import ALPHA, Comparison, compare, with_pairs
from skilleval._compare.matrix import Matrix, matrix_of
from skilleval._core.errors import ConfigError, require_int, warn
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath
from skilleval._io.remote import is_url
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread
from skilleval._record import wire
from skilleval._record.identity import IDENTICAL_COPY, JudgeIdentities, agent_settings, differences
from skilleval._record.info import CaseInfo, RunInfo, SkillInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import require_outputs
from skilleval._runner.plan.plan import Plan
from skilleval._runner.plan.staging import OWN_VERSION, Version
from skilleval._runner.plan.versions import find_version
from skilleval._runner.schedule.open_run import OpenRun, checked_run_id
from skilleval._suite.config import Config
from skilleval.backends._as_model import on_model
from skilleval.backends._base import Backend, Function
from skilleval.backends._programs.base import Program
from skilleval.stats._planning import allows_a_verdict, fewest_rounds

if TYPE_CHECKING:
    from skilleval._runner.runner import Cases, Runner

_DEFAULT_TRIALS = 3
_DEFAULT_MAX_ROUNDS = 10
_SETTING_OF_FACTOR = {
    "model": "model",
    "effort": "effort",
    "subagent": "subagent_model",
    "subagent_model": "subagent_model",
}


async def run_comparison(
    runner: Runner,
    baseline: Run | Config | StrPath | None,
    trials: int | None,
    cases: Cases | None,
    run_id: str,
    *,
    retry_errors: bool,
    stop_early: bool,
) -> Comparison:
    await runner._fetch(f"{run_id}-baseline", f"{run_id}-candidate")
    planning = planned_arms(runner, baseline, trials, cases, run_id, retry_errors=retry_errors, stop_early=stop_early)
    async with planning as (stored, arms):
        made = await runner._schedule(arms, run_id)
    runs = [stored, *made] if stored else made
    comparison = await in_thread(compare, *runs)
    if runner.config.pairwise is not None and all(run.state == "finished" for run in runs):
        return with_pairs(comparison, await runner._judge_pairs(runs[0], runs[1], None, made))
    return comparison


@asynccontextmanager
async def planned_arms(
    runner: Runner,
    baseline: Run | Config | StrPath | None,
    trials: int | None,
    cases: Cases | None,
    run_id: str,
    *,
    retry_errors: bool = False,
    stop_early: bool = False,
    may_build: bool = True,
) -> AsyncIterator[tuple[Run | None, list[OpenRun]]]:
    """Checks a comparison. Gives the baseline if it is a stored run, and the runs to make, with the candidate last."""
    config = await runner._config_for(f"{run_id}-candidate", cases)
    if not isinstance(baseline, Run | Config | str | os.PathLike | None):
        raise ConfigError(f'baseline: must be a folder, "git:<ref>", a Run or a Config, not {baseline!r:.60}.')
    if isinstance(baseline, str | os.PathLike):
        baseline = await in_thread(_stored_run, baseline, runner.runs_dir) or baseline
    trials, max_rounds = _size(runner, run_id, trials, stop_early=stop_early, retry_errors=retry_errors)
    open_arm = partial(OpenRun, trials=trials, retry_errors=retry_errors, max_rounds=max_rounds)
    new = open_arm(await runner._plan(config, may_build=may_build), f"{run_id}-candidate")
    if config.pairwise is not None:
        await runner._check_pairwise(config.pairwise)
        new.plan = evolve(new.plan, judges_pairs=True)
    has_only_pairs = config.pairwise is not None and not any(case.scored_judges for case in new.plan.suite.cases)
    if max_rounds:
        _check_rounds_are_scored(new.plan, has_only_pairs=has_only_pairs)
    if isinstance(baseline, Run):
        _check_shared_cases(baseline, new.plan, needs_judges=not has_only_pairs)
        if config.pairwise is not None:
            require_outputs(baseline.trials)
        new.compared_with = baseline
        _fit_rounds(new, baseline)
        if not has_only_pairs:
            _warn_if_too_small(new, baseline.info.trials_per_case, baseline.info.skill)
        _flag_identical_copy(new, baseline)
        yield baseline, [new]
        return
    async with temporary_folder() as folder:
        if isinstance(baseline, Config):
            other = runner.evolve(baseline)
            version = Version(compared_with=new.plan.skill.name if new.plan.skill else None)
            old_config = await other._config_for(f"{run_id}-baseline", cases)
            plan = await other._plan(old_config, version, may_build=may_build)
        else:
            version = await in_thread(find_version, baseline, config, folder)
            plan = await runner._plan(config, version, may_build=may_build)
        if config.pairwise is not None and not _same_cases(plan.suite.cases, new.plan):
            raise ConfigError("pairwise: the two versions would run no case in common, so there is no pair to judge.")
        if max_rounds:
            _check_rounds_are_scored(plan, has_only_pairs=False)
        if not has_only_pairs:
            _warn_if_too_small(new, trials, plan.skill)
        _flag_identical_copy(new, plan)
        new.plan = _without_refused(new.plan, plan)
        yield None, [open_arm(plan, f"{run_id}-baseline"), new]


async def run_matrix(
    runner: Runner,
    factors: Mapping[str, Sequence[Any]],
    trials: int | None,
    cases: Cases | None,
    run_id: str,
    *,
    retry_errors: bool = False,
    gives_verdicts: bool = True,
) -> Matrix:
    """Runs every combination of the factors or, with none, of the config's.

    Without `gives_verdicts` the caller only wants the runs interleaved, and tests them in its own way.
    """
    config = await runner._config_for(f"{run_id}-1", cases)
    default_trials = _DEFAULT_TRIALS if factors else config.matrix.get("replications", _DEFAULT_TRIALS)
    combinations = _combinations(factors or config.matrix.get("factors", {}))
    judging_backend = factors["backend"][0] if "backend" in factors else None
    runs = []
    async with temporary_folder() as folder:
        for number, (_, levels) in enumerate(combinations, 1):
            cell_id = f"{run_id}-{number}"
            await runner._fetch(cell_id)
            cell_trials = runner._trials(cell_id, trials, default_trials)
            version = OWN_VERSION
            if "version" in factors:
                version = await in_thread(find_version, levels["version"], config, folder)
            backend = levels["backend"] if "backend" in factors else runner._chosen_backend()
            cell_config = _with_levels(config, levels, as_inputs=not factors)
            plan = await runner._plan(cell_config, version, _on_level_model(backend, levels), judging_backend)
            runs.append(OpenRun(plan, cell_id, cell_trials, retry_errors=retry_errors))
        if gives_verdicts:
            _warn_if_too_small(runs[-1], runs[0].trials, runs[0].plan.skill, comparisons=len(runs) - 1)
            for run in runs[1:] if "version" in factors else ():
                _flag_identical_copy(run, runs[0].plan)
        results = await runner._schedule(runs, run_id)
    return await in_thread(matrix_of, [(labels, run) for (labels, _), run in zip(combinations, results, strict=True)])


def _size(
    runner: Runner, run_id: str, trials: int | None, *, stop_early: bool, retry_errors: bool
) -> tuple[int, int | None]:
    """The trials to plan for each case and, if the comparison may stop early, the most rounds of its test.

    Both are chosen before any result is seen. To change the test later would raise its error rate.
    """
    if not isinstance(stop_early, bool):
        raise ConfigError(f"stop_early: must be True or False, not {stop_early!r:.60}.")
    files = (runner.runs_dir / checked_run_id(f"{run_id}-{role}") / "run.json" for role in ("baseline", "candidate"))
    begun = [wire.read(file, RunInfo) for file in files if file.is_file()]
    max_rounds = begun[-1].max_rounds if begun else None
    if max_rounds is None and not stop_early:
        return runner._trials(f"{run_id}-candidate", trials, _DEFAULT_TRIALS), None
    if not begun:
        max_rounds = require_int("trials", _DEFAULT_MAX_ROUNDS if trials is None else trials)
        return max_rounds, max_rounds
    if max_rounds is None or trials not in (None, max_rounds):
        start = f"with stop_early=True and trials={max_rounds}" if max_rounds else "without stop_early"
        raise ConfigError(
            f'The comparison "{run_id}" began {start}, and its test cannot be changed now. '
            "Make the same call again, or use a new run_id."
        )
    # Errors that are tried again may unsettle a comparison that had stopped.
    return (max_rounds if retry_errors else max(info.trials_per_case for info in begun)), max_rounds


def _check_rounds_are_scored(plan: Plan, *, has_only_pairs: bool) -> None:
    """To stop early, a round must have its scores before the next one begins."""
    if has_only_pairs:
        raise ConfigError("stop_early: pairs are judged only after the last trial. Add a judge, or leave it out.")
    if "before_scoring" in plan.hooks:
        raise ConfigError(
            "stop_early: with a before_scoring hook, nothing is scored until every trial has run. "
            "Use an after_each hook in its place, or leave out stop_early."
        )


def _fit_rounds(candidate: OpenRun, baseline: Run) -> None:
    """The sequential test pairs the trials, so it has no use for more rounds than a stored baseline has."""
    rounds = baseline.info.trials_per_case
    if (candidate.max_rounds or baseline.info.max_rounds) and rounds < candidate.trials:
        warn(
            f"The stored baseline has {pluralize(rounds, 'trial')} per case, and the test for stop_early pairs the "
            f"trials, so only {pluralize(rounds, 'round')} can count. For more, give the old skill as the baseline."
        )
        if candidate.max_rounds:
            candidate.trials = rounds


def _stored_run(name: StrPath, runs_dir: Path) -> Run | None:
    """The run at this URL or in this folder or, where there is no such folder, the run with this id."""
    if is_url(name):
        return Run.load(name)
    folder = Path(name) if os.path.exists(name) else runs_dir / name  # noqa: PTH110
    return Run.load(folder) if os.path.isfile(folder / "suite.json") else None  # noqa: PTH113


def _same_cases(others: Iterable[CaseInfo], plan: Plan) -> list[CaseInfo]:
    """The plan's cases that are among `others`, unchanged."""
    digests = {case.id: case.digest for case in others}
    return [case for case in plan.suite.cases if digests.get(case.id) == case.digest]


def _check_shared_cases(baseline: Run, plan: Plan, *, needs_judges: bool) -> None:
    stored = record_of(baseline).cases
    same = _same_cases(stored.values(), plan)
    if not same:
        raise ConfigError(f'baseline: the run "{baseline.id}" has none of these cases as they are now. Choose another.')
    old, new = record_of(baseline).judges, JudgeIdentities(plan.suite)
    judges = [(case, name) for case in same for name in case.judges if name not in case.unscored]
    if needs_judges and all(old.change(stored[case.id], new, case, name) for case, name in judges):
        raise ConfigError(
            f'baseline: the run "{baseline.id}" was judged by other judges, or by another model. '
            "Give runner.rescore(run), which judges it again without running the agent."
        )


def _without_refused(candidate: Plan, baseline: Plan) -> Plan:
    """Nothing is spent on a case whose baseline cannot run, such as one whose image needs a skill to be built."""
    refused = {case_id for spec in baseline.job_specs if spec.refusal for case_id in spec.case_keys}
    reason = "Its baseline cannot run, so there would be nothing to compare with."
    specs = (
        evolve(spec, refusal=spec.refusal or reason) if refused & spec.case_keys.keys() else spec
        for spec in candidate.job_specs
    )
    return evolve(candidate, job_specs=tuple(specs))


def _flag_identical_copy(candidate: OpenRun, baseline: Plan | Run) -> None:
    """Adds a warning to the candidate's plan, which is given before anything is spent and kept in its notes."""
    plan = candidate.plan
    old = baseline.info if isinstance(baseline, Run) else baseline
    settings = record_of(baseline).settings if isinstance(baseline, Run) else baseline.suite.settings
    is_identical = (
        plan.skill is not None
        and plan.skill == old.skill
        and agent_settings(settings) == agent_settings(plan.suite.settings)
        and (old.agent.name, old.agent.model) == (plan.agent.name, plan.agent.model)
        and len(old.agents) == 1
        and not differences(old.agents[0], plan.agents[0])
    )
    if is_identical:
        candidate.plan = evolve(plan, warnings=(*plan.warnings, IDENTICAL_COPY))


def _warn_if_too_small(
    candidate: OpenRun, baseline_trials: int, baseline_skill: SkillInfo | None, comparisons: int = 1
) -> None:
    """Says, before anything is spent, that no result could be significant."""
    planned, alpha = candidate.plan.cases.values(), ALPHA / comparisons
    # Two versions of a skill can also be compared on their triggering alone.
    triggers = sum(case.info.should_trigger is not None for case in planned) if baseline_skill else 0
    cases = sum(bool(case.info.scored_judges) for case in planned) or triggers
    if not cases:
        warn("No case has a judge besides the trigger check, so there will be no lift to measure.")
        return
    if candidate.max_rounds:
        enough = fewest_rounds(cases, alpha)
        is_enough = min(candidate.max_rounds, baseline_trials if candidate.compared_with else enough) >= enough
    else:
        enough = next(trials for trials in count(1) if allows_a_verdict([(trials, trials)] * cases, alpha))
        is_enough = allows_a_verdict([(baseline_trials, candidate.trials)] * cases, alpha)
    if is_enough:
        return
    size, fix = f"{pluralize(candidate.trials, 'trial')} each", f"Use trials={enough} or more"
    if candidate.compared_with and baseline_trials < enough:
        size = f"{pluralize(baseline_trials, 'trial')} each in the baseline"
        fix = f"Run both versions with trials={enough} or more"
    warn(
        f"With {pluralize(cases, 'scored case')} and {size}, no result can be significant, so the verdict will be "
        f"inconclusive. {fix}, or add cases."
    )


def _combinations(factors: Mapping[str, Sequence[Any]]) -> list[tuple[dict[str, str], dict[str, Any]]]:
    """For each cell of the matrix, its labels and its levels, both by factor."""
    for name, levels in factors.items():
        if isinstance(levels, str) or not levels:
            raise ConfigError(f"matrix: give a list for {name}, with one or more in it.")
    label_rows = product(*(list(_labels(name, levels)) for name, levels in factors.items()))
    cells = [
        (dict(zip(factors, labels, strict=True)), dict(zip(factors, levels, strict=True)))
        for labels, levels in zip(label_rows, product(*factors.values()), strict=True)
    ]
    if len(cells) < 2:
        raise ConfigError(
            "matrix: there is nothing to compare. Give two or more models, backends, versions or efforts."
        )
    return cells


def _labels(factor: str, levels: Sequence[Any]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for level in levels:
        if isinstance(level, Function):
            label = getattr(level.function, "__name__", level.name)
        elif isinstance(level, Backend):
            label = f"{level.name} ({level.model})" if level.model else level.name
        elif level is None:
            label = "no skill" if factor == "version" else "default"
        else:
            label = os.fspath(level) if isinstance(level, os.PathLike) else str(level)
        seen[label] += 1
        yield label if seen[label] == 1 else f"{label} #{seen[label]}"


def _with_levels(config: Config, levels: Mapping[str, Any], *, as_inputs: bool) -> Config:
    """The config for one cell. With `as_inputs`, a factor that is not a setting is a field of the cases' input."""
    settings: dict[str, Any] = {
        _SETTING_OF_FACTOR[name]: level for name, level in levels.items() if name in _SETTING_OF_FACTOR
    }
    inputs = {name: level for name, level in levels.items() if as_inputs and name not in _SETTING_OF_FACTOR}
    return config.evolve(**settings, input={**config.input, **inputs})


def _on_level_model(backend: Backend, levels: Mapping[str, Any]) -> Backend:
    if "model" not in levels or backend.model is None:
        return backend
    if not isinstance(backend, Program):
        raise ConfigError(f"models: the {backend.name} backend has a model of its own. List backends instead.")
    return on_model(backend, levels["model"])
