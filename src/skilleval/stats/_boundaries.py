"""An exact group-sequential test: after each round of paired trials, is the running sum too far from zero?

If the two arms behave alike, each pair's difference was as likely to have had the other sign. The test keeps the
chance of every running sum that those signs could give, over the paths that have not stopped yet.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from math import fsum, gcd, sqrt
from statistics import NormalDist

from attrs import frozen

from skilleval.stats._scores import TIE_STEPS, Rounds

# The grid is fine enough when one standard deviation of the sum spans this many cells.
_CELLS = 128
_CELLS_PER_DIFFERENCE = 4
_NEGLIGIBLE = 1e-18
_ROUNDING = 1e-12
_LEAST_HOPE = 0.1


@frozen(kw_only=True)
class Look:
    """What the test says after one round."""

    round: int
    total: int
    """The running sum, on the test's grid. Above zero, the candidate is ahead."""
    p_value: float
    """The chance of stopping in this direction in an earlier round, or of being this far ahead now."""
    has_crossed: bool
    is_hopeless: bool
    """Whether the rounds that are left, if any, are unlikely to give a verdict."""

    @property
    def is_final(self) -> bool:
        return self.has_crossed or self.is_hopeless


def looks(baseline: Rounds, candidate: Rounds, max_rounds: int, alpha: float) -> Iterator[Look]:
    """One look for each round that both arms have, up to the first that crosses a boundary."""
    walk, spent = _Walk(), 0.0
    by_case = {case: _differences(baseline[case], candidate[case]) for case in baseline if case in candidate}
    paired_cases: set[str] = set()
    pairs = 0
    given = min(max(map(len, arm.values()), default=0) for arm in (baseline, candidate))
    for number in range(1, min(given, max_rounds) + 1):
        steps = {case: next(rounds, None) for case, rounds in by_case.items()}
        differences = {case: step for case, step in steps.items() if step is not None}
        paired_cases.update(differences)
        pairs += len(differences)
        walk.add(sorted((step for step in differences.values() if abs(step) > TIE_STEPS), key=abs))
        p_value = min(1.0, spent + walk.chance_of_at_least(abs(walk.total)))
        allowed = alpha * number / max_rounds + _ROUNDING
        has_crossed = walk.total != 0 and p_value <= allowed
        # Counted in pairs, so that rounds which were lost to errors are no reason to give up.
        progress = pairs / (pairs + (max_rounds - number) * len(paired_cases)) if pairs else 0.0
        may_give_up = number > 1 and 0.5**pairs <= allowed  # not before a verdict was even possible
        is_hopeless = number == max_rounds or (may_give_up and _hope(walk.z, progress, alpha) < _LEAST_HOPE)
        yield Look(round=number, total=walk.total, p_value=p_value, has_crossed=has_crossed, is_hopeless=is_hopeless)
        if has_crossed:
            return
        spent += walk.stop_outer_paths(allowed - spent)


def _differences(baseline: Sequence[int | None], candidate: Sequence[int | None]) -> Iterator[int | None]:
    """For each round of one case, the candidate's score minus the baseline's. None where no pair was made.

    A trial whose partner was not measured waits for a trial of the other arm that lost its partner too.
    """
    lone_old: list[int] = []
    lone_new: list[int] = []
    for old, new in zip_longest(baseline, candidate):
        if old is not None:
            lone_old.append(old)
        if new is not None:
            lone_new.append(new)
        yield lone_new.pop() - lone_old.pop() if lone_old and lone_new else None


def _hope(z: float, progress: float, alpha: float) -> float:
    """Roughly the chance of a verdict by the last round, if the trend so far goes on."""
    normal = NormalDist()
    return normal.cdf((abs(z) + normal.inv_cdf(alpha) * sqrt(progress)) / sqrt(1 - progress))


class _Walk:
    """The running sum, and the chances of all the sums that other signs would have given.

    Sums are held on a grid. The grid depends only on the sizes of the differences, and the real sum is rounded in the
    same way as the possible ones, so rounding does not change the error rate.
    """

    def __init__(self) -> None:
        self.total = 0
        self._chances = [1.0]
        """Symmetric, with the sum 0 in the middle."""
        self._cell = 1.0
        self._count = self._sum = self._squares = self._common_step = 0

    @property
    def z(self) -> float:
        return self._sum / sqrt(self._squares) if self._squares else 0.0

    @property
    def _reach(self) -> int:
        return len(self._chances) // 2

    def add(self, differences: Sequence[int]) -> None:
        if not differences:
            return
        self._count += len(differences)
        self._sum += sum(differences)
        self._squares += sum(difference**2 for difference in differences)
        self._common_step = gcd(self._common_step, *differences)
        cells = max(_CELLS, _CELLS_PER_DIFFERENCE * sqrt(self._count))
        self._change_grid(max(self._common_step, sqrt(self._squares) / cells))
        for difference in differences:
            step = round(difference / self._cell)
            self.total += step
            gap = [0.0] * (2 * abs(step))
            self._chances = [(down + up) / 2 for down, up in zip(self._chances + gap, gap + self._chances, strict=True)]
            self._trim()

    def chance_of_at_least(self, total: int) -> float:
        return max(fsum(self._chances[self._reach + total :]), _NEGLIGIBLE)

    def stop_outer_paths(self, most: float) -> float:
        """Removes the furthest sums on each side, as many as have a chance of `most` in all. Gives their chance."""
        stopped, count = 0.0, 0
        while count < self._reach and stopped + self._chances[count] <= most:
            stopped += self._chances[count]
            count += 1
        self._chances = self._chances[count : len(self._chances) - count]
        return stopped

    def _change_grid(self, cell: float) -> None:
        if cell == self._cell:
            return
        ratio = self._cell / cell
        reach = round(self._reach * ratio)
        chances = [0.0] * (2 * reach + 1)
        for total, chance in enumerate(self._chances, -self._reach):
            chances[reach + round(total * ratio)] += chance
        self._chances, self._cell, self.total = chances, cell, round(self.total * ratio)

    def _trim(self) -> None:
        count = 0
        while count < self._reach and self._chances[count] < _NEGLIGIBLE:
            count += 1
        if count:
            self._chances = self._chances[count:-count]
