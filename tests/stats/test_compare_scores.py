import math
from fractions import Fraction
from itertools import combinations, product
from random import Random
from statistics import fmean, stdev, variance

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skilleval import ConfigError
from skilleval.stats import Difference, compare_scores

SCORE_KINDS = [
    st.sampled_from([Fraction(0), Fraction(1)]),
    st.fractions(0, 1, max_denominator=10),
    st.integers(0, 17).map(lambda n: Fraction(n, 17)),  # ties that the internal grid cannot hold exactly
    st.integers(0, 999_983).map(lambda n: Fraction(n, 999_983)),
]


def suites(most_cases, most_trials):
    def of(scores):
        arm = st.lists(scores, min_size=1, max_size=most_trials)
        return st.lists(st.tuples(arm, arm), min_size=1, max_size=most_cases)

    return st.one_of(map(of, SCORE_KINDS))


def arms(cases):
    return [{f"c{n}": [float(s) for s in case[side]] for n, case in enumerate(cases)} for side in (0, 1)]


def compare(cases, **options):
    return compare_scores(*arms(cases), **options)


def change(old, new):
    return sum(new) / len(new) - sum(old) / len(old)


def every_change(old, new):
    pool = old + new
    return [sum(hand) / len(new) - (sum(pool) - sum(hand)) / len(old) for hand in combinations(pool, len(new))]


def brute_force(outcomes, observed):
    if observed == 0:
        return 1.0
    totals = [sum(each) for each in product(*outcomes)]
    return fmean(total >= observed if observed > 0 else total <= observed for total in totals)


@given(st.one_of(suites(3, 3), suites(2, 4), suites(1, 5)))
def test_p_value_matches_brute_force(cases):
    observed = sum(change(*case) for case in cases)
    result = compare(cases)
    assert result.exact
    assert result.delta == pytest.approx(float(observed / len(cases)), abs=1e-13)
    expected = brute_force([every_change(*case) for case in cases], observed)
    assert result.p_value == pytest.approx(expected, rel=1e-12)


@given(suites(7, 2))
def test_general_p_value_matches_brute_force(cases):
    changes = [change(*case) for case in cases]
    expected = brute_force([(each, -each) for each in changes], sum(changes))
    assert compare(cases).general_p_value == pytest.approx(expected, rel=1e-12)


def assert_ignores_order_and_mirrors(baseline, candidate):
    result = compare_scores(baseline, candidate)
    backwards = [{case: arm[case][::-1] for case in reversed(arm)} for arm in (baseline, candidate)]
    assert compare_scores(*backwards) == result
    swapped = compare_scores(candidate, baseline)
    opposite = {"better": "worse", "worse": "better", "inconclusive": "inconclusive"}
    assert swapped.verdict == opposite[result.verdict]
    assert swapped.general_verdict == opposite[result.general_verdict]
    assert swapped.delta == -result.delta
    assert swapped.interval == (-result.interval[1], -result.interval[0])
    assert swapped.general_interval == (-result.general_interval[1], -result.general_interval[0])
    for name in ("p_value", "general_p_value", "exact", "trials_needed"):
        assert getattr(swapped, name) == getattr(result, name)
    return result


@given(suites(4, 3))
def test_order_does_not_matter_and_swapping_arms_mirrors_the_result(cases):
    result = assert_ignores_order_and_mirrors(*arms(cases))
    assert -1 <= result.interval[0] <= result.delta <= result.interval[1] <= 1


def test_a_sampled_result_is_as_repeatable_and_symmetric():
    random = Random(1)
    cases = [[[random.random() for _ in range(random.randint(3, 5))] for _ in "ab"] for _ in range(12)]
    assert not assert_ignores_order_and_mirrors(*arms(cases)).exact


@pytest.mark.parametrize(
    ("cases", "trials", "p_value", "verdict", "general_verdict"),
    [
        (3, 3, 1 / 8000, "better", "inconclusive"),
        (4, 1, 1 / 16, "inconclusive", "inconclusive"),
        (5, 1, 1 / 32, "better", "better"),
        (1, 3, 1 / 20, "better", "inconclusive"),
    ],
)
def test_every_trial_flipped(cases, trials, p_value, verdict, general_verdict):
    result = compare([([0] * trials, [1] * trials)] * cases)
    assert (result.delta, result.p_value, result.general_p_value) == (1, p_value, 0.5**cases)
    assert (result.verdict, result.general_verdict) == (verdict, general_verdict)
    assert (result.trials_needed is None) == (verdict == "better")


def test_a_large_pass_fail_suite_matches_the_sign_test():
    result = compare([([0], [1])] * 530 + [([1], [0])] * 470)
    assert result.exact
    assert result.p_value == pytest.approx(sum(math.comb(1000, n) for n in range(530, 1001)) / 2**1000)


def test_an_overwhelming_result_never_has_a_p_value_of_zero():
    assert 0 < compare([([0] * 5, [1] * 5)] * 200).p_value < 1e-20


def test_alpha_moves_the_verdicts_but_not_the_interval():
    cases = [([0], [1])] * 4
    loose = compare(cases, alpha=0.1)
    assert (loose.verdict, loose.general_verdict) == ("better", "better")
    assert loose.interval == compare(cases).interval
    assert compare(cases, alpha=0.001).trials_needed > compare(cases).trials_needed


def test_floating_point_noise_is_not_a_difference():
    result = compare([([0.3] * 3, [0.1 + 0.2] * 3)] * 9 + [([1 / 17, 4 / 17], [2 / 17, 3 / 17])])
    assert (result.verdict, result.delta, result.p_value) == ("inconclusive", 0, 1)
    assert result.trials_needed is None


def test_a_tiny_real_difference_is_not_rounded_away():
    assert compare([([0.5] * 3, [0.5 + 1e-9] * 3)] * 3).p_value == 1 / 8000


@pytest.mark.parametrize("trials", [1, 2, 5])
def test_interval_formula_at_equal_counts(trials):
    random = Random(trials)
    cases = [[[random.randint(0, 4) / 4 for _ in range(trials)] for _ in "ab"] for _ in range(6)]
    gain = sum(sum(new) - sum(old) for old, new in cases)
    if trials == 1:
        spread = sum(change(*case) ** 2 for case in cases)
    else:
        spread = trials * sum(variance(old) + variance(new) for old, new in cases)
    expected = [(gain + sign * 1.645 * math.sqrt(spread + 2)) / (6 * trials + 2) for sign in (-1, 1)]
    assert compare(cases).interval == pytest.approx(expected)


@pytest.mark.parametrize(("count", "t"), [(1, 2.919986), (2, 2.353363), (9, 1.812461), (98, 1.660391)])
def test_general_interval_is_the_padded_t_interval(count, t):
    cases = [([0.5] * 4, [0.5 + (n % 3 + 1) / 20] * 4) for n in range(count)]
    changes = [*(change(*case) for case in cases), 0.5, -0.5]
    expected = [fmean(changes) + sign * t * stdev(changes) / math.sqrt(count + 2) for sign in (-1, 1)]
    assert compare(cases).general_interval == pytest.approx(expected, abs=1e-6)


def test_unmeasured_trials_are_dropped_and_unshared_cases_left_out():
    result = compare_scores(
        {"b": [False, None], "a": [0.5], "errored": [None], "empty": [1], "old": [1]},
        {"b": iter([True, True, None]), "a": (0.5,), "errored": [1], "empty": [], "new": [0]},
    )
    assert (result.cases, result.left_out) == (("a", "b"), ("empty", "errored", "new", "old"))
    assert (result.delta, result.p_value) == (0.5, pytest.approx(1 / 3))


def test_nothing_shared():
    assert compare_scores({"a": [1]}, {}) == Difference(
        verdict="inconclusive",
        delta=None,
        interval=None,
        p_value=1.0,
        exact=True,
        cases=(),
        left_out=("a",),
        general_verdict="inconclusive",
        general_p_value=1.0,
        general_interval=None,
        trials_needed=None,
    )


@pytest.mark.parametrize("score", [math.nan, math.inf, -0.1, 1.01, 10**400, "1", [1]], ids=type)
def test_every_bad_score_is_named(score):
    with pytest.raises(ConfigError) as caught:
        compare_scores({"tea": [1, score]}, {"unshared": [score]})
    assert [each.key for each in caught.value.problems] == ["baseline['tea'][1]", "candidate['unshared'][0]"]


@pytest.mark.parametrize(
    ("baseline", "message"),
    [([1, 0], "baseline: expected case ids"), ({"tea": 1}, "'tea'.*a list"), ({"tea": {0: 1}}, "a list")],
)
def test_wrong_shapes(baseline, message):
    with pytest.raises(ConfigError, match=message):
        compare_scores(baseline, {})


@pytest.mark.parametrize("alpha", [0, 0.95, 5, math.nan, "0.05", None])
def test_bad_alpha(alpha):
    with pytest.raises(ConfigError, match="alpha"):
        compare_scores({}, {}, alpha=alpha)
