"""Checks callers' scores and pairs the two arms of each case."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from attrs import frozen

from skilleval._core.errors import Problem, raise_problems

Scores = Mapping[str, Iterable[float | None]]
Rounds = Mapping[str, tuple[int | None, ...]]
"""Scores that have been checked, in trial order and in steps of 1 / SCALE."""

# Scores are held as whole multiples of 1 / SCALE, so sums do not depend on their order. Everyday fractions
# (thirds, sevenths, decimals) land on this grid exactly; anything else moves by less than 1e-14.
SCALE = 720_720 * 10**8
# Totals this many grid steps apart, per case, are a tie: the gap is only floating-point noise.
TIE_STEPS = 4


@frozen
class Pair:
    """One case's measured scores in both arms, in steps of 1 / SCALE."""

    baseline: tuple[int, ...]
    candidate: tuple[int, ...]

    @property
    def change(self) -> float:
        """The candidate's mean score minus the baseline's."""
        old, new = len(self.baseline), len(self.candidate)
        return (sum(self.candidate) * old - sum(self.baseline) * new) / (old * new * SCALE)

    def swapped(self) -> Pair:
        return Pair(self.candidate, self.baseline)


def pair_cases(baseline: Scores, candidate: Scores) -> tuple[dict[str, Pair], tuple[str, ...]]:
    """The cases measured in both arms, and the ids of the others, each sorted by id."""
    return pair_rounds(*read_arms(baseline, candidate))


def read_arms(baseline: Scores, candidate: Scores) -> tuple[Rounds, Rounds]:
    problems: list[Problem] = []
    arms = _read_arm("baseline", baseline, problems), _read_arm("candidate", candidate, problems)
    raise_problems(problems)
    return arms


def pair_rounds(baseline: Rounds, candidate: Rounds) -> tuple[dict[str, Pair], tuple[str, ...]]:
    """`pair_cases` for scores that have been checked."""
    old, new = (
        {case: tuple(score for score in scores if score is not None) for case, scores in arm.items()}
        for arm in (baseline, candidate)
    )
    ids = sorted(old.keys() | new.keys(), key=str)
    pairs = {case: Pair(old[case], new[case]) for case in ids if old.get(case) and new.get(case)}
    return pairs, tuple(case for case in ids if case not in pairs)


def mean_change(pairs: list[Pair]) -> float:
    """The mean of the cases' changes; exactly 0.0 when they cancel."""
    steps = sum(
        Fraction(sum(pair.candidate), len(pair.candidate)) - Fraction(sum(pair.baseline), len(pair.baseline))
        for pair in pairs
    )
    tied = abs(float(steps)) <= TIE_STEPS * len(pairs)
    return 0.0 if tied else float(steps / (len(pairs) * SCALE))


def variance(steps: tuple[int, ...]) -> float:
    """The sample variance of two or more scores."""
    count = len(steps)
    return (count * sum(step * step for step in steps) - sum(steps) ** 2) / (count * (count - 1) * SCALE**2)


def effective_trials(pairs: list[Pair]) -> float:
    """The equal trial count that would be as precise as these counts: their harmonic mean."""
    weight = sum(Fraction(1, len(pair.baseline)) + Fraction(1, len(pair.candidate)) for pair in pairs)
    return float(2 * len(pairs) / weight)


def _read_arm(name: str, arm: object, problems: list[Problem]) -> Rounds:
    if not isinstance(arm, Mapping):
        message = f'expected case ids mapped to trial scores, like {{"a": [1, 0]}}, got {reprlib.repr(arm)}.'
        problems.append(Problem(message, key=name))
        return {}
    return {case: _read_case(f"{name}[{case!r}]", scores, problems) for case, scores in arm.items()}


def _read_case(key: str, scores: object, problems: list[Problem]) -> tuple[int | None, ...]:
    if not isinstance(scores, Iterable) or isinstance(scores, str | bytes | Mapping):
        problems.append(Problem(f"expected a list of trial scores, got {reprlib.repr(scores)}.", key=key))
        return ()
    steps: list[int | None] = []
    for index, score in enumerate(scores):
        if _is_score(score):
            steps.append(round(float(score) * SCALE))
        elif score is None:
            steps.append(None)
        else:
            message = (
                f"{reprlib.repr(score)} is not a score. "
                "Use a number from 0 to 1, or None for a trial that was not measured."
            )
            problems.append(Problem(message, key=f"{key}[{index}]"))
    return tuple(steps)


def _is_score(value: Any) -> bool:
    try:
        return not isinstance(value, str | bytes) and 0 <= float(value) <= 1
    except (TypeError, ValueError, OverflowError):
        return False
