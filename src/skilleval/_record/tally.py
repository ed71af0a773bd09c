"""Adding up trials, with every denominator kept."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from attrs import field, frozen

from skilleval._core.attempt import MEASURED
from skilleval._core.data import Serializable
from skilleval._core.score import Score, scored_only
from skilleval._core.wording import format_list, pluralize
from skilleval._record.named_scores import with_named_scores
from skilleval._record.trial import Trial, was_judged
from skilleval.stats._rates import rate_interval


@frozen(kw_only=True)
class Tally(Serializable):
    """The counts of a run, or of one judge in a run. Errors are counted separately and are in no rate or mean.

    Attributes:
        passed: How many trials passed. None for a judge that gives ratings.
        measured: How many trials were measured.
        errors: How many trials could not be measured.
        mean: The mean score of a run, or the mean value of a judge on its own scale.
        interval: An approximate 90% interval for `pass_rate` on similar cases. It allows for the fact that trials of
            one case tend to end alike.
        labels: How many trials got each label, the most frequent first.
        scored: False for a judge that only records.
    """

    passed: int | None
    measured: int
    errors: int
    mean: float | None
    interval: tuple[float, float] | None = field(default=None, eq=False, repr=False)
    labels: Mapping[str, int] = field(factory=dict, hash=False, repr=False)
    scored: bool = field(default=True, repr=False)

    @property
    def pass_rate(self) -> float | None:
        """The share of the measured trials that passed. None for ratings, or if nothing was measured."""
        return self.passed / self.measured if self.passed is not None and self.measured else None

    @property
    def error_rate(self) -> float | None:
        """The errors as a share of the measured trials and the errors together."""
        return self.errors / (self.measured + self.errors) if self.measured + self.errors else None

    def __str__(self) -> str:
        if not self.measured:
            result = "not measured"
        elif self.mean is None and self.labels:
            result = format_list((f"{label} ({count:,})" for label, count in self.labels.items()), 5)
        elif self.passed is None:
            result = f"mean {self.mean:.3g} over {pluralize(self.measured, 'trial')}"
        else:
            result = f"{self.passed}/{self.measured} ({self.pass_rate:.0%})"
        result += f", {self.errors} error{'s' * (self.errors > 1)}" if self.errors else ""
        return result if self.scored else f"{result}, not scored"


def tally_trials(trials: Sequence[Trial]) -> Tally:
    errors = sum(trial.status == "error" for trial in trials)
    scores = [trial.score for trial in trials if trial.score is not None]
    return Tally(
        passed=sum(trial.status == "passed" for trial in trials),
        measured=len(trials) - errors,
        errors=errors,
        mean=fmean(scores) if scores else None,
        interval=_interval((trial.case_id, trial.status == "passed") for trial in trials if trial.status != "error"),
    )


def counted_value(trial: Trial, score: Score) -> bool | float | None:
    """An agent that did not finish gets the worst that each judge can give, so it never leaves a mean."""
    if was_judged(trial):
        return score.value
    if trial.ending in MEASURED and score.scored:
        return score.score_range[0] if score.score_range else False
    return None


def tally_judges(trials: Iterable[Trial]) -> dict[str, Tally]:
    values: dict[str, list[tuple[str, bool | float]]] = {}
    errors: dict[str, int] = defaultdict(int)
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    trials = with_named_scores(trials)
    scored = {name for trial in trials for name in scored_only(trial.scores)}
    for trial in trials:
        for name, score in trial.scores.items():
            measured = values.setdefault(name, [])
            if score.label is not None:
                labels[name][score.label] += 1
            if name in scored and not score.scored:
                # A threshold reads this tally, so what is only recorded stays out of it.
                continue
            if trial.ending not in MEASURED or score.error is not None:
                errors[name] += 1
            elif (value := counted_value(trial, score)) is not None:
                measured.append((trial.case_id, value))
    return {
        name: _judge_tally(measured, errors[name], labels[name], scored=name in scored)
        for name, measured in values.items()
    }


def _judge_tally(
    measured: Sequence[tuple[str, bool | float]], errors: int, labels: Counter[str], *, scored: bool
) -> Tally:
    """`measured` has each value with its case's id."""
    values = [value for _, value in measured]
    is_check = all(isinstance(value, bool) for value in values) and bool(values or not labels)
    return Tally(
        passed=sum(map(bool, values)) if is_check else None,
        measured=len(values) or labels.total(),
        errors=errors,
        mean=fmean(values) if values else None,
        interval=_interval(measured) if is_check else None,
        labels=dict(labels.most_common()),
        scored=scored,
    )


def _interval(outcomes: Iterable[tuple[str, bool | float]]) -> tuple[float, float] | None:
    by_case: dict[str, list[bool]] = defaultdict(list)
    for case_id, passed in outcomes:
        by_case[case_id].append(bool(passed))
    return rate_interval([(sum(passes), len(passes)) for passes in by_case.values()])
