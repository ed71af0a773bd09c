"""The verdict on scores that come in rounds, where the run may stop after any of them."""

from __future__ import annotations

from statistics import NormalDist

from skilleval._core.errors import require_int
from skilleval.stats._boundaries import Look, looks
from skilleval.stats._difference import Difference, check_alpha, verdict_of, with_agreeing_intervals
from skilleval.stats._intervals import TAIL, general_interval, suite_interval
from skilleval.stats._permutation import across_cases
from skilleval.stats._planning import trials_needed
from skilleval.stats._scores import Rounds, Scores, mean_change, pair_rounds, read_arms

_NO_ROUND = Look(round=0, total=0, p_value=1.0, has_crossed=False, is_hopeless=False)


def compare_rounds(
    baseline: Scores, candidate: Scores, *, max_rounds: int | None = None, alpha: float = 0.05
) -> Difference:
    """Compares two arms round by round, and stops at the first round that settles the verdict.

    A round is one trial of each case in each arm. You may call this after every round: the chance of ever getting a
    false "better" is at most `alpha`, and likewise for "worse".

    Args:
        baseline: Case id -> its scores from 0 to 1, in trial order. None is a trial that was not measured.
        candidate: The same for the other arm.
        max_rounds: The most rounds that you would run, chosen before the first. By default, the rounds given.
        alpha: The accepted chance of a false "better", and likewise of a false "worse".

    Returns:
        The difference over the first `rounds` rounds; later scores are not used. While `is_final` is False, run
        another round. A `delta` that ended the test early is likely to be larger than the true one.

    Raises:
        ConfigError: A score is not from 0 to 1, or an option is wrong.
    """
    check_alpha(alpha)
    old, new = read_arms(baseline, candidate)
    if max_rounds is None:
        max_rounds = max([1, *map(len, old.values()), *map(len, new.values())])
    max_rounds = require_int("max_rounds", max_rounds)
    look = _NO_ROUND
    for look in looks(old, new, max_rounds, alpha):
        if look.is_final:
            break
    old, new = ({case: scores[: look.round] for case, scores in arm.items()} for arm in (old, new))
    return _difference(old, new, look, max_rounds, alpha)


def last_look(baseline: Scores, candidate: Scores, max_rounds: int, alpha: float) -> Look:
    """The look that crossed a boundary, or else the latest. To go on where the test could give up is always valid."""
    return [_NO_ROUND, *looks(*read_arms(baseline, candidate), max_rounds, alpha)][-1]


def compare_all_rounds(baseline: Scores, candidate: Scores, max_rounds: int, alpha: float) -> Difference:
    """`compare_rounds` for runs that are over. They may have gone on for another test, and every trial counts."""
    old, new = read_arms(baseline, candidate)
    return _difference(old, new, [_NO_ROUND, *looks(old, new, max_rounds, alpha)][-1], max_rounds, alpha)


def _difference(old: Rounds, new: Rounds, look: Look, max_rounds: int, alpha: float) -> Difference:
    by_case, left_out = pair_rounds(old, new)
    pairs = list(by_case.values())
    delta = mean_change(pairs) if pairs else None
    p_value = general_p_value = 1.0
    if delta:
        # Trials without a partner count in `delta` and not in the test, so the two can point different ways.
        if delta * look.total > 0:
            p_value = _p_value(look, max_rounds, alpha)
        gaining = pairs if delta > 0 else [pair.swapped() for pair in pairs]
        general_p_value = min(1.0, across_cases(gaining).p_value * max_rounds)
    # Wide enough to hold in all the rounds at once (Bonferroni), and so in whichever one the run stopped.
    widening = NormalDist().inv_cdf(TAIL / max_rounds) / NormalDist().inv_cdf(TAIL)
    difference = Difference(
        verdict=verdict_of(delta, p_value, alpha),
        delta=delta,
        interval=None if delta is None else suite_interval(pairs, delta, widening),
        p_value=p_value,
        exact=True,
        cases=tuple(by_case),
        left_out=left_out,
        general_verdict=verdict_of(delta, general_p_value, alpha),
        general_p_value=general_p_value,
        general_interval=general_interval(pairs, widening) if pairs else None,
        trials_needed=trials_needed(pairs, delta, alpha) if delta and p_value > alpha else None,
        rounds=look.round,
        max_rounds=max_rounds,
        is_final=look.is_final,
    )
    return with_agreeing_intervals(difference)


def _p_value(look: Look, max_rounds: int, alpha: float) -> float:
    """At most `alpha` exactly when the boundary was crossed."""
    if look.has_crossed:
        return min(look.p_value, alpha)
    return look.p_value if look.p_value > alpha else min(1.0, look.p_value * max_rounds / look.round)
