"""90% intervals for the mean change. Both are padded, so that a few identical results do not look certain."""

from __future__ import annotations

from functools import cache
from math import cos, fsum, pi, sin, sqrt, tan

from skilleval.stats._scores import Pair, effective_trials, variance

_LEVEL = 0.9
TAIL = 0.05
"""The chance that the truth lies beyond one end."""
_NORMAL_QUANTILE = 1.645
_JUST_PAST_ZERO = 0.001


def suite_interval(pairs: list[Pair], delta: float, widening: float = 1.0) -> tuple[float, float]:
    """For these cases: the noise between trials, padded with one won and one lost trial."""
    trials = effective_trials(pairs)
    size = len(pairs) * trials
    spread = trials**2 * fsum(map(_variance_of_change, pairs))
    return _clipped(size * delta / (size + 2), widening * _NORMAL_QUANTILE * sqrt(spread + 2) / (size + 2))


def general_interval(pairs: list[Pair], widening: float = 1.0) -> tuple[float, float]:
    """For similar cases: a t interval on the cases' changes, padded with one case up and one down."""
    padding = 1 / sqrt(effective_trials(pairs))
    changes = [*(pair.change for pair in pairs), padding, -padding]
    count = len(changes)
    mean = fsum(changes) / count
    error = sqrt(fsum((change - mean) ** 2 for change in changes) / (count - 1) / count)
    return _clipped(mean, widening * t_quantile(count - 1) * error)


def agreeing(interval: tuple[float, float] | None, delta: float | None, verdict: str) -> tuple[float, float] | None:
    """The interval, with zero outside it exactly when there is a verdict.

    The test is exact and the interval is not. So where they disagree, the end nearest to zero moves just past it.
    """
    if interval is None or not delta:
        return interval
    low, high = interval
    margin = min(_JUST_PAST_ZERO, abs(delta) / 2)
    if verdict == "better":
        return (low if low > 0 else margin), high
    if verdict == "worse":
        return low, (high if high < 0 else -margin)
    return (low if low <= 0 else -margin), (high if high >= 0 else margin)


def _variance_of_change(pair: Pair) -> float:
    arms = (pair.baseline, pair.candidate)
    if min(map(len, arms)) == 1:
        # One trial shows no spread. On average the squared change is at least the variance.
        return pair.change**2
    return sum(variance(arm) / len(arm) for arm in arms)


def _clipped(centre: float, half_width: float) -> tuple[float, float]:
    return max(-1.0, centre - half_width), min(1.0, centre + half_width)


@cache
def t_quantile(freedom: int) -> float:
    low, high = 0.0, pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _t_coverage(angle, freedom) < _LEVEL else (low, angle)
    return sqrt(freedom) * tan(low)


def _t_coverage(angle: float, freedom: int) -> float:
    """P(|t| < sqrt(freedom) * tan(angle)), which is a finite series for whole degrees of freedom."""
    odd, cosine = freedom % 2, cos(angle)
    series, term = 0.0, cosine**odd
    for power in range(odd, freedom - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + sin(angle) * series) * 2 / pi if odd else sin(angle) * series
