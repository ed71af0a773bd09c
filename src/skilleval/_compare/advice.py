"""What to do after a comparison, in one sentence for a reader who knows no statistics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from skilleval._compare.gaps import Gap
from skilleval._compare.sentences import answering_models, signed_points
from skilleval._core.wording import format_list, pluralize
from skilleval._record.run_record import record_of
from skilleval.stats import Difference

if TYPE_CHECKING:
    from skilleval._compare.comparison import Comparison


def advise(comparison: Comparison, missed: Sequence[str], gaps: Sequence[Gap], skipped: Sequence[str]) -> str:
    """The advice follows the gate: "Do not ship it" when it is red, and "Ship it" only when it is green.

    Args:
        comparison: The comparison.
        missed: The thresholds that the candidate misses, as the gate words them.
        gaps: What could hide a regression, the most pressing first.
        skipped: The checks that lift the candidate's score by being skipped.
    """
    if faults := _faults(comparison, missed):
        but = "it scores better, but " if comparison.verdict == "better" else ""
        return f"Do not ship it: {but}{', and '.join(faults)}."
    if gaps:
        return gaps[0].advice
    if gains := _gains(comparison):
        caveats = _caveats(comparison)
        if skipped and comparison.verdict == "better":
            caveats.append(f"part of the gain is from skipping {format_list(skipped)}")
        return f"Ship it: {', and '.join(gains)}{', though ' * bool(caveats)}{', and '.join(caveats)}."
    return _undecided(comparison)


def _faults(comparison: Comparison, missed: Sequence[str]) -> list[str]:
    faults = []
    if comparison.verdict == "worse":
        worst = [case.case_id for case in comparison.cases if case.delta < 0]
        faults.append(_change(comparison) + (f", most of all on {format_list(worst[:3])}" if worst else ""))
    if comparison.trigger_difference and comparison.trigger_difference.verdict == "worse":
        faults.append("the skill triggers at the right time less often than before")
    if missed:
        first = missed[0].partition(". ")[0].rstrip(".")
        faults.append(f"it misses its threshold ({first})")
    return faults


def _gains(comparison: Comparison) -> list[str]:
    gains = [_change(comparison)] if comparison.verdict == "better" else []
    if comparison.trigger_difference and comparison.trigger_difference.verdict == "better":
        gains.append("the skill triggers at the right time more often than before")
    return gains


def _caveats(comparison: Comparison) -> list[str]:
    caveats = []
    old, new = comparison.baseline, comparison.candidate
    before, after = answering_models(old, new)
    names = {(run.info.agent.name, run.info.agent.model) for run in (old, new)}
    if old.info.skill != new.info.skill and (len(names) > 1 or (before and after and before != after)):
        caveats.append("the other agent or model may be the cause")
    if comparison.verdict != "better" and comparison.delta and comparison.delta < 0:
        caveats.append(f"it scores {_size(comparison.delta)} lower, which may be chance")
    # With no skill in the baseline, there is no triggering to compare with.
    found = None if comparison.trigger_difference else comparison.candidate_triggering
    if found and (wrong := found.misses + found.false_alarms):
        trials = pluralize(wrong + found.hits + found.quiet, "trial")
        caveats.append(f"the skill's triggering was wrong in {wrong:,} of {trials}")
    if skipped := [case_id for case_id, why in comparison.left_out.items() if why != "trigger only"]:
        caveats.append(f"{pluralize(len(skipped), 'case')} could not be compared")
    return caveats


def _undecided(comparison: Comparison) -> str:
    triggering = comparison.trigger_difference
    if triggering and triggering.trials_needed and not comparison.delta:
        return _run_more(comparison, triggering, " in triggering")
    if comparison.difference.trials_needed:
        return _run_more(comparison, comparison.difference, "")
    if not comparison.cases and (pairs := comparison.pairwise) and pairs.wins != pairs.losses:
        trials = 2 * comparison.candidate.info.trials_per_case
        why = f"winning {pluralize(pairs.wins, 'pair')} and losing {pairs.losses} may be chance"
        return f"Run both versions again with trials={trials} before you decide: {why}."
    return "Keep the baseline, unless you have another reason to change: no difference showed on these cases."


def _run_more(comparison: Comparison, difference: Difference, subject: str) -> str:
    assert difference.delta and difference.trials_needed
    trials = difference.trials_needed
    runs = sum(len(record_of(run).cases) for run in (comparison.baseline, comparison.candidate))
    change = f"{'gain' if difference.delta > 0 else 'loss'} of {_size(difference.delta)}{subject}"
    return (
        f"Run both versions again with trials={trials} ({runs * trials:,} more agent runs) before you decide: "
        f"the {change} may be chance."
    )


def _change(comparison: Comparison) -> str:
    difference = comparison.difference
    if difference.delta is None:
        winner = "its work" if difference.verdict == "better" else "the baseline's work"
        return f"the judge model prefers {winner}"
    is_lift = comparison.baseline.info.skill is None and comparison.candidate.info.skill is not None
    than = "without the skill" if is_lift else "the baseline"
    # A change that stopped the run early is likely to be overstated.
    size = "" if difference.rounds != difference.max_rounds else f"{_size(difference.delta)} "
    return f"it scores {size}{difference.verdict} than {than}"


def _size(delta: float) -> str:
    size = signed_points(abs(delta)).lstrip("+")
    return f"{size} point{'s' * (size != '1')}"
