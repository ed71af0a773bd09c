import pytest

import skilleval as se
from skilleval import judges
from tests.compare.builders import BAD, GOOD, cut_short, has_a, has_b, run_of, scripted
from tests.support import always, cases, judge_model, make_skill


def test_roles_follow_the_arguments():
    bad, good = run_of(BAD), run_of(GOOD)

    up, down = se.compare(bad, good), se.compare(good.path, str(bad.path))

    assert (up.verdict, up.delta, up.p_value, up.gate.exit_code, up.notes) == ("better", 1, 1 / 400, 0, ())
    assert (down.verdict, down.delta, down.p_value, down.gate.exit_code) == ("worse", -1, 1 / 400, 1)
    assert up.verdict_line == "Better on this suite: +100 points over 2 cases (90% interval +46 to +100, p = 0.0025)."
    assert up.general_line == "To speak for similar cases, 5 or more cases must change. Here, 2 did."
    assert down.gate.reasons == (down.verdict_line,)
    with pytest.raises(se.ConfigError, match=r"baseline: .* Give its \.baseline or its \.candidate"):
        se.compare(up, good)


def test_five_changed_cases_speak_for_similar_ones():
    comparison = se.compare(run_of(dict.fromkeys("pqrst", "-")), run_of(dict.fromkeys("pqrst", "a")))

    assert comparison.general_line.startswith("Likely better on similar cases (90% interval")
    assert comparison.gate.exit_code == 0


def test_inconclusive_says_what_would_settle_it():
    old = run_of({"cup": "a - -", "pot": "a a -"})
    comparison = se.compare(old, run_of({"cup": "a a -", "pot": "a a -"}))

    assert (comparison.verdict, comparison.gate.exit_code) == ("inconclusive", 0)
    assert f"about {comparison.difference.trials_needed} trials per case" in comparison.verdict_line
    assert "does not prove that there is none" in se.compare(old, old).verdict_line


def test_a_gate_that_could_not_have_failed_is_not_green():
    gate = se.compare(run_of({"cup": "a", "pot": "a"}), run_of({"cup": "-", "pot": "-"})).gate

    assert gate.exit_code == 2
    assert "too few trials" in gate.reasons[0]


def test_changes_by_case_and_judge_with_regressions_first():
    panel = (has_a, has_b, always)
    old = run_of({"up": "b b b", "dip": "ab ab ab", "drop": "ab ab ab"}, panel, cost=0.01, tokens=100)
    new = run_of({"up": "ab ab ab", "dip": "ab a ab", "drop": "a a a"}, panel, cost=0.03)

    comparison = se.compare(old, new)

    assert [each.case_id for each in comparison.cases] == ["drop", "dip", "up"]
    assert [each.delta for each in comparison.cases] == pytest.approx([-1 / 3, -1 / 9, 1 / 3])
    assert [each.name for each in comparison.judges] == ["has_b", "has_a", "always"]
    assert [each.delta for each in comparison.judges] == pytest.approx([-4 / 9, 1 / 3, 0])
    assert str(comparison.judges[0].candidate_tally) == "5/9 (56%)"
    assert (comparison.cost_usd.delta, comparison.cost_usd.ratio) == pytest.approx((0.02, 3))
    assert (comparison.tokens.baseline, comparison.tokens.candidate, comparison.tokens.delta) == (100, None, None)
    assert comparison.duration.delta is not None
    assert comparison.flaky == ("dip",)
    assert comparison.always_passing == {
        "up": ("has_b", "always"),
        "dip": ("has_a", "always"),
        "drop": ("has_a", "always"),
    }
    assert comparison.k == 3
    assert (comparison.pass_at_k.candidate, comparison.pass_all_k.candidate) == pytest.approx((2 / 3, 1 / 3))
    assert comparison.to_records()[0] == pytest.approx(
        {"case_id": "drop", "baseline": 1, "candidate": 2 / 3, "delta": -1 / 3}
        | {"baseline_trials": 3, "candidate_trials": 3, "flaky": False, "left_out": None}
    )


def test_an_agent_that_fails_scores_zero_and_an_error_leaves_both_arms():
    old = run_of({"cup": "a a a", "pot": "a a a", "mug": "a a a"})
    new = run_of({"cup": "x x a", "pot": "? ? ?", "mug": "a ! a"})

    comparison = se.compare(old, new)

    assert {each.case_id: each.candidate_scores for each in comparison.cases} == {"cup": (0, 0, 1), "mug": (1, 1)}
    assert comparison.left_out == {"pot": "not measured"}
    assert (str(comparison.baseline_tally), str(comparison.candidate_tally)) == ("6/6 (100%)", "3/5 (60%), 1 error")
    assert comparison.always_passing == {"mug": ("has_a",)}
    assert comparison.k == 2
    assert comparison.notes == (
        "1 trial of the candidate could not be measured, and the rest stand in.",
        "1 case left out of the scores (not measured in one of the runs): pot.",
    )
    assert comparison.gate.exit_code == 2
    assert comparison.to_records()[-1]["left_out"] == "not measured"


def test_a_declared_error_rate_excuses_errors():
    limit = {"thresholds": {"trials": {"max_error_rate": 0.2}}}
    comparison = se.compare(run_of(GOOD, **limit), run_of({"cup": "a ? a", "pot": "a a a"}, **limit))

    assert comparison.gate.exit_code == 0


def test_nothing_measured_is_no_verdict():
    comparison = se.compare(run_of({"cup": "a"}), run_of({"cup": "?"}))

    assert (comparison.verdict, comparison.delta, comparison.gate.exit_code) == ("inconclusive", None, 2)
    assert (comparison.score.candidate, comparison.pass_at_k.delta, comparison.judges) == (None, None, ())
    assert comparison.verdict_line == "Inconclusive: no case has a score in both runs."


def test_an_unfinished_run_is_said():
    comparison = se.compare(run_of(BAD), cut_short(run_of(GOOD), "pot@3"))

    assert comparison.notes == ("The candidate run is unfinished: 5 of 6 trials are done.",)
    assert (comparison.verdict, comparison.gate.exit_code) == ("better", 2)


def test_only_the_same_cases_are_compared():
    old = run_of({"cup": "a", "pot": "-", "gone": "-"})
    edited = [*cases("cup", "new"), se.Case("pot", "An easier prompt")]

    comparison = se.compare(old, run_of({"cup": "a", "new": "a", "pot": "a"}, dataset=edited))

    assert comparison.delta == 0
    assert comparison.left_out == {"new": "not in both", "pot": "changed", "gone": "not in both"}
    assert len(comparison.notes) == 2


def test_an_added_or_edited_judge_is_no_improvement():
    replies = {"cup": "a a a", "pot": "a a a"}
    old = run_of(replies, [has_a, judges.Contains("z")])
    new = run_of(replies, [has_a, judges.Contains("a"), always])

    comparison = se.compare(old, new)

    assert (old.tally.mean, new.tally.mean, comparison.delta) == (0.5, 1, 0)
    assert [each.name for each in comparison.judges] == ["has_a"]
    assert comparison.notes[0].endswith("contains, always.")
    assert se.compare(old, run_of(replies, [has_b])).left_out == dict.fromkeys(replies, "no shared judge")


def test_an_error_in_a_judge_that_is_not_shared_costs_nothing():
    comparison = se.compare(run_of(BAD, [has_b]), run_of({"cup": "b! b! b!", "pot": "b b b"}, [has_a, has_b]))

    assert (comparison.delta, len(comparison.cases), comparison.gate.exit_code) == (1, 2, 0)


def test_another_judge_model_is_another_judge():
    def graded_by(name):
        model = judge_model(lambda text: {"score": 5, "passed": True, "reason": "Fine."})
        model.name = name
        config = se.Config(dataset=cases("cup"), judges=[has_a, judges.Rubric("Is it good?")])
        return se.Runner(config, backend=scripted({"cup": "a"}), judge_model=model).run_sync()

    kind = graded_by("kind")

    assert se.compare(kind, graded_by("kind")).notes == ()
    assert se.compare(kind, graded_by("harsh")).notes[0].endswith("rubric.")


def test_a_changed_reward_is_no_improvement():
    replies, panel = {"cup": "a"}, (has_a, has_b)
    rewarded = run_of(replies, panel, reward={"judge": "has_a"})

    assert se.compare(rewarded, rewarded).score.candidate == 1
    for other in (run_of(replies, panel), run_of(replies, panel, reward={"judge": "has_b"})):
        comparison = se.compare(other, rewarded)
        assert (comparison.score.baseline, comparison.score.candidate) == (0.5, 0.5)
        assert "the plain mean stands in" in comparison.notes[0]


def test_other_models_and_settings_are_said():
    comparison = se.compare(run_of({"cup": "a"}, model="small"), run_of({"cup": "a"}, model="large", timeout=9))

    assert "function (small) in the baseline, function (large) in the candidate" in comparison.notes[0]
    assert comparison.notes[1] == "The settings differ: model, timeout."


def test_the_trigger_check_stays_out_of_the_lift():
    dataset = [
        *cases("work", should_trigger=True, judges=[has_a]),
        *cases("fire", should_trigger=True),
        *cases("rest", should_trigger=False),
    ]
    agent = scripted({"work": "a+ a a", "fire": "+ + ?", "rest": "+ - -"})

    lift = se.Runner(se.Config(skill=make_skill(), dataset=dataset), backend=agent).compare_sync()

    assert (lift.delta, lift.candidate_tally.pass_rate) == (0, 1)
    assert lift.left_out == {"fire": "trigger only", "rest": "trigger only"}
    assert (lift.baseline_triggering, lift.trigger_difference) == (None, None)
    assert str(lift.candidate_triggering) == "precision 3/4 (75%), recall 3/5 (60%), 1 not measured"
    assert lift.flaky == ("work", "rest")


def test_triggering_is_tested_on_its_own():
    dataset = cases("cup", "pot", should_trigger=True)
    fires, silent = run_of({"cup": "+ + +", "pot": "+ + +"}, (), dataset=dataset), run_of(BAD, (), dataset=dataset)

    lost = se.compare(fires, silent)

    assert (lost.verdict, lost.trigger_difference.verdict, lost.gate.exit_code) == ("inconclusive", "worse", 1)
    assert (lost.candidate_triggering.precision, lost.candidate_triggering.recall) == (None, 0)
    assert [(each.name, each.delta) for each in lost.judges] == [("trigger", -1)]
    assert se.compare(silent, fires).gate.exit_code == 0


def test_a_shared_trigger_check_does_not_cover_for_scores_that_were_lost():
    dataset = cases("cup", "pot", should_trigger=True)

    gate = se.compare(run_of(GOOD, [has_a], dataset=dataset), run_of(BAD, [has_b], dataset=dataset)).gate

    assert (gate.exit_code, gate.reasons) == (2, ("No case has a score in both runs.",))
