"""A judge that returns a dict, and what is recorded without being scored."""

import enum
import pickle
import random
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends, events, export, judges
from tests.support import agent_that, always, cases, follows_skill, make_skill, run, statuses, trial

pytestmark = pytest.mark.slow


def quality(ctx):
    reply = ctx.outputs.reply
    if "raise" in reply:
        raise ValueError("broken")
    if reply in ("early", "zero"):
        return (False if reply == "early" else 0), "There is nothing to judge"
    return {"polite": ("please" in reply, "Looked for please"), "depth": se.Score(4, score_range=(0, 8))}


def says(**replies):
    """An agent with a reply for each case."""

    def agent(task):
        reply = replies[task.prompt.removeprefix("Brew ")]
        if reply == "crash":
            raise backends.AgentFailed("gave up")
        return reply

    return agent


def run_of(judge, *replies, others=(), **config):
    by_case = {f"c{number}": reply for number, reply in enumerate(replies)}
    return run(says(**by_case), [judge, *others], dataset=cases(*by_case), **config)


def test_each_key_is_a_score():
    result = run_of(quality, "please", "no")
    assert [(trial.status, trial.score) for trial in result.trials] == [("passed", 0.75), ("failed", 0.25)]
    assert result.trials[1].reasons == ("quality.polite: Looked for please",)
    assert {name: str(tally) for name, tally in se.Run.load(result.path).judges.items()} == {
        "quality.polite": "1/2 (50%)",
        "quality.depth": "mean 4 over 2 trials",
    }
    assert [row["judge.quality.polite"] for row in result.to_records()] == [True, False]


@pytest.mark.parametrize("seed", range(4))
def test_a_dict_scores_as_separate_judges_would(seed):
    rng = random.Random(seed)
    choices = [True, True, False, 0.25, se.Score(None), se.Score(error="unsure"), se.Score(3, score_range=(1, 5))]
    table = {f"c{number}": {key: rng.choice(choices) for key in "abc"} for number in range(6)}
    agent = says(**{case_id: rng.choice(["ok", "ok", "ok", "crash"]) for case_id in table})
    # A crash takes its scale from the judge, which separate judges have to declare.
    table = {case_id: row | {"c": rng.random()} for case_id, row in table.items()}
    thresholds = {"j.c": {"min_mean": 0.3}, "j.a": {"max_error_rate": 0.5}}

    def judge_for(key):
        return se.judge(name=f"j.{key}", weight=2)(lambda ctx: table[ctx.case.id][key])

    one = se.judge(name="j", weight=2)(lambda ctx: table[ctx.case.id])
    joined, apart = (
        run(agent, [*own, always], dataset=cases(*table), thresholds=thresholds)
        for own in ([one], map(judge_for, "abc"))
    )
    assert [(t.status, t.score) for t in joined.trials] == [(t.status, t.score) for t in apart.trials]
    assert joined.judges["j.c"] == apart.judges["j.c"]
    assert joined.gate == apart.gate


@pytest.mark.parametrize(
    ("replies", "thresholds", "code", "words"),
    [
        (["please", "no"], {"quality.polite": {"min_pass_rate": 0.5}}, 0, ""),
        (["please", "no"], {"quality.polite": {"min_pass_rate": 0.6}}, 1, "below"),
        (["please", "crash"], {"quality.polite": {"min_pass_rate": 0.6}}, 1, "over 2 trials"),
        (["please", "crash"], {"quality.depth": {"min_mean": 3}}, 1, "mean is 2"),
        (["please", "early"], {"quality.polite": {"min_pass_rate": 0.6}}, 1, "0.5 over 2 trials"),
        (["please", "early"], {"quality.depth": {"min_mean": 3}}, 1, "mean is 2"),
        (["please", "zero"], {"quality.depth": {"min_mean": 3}}, 1, "mean is 2"),
        (["please"], {"quality.polit": {"min_pass_rate": 0}}, 2, 'Did you mean "quality.polite"'),
        (["please"], {"quality.polit": {"max_error_rate": 1}}, 2, "no judge has that name"),
        (["please"], {"quality": {"min_pass_rate": 0}}, 2, "Name one of its scores"),
        (["please", "raise"], {"quality.polite": {"min_pass_rate": 1}}, 2, "broken"),
        (["please", "raise"], {"quality": {"max_error_rate": 0.5}}, 0, ""),
        (["please", "raise"], {"quality": {"max_error_rate": 0.4}}, 2, "error rate is 0.5"),
        (["please", "raise"], {"quality.polite": {"max_error_rate": 1}}, 2, "broken"),
        (["please", "raise"], {f"quality.{key}": {"max_error_rate": 0.5} for key in ("polite", "depth")}, 0, ""),
    ],
)
def test_thresholds(replies, thresholds, code, words):
    gate = run_of(quality, *replies, thresholds=thresholds).gate
    assert gate.exit_code == code
    assert words in str(gate)


@pytest.mark.parametrize("name", ["qualty.polite", "contains.polite"])
def test_a_threshold_that_no_judge_can_meet_warns_at_once(name):
    with pytest.warns(se.SkillEvalWarning, match="no such judge"):
        result = run_of(quality, "please", others=[judges.Contains("p")], thresholds={name: {"min_mean": 0}})
    assert result.gate.exit_code == 2


def test_rewards():
    formula = {"formula": "0.8 * quality.polite + 0.2 * quality.depth"}
    assert run_of(quality, "please", reward=formula).trials[0].score == pytest.approx(0.9)
    misspelt = run_of(
        quality, "please", reward={"formula": "weighted", "weights": {"quality.dept": 1, "quality.polite": 1}}
    )
    assert misspelt.gate.exit_code == 2
    assert 'Did you mean "quality.depth"' in str(misspelt.gate)
    assert misspelt.gate.reasons[0] in se.compare(misspelt, misspelt).gate.reasons
    for wrong in ("qualty.depth", "quality.__class__", "(1).real", "min.x(1)"):
        with pytest.raises(se.ConfigError):
            run_of(quality, "please", reward={"formula": wrong})


@pytest.mark.parametrize("reply", ["early", "zero"])
@pytest.mark.parametrize("reward", [None, {"judge": "quality.depth"}, {"formula": "quality.depth", "gate": False}])
def test_a_judge_that_gives_up_early_stays_in_the_reward_and_the_comparison(reply, reward):
    old, new = (run_of(quality, "please", last, reward=reward) for last in ("please", reply))

    assert new.trials[1].score == 0
    changes = {change.name: change.candidate for change in se.compare(old, new).judges}
    assert changes == {"quality.polite": 0.5, "quality.depth": 0.25}


def test_a_result_that_is_only_recorded_does_not_lift_a_rate():
    def polite(ctx):
        return se.Score(ctx.outputs.reply == "please", scored=ctx.outputs.reply != "please")

    thresholds = {"polite": {"min_pass_rate": 0.5}}
    result = run_of(polite, "please", "please", "no", others=[always], thresholds=thresholds)

    assert (str(result.judges["polite"]), result.gate.exit_code) == ("0/1 (0%)", 1)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({}, "empty dict"),
        ({1: True}, "key 1"),
        ({"a\nb": True}, "one line"),
        (dict.fromkeys(map(str, range(501)), True), "the most is 500"),
        ({"taken": True}, '"j.taken" is used twice'),
        ("fail", "weight=0"),
    ],
)
def test_an_unusable_result_is_the_judges_error(result, words):
    judged = trial(agent_that(), [se.judge(name="j")(lambda ctx: result), se.judge(name="j.taken")(always)])
    assert (judged.status, judged.scores["j.taken"].value) == ("error", True)
    assert words in judged.scores["j"].error


def test_a_bad_value_is_an_error_for_its_key_alone():
    result = {"fine": 2, "off": 9, "none": None, "nested": {"a": 1}, "words": se.Score(120, scored=False)}
    result["tone"] = se.Score(label="dry")
    judged = trial(agent_that(), [se.judge(name="j", score_range=(1, 5))(lambda ctx: result)])
    assert [name for name, score in judged.scores.items() if score.error] == ["j.off", "j.none", "j.nested"]
    assert (judged.status, judged.scores["j.words"].value, judged.scores["j.tone"].label) == ("error", 120, "dry")


def test_a_secret_in_a_key_or_a_label_is_not_stored(monkeypatch):
    secret = "sk-0123456789abcdefghij"
    monkeypatch.setenv("TEA_API_KEY", secret)
    result = run(
        agent_that(), [lambda ctx: {secret: True, "label": se.Score(label=secret)}], env={"TEA_API_KEY": "$TEA_API_KEY"}
    )
    assert statuses(result) == ["passed"]
    assert not any(secret in file.read_text() for file in result.path.rglob("*.json"))


def test_a_comparison_goes_by_each_name_and_its_judge():
    def varies(ctx):
        return {"short": len(ctx.outputs.reply) < 7} | ({"extra": True} if ctx.outputs.reply == "no" else {})

    old, new = (run_of(quality, *replies, others=[varies]) for replies in (["please"] * 2, ["no", "crash"]))
    comparison = se.compare(old, new)
    changes = {change.name: (change.baseline, change.candidate) for change in comparison.judges}
    assert changes == {"quality.polite": (1, 0), "quality.depth": (0.5, 0.25), "varies.short": (1, 0.5)}
    assert any("varies.extra" in note for note in comparison.notes)

    edited = run_of(se.judge(version=2)(quality), "no", "no", others=[varies])
    comparison = se.compare(old, edited)
    assert [change.name for change in comparison.judges] == ["varies.short"]
    assert "fails judges that have changed: quality" in str(comparison.gate)


def has_table(ctx):
    return "table" in ctx.outputs.reply


def is_right(ctx):
    return "right" in ctx.outputs.reply


def memo(ctx):
    return {word: word in ctx.outputs.reply for word in ("dear", "thanks")}


def as_key(ctx):
    return {"words": se.Score(len(ctx.outputs.reply), scored=False)} | (
        {"totals": is_right(ctx)} if has_table(ctx) else {}
    )


def as_other_key(ctx):
    return {"totals": is_right(ctx)} if has_table(ctx) else {"no_table": True}


def as_rating(ctx):
    return se.Score(1 + 4 * is_right(ctx), score_range=(1, 5)) if has_table(ctx) else se.Score(None, "No table")


def versions(judge, *replies):
    """A run of twelve cases for each reply. The agent is the same in all."""
    runs = []
    for reply in replies:
        skill = se.Skill.from_files({"SKILL.md": f"---\nname: memo\ndescription: Writes memos.\n---\n{reply}"})
        runs.append(run(lambda task: task.skill.body, [judge, memo], skill=skill, dataset=cases(*"abcdefghijkl")))
    return runs


@pytest.mark.parametrize("judge", [as_key, as_other_key, as_rating, se.judge(when=has_table)(is_right)])
def test_skipping_a_failed_check_is_no_gain(judge, tmp_path):
    old, new, fixed = versions(judge, "dear thanks table", "dear thanks", "dear thanks table right")
    comparison = se.compare(old, new)
    assert comparison.gate.exit_code == 2 and "the candidate skips" in comparison.gate.reasons[0]
    assert "give a result in every trial" in comparison.advice and not comparison.no_worse_than(0.5)

    history = se.History(tmp_path / "history")
    history.add(old)
    assert "only by skipping" in history.add(new).decision and history.current_best == "v0"
    assert se.compare(old, fixed).advice == "Ship it: it scores 33 points better than the baseline."
    assert history.add(fixed).version == history.current_best


def test_a_skipped_check_neither_hides_a_loss_nor_blocks_a_real_gain():
    heavy = se.judge(when=has_table, weight=2, name="totals")(is_right)
    old, worse, weak = versions(heavy, "dear thanks table", "dear", "table")
    hidden = se.compare(old, worse)
    assert (hidden.delta, hidden.gate.exit_code) == (0, 2)
    gain = se.compare(weak, worse)
    assert gain.gate.passed and gain.advice.endswith("though part of the gain is from skipping totals.")


def test_a_dict_in_the_place_of_an_early_failure_is_a_gain():
    old, new = (run_of(quality, *[reply] * 12) for reply in ("early", "please"))
    assert se.compare(old, new).advice == "Ship it: it scores 75 points better than the baseline."


def test_a_history_keeps_named_scores(tmp_path):
    history = se.History(tmp_path / "history")
    for replies in (["no"] * 6, ["please"] * 6):
        history.add(run_of(quality, *replies, others=[tone]))
    comparison = se.History(tmp_path / "history").compare("v0", "v1")
    assert (comparison.verdict, comparison.judges[0].name, comparison.judges[0].delta) == (
        "better",
        "quality.polite",
        1,
    )
    assert comparison.candidate.judges["tone"].labels == {"<b>warm": 6}
    assert "quality.polite" in history.report(tmp_path / "history.html").read_text()


def test_retrying_errors_asks_the_whole_judge_again():
    calls = []

    def flaky(ctx):
        calls.append(1)
        return {"old": True, "b": se.Score(error="unsure")} if len(calls) == 1 else {"b": True}

    runner = se.Runner(se.Config(dataset=cases("cup"), judges=[flaky, quality]), backend=agent_that("please"))
    assert statuses(runner.run_sync(run_id="r")) == ["error"]
    (again,) = runner.run_sync(run_id="r", retry_errors=True).trials
    assert (again.status, list(again.scores)) == ("passed", ["flaky.b", "quality.polite", "quality.depth"])


class Tone(enum.Enum):
    DRY = "dry"


def _raises(ctx):
    raise ValueError("broken")


@pytest.mark.parametrize(
    "function", [lambda ctx: False, lambda ctx: 57, lambda ctx: Tone.DRY, lambda ctx: {"a": False, "b": "x"}, _raises]
)
def test_weight_0_moves_nothing(function):
    recorder = se.judge(name="recorder", weight=0)(function)
    plain, recorded = (run_of(quality, "please", "crash", "no", others=own) for own in ([], [recorder]))
    assert [(t.status, t.score, t.reasons, t.checks) for t in recorded.trials] == [
        (t.status, t.score, t.reasons, t.checks) for t in plain.trials
    ]
    assert recorded.gate == plain.gate
    assert any(name.startswith("recorder") for name in recorded.judges)
    assert se.compare(plain, recorded).gate == se.compare(plain, plain).gate
    assert run_of(quality, "please", others=[recorder], reward={"formula": "weighted"}).trials[0].score == 0.75
    assert run_of(quality, "please", others=[recorder]).gate.passed


@se.judge(weight=0)
def words(ctx):
    return len(ctx.outputs.reply.split())


@se.judge(weight=0)
def tone(ctx):
    return ("<b>warm" if "please" in ctx.outputs.reply else "dry"), "By one word"


def test_counts_and_labels_are_summarised_and_exported(tmp_path):
    result = se.Run.load(
        run_of(always, "tea please", "please give me tea", "no more tea", "crash", others=[words, tone]).path
    )
    assert (result.judges["words"].mean, result.judges["tone"].labels) == (3, {"<b>warm": 2, "dry": 1})
    assert "<b>warm (2), dry (1), not scored" in str(result)
    assert "words is not scored. The baseline has mean 3 over 3" in " ".join(se.compare(result, result).notes)
    assert result.to_dict()["judges"]["tone"]["labels"] == {"<b>warm": 2, "dry": 1}
    assert "words: 2 (not scored)" in str(result.trials[0])
    assert "error (not scored)" in str(trial(agent_that(), [always, se.judge(weight=0)(_raises)]))
    assert '2,"<b>warm"' in export.csv(result, tmp_path / "run.csv").read_text()
    page = result.report(tmp_path / "run.html").read_text()
    assert "&lt;b&gt;warm" in page
    assert "<b>warm" not in page
    assert pickle.loads(pickle.dumps(se.judge(name="other")(words))) == se.judge(name="other")(words)


def test_a_case_that_is_only_recorded_is_no_pass():
    with pytest.warns(se.SkillEvalWarning, match="Nothing judges"):
        result = run(agent_that(), [words])
    assert (statuses(result), result.gate.exit_code) == (["error"], 2)
    assert trial(agent_that(), [lambda ctx: {"n": se.Score(True, scored=False)}]).status == "error"


def test_weight_0_leaves_trigger_cases_and_references_alone():
    dataset = [*cases("cup", should_trigger=True), *cases("pot", judges=[always])]
    config = se.Config(skill=make_skill(), dataset=dataset, judges=[words])
    comparison = se.Runner(config, backend=follows_skill).compare_sync(trials=1)
    assert [trial.case_id for trial in comparison.baseline.trials] == ["pot"]
    assert comparison.left_out == {"cup": "trigger only"}
    with pytest.raises(se.UnavailableError, match="no judge model"):
        run(agent_that(emits=[events.Message("Tea")]), [words], dataset=cases("cup", reference="Tea"))


def test_what_is_only_recorded_cannot_set_a_bar():
    for config in ({"thresholds": {"words": {"min_mean": 1}}}, {"reward": {"judge": "words"}}):
        with pytest.raises(se.ConfigError, match="only recorded"):
            run(agent_that(), [always, words], **config)
    counts = se.judge(name="j")(lambda ctx: {"ok": False, "n": se.Score(5, scored=False)})
    assert run(agent_that(), [counts], thresholds={"j.n": {"min_mean": 1}}).gate.exit_code == 2


def test_a_built_in_check_of_weight_0_still_fails_a_trial():
    guard = judges.Contains("milk", weight=0)
    assert trial(agent_that(), [always, guard]).status == "failed"
    assert trial(agent_that(), [always, lambda ctx: se.Score(False, weight=0)]).status == "failed"
    assert trial(agent_that(), [always, lambda ctx: {"guard": se.Score(False, weight=0)}]).status == "failed"
    assert trial(agent_that(), [always, se.judge(weight=0)(guard)]).status == "passed"


def test_a_built_in_judge_can_only_record_also_after_saving():
    recorders = [judges.Contains("milk", scored=False), judges.ToolCalled("Pour", scored=False)]
    se.Dataset(cases("cup", judges=recorders)).save("cases.yaml")
    assert Path("cases.yaml").read_text().count(" scored: false") == 2

    judged = trial(agent_that(emits=[events.Message("Tea")]), [always], dataset=se.Dataset.load("cases.yaml"))

    assert (judged.status, judged.score, judged.scores["contains"].value) == ("passed", 1, False)
    with pytest.raises(se.ConfigError, match="scored: must be True or False"):
        judges.Contains("milk", scored="no")


@pytest.mark.parametrize("result", [se.Score(False, scored=False), se.Score(label="no"), se.Score("no", scored=False)])
def test_one_result_is_only_recorded_alone_and_in_a_dict(result):
    judged = trial(agent_that(), [always, lambda ctx: result, lambda ctx: {"ok": True, "seen": result}])
    assert (judged.status, judged.score) == ("passed", 1)
    assert [score.scored for score in judged.scores.values()] == [True, False, True, False]


@pytest.mark.parametrize("text", ["", "missing title", Tone.DRY, ("no", "It has no title"), se.Score("failed")])
def test_text_in_the_place_of_a_check_is_not_taken_for_a_label(text):
    def check(ctx):
        return {"ok": True, "has_title": text}

    assert "Score(label=)" in trial(agent_that(), [check]).error
    assert trial(agent_that(), [always, se.judge(weight=0)(check)]).scores["check.has_title"].label is not None
