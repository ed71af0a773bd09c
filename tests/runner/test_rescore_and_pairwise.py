import shutil

import pytest

import skilleval as se
from skilleval import backends
from skilleval.judges import Contains, Rubric
from tests.support import agent_that, always, cases, judge_model, run, statuses, write

pytestmark = pytest.mark.slow


def rescore(stored, judges, model=None, **options):
    config = se.Config(dataset=cases("cup"), judges=judges)
    return se.Runner(config, backend=lambda task: pytest.fail("ran"), judge_model=model, **options).rescore_sync(stored)


def test_new_judges_make_a_new_run_and_leave_the_old_one():
    old = run(agent_that("Steep", {"cup.txt": "oolong"}), [Contains("coffee")], trials=2)

    new = rescore(old.path, [Contains("oolong")])

    assert (statuses(new), new.info.rescored_from, new.verify()) == (["passed", "passed"], old.id, [])
    assert (statuses(se.Run.load(old.path)), old.verify()) == (["failed", "failed"], [])
    shutil.rmtree(old.path)
    assert se.Run.load(new.path).trials[1].outputs.files["cup.txt"] == "oolong"


def test_unchanged_judgments_are_not_paid_for_twice_and_repeats_are_each_paid_for():
    model = judge_model(lambda text: {"reason": "r", "passed": True})
    hot, sweet, strong = (
        Rubric("Hot", name="hot", samples=2),
        Rubric("Sweet", name="sweet"),
        Rubric("Strong", name="strong"),
    )
    old = run(agent_that(), [hot], trials=3, runner={"judge_model": model})
    shutil.rmtree("eval/runs/.broker")
    counts = [len(model.asked)]

    for judges in ([hot, sweet], [hot, sweet], [hot, sweet, strong], [Rubric("Hotter", name="hot")]):
        assert rescore(old, judges, model).pass_rate == 1.0
        counts.append(len(model.asked))

    assert counts == [6, 9, 9, 12, 15]


def test_another_model_judges_afresh():
    first, second = (judge_model(lambda text, ok=ok: {"reason": "r", "passed": ok}) for ok in (True, False))
    second.name = "stricter"
    old = run(agent_that(), [Rubric("Hot")], runner={"judge_model": first})

    assert statuses(rescore(old, [Rubric("Hot")], second)) == ["failed"]


def test_an_edited_python_judge_is_asked_again_even_if_only_its_data_changed():
    wanted = ["coffee"]

    def mentions(ctx):
        return wanted[0] in ctx.outputs.reply

    old = run(agent_that("tea"), [mentions])
    assert statuses(rescore(old, [mentions])) == ["failed"]
    wanted[0] = "tea"

    assert statuses(rescore(old, [mentions])) == ["passed"]


def test_rescoring_cannot_make_a_crash_pass():
    assert statuses(rescore(run(lambda task: 1 / 0, [Contains("x")]), [always])) == ["error"]


def prefers_strong(text):
    side = text[: text.index("strong")].rpartition('what="')[2][0]
    return {"reason": "r", "better": side}


def pairwise(answer, new_agent=None, **config):
    dataset = cases("a", "b")
    old = run(agent_that("weak"), [always], dataset=dataset)
    new = run(new_agent or agent_that("strong"), [always], dataset=dataset, **config)
    model = judge_model(answer)
    runner = se.Runner(se.Config(), judge_model=model)
    return runner.pairwise_sync(old, new), model, runner


def test_pairwise_is_blind_asks_in_both_orders_and_pays_once():
    result, model, runner = pairwise(prefers_strong, thresholds={"pairwise": {"min_win_rate": 1}})

    assert (result.wins, result.win_rate, result.gate.exit_code, result.candidate.gate.exit_code) == (2, 1.0, 0, 2)
    assert sorted(text.index("strong") < text.index("weak") for text in model.asked) == [False, False, True, True]
    assert not any(word in text for text in model.asked for word in ("baseline", "candidate", result.candidate.id))
    assert (runner.pairwise_sync(result.baseline, result.candidate).wins, len(model.asked)) == (2, 4)


def test_a_judge_that_always_picks_the_first_gives_ties():
    result, *_ = pairwise(lambda text: {"reason": "r", "better": "A"}, thresholds={"pairwise": {"min_win_rate": 0.5}})

    assert (result.ties, result.win_rate, result.gate.exit_code) == (2, 0.0, 1)


def test_an_unreadable_answer_is_not_a_tie():
    result, *_ = pairwise(lambda text: {"reason": "hm"})

    assert (result.errors, result.win_rate, result.gate.exit_code) == (2, None, 2)


def test_an_agent_that_did_not_finish_loses_unasked():
    def gives_up(task):
        raise backends.AgentFailed("out of turns")

    result, model, _ = pairwise(prefers_strong, gives_up)

    assert (result.losses, model.asked) == (2, [])


def test_the_pairwise_judge_of_an_eval_yaml():
    write("cases/a/input.yaml", "prompt: Brew")
    write(
        "eval.yaml",
        "dataset: {path: cases}\n"
        "judges: [{name: ok, check: return True}, {name: pairwise, prompt: 'Darker {{ outputs }}'}]",
    )
    model = judge_model(prefers_strong)
    runners = [se.Runner("eval.yaml", backend=agent_that(reply), judge_model=model) for reply in ("strong", "weak")]

    result = runners[0].pairwise_sync(*(each.run_sync() for each in runners))

    assert (result.losses, "Darker (see above)" in model.asked[0]) == (1, True)
