"""Adding up trials, with every denominator kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from attrs import frozen

from skilleval._core.attempt import MEASURED
from skilleval._core.score import Score
from skilleval._core.wording import pluralize
from skilleval._record.trial import Trial


@frozen(kw_only=True)
class Tally:
    """Counts for a run or for one judge. Errors stand beside the rates, never in them."""

    passed: int | None
    """None for a judge that rates rather than checks."""
    measured: int
    errors: int
    mean: float | None

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.measured if self.passed is not None and self.measured else None

    @property
    def error_rate(self) -> float | None:
        return self.errors / (self.measured + self.errors) if self.measured + self.errors else None

    def __str__(self) -> str:
        if not self.measured:
            result = "not measured"
        elif self.passed is None:
            result = f"mean {self.mean:.3g} over {pluralize(self.measured, 'trial')}"
        else:
            result = f"{self.passed}/{self.measured} ({self.pass_rate:.0%})"
        return result + (f", {self.errors} error{'s' * (self.errors > 1)}" if self.errors else "")


def tally_trials(trials: Sequence[Trial]) -> Tally:
    errors = sum(trial.status == "error" for trial in trials)
    scores = [trial.score for trial in trials if trial.score is not None]
    return Tally(
        passed=sum(trial.status == "passed" for trial in trials),
        measured=len(trials) - errors,
        errors=errors,
        mean=fmean(scores) if scores else None,
    )


def counted_value(trial: Trial, score: Score) -> bool | float | None:
    """An agent that did not finish gets the worst that each judge can give, so it never leaves a mean."""
    if trial.ending != "finished" and trial.ending in MEASURED:
        return score.score_range[0] if score.score_range else False
    return score.value if trial.ending == "finished" else None


def tally_judges(trials: Iterable[Trial]) -> dict[str, Tally]:
    values: dict[str, list[bool | float]] = {}
    errors: dict[str, int] = defaultdict(int)
    for trial in trials:
        for name, score in trial.scores.items():
            measured = values.setdefault(name, [])
            if trial.ending not in MEASURED or score.error is not None:
                errors[name] += 1
            elif (value := counted_value(trial, score)) is not None:
                measured.append(value)
    return {
        name: Tally(
            passed=sum(map(bool, measured)) if all(isinstance(each, bool) for each in measured) else None,
            measured=len(measured),
            errors=errors[name],
            mean=fmean(measured) if measured else None,
        )
        for name, measured in values.items()
    }
