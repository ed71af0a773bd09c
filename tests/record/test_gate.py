import pytest

import skilleval as se
from skilleval import backends
from tests.support import cases, run


def agent(task):
    if task.case_id.startswith("quit"):
        raise backends.AgentFailed("out of turns")
    if task.case_id.startswith("crash"):
        raise OSError("no network")
    return task.case_id


def is_good(ctx):
    if ctx.outputs.reply.startswith("odd"):
        raise ValueError("cannot judge")
    return ctx.outputs.reply.startswith("good")


@se.judge(score_range=(1, 5))
def taste(ctx):
    return 5 if ctx.outputs.reply.startswith("good") else 3


@pytest.mark.parametrize(
    ("ids", "thresholds", "exit_code"),
    [
        ("good", {}, 0),
        ("good bad", {}, 1),
        ("good crash", {}, 2),
        ("bad crash", {}, 1),
        ("good bad", {"is_good": {"min_pass_rate": 0.5}}, 0),
        ("good bad", {"is_good": {"min_pass_rate": 0.51}}, 1),
        ("good bad", {"taste": {"min_mean": 4}}, 0),
        ("good quit", {"taste": {"min_mean": 3}}, 0),
        ("good quit", {"taste": {"min_mean": 3.1}}, 1),
        ("good quit", {"is_good": {"min_pass_rate": 0.6}}, 1),
        ("good", {"taste": {"min_pass_rate": 0.1}}, 2),
        ("good", {"pairwise": {"min_win_rate": 0.5}}, 2),
        ("good odd", {"is_good": {"min_pass_rate": 1}}, 2),
        ("good odd", {"is_good": {"min_pass_rate": 1, "max_error_rate": 0.5}}, 0),
        ("good odd", {"is_good": {"max_error_rate": 0.4}}, 2),
        ("good odd", {"taste": {"max_error_rate": 1}}, 2),
        ("good crash", {"is_good": {"max_error_rate": 0.5}}, 0),
        ("good bad", {"is_good": {"max_error_rate": 0.5}}, 1),
        ("crash", {"trials": {"max_error_rate": 1}}, 2),
        ("good bad crash odd", {"trials": {"min_pass_rate": 0.5, "max_error_rate": 0.5}}, 0),
    ],
)
def test_exit_code(ids, thresholds, exit_code):
    result = run(agent, [is_good, taste], dataset=cases(*ids.split()), thresholds=thresholds)

    assert (result.gate.exit_code, result.gate.passed) == (exit_code, exit_code == 0)
    assert bool(result.gate.reasons) == (exit_code != 0)
    assert se.Run.load(result.path).gate == result.gate
    assert f"(exit code {exit_code})" in str(result)


def test_a_threshold_for_no_judge_is_never_green():
    with pytest.warns(se.SkillEvalWarning, match="is_god"):
        result = run(agent, [is_good], dataset=cases("good"), thresholds={"is_god": {"min_pass_rate": 1}})

    assert result.gate.exit_code == 2


def test_bad_thresholds_are_refused_with_their_fix():
    with pytest.raises(se.ConfigError, match=r'(?s)Did you mean "min_mean".*0\.9 for 90%'):
        se.Config(thresholds={"a": {"min_meen": 1, "min_pass_rate": 90}})
