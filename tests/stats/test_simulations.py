"""Seeded checks of the error rates that the verdict, the intervals and `trials_needed` promise."""

import math
from random import Random
from statistics import fmean

import pytest

from skilleval.stats import _sampling, compare_scores

pytestmark = pytest.mark.slow


def passes(random, rates, trials):
    return {
        str(case): [random.random() < rate for _ in range(random.choice(trials))] for case, rate in enumerate(rates)
    }


def draw_rates(random, cases):
    return [random.betavariate(2, 2) for _ in range(cases)]


@pytest.mark.parametrize(("old_trials", "new_trials"), [([3], [3]), ([1, 2], [3, 4, 5])])
def test_exact_path_calls_an_unchanged_skill_better_at_most_5_percent_of_the_time(old_trials, new_trials):
    random = Random(0)
    results = []
    for _ in range(600):
        rates = draw_rates(random, 6)
        results.append(compare_scores(passes(random, rates, old_trials), passes(random, rates, new_trials)))
    assert all(result.exact for result in results)
    assert 0.01 < fmean(result.verdict == "better" for result in results) <= 0.05
    assert fmean(result.general_verdict == "better" for result in results) <= 0.05


def test_sampled_path_calls_an_unchanged_skill_better_at_most_5_percent_of_the_time(monkeypatch):
    # The promise holds at any number of draws. With 30 the true rate is 1/30, which a short simulation can
    # tell from 5%, and from the 2/30 of an estimate that forgot to count the observed deal.
    monkeypatch.setattr(_sampling, "_MOST_DRAWS", 30)
    monkeypatch.setattr("skilleval.stats._exact._MOST_STEPS", 0)
    random = Random(0)
    results = []
    for _ in range(1000):
        arms = [{case: [random.random() ** 3 for _ in range(trials)] for case in "abc"} for trials in (2, 4)]
        results.append(compare_scores(*arms))
    assert not any(result.exact for result in results)
    assert 0.015 < fmean(result.verdict == "better" for result in results) <= 0.05


@pytest.mark.parametrize(("cases", "trials"), [(20, [5]), (12, [1, 2, 3, 5]), (4, [8, 12]), (2, [40]), (70, [3])])
def test_sampled_p_value_is_within_sampling_error_of_the_exact_one(cases, trials):
    random = Random(cases)
    rates = draw_rates(random, cases)
    arms = passes(random, rates, trials), passes(random, [rate + 0.05 for rate in rates], trials)
    plain = compare_scores(*arms)
    loser, winner = arms if plain.delta > 0 else arms[::-1]

    def shifted(arm, by):
        return {case: [score * 0.9 + by() for score in scores] for case, scores in arm.items()}

    def jitter():
        return random.random() * 1e-7

    # Jitter puts the exact answer out of reach. Nudging the loser up makes the observed deal the lowest of
    # those that tied with it, so the true p-value is still the pass/fail one.
    sampled = compare_scores(shifted(loser, lambda: 1e-5 + jitter()), shifted(winner, jitter))
    assert plain.exact
    assert not sampled.exact
    assert sampled.p_value == pytest.approx(plain.p_value, abs=4 * math.sqrt(0.25 / 20_000))


@pytest.mark.parametrize(("cases", "trials"), [(3, [3]), (6, [1]), (6, [1, 2, 3, 5])])
def test_intervals_cover_the_true_lift(cases, trials):
    random = Random(0)
    covered, covered_in_general = [], []
    for _ in range(400):
        rates = draw_rates(random, cases)
        lifted = [rate + 0.3 * (1 - rate) for rate in rates]
        result = compare_scores(passes(random, rates, trials), passes(random, lifted, trials))
        covered.append(result.interval[0] <= fmean(lifted) - fmean(rates) <= result.interval[1])
        covered_in_general.append(result.general_interval[0] <= 0.15 <= result.general_interval[1])
    assert 0.88 <= fmean(covered) < 1
    assert fmean(covered_in_general) >= 0.88


def test_trials_needed_gives_about_80_percent_power():
    old, new = [0.25, 0.5, 0.25, 0.5], [0.5, 0.75, 0.5, 0.5]
    seen = [{str(case): [n < rate * 4 for n in range(4)] for case, rate in enumerate(arm)} for arm in (old, new)]
    trials = [compare_scores(*seen).trials_needed]
    random = Random(0)
    reruns = [compare_scores(passes(random, old, trials), passes(random, new, trials)) for _ in range(200)]
    assert 0.72 <= fmean(result.verdict == "better" for result in reruns) <= 0.93
