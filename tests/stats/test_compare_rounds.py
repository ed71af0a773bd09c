"""The test that may stop after any round."""

from itertools import product
from random import Random
from statistics import fmean

import pytest

import skilleval as se
from skilleval.stats import compare_rounds, compare_scores
from tests.benchmarks.stats import draw_rates, suite, with_errors


def arms(differences):
    """Two arms with these differences. Each inner list is one case, in trial order."""
    return [
        {
            str(case): [None if change is None else max(0, sign * change) for change in changes]
            for case, changes in enumerate(differences)
        }
        for sign in (-1, 1)
    ]


@pytest.mark.parametrize(("cases", "rounds"), [(1, 6), (2, 4), (4, 2), (8, 1)])
def test_a_clean_win_stops_when_its_chance_fits_the_share_of_alpha(cases, rounds):
    baseline, candidate = arms([[1] * 10] * cases)

    up, down = compare_rounds(baseline, candidate, max_rounds=10), compare_rounds(candidate, baseline, max_rounds=10)

    assert (up.verdict, up.rounds, up.max_rounds, up.is_final) == ("better", rounds, 10, True)
    assert (down.verdict, down.rounds, down.p_value) == ("worse", rounds, up.p_value)
    assert up.p_value == pytest.approx(0.5 ** (cases * rounds))


@pytest.mark.parametrize(
    "sizes",
    [
        [[1, 1, 1]] * 3,
        [[0.013, 0.71, 0.2], [0.0021, 0.333, 0.97], [0.0107, 0.5501, 0.64]],
        [[1, None, 0.5, 1], [0.25, 1, None, 0], [1, 1, 0.5, 0.75]],
    ],
)
def test_at_most_alpha_of_all_the_ways_to_sign_the_differences_win(sizes):
    verdicts = []
    for signs in product((1, -1), repeat=9):
        sign = iter(signs)
        signed = [[size and size * next(sign) for size in case] for case in sizes]
        verdicts.append(compare_rounds(*arms(signed), alpha=0.2).verdict)

    assert 0.08 < verdicts.count("better") / 512 <= 0.2
    assert verdicts.count("better") == verdicts.count("worse")


def test_it_gives_up_when_nothing_differs_but_not_when_nothing_was_measured():
    same = compare_rounds(*arms([[0] * 10] * 5), max_rounds=10)
    late = compare_rounds(*arms([[None] * 6 + [1] * 4] * 5), max_rounds=10)

    assert (same.verdict, same.rounds, same.is_final) == ("inconclusive", 4, True)
    assert (late.verdict, late.rounds) == ("better", 7)


def test_trials_that_lost_their_partners_are_paired_with_each_other():
    result = compare_rounds(dict.fromkeys("abcde", (0, None)), dict.fromkeys("abcde", (None, 1)))

    assert (result.verdict, result.rounds, result.p_value) == ("better", 2, 1 / 32)


def test_small_fractions_count_as_much_as_whole_passes():
    assert compare_rounds(*arms([[1e-6] * 10] * 4)).rounds == compare_rounds(*arms([[1] * 10] * 4)).rounds


def test_the_result_does_not_depend_on_the_rounds_after_the_stop():
    random = Random(1)
    for kind in ["pass/fail", "tenths", "any fraction"] * 10:
        *scores, _ = suite(random, kind, draw_rates(random, 5), [8], random.choice([0, 0.2]))
        scores = [with_errors(random, arm, 0.1) for arm in scores]
        whole = compare_rounds(*scores, max_rounds=8)

        so_far = [
            compare_rounds(*({case: own[:count] for case, own in arm.items()} for arm in scores), max_rounds=8)
            for count in range(whole.rounds + 1)
        ]

        assert [result.is_final for result in so_far] == [False] * whole.rounds + [True]
        assert so_far[-1] == whole
        for result in filter(lambda result: result.interval, so_far):
            low, high = result.interval
            assert (result.verdict == "inconclusive") == (low <= 0 <= high) == (result.p_value > 0.05)


def test_it_saves_most_of_the_trials_and_little_of_the_power():
    random, shares = Random(0), []
    for lift in (0, 0.15, 0.3, 0.45):
        suites = [suite(random, "pass/fail", draw_rates(random, 20), [10], lift)[:2] for _ in range(80)]
        results = [compare_rounds(*scores, max_rounds=10) for scores in suites]
        wins = fmean(result.verdict == "better" for result in results)
        shares.append(fmean(result.rounds / 10 for result in results))
        if lift == 0.15:
            assert wins >= fmean(compare_scores(*scores).verdict == "better" for scores in suites) - 0.06
        else:
            assert wins == 1 if lift else wins <= 0.05
    assert fmean(shares) <= 0.45


@pytest.mark.parametrize("options", [{"max_rounds": 0}, {"max_rounds": 2.5}, {"alpha": 5}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(se.ConfigError, match=next(iter(options))):
        compare_rounds({"a": [1]}, {"a": [0]}, **options)


def test_a_wrong_score_is_named_with_its_place():
    with pytest.raises(se.ConfigError, match=r"candidate\['a'\]\[1\]"):
        compare_rounds({"a": [1, 1]}, {"a": [None, 7]})
