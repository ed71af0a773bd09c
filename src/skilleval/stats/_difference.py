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
    """How a candidate's scores differ from a baseline's. "inconclusive" never means "equal".

    Attributes:
        verdict: The result on these cases. The test permutes the trials within each case.
        delta: The mean over cases of the candidate's mean minus the baseline's. None with no shared case. A difference
            below about 1e-13 is a tie.
        interval: An approximate 90% interval for `delta` on these cases, whatever `alpha` is. Where it disagrees with
            the verdict, the verdict decides. A Comparison and `compare_rounds` then move the end that is nearest to
            zero just past zero, to 0.001 or -0.001. `compare_scores` returns the formula's own values.
        p_value: The one-sided p-value, in the direction of `delta`. It is 1.0 when `delta` is 0 or None. An exact
            value below about 1e-25 is an upper bound.
        exact: False when the exact sum would take too long. `p_value` then comes from 2,000 to 20,000 random draws,
            and is never below one in that number. Near 0.05, its standard error is 0.005 to 0.0015. The scores seed
            the draws, so the answer is repeatable, and the bound of `alpha` still holds.
        cases: The ids that were compared, sorted.
        left_out: The ids that were not measured in both arms, sorted.
        general_verdict: The result on similar cases. The test flips the sign of each case's change.
        general_p_value: The p-value of `general_verdict`. In a large suite it may be sampled even if `exact` is True.
        general_interval: An approximate 90% interval for `delta` on similar cases.
        trials_needed: When inconclusive, roughly the trials per case and arm with which a fresh run would find a true
            difference of this size 80% of the time. The true difference may be smaller, or zero.
        rounds: From `compare_rounds`, the round at which the test stopped, or else the last one given.
        max_rounds: From `compare_rounds`, the upper limit on the rounds. None for the test of a fixed size.
        is_final: False while `compare_rounds` needs another round.
    """

    verdict: Verdict
    delta: float | None
    interval: tuple[float, float] | None
    p_value: float
    exact: bool
    cases: tuple[str, ...]
    left_out: tuple[str, ...]
    general_verdict: Verdict
    general_p_value: float
    general_interval: tuple[float, float] | None
    trials_needed: int | None
    rounds: int | None = None
    max_rounds: int | None = None
    is_final: bool = True


def compare_scores(baseline: Scores, candidate: Scores, *, alpha: float = 0.05) -> Difference:
    """Tests whether a candidate's scores differ from a baseline's, for a number of trials that was fixed first.

    Every case has the same weight, whatever its number of trials.

    Args:
        baseline: Case id -> its trials' scores. A score is a bool or a number from 0 to 1. None is a trial that was
            not measured.
        candidate: The same for the other version.
        alpha: The accepted chance of a false "better", and likewise of a false "worse".

    Returns:
        The difference, with its verdicts.

    Raises:
        ConfigError: A score is not from 0 to 1, or `alpha` is wrong.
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
