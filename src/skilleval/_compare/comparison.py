"""Two runs side by side."""

from __future__ import annotations

from statistics import fmean
from typing import Literal

from attrs import frozen

from skilleval._record.run import Run
from skilleval.stats import Difference, compare_scores


@frozen
class CaseChange:
    """One case's mean score in each arm."""

    case_id: str
    baseline: float
    candidate: float

    @property
    def delta(self) -> float:
        return self.candidate - self.baseline


@frozen(repr=False, eq=False)
class Comparison:
    baseline: Run
    candidate: Run
    difference: Difference
    cases: tuple[CaseChange, ...]
    """Regressions first."""

    @property
    def verdict(self) -> Literal["better", "worse", "inconclusive"]:
        return self.difference.verdict

    @property
    def delta(self) -> float | None:
        return self.difference.delta

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.difference.interval

    @property
    def p_value(self) -> float:
        return self.difference.p_value

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"

    def __str__(self) -> str:
        from skilleval import _report

        return _report.text(self)


def compare(baseline: Run, candidate: Run) -> Comparison:
    old, new = (
        {case_id: [each.score for each in trials if each.score is not None] for case_id, trials in run._by_case.items()}
        for run in (baseline, candidate)
    )
    difference = compare_scores(old, new)
    changes = [CaseChange(each, fmean(old[each]), fmean(new[each])) for each in new if each in difference.cases]
    return Comparison(baseline, candidate, difference, tuple(sorted(changes, key=lambda each: min(each.delta, 0))))
