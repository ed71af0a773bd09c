from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skilleval import ConfigError
from skilleval.stats import compare_scores, pass_all_k, pass_at_k
from skilleval.stats._planning import holm, smallest_p_value


@given(st.lists(st.booleans(), max_size=8), st.integers(1, 8))
def test_pass_rates_match_every_choice_of_k_trials(trials, k):
    choices = list(combinations(trials, k))
    for estimate, rule in ((pass_at_k, any), (pass_all_k, all)):
        assert estimate(sum(trials), len(trials), k) == (fmean(map(rule, choices)) if choices else None)


@pytest.mark.parametrize("estimate", [pass_at_k, pass_all_k])
@pytest.mark.parametrize(
    ("counts", "name"),
    [((4, 3, 1), "passes"), ((-1, 3, 1), "passes"), ((1, 2.5, 1), "trials"), ((1, 3, 0), "k")],
)
def test_impossible_counts(estimate, counts, name):
    with pytest.raises(ConfigError, match=f"^{name}: "):
        estimate(*counts)


@given(st.integers(0, 8), st.integers(0, 5))
def test_smallest_p_value_is_that_of_a_clean_sweep(cases, trials):
    arms = [{str(case): [score] * trials for case in range(cases)} for score in (0, 1)]
    assert smallest_p_value([(trials, trials)] * cases) == pytest.approx(
        compare_scores(*arms).p_value, rel=1e-12, abs=0
    )


def test_holm_keeps_the_order_and_never_exceeds_one():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.9, 0.6]) == [1, 1]
    assert holm([]) == []


@given(st.lists(st.floats(0, 0.1), max_size=6))
def test_holm_matches_closed_bonferroni_testing(p_values):
    count = len(p_values)
    groups = [group for size in range(1, count + 1) for group in combinations(range(count), size)]
    expected = [
        max(len(group) * min(p_values[n] for n in group) for group in groups if index in group)
        for index in range(count)
    ]
    assert holm(p_values) == pytest.approx(expected)
