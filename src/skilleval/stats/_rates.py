"""A 90% interval for a pass rate, where the trials of one case tend to end alike."""

from __future__ import annotations

from collections.abc import Sequence
from math import fsum, sqrt

from skilleval.stats._intervals import t_quantile

# The spread of two made-up cases, one that always passes and one that always fails.
_PADDING = 0.5


def rate_interval(counts: Sequence[tuple[int, int]]) -> tuple[float, float] | None:
    """Wilson's interval on the effective number of trials, with Student's t for the few cases.

    `counts` has each case's passes and measured trials.
    """
    counts = [(passes, trials) for passes, trials in counts if trials]
    if not counts:
        return None
    rate = sum(passes for passes, _ in counts) / sum(trials for _, trials in counts)
    size = _effective_trials(counts, rate)
    weight = t_quantile(len(counts) + 1) ** 2 / size
    centre = (rate + weight / 2) / (1 + weight)
    half_width = sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return (centre - half_width if rate > 0 else 0.0), (centre + half_width if rate < 1 else 1.0)


def _effective_trials(counts: Sequence[tuple[int, int]], rate: float) -> float:
    """How many independent trials would say as much: from one for each case, up to all of them."""
    cases = len(counts)
    if cases == 1:
        return 1.0
    total = sum(trials for _, trials in counts)
    squares = sum(trials**2 for _, trials in counts)
    spread = fsum((passes - rate * trials) ** 2 for passes, trials in counts) * cases / squares * cases / (cases - 1)
    # What the spread would be if all the trials of a case ended the same way.
    most_spread = cases * rate * (1 - rate)
    fewest = total**2 / squares
    return min(total, fewest * max(1.0, (most_spread + _PADDING) / (spread + _PADDING)))
