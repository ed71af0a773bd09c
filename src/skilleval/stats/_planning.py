"""What a design can show: the best p-value it allows, the trials it needs, the price of many comparisons."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from math import ceil, comb, floor, fsum
from statistics import NormalDist

from skilleval.stats._scores import SCALE, Pair, effective_trials, variance

_POWER = 0.8


def smallest_p_value(cases: int, trials: int) -> float:
    """The p-value if every candidate trial beat every baseline trial. Above alpha, no verdict is possible."""
    return max((1 / comb(2 * trials, trials)) ** cases, sys.float_info.min)


def holm(p_values: Iterable[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given. Compare each with the unadjusted alpha."""
    adjusted = list(p_values)
    highest = 0.0
    for rank, (p_value, index) in enumerate(sorted((p, index) for index, p in enumerate(adjusted))):
        highest = max(highest, min(1.0, (len(adjusted) - rank) * p_value))
        adjusted[index] = highest
    return adjusted


def trials_needed(pairs: list[Pair], delta: float, alpha: float) -> int:
    """Roughly the trials per case and arm at which a true difference of `delta` is found 80% of the time."""
    pools = [pair.baseline + pair.candidate for pair in pairs]
    gain = abs(delta) * len(pairs)
    margin = NormalDist().inv_cdf(_POWER) - NormalDist().inv_cdf(alpha)
    # The arms are pooled, as the test pools them; that also gives a spread with one trial each.
    trials = 2 * fsum(map(variance, pools)) * (margin / gain) ** 2
    if all(score in (0, SCALE) for pool in pools for score in pool):
        trials += 2 / gain  # Continuity correction: whole passes tie often, and ties count against a verdict.
    return max(ceil(trials), floor(effective_trials(pairs)) + 1)
