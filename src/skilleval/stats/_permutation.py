"""The two permutation tests, each reduced to one question: how often would chance deal a total this high?"""

from __future__ import annotations

import sys
from math import gcd, lcm

from attrs import frozen

from skilleval.stats._exact import Deal, exact_tail
from skilleval.stats._sampling import sampled_tail
from skilleval.stats._scores import TIE_STEPS, Pair


@frozen
class Tail:
    """The chance of a total at least this high, and whether that chance is exact or sampled."""

    p_value: float
    exact: bool


def within_cases(pairs: list[Pair]) -> Tail:
    """The chance of a gain this large if, within each case, trials fell to either arm at random."""
    unit = _common_count(pairs)
    deals, observed = [], 0
    for pair in pairs:
        # A score that changes arms raises one mean and lowers the other.
        weight = unit // len(pair.baseline) + unit // len(pair.candidate)
        pool = sorted(pair.baseline + pair.candidate)
        deals.append(Deal(tuple(weight * (score - pool[0]) for score in pool), len(pair.candidate)))
        observed += weight * sum(score - pool[0] for score in pair.candidate)
    return _tail(deals, observed - TIE_STEPS * unit * len(pairs))


def across_cases(pairs: list[Pair]) -> Tail:
    """The chance of a gain this large if each case's change were as likely to have had the other sign."""
    unit = _common_count(pairs)
    changes = [
        sum(pair.candidate) * unit // len(pair.candidate) - sum(pair.baseline) * unit // len(pair.baseline)
        for pair in pairs
    ]
    deals = [Deal((0, 2 * abs(change)), 1) for change in changes]
    observed = sum(2 * change for change in changes if change > 0)
    return _tail(deals, observed - TIE_STEPS * unit * len(pairs))


def _common_count(pairs: list[Pair]) -> int:
    """A multiplier that makes every arm's mean a whole number."""
    return lcm(*(len(arm) for pair in pairs for arm in (pair.baseline, pair.candidate)))


def _tail(deals: list[Deal], threshold: int) -> Tail:
    step = gcd(*(value for deal in deals for value in deal.pool)) or 1
    threshold = -(-threshold // step)
    # A fixed order makes the answer independent of case ids; plain cases first keeps the exact tables small.
    varied = sorted(
        (Deal(tuple(value // step for value in deal.pool), deal.take) for deal in deals if any(deal.pool)),
        key=lambda deal: (len(set(deal.pool)), deal.pool[-1], deal.pool, deal.take),
    )
    chance = exact_tail(varied, threshold)
    if chance is None:
        return Tail(sampled_tail(varied, threshold), exact=False)
    # Shed floating-point noise, so that a chance of 1 in 20 meets an alpha of 0.05.
    return Tail(min(1.0, max(float(f"{chance:.14g}"), sys.float_info.min)), exact=True)
