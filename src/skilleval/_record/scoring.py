"""From a trial's scores to one number."""

from __future__ import annotations

from collections.abc import Mapping

from skilleval._core.score import TRIGGER, Score, fraction
from skilleval._record.reward import Reward


def trial_score(scores: Mapping[str, Score], reward: Reward | None) -> float | None:
    return mean_score(scores) if reward is None else reward.of(scores)


def mean_score(scores: Mapping[str, Score]) -> float | None:
    """The mean of the normalised scores, in which each graded sentence counts as one."""
    total = weights = 0.0
    for name, score in scores.items():
        if name != TRIGGER and score.value is not None:
            parts: list[float] = [check.passed for check in score.checks] or [fraction(score.value, score.score_range)]
            total += score.weight * sum(parts)
            weights += score.weight * len(parts)
    return min(1.0, total / weights) if weights else None
