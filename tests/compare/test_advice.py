"""A comparison gives one answer: its advice, its gate, its words and its intervals agree."""

import re
from random import Random
from statistics import fmean

import pytest
from attrs import evolve

import skilleval as se
from skilleval import export
from tests.compare.builders import BAD, GOOD, cut_short, has_a, has_b, run_of
from tests.support import cases

pytestmark = pytest.mark.slow

FIRING = {"dataset": cases("cup", "pot", should_trigger=True)}
FIVE_BAD = {"cup": "- - - - -", "pot": "- - - - -"}


def both(reply):
    return dict.fromkeys(("cup", "pot"), reply)


@pytest.mark.parametrize(
    ("old", "new", "options", "exit_code", "advice"),
    [
        (BAD, GOOD, {}, 0, "Ship it: it scores 100 points better than the baseline."),
        (GOOD, BAD, {}, 1, "Do not ship it: it scores 100 points worse than the baseline, most of all on cup, pot."),
        (GOOD, GOOD, {}, 0, "Keep the baseline, unless you have another reason to change: no difference showed"),
        (both("a - -"), both("a a -"), {}, 0, "Run both versions again with trials=20 (80 more agent runs)"),
        (both("-"), both("a"), {}, 2, "Run both versions again with trials=2 or more before you decide"),
        (FIVE_BAD, both("a a a a ?"), {}, 2, "Rerun the 2 trials that had an error (cup, pot) before you decide"),
        (FIVE_BAD, both("a a a a ?"), {"thresholds": {"trials": {"max_error_rate": 0.3}}}, 0, "Ship it"),
        (
            FIVE_BAD,
            both("a a a a -"),
            {"thresholds": {"has_a": {"min_pass_rate": 0.9}}},
            1,
            "Do not ship it: it scores better, but it misses its threshold (has_a: the pass rate is 0.8 over 10",
        ),
        (both("+ + +"), GOOD, FIRING, 1, "Do not ship it: it scores better, but the skill triggers at the right time"),
        (GOOD, both("a+ a+ a+"), FIRING, 0, "Ship it: the skill triggers at the right time more often than before."),
        (BAD, {"mug": "a a a"}, {}, 2, "Run both versions on the same cases and judges before you decide"),
    ],
)
def test_the_advice_follows_the_gate_and_heads_every_view(old, new, options, exit_code, advice):
    comparison = se.compare(run_of(old, **options), run_of(new, **options))

    assert comparison.advice.startswith(advice)
    assert comparison.gate.exit_code == exit_code
    assert comparison.advice.endswith(".") and ". " not in comparison.advice
    assert str(comparison).splitlines()[1] == comparison.advice
    mark = "🔴" if exit_code == 1 else "🟢" if advice.startswith("Ship") else "🟡"
    assert export.markdown(comparison).split("\n\n")[1].startswith(f"{mark} **{advice[:12]}")
    notebook = comparison._repr_html_()
    assert notebook.index(advice[:12]) < notebook.index(comparison.verdict_line[:12])


def test_an_unfinished_run_is_resumed_first():
    comparison = se.compare(run_of(FIVE_BAD), cut_short(run_of(both("a a a a a")), "cup@5"))

    assert comparison.verdict == "better"
    assert comparison.advice.startswith("Resume it with the same run_id")
    assert not comparison.no_worse_than(0.5)


def test_a_lift_says_when_the_skill_triggers_wrongly():
    comparison = se.compare(run_of(BAD, body=None), run_of(both("a+ a a"), **FIRING))

    assert comparison.advice == (
        "Ship it: it scores 100 points better than without the skill, "
        "though the skill's triggering was wrong in 4 of 6 trials."
    )


def test_no_worse_than_needs_enough_trials_and_no_other_fault():
    few, many = run_of(GOOD), run_of(both("a " * 12))

    assert not se.compare(few, few).no_worse_than(0.1)
    assert se.compare(many, many).no_worse_than(0.1)
    assert not se.compare(few, run_of(both("a a -"))).no_worse_than(0.4)
    assert not se.compare(few, run_of(both("a a ?"))).no_worse_than(0.9)
    assert not se.compare(run_of(both("a+ a+ a+"), **FIRING), run_of(GOOD, **FIRING)).no_worse_than(0.9)
    for margin in (5, -0.1, "0.1", float("nan")):
        with pytest.raises(se.ConfigError, match=r"margin: .* 0\.05 for five points"):
            se.compare(few, few).no_worse_than(margin)


def rescored(run, random, rates):
    """The run with other outcomes, drawn at each case's rate."""
    drawn = [(trial, random.random() < rates[trial.case_id]) for trial in run.trials]
    trials = [evolve(trial, score=float(won), status="passed" if won else "failed") for trial, won in drawn]
    return se.Run(run.path, run.info, run._record.suite, trials)


def test_words_and_intervals_never_disagree():
    run, random, moved = run_of(dict.fromkeys("abcdefg", "a a a")), Random(0), 0
    for _ in range(150):
        old, new = (rescored(run, random, dict.fromkeys("abcdefg", random.uniform(0.3, 0.7))) for _ in range(2))
        comparison = se.compare(old, new)
        for line in (comparison.verdict_line, comparison.general_line):
            if found := re.search(r"interval (\S+) to ([-+.\d]+)", line):
                low, high = map(float, found.groups())
                assert ("better" in line.lower(), "worse" in line.lower()) == (low > 0, high < 0), line
                moved += 0.1 in (abs(low), abs(high))
        assert (comparison.verdict == "inconclusive") == (comparison.interval[0] <= 0 <= comparison.interval[1])
    assert moved > 5


def test_only_the_candidate_is_flaky_and_only_a_check_that_never_failed_is_idle():
    def always(ctx):
        return True

    judges = (has_a, has_b, always)
    old, new = {"cup": "ab a ab", "pot": "ab ab ab"}, {"cup": "ab ab ab", "pot": "ab b ab"}

    comparison = se.compare(run_of(old, judges), run_of(new, judges))

    assert comparison.flaky == ("pot",)
    assert "- 1 check passed every time in both runs, and cannot tell them apart: always\n" in str(comparison)


def test_trials_of_one_case_that_end_alike_widen_the_interval_of_a_rate():
    alike = run_of({case: "a a a a" if case in "abc" else "- - - -" for case in "abcdef"})
    mixed = run_of(dict.fromkeys("abcdef", "a - a -"))

    assert alike.tally.interval == pytest.approx((0.194, 0.806), abs=1e-3)  # Wilson's for 3 of 6, at t = 1.895
    assert mixed.tally.interval == pytest.approx((0.320, 0.680), abs=1e-3)  # and for 12 of 24
    assert mixed.judges["has_a"].interval == mixed.tally.interval
    assert "expect a pass rate of 19% to 81% (90% interval)" in str(alike)
    assert run_of({"cup": "?"}).tally.interval is None
    assert run_of({"cup": "a"}, [lambda ctx: 0.5]).judges["lambda"].interval is None


def test_the_interval_of_a_rate_covers_the_rate_of_all_cases():
    run, random = run_of(dict.fromkeys("abcdefgh", "a a a")), Random(0)
    for shape in (0.2, 2):
        runs = (
            rescored(run, random, {case: random.betavariate(shape, shape) for case in "abcdefgh"}) for _ in range(300)
        )
        assert 0.88 <= fmean(low <= 0.5 <= high for low, high in (run.tally.interval for run in runs)) < 0.99
