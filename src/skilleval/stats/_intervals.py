"""90% intervals for the mean change. Both are padded, so that a few identical results do not look certain."""

from __future__ import annotations

from math import cos, fsum, pi, sin, sqrt, tan

from skilleval.stats._scores import Pair, effective_trials, variance

_LEVEL = 0.9
_NORMAL_QUANTILE = 1.645


def suite_interval(pairs: list[Pair], delta: float) -> tuple[float, float]:
    """For these cases: the noise between trials, padded with one won and one lost trial."""
    trials = effective_trials(pairs)
    size = len(pairs) * trials
    spread = trials**2 * fsum(map(_variance_of_change, pairs))
    return _clipped(size * delta / (size + 2), _NORMAL_QUANTILE * sqrt(spread + 2) / (size + 2))


def general_interval(pairs: list[Pair]) -> tuple[float, float]:
    """For similar cases: a t interval on the cases' changes, padded with one case up and one down."""
    padding = 1 / sqrt(effective_trials(pairs))
    changes = [*(pair.change for pair in pairs), padding, -padding]
    count = len(changes)
    mean = fsum(changes) / count
    error = sqrt(fsum((change - mean) ** 2 for change in changes) / (count - 1) / count)
    return _clipped(mean, _t_quantile(count - 1) * error)


def _variance_of_change(pair: Pair) -> float:
    arms = (pair.baseline, pair.candidate)
    if min(map(len, arms)) == 1:
        # One trial shows no spread. On average the squared change is at least the variance.
        return pair.change**2
    return sum(variance(arm) / len(arm) for arm in arms)


def _clipped(centre: float, half_width: float) -> tuple[float, float]:
    return max(-1.0, centre - half_width), min(1.0, centre + half_width)


def _t_quantile(freedom: int) -> float:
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
