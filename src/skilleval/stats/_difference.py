"""The verdict on two arms' scores."""

from __future__ import annotations

from typing import Literal

from attrs import evolve, frozen

from skilleval._core.data import Serializable
from skilleval._core.errors import ConfigError, Problem
from skilleval.stats._intervals import agreeing, general_interval, suite_interval
from skilleval.stats._permutation import Tail, across_cases, within_cases
from skilleval.stats._planning import trials_needed
from skilleval.stats._scores import Scores, mean_change, pair_cases

Verdict = Literal["better", "worse", "inconclusive"]


@frozen(kw_only=True)
class Difference(Serializable):
    """How a candidate's scores differ from a baseline's. "inconclusive" never means "equal"."""

    verdict: Verdict
    """On these cases, by permuting trials within each case."""
    delta: float | None
    """The mean over cases of the candidate's mean minus the baseline's. None with no shared case."""
    interval: tuple[float, float] | None
    """An approximate 90% interval for `delta` on these cases, whatever alpha is. The test decides."""
    p_value: float
    """One-sided, in the direction of `delta`. 1.0 when `delta` is 0 or None."""
    exact: bool
    """False when `p_value` is a Monte Carlo estimate."""
    cases: tuple[str, ...]
    """The ids that were compared, sorted."""
    left_out: tuple[str, ...]
    """The ids that were not measured in both arms, sorted."""
    general_verdict: Verdict
    """On similar cases, by flipping the sign of each case's change."""
    general_p_value: float
    """The p-value of `general_verdict`. In a large suite it may be an estimate even when `exact` is True."""
    general_interval: tuple[float, float] | None
    """An approximate 90% interval for `delta` on similar cases."""
    trials_needed: int | None
    """When inconclusive: roughly the trials per case and arm that would settle a difference of this size."""
    rounds: int | None = None
    """From `compare_rounds`: the round at which the test stopped, or else the last one given."""
    max_rounds: int | None = None
    """From `compare_rounds`: the most rounds that the test allowed for. None for the test of a fixed size."""
    is_final: bool = True
    """False while `compare_rounds` needs another round."""


def compare_scores(baseline: Scores, candidate: Scores, *, alpha: float = 0.05) -> Difference:
    """Compare two mappings of case id to trial scores.

    A score is a bool or a number from 0 to 1; None is a trial that was not measured. Every case weighs the
    same, whatever its number of trials. `alpha` is the accepted chance of a false "better", and likewise
    of a false "worse".
    """
    check_alpha(alpha)
    by_case, left_out = pair_cases(baseline, candidate)
    pairs = list(by_case.values())
    delta = mean_change(pairs) if pairs else None
    suite = general = Tail(1.0, exact=True)
    if delta:
        # Always testing for a gain makes the answer the same when the arms swap, even when it is sampled.
        gaining = pairs if delta > 0 else [pair.swapped() for pair in pairs]
        suite, general = within_cases(gaining), across_cases(gaining)
    return Difference(
        verdict=verdict_of(delta, suite.p_value, alpha),
        delta=delta,
        interval=None if delta is None else suite_interval(pairs, delta),
        p_value=suite.p_value,
        exact=suite.exact,
        cases=tuple(by_case),
        left_out=left_out,
        general_verdict=verdict_of(delta, general.p_value, alpha),
        general_p_value=general.p_value,
        general_interval=general_interval(pairs) if pairs else None,
        trials_needed=trials_needed(pairs, delta, alpha) if delta and suite.p_value > alpha else None,
    )


def check_alpha(alpha: float) -> None:
    if not (isinstance(alpha, int | float) and 0 < alpha <= 0.5):
        message = f"expected a number above 0 and at most 0.5, such as 0.05, got {alpha!r}."
        raise ConfigError(Problem(message, key="alpha"))


def with_agreeing_intervals(difference: Difference) -> Difference:
    """The difference as a reader is shown it: an interval leaves out zero exactly when there is a verdict."""
    return evolve(
        difference,
        interval=agreeing(difference.interval, difference.delta, difference.verdict),
        general_interval=agreeing(difference.general_interval, difference.delta, difference.general_verdict),
    )


def verdict_of(delta: float | None, p_value: float, alpha: float) -> Verdict:
    if not delta or p_value > alpha:
        return "inconclusive"
    return "better" if delta > 0 else "worse"
