"""Thresholds: the limits that a run must meet to pass the gate."""

from __future__ import annotations

import math
from collections.abc import Mapping

from attrs import fields_dict, frozen

from skilleval._core.data import Serializable, Shape
from skilleval._core.errors import Problem, raise_problems, suggest

ALL_TRIALS = "trials"
"""In place of a judge's name: the trials' own statuses and scores."""
PAIRWISE = "pairwise"


@frozen(kw_only=True)
class Threshold(Serializable):
    """The limits that one judge must meet for a green gate. A value that equals its limit meets it.

    A config also takes a dict with these keys.

    Attributes:
        min_pass_rate: The lowest share of the measured trials that must pass. A rating has no pass rate.
        min_mean: The lowest mean, on the judge's own scale.
        min_win_rate: Under the name "pairwise": the lowest share of pairs that the candidate must win.
        max_error_rate: The highest share of errors among the measured trials and the errors together. A judge's limit
            covers its own errors and the agent's. Under the name "trials", it covers every error.
    """

    min_pass_rate: float | None = None
    min_mean: float | None = None
    min_win_rate: float | None = None
    max_error_rate: float | None = None

    _shape = Shape(omit=("sets_a_bar",))

    @property
    def sets_a_bar(self) -> bool:
        """Whether any minimum is set."""
        return (self.min_pass_rate, self.min_mean, self.min_win_rate) != (None, None, None)


def limit_fault(key: str, value: object) -> str | None:
    if key not in fields_dict(Threshold):
        return f"unknown key. {suggest(key, fields_dict(Threshold))}"
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return f"{value!r} is not a number."
    if key != "min_mean" and not 0 <= value <= 1:
        return f"{value} is not a rate. Give a number from 0 to 1, such as 0.9 for 90%."
    return None


def as_thresholds(given: Mapping[str, Threshold | Mapping[str, float]]) -> Mapping[str, Threshold]:
    problems = []
    for name, limits in given.items():
        if isinstance(limits, Mapping):
            faults = ((key, limit_fault(key, value)) for key, value in limits.items())
            problems += [Problem(fault, key=f"thresholds.{name}.{key}") for key, fault in faults if fault]
        elif not isinstance(limits, Threshold):
            example = f'{{"{ALL_TRIALS}": {{"min_pass_rate": 0.9}}}}'
            problems.append(Problem(f"give limits for each judge, like {example}.", key=f"thresholds.{name}"))
    raise_problems(problems)
    return {name: limit if isinstance(limit, Threshold) else Threshold(**limit) for name, limit in given.items()}
