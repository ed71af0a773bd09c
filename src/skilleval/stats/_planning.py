"""What a design can show: the best p-value it allows, the trials it needs, the price of many comparisons."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from math import ceil, comb, floor, fsum, log2, prod
from statistics import NormalDist

from skilleval.stats._scores import SCALE, Pair, effective_trials, variance

_POWER = 0.8
_ROUNDING = 1e-12


def smallest_p_value(counts: Iterable[tuple[int, int]]) -> float:
    """The p-value if every trial of one arm beat every trial of the other. `counts` has each case's trials in both."""
    return max(prod(1 / comb(before + after, after) for before, after in counts), sys.float_info.min)


def allows_a_verdict(counts: Iterable[tuple[int, int]], alpha: float) -> bool:
    return smallest_p_value(counts) - _ROUNDING <= alpha


def fewest_rounds(cases: int, alpha: float) -> int:
    """The rounds that the sequential test needs if one arm wins every pair."""
    return ceil(-log2(alpha) / cases)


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
