"""The exact chance that independent deals reach a total, where that is affordable."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate
from math import comb, fsum

from attrs import frozen

# Limits count steps, not seconds, so that every machine takes the same path.
_MOST_STEPS = 1_500_000
_MOST_STEPS_AT_ONCE = 200_000
_STEPS_PER_HAND = 5
# Long tables drop their far tails. The dropped chance is added to the answer, which can only raise it.
_LONG_TABLE = 256
_NEGLIGIBLE = 1e-30

_Chances = dict[int, float]


@frozen
class Deal:
    """`take` values drawn at random, without replacement, from the sorted `pool`."""

    pool: tuple[int, ...]
    take: int


def exact_tail(deals: list[Deal], threshold: int) -> float | None:
    """The chance that the deals total at least `threshold`, or None when it would take too long.

    The deals are convolved into two halves that are never multiplied out, which doubles the number of
    cases within reach when no two totals coincide.
    """
    small: _Chances = {0: 1.0}
    large: _Chances = {0: 1.0}
    known: dict[Deal, _Chances] = {}
    steps_left, dropped = _MOST_STEPS, 0.0
    for done, deal in enumerate(deals):
        if deal not in known:
            chances, spent = _chances(deal, min(steps_left, _MOST_STEPS_AT_ONCE))
            if chances is None:
                return None
            known[deal] = chances
            steps_left -= spent
        steps = len(small) * len(known[deal])
        # Later deals seldom cost less than this one, so a hopeless attempt ends early.
        if steps > _MOST_STEPS_AT_ONCE or steps * (len(deals) - done) > steps_left:
            return None
        steps_left -= steps
        small = _convolve(small, known[deal])
        if len(small) > _LONG_TABLE:
            for total in [total for total, chance in small.items() if chance < _NEGLIGIBLE]:
                dropped += small.pop(total)
        if len(small) > len(large):
            small, large = large, small
    return _joint_tail(small, large, threshold) + dropped


def _chances(deal: Deal, most_steps: int) -> tuple[_Chances | None, int]:
    """The chance of each total of one deal (None beyond `most_steps`), and the steps used."""
    hands = {(0, 0): 1}  # (values taken, their total) -> ways
    unseen, steps = len(deal.pool), 0
    for value, copies in Counter(deal.pool).items():
        unseen -= copies
        choices = [1]  # comb(copies, more), each from the last: far quicker with thousands of trials
        for more in range(min(copies, deal.take)):
            choices.append(choices[-1] * (copies - more) // (more + 1))
        grown: defaultdict[tuple[int, int], int] = defaultdict(int)
        for (taken, total), ways in hands.items():
            wanted = deal.take - taken
            for more in range(max(0, wanted - unseen), min(copies, wanted) + 1):
                grown[taken + more, total + more * value] += ways * choices[more]
                steps += _STEPS_PER_HAND
            if steps > most_steps:
                return None, steps
        hands = grown
    every_way = comb(len(deal.pool), deal.take)
    return {total: ways / every_way for (_, total), ways in hands.items()}, steps


def _convolve(table: _Chances, deal: _Chances) -> _Chances:
    result: _Chances = {}
    so_far = result.get
    for shift, weight in deal.items():
        for total, chance in table.items():
            total += shift
            result[total] = so_far(total, 0.0) + chance * weight
    return result


def _joint_tail(small: _Chances, large: _Chances, threshold: int) -> float:
    totals = sorted(large)
    at_least = list(accumulate((large[total] for total in reversed(totals)), initial=0.0))[::-1]
    return fsum(chance * at_least[bisect_left(totals, threshold - total)] for total, chance in small.items())
