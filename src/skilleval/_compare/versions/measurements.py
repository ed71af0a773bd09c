"""The runs of one version over time, and which of them a new version is tested against.

A suite grows and its judges are fixed, so the run that made a version the best goes out of date.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from skilleval._compare.changes import trigger_arms
from skilleval._compare.overlap import overlap_of
from skilleval._compare.sentences import answering_models
from skilleval._compare.versions.stored import BaselineInfo
from skilleval._core.wording import format_list
from skilleval._record.identity import BY_CASE, agent_change, agent_difference
from skilleval._record.info import original_id
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Trial

_NO_EFFECT_ON_AGENT = {"thresholds", "reward", "outputs", "traces"}
_CONDITIONS = {"timeout", "env", "max_turns", "max_budget_usd", "allow", "deny", "permission_mode", "tools", "hooks"}
_AGENT_SETTINGS = ("effort", "subagent_model")
SETS_OF_SKILLS = {"other_skills", "plugins"}


class Measurement(NamedTuple):
    """One run of a version, and where the history keeps it."""

    source: BaselineInfo
    run: Run


class Fit(NamedTuple):
    """How well a measurement can stand as a run's baseline. The larger is the better, and no score plays a part."""

    is_comparable: bool
    has_same_conditions: bool
    cases: int
    judges: int
    """Minus the number of judges that the two do not share."""
    is_finished: bool


def fit(baseline: Run, run: Run) -> Fit:
    overlap = overlap_of([baseline, run])
    cases = len({*overlap.arms[0], *trigger_arms(baseline, run)[0]})
    is_alike = other_conditions(baseline, run) is None
    return Fit(cases > 0, is_alike, cases, -len(overlap.unshared_judges), baseline.state == "finished")


def best_fit(measurements: Sequence[Measurement], run: Run) -> Measurement:
    """Of those that share the most with the run, the newest. A comparison's baseline must share more than the rest."""
    if len(measurements) == 1:
        return measurements[0]
    return max(reversed(measurements), key=lambda found: (fit(found.run, run), not found.source.is_fresh))


def newest_like(measurements: Sequence[Measurement], run: Run) -> Measurement | None:
    """The newest whole measurement that was made as this run was, on whatever cases and judges."""
    for measurement in reversed(measurements):
        other = measurement.run
        is_whole = other.state == "finished" and other.tally.measured > 0
        if other is run or (is_whole and not other_conditions(run, other) and not replays_other_outputs(run, other)):
            return measurement
    return None


def is_same_version(one: Run, other: Run) -> bool:
    """Whether two runs test the same thing: one skill, or with none, one prompt, project and set of skills."""
    if one.info.skill != other.info.skill:
        return False
    changed = _changed_settings(one, other)
    if one.info.skill is None:
        return not changed - _CONDITIONS - {"model", *_AGENT_SETTINGS} and not replays_other_outputs(one, other)
    is_routing = any(case.skill_checks for run in (one, other) for case in record_of(run).cases.values())
    return not (is_routing and changed & SETS_OF_SKILLS)


def replays_other_outputs(one: Run, other: Run) -> bool:
    """Whether the backends replay stored outputs, and those differ for a case that both runs have."""
    old, new = record_of(one).cases.keys(), record_of(other).cases.keys()
    for path in agent_change(one.info, other.info.agents):
        _, by_case, place = path.partition(f"/{BY_CASE}")
        case_id = place.strip("/").partition("/")[0]
        # A large mapping has one hash for all its cases, which an added case changes too.
        if by_case and (case_id in old & new if case_id else old == new):
            return True
    return False


def other_conditions(old: Run, new: Run) -> str | None:
    """What besides the version may explain a difference between two runs, as the end of a sentence."""
    if _has_other_agent(old, new):
        return "on another agent, model or effort, which may be the cause"
    changed = _changed_settings(old, new)
    # Without a skill, the prompt and the project are what is under test.
    if not (new.info.skill and old.info.skill):
        changed &= _CONDITIONS
    return f"with other settings, which may be the cause: {format_list(sorted(changed))}" if changed else None


def origin_of(run: Run, trial: Trial) -> tuple[str, str]:
    """The run whose agent did a trial's work, and the case. Reuse and a rescore keep both, but reuse may renumber."""
    return trial.reused_from or original_id(run.info), trial.case_id


def shares_attempts(one: Run, other: Run) -> bool:
    """Whether some of the agent's work is in both runs, so that it would be compared with itself."""
    # Two runs that were made in different folders may have one id.
    has_copies = any(run.info.rescored_from or any(trial.reused_from for trial in run.trials) for run in (one, other))
    if one.info.skill != other.info.skill or not (has_copies or one.info.created_at == other.info.created_at):
        return False
    origins = {origin_of(one, trial) for trial in one.trials}
    return any(origin_of(other, trial) in origins for trial in other.trials)


def _changed_settings(old: Run, new: Run) -> set[str]:
    before, after = record_of(old).settings, record_of(new).settings
    return {name for name in {**before, **after} if before.get(name) != after.get(name)} - _NO_EFFECT_ON_AGENT


def _has_other_agent(old: Run, new: Run) -> bool:
    """A new release of the same program does not count, since programs update themselves."""
    agents = {
        (run.info.agent.name, run.info.agent.model, *map(record_of(run).settings.get, _AGENT_SETTINGS))
        for run in (old, new)
    }
    before, after = answering_models(old, new)
    is_mixed = len(old.info.agents) > 1 or len(new.info.agents) > 1
    has_other_model = bool(before and after and before.isdisjoint(after))
    return len(agents) > 1 or is_mixed or has_other_model or bool(agent_difference(old.info, new.info))
