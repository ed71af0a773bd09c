"""A seeded Monte Carlo estimate of the chance that independent deals reach a total."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import combinations
from math import comb
from operator import add
from random import Random

from skilleval.stats._exact import Deal

_MOST_STEPS = 2_000_000
_FEWEST_DRAWS = 2_000
_MOST_DRAWS = 20_000
_FEW_HANDS = 32
_DEALS_AT_ONCE = 32
_BYTES = bytes(range(256))


def sampled_tail(deals: list[Deal], threshold: int) -> float:
    """The share of random deals that total at least `threshold`.

    The observed deal counts as one of the draws, which keeps the test valid at any number of them.
    """
    steps = sum(1 if _fits_a_byte(deal.pool, deal.take) else len(deal.pool) for deal in deals)
    draws = min(_MOST_DRAWS, max(_FEWEST_DRAWS, _MOST_STEPS // steps))
    # Seeded by the data: the same scores give the same answer, and no one stream's luck touches every suite.
    random = Random(repr((threshold, [(deal.pool, deal.take) for deal in deals])))
    totals = [0] * (draws - 1)
    for start in range(0, len(deals), _DEALS_AT_ONCE):
        batch = deals[start : start + _DEALS_AT_ONCE]
        hands = [_hands(deal.pool, deal.take, len(totals), random) for deal in batch]
        totals = list(map(sum, zip(totals, *hands, strict=True)))
    return (1 + sum(total >= threshold for total in totals)) / draws


def _hands(pool: tuple[int, ...], take: int, count: int, random: Random) -> Iterable[int]:
    """The totals of `count` independent hands of `take` values from `pool`."""
    if pool[0] == pool[-1]:
        return [pool[0] * take] * count
    if count <= _FEW_HANDS:
        return [sum(random.sample(pool, take)) for _ in range(count)]
    if _fits_a_byte(pool, take):
        return _pick(list(map(sum, combinations(pool, take))), count, random)
    # Too many hands to list: draw how many values come from each half of the pool, then deal the halves.
    low, high = pool[: len(pool) // 2], pool[len(pool) // 2 :]
    shares = range(max(0, take - len(high)), min(take, len(low)) + 1)
    every_way = comb(len(pool), take)
    chances = [comb(len(low), share) * comb(len(high), take - share) / every_way for share in shares]
    drawn = random.choices(shares, chances, k=count)
    dealt = {
        share: map(add, _hands(low, share, times, random), _hands(high, take - share, times, random))
        for share, times in Counter(drawn).items()
    }
    return [next(dealt[share]) for share in drawn]


def _fits_a_byte(pool: tuple[int, ...], take: int) -> bool:
    return comb(len(pool), take) <= len(_BYTES)


def _pick(totals: list[int], count: int, random: Random) -> list[int]:
    """Like `random.choices`, but faster: each random byte is an index."""
    table = totals * (len(_BYTES) // len(totals))
    indexes = b""
    while len(indexes) < count:
        indexes += random.randbytes(count - len(indexes)).translate(None, delete=_BYTES[len(table) :])
    return [table[index] for index in indexes]
