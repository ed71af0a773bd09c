"""Runs that may stop early: which test is valid for them, and when they have run enough."""

from __future__ import annotations

from collections.abc import Iterator

from skilleval._compare.changes import trigger_arms
from skilleval._compare.overlap import Arm, overlap_of, scores_of
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval.stats import Difference, compare_scores
from skilleval.stats._rounds import compare_all_rounds, last_look


def max_rounds_of(baseline: Run, candidate: Run) -> int | None:
    """The most rounds that both runs were planned to have, or None if the size of both was fixed beforehand.

    The sequential test holds however a run came to stop. So it is also valid against any other run, and after a
    rescore, where the fixed test is not.
    """
    infos = (baseline.info, candidate.info)
    if all(info.max_rounds is None for info in infos):
        return None
    return min(info.max_rounds or info.trials_per_case for info in infos)


def difference_of(old: Arm, new: Arm, max_rounds: int | None, alpha: float) -> Difference:
    if max_rounds is None:
        return compare_scores(scores_of(old), scores_of(new), alpha=alpha)
    return compare_all_rounds(_by_round(old), _by_round(new), max_rounds, alpha)


def is_settled(baseline: Run, candidate: Run, rounds: int, alpha: float) -> bool:
    """Whether the first `rounds` rounds are enough, for the scores and for triggering."""
    max_rounds = max_rounds_of(baseline, candidate) or rounds
    score, trigger = (
        last_look(_by_round(old, rounds), _by_round(new, rounds), max_rounds, alpha) if new else None
        for old, new in (overlap_of([baseline, candidate]).arms, trigger_arms(baseline, candidate))
    )
    looks = [look for look in (score, trigger) if look]
    if any(look.has_crossed and look.total < 0 for look in looks):
        return True
    if score and score.has_crossed:
        # To stop while triggering is behind could hide a regression in it.
        return trigger is None or trigger.total >= 0 or trigger.is_final
    # A case that has only had errors so far may still be measured, so triggering alone cannot end a scored suite.
    return bool(looks) and all(look.is_final for look in looks) and (score is not None or not _has_judges(candidate))


def notes(difference: Difference, baseline: Run, candidate: Run) -> Iterator[str]:
    if difference.max_rounds is None or not difference.rounds:
        return
    if difference.verdict != "inconclusive" and difference.rounds < difference.max_rounds:
        yield (
            f"The verdict was settled after {difference.rounds} of at most {difference.max_rounds} rounds. A change "
            "that stops a run early is likely to look larger than it is, and the interval allows for that."
        )
    counts = baseline.info.trials_per_case, candidate.info.trials_per_case
    if difference.rounds < min(*counts, difference.max_rounds):
        yield (
            f"The runs have {min(counts)} rounds, and the test needed only the first {difference.rounds}. "
            "The scores and the change count them all."
        )
    if counts[0] != counts[1]:
        yield (
            f"A run was made with stop_early, so the test pairs the trials round by round. The baseline has "
            f"{counts[0]} per case and the candidate {counts[1]}, so it uses only the first {min(counts)}."
        )


def _has_judges(run: Run) -> bool:
    return any(case.scored_judges for case in record_of(run).cases.values())


def _by_round(arm: Arm, rounds: int | None = None) -> dict[str, list[float | None]]:
    """Each case's scores in trial order, with None for a trial that is missing or was not measured."""
    last = max((trial.index for trials in arm.values() for trial in trials), default=0)
    by_round = {}
    for case_id, trials in arm.items():
        scores = {trial.index: trial.score for trial in trials}
        by_round[case_id] = [scores.get(index) for index in range(1, min(last, rounds or last) + 1)]
    return by_round
