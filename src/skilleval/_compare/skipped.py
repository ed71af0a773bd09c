"""Checks that cost the baseline points and that the candidate avoids, which lifts its mean without better work.

A judge skips a trial when it leaves a key out of its dict, returns no value, or has a `when` that is false.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from skilleval._compare.overlap import Arm, measured
from skilleval._core.score import Score, fraction
from skilleval._record.reward import Reward, trial_score
from skilleval._record.trial import Trial, evolve_trial, was_judged


class Skipped(NamedTuple):
    """The checks that the candidate avoids, and how the arms would score if it had not avoided them."""

    names: tuple[str, ...]
    """The scores on which the baseline lost points, and which are skipped more often in the candidate."""
    arms: tuple[Arm, Arm]
    """Both arms, with the baseline's results in the place of those skipped scores."""


def skipped_scores(old: Arm, new: Arm, reward: Reward | None) -> Skipped:
    names: set[str] = set()
    before, after = dict(old), dict(new)
    for case_id in new:
        if avoided := _avoided(_judged(old[case_id]), _judged(new[case_id]), reward):
            names.update(avoided)
            known = {name for trial in old[case_id] for name in trial.scores}
            before[case_id] = _filled(old[case_id], avoided, known, reward)
            after[case_id] = _filled(new[case_id], avoided, known, reward)
    return Skipped(tuple(sorted(names)), (before, after))


def _judged(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in measured(trials) if was_judged(trial)]


def _avoided(old: Sequence[Trial], new: Sequence[Trial], reward: Reward | None) -> dict[str, list[Score]]:
    """For one case: the name of each score that the candidate avoids, with the baseline's results for it."""
    results: dict[str, list[Score]] = {}
    for trial in old:
        for name, score in trial.scores.items():
            if score.value is not None and (score.weight or reward):
                results.setdefault(name, []).append(score)
    avoided = {}
    for name, scores in results.items():
        if any(_loses_points(score, reward) for score in scores):
            before, after = (sum(_skips(trial, name, scores[0]) for trial in trials) for trials in (old, new))
            if after * len(old) > before * len(new):
                avoided[name] = scores
    return avoided


def _loses_points(score: Score, reward: Reward | None) -> bool:
    if reward and not isinstance(score.value, bool) and score.score_range is None:
        return True  # the reward decides the scale, so any rating may be a low one
    return fraction(score.value or 0, score.score_range) < 1


def _skips(trial: Trial, name: str, example: Score) -> bool:
    """A judge that gives one result in place of its dict, or a dict in place of one result, has skipped nothing."""
    return not any(
        score.value is not None or score.error is not None
        for other, score in trial.scores.items()
        if other in (name, example.part_of) or score.part_of == name
    )


def _filled(
    trials: Sequence[Trial], results: Mapping[str, Sequence[Score]], known: Collection[str], reward: Reward | None
) -> list[Trial]:
    """The trials, scored with the baseline's `results` where they skip one. `known` is all that the baseline has."""
    supply = {name: cycle(scores) for name, scores in results.items()}

    def fill(trial: Trial) -> Trial:
        missing = {name: next(supply[name]) for name, scores in results.items() if _skips(trial, name, scores[0])}
        scores = {**trial.scores, **missing}
        # A new key may stand in the place of the missing one. It can lower the score, but not raise it.
        judges = {score.part_of for score in missing.values() if score.part_of}
        without_new = {name: score for name, score in scores.items() if name in known or score.part_of not in judges}
        totals = (trial_score(scores, reward), trial_score(without_new, reward))
        return evolve_trial(trial, score=min((total for total in totals if total is not None), default=trial.score))

    return [fill(trial) if trial.score is not None and was_judged(trial) else trial for trial in trials]
