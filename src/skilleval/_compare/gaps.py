"""What could hide a regression in a comparison, and how to close each gap."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from skilleval._compare import sentences
from skilleval._compare.overlap import Arm, Overlap, measured
from skilleval._compare.pairwise import Pairwise
from skilleval._core.attempt import MEASURED
from skilleval._core.score import TRIGGER, scored_only
from skilleval._core.wording import format_list, pluralize
from skilleval._record.gate import error_reasons, gate_tallies
from skilleval._record.named_scores import by_judge, judge_of
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.thresholds import PAIRWISE
from skilleval._record.trial import Trial, evolve_trial
from skilleval.stats._planning import allows_a_verdict, fewest_rounds

_TOO_FEW_TRIALS = "There are too few trials for any regression to show. Run more trials, or more cases."


class Gap(NamedTuple):
    """Something that could hide a regression, and what to do about it."""

    reason: str
    """As the gate gives it."""
    advice: str


def unfinished(runs: Mapping[str, Run]) -> Iterator[Gap]:
    for reason in sentences.unfinished(runs):
        yield Gap(reason, "Resume it with the same run_id before you decide: not all the trials have run.")


def errors(runs: Mapping[str, Run], overlap: Overlap, trigger_arm: Arm) -> Iterator[Gap]:
    """The errors that no `max_error_rate` allows, on the cases whose score or triggering is compared."""
    lost = [case_id for case_id, why in overlap.left_out.items() if why == "not measured"]
    reasons: list[str] = []
    broken: list[Trial] = []
    for (role, run), arm in zip(runs.items(), overlap.arms, strict=True):
        by_case = {case_id: record_of(run).by_case[case_id] for case_id in (*lost, *trigger_arm)} | dict(arm)
        trials = [trial for own in by_case.values() for trial in own]
        trials = [_with_trigger(trial, run) if trial.case_id in trigger_arm else trial for trial in trials]
        tallies = gate_tallies(run)
        if found := list(error_reasons(trials, run.info.thresholds, tallies)):
            reasons += [f"In the {role}: {reason}" for reason in found]
            broken += filter(_has_error, run.trials)
    for reason in reasons:
        yield Gap(reason, _rerun(broken))


def _with_trigger(trial: Trial, run: Run) -> Trial:
    """The trial with its trigger check, which is not among the shared scores."""
    whole = next(other for other in record_of(run).by_case[trial.case_id] if other.index == trial.index)
    return evolve_trial(trial, scores={**trial.scores, TRIGGER: whole.scores[TRIGGER]})


def _has_error(trial: Trial) -> bool:
    return trial.status == "error" or any(score.error is not None for score in scored_only(trial.scores).values())


def _rerun(broken: list[Trial]) -> str:
    cases = format_list((trial.case_id for trial in broken), 3)
    return (
        f"Rerun the {pluralize(len(broken), 'trial')} that had an error ({cases}) before you decide, "
        "with the same run_id and retry_errors=True."
    )


def changed_judges(baseline: Run, candidate: Run, overlap: Overlap) -> Iterator[Gap]:
    scores = (item for trial in candidate.trials for item in scored_only(trial.scores).items())
    failing = {judge_of(name, score) for name, score in scores if score.value is False}
    in_baseline = {name for trial in baseline.trials for name in by_judge(trial.scores)}
    if changed := format_list(sorted(failing & {*overlap.unshared_judges} & in_baseline)):
        yield Gap(
            f"The candidate fails judges that have changed: {changed}. Rescore the baseline.",
            f"Rescore the baseline before you decide: the candidate fails judges that have changed ({changed}).",
        )


def skipped_checks(names: Sequence[str]) -> Gap:
    listed = format_list(names)
    return Gap(
        f"The verdict depends on checks that the baseline lost points on and the candidate skips: {listed}.",
        f"Make {listed} give a result in every trial, and rescore both runs before you decide: "
        "a skipped check lifts the candidate's score without better work.",
    )


def nothing_shared() -> Gap:
    return Gap(
        "No case has a score in both runs.",
        "Run both versions on the same cases and judges before you decide: no case has a score in both runs.",
    )


def too_few_trials(old: Arm, new: Arm, alpha: float, max_rounds: int | None) -> Iterator[Gap]:
    counts = [(len(measured(old[case_id])), len(measured(new[case_id]))) for case_id in new]
    if max_rounds is None:
        if not allows_a_verdict(counts, alpha):
            yield _more_trials(next(n for n in count(2) if allows_a_verdict([(n, n)] * len(counts), alpha)))
        return
    rounds = min(max(map(len, arm.values())) for arm in (old, new))
    if 0.5 ** sum(map(min, counts)) > alpha * min(1, rounds / max_rounds):
        yield _more_trials(max(max_rounds, fewest_rounds(len(counts), alpha)))


def in_pairs(pairwise: Pairwise, alpha: float) -> Iterator[Gap]:
    """The gaps where no case has a judge, so that the pairs are all that there is to go by."""
    run, gate = pairwise.candidate, pairwise.gate
    broken = [trial for trial in (*pairwise.baseline.trials, *run.trials) if trial.ending not in MEASURED]
    for reason in gate.reasons if gate.exit_code == 2 else ():
        yield Gap(reason, _rerun(broken) if broken else "Compare again before you decide: not all could be judged.")
    if PAIRWISE not in run.info.thresholds and 0.5 ** (len(pairwise.pairs) - pairwise.errors) > alpha:
        yield _more_trials(fewest_rounds(len(record_of(run).cases), alpha))


def _more_trials(enough: int) -> Gap:
    why = "there are too few trials to show any difference"
    return Gap(_TOO_FEW_TRIALS, f"Run both versions again with trials={enough} or more before you decide: {why}.")


def unmeasured_threshold(reason: str) -> Gap:
    return Gap(reason, f"Make sure that every threshold is measured before you decide: {reason}")
