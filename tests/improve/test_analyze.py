import shutil
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events, improve
from tests.improve.scripted import model
from tests.record.schemas import checked
from tests.support import judge_model, make_skill, write

pytestmark = pytest.mark.filterwarnings("error::skilleval.SkillEvalWarning")


def judge(name, kind, value="", threshold=0.9):
    return {"name": name, "description": "Why.", "kind": kind, "value": value, "threshold": threshold}


def answer(*judges, outputs=("output",), **more):
    outputs = [{"path": each, "schema": "The recipe."} for each in outputs]
    return {"summary": "Tea must be timed.", "outputs": outputs, "judges": list(judges)} | more


TRICKY = '"); import os #'
USUAL = answer(
    judge("Has a cup", "file_exists", "output/*.txt", 1),
    judge("signed", "contains", TRICKY),
    judge("timed", "rubric", "Fills in {{ minutes }} and {% this %}."),
    judge("clear", "rating", "5 is clear.", 4),
)


@pytest.fixture(autouse=True)
def skill():
    return make_skill()


@pytest.mark.parametrize("path", [None, "eval.yaml", "skills/eval.yaml", "skills/tea/eval.yaml", "eval/tea/mine.yml"])
def test_the_config_is_saved_anywhere_and_loads_back_after_a_move(skill, path, tmp_path_factory):
    result = improve.analyze_sync(skill / "SKILL.md", model=model(USUAL))
    assert list(Path().rglob("*.y*ml")) == []
    assert [row["judge"] for row in checked(result)["judges"]] == ["has_a_cup", "signed", "timed", "clear"]

    saved = result.save(path)
    moved = shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project")
    loaded = se.Config.load(moved / saved.relative_to(Path.cwd()))

    assert (loaded.load_skill().path, loaded.blockers, loaded.resolve_skill()) == (moved / skill, (), "tea")
    for name in ("name", "arguments", "outputs", "thresholds"):
        assert getattr(loaded, name) == getattr(result.config, name)
    assert [each.name for each in loaded.judges] == ["has_a_cup", "signed", "timed", "clear"]
    assert (loaded.thresholds["clear"].min_mean, loaded.thresholds["trials"].min_pass_rate) == (4, 0.8)
    with pytest.raises(se.ConfigError, match="never overwritten"):
        result.save(path)


def test_its_judges_tell_good_work_from_bad_and_the_models_words_stay_data(skill):
    analyst = model(USUAL)
    write(skill / ".env", "KEY=private")
    write(skill / "pots.md", "Use clay.")
    result = improve.analyze_sync(skill, model=analyst, prompt="Mind the timing.")
    grader = judge_model(lambda text: {"reason": "Fine.", "passed": True, "score": 5})

    async def agent(task):
        task.emit(events.Message("Hm."))
        if task.case_id == "good":
            write(task.workspace / "output/cup.txt", TRICKY)
        return "Done."

    negative = se.Case("other", "Coffee?", should_trigger=False, annotations={"category": "negative"})
    config = result.config.evolve(arguments=None, dataset=[se.Case("good", "Tea"), se.Case("bad", "Tea"), negative])
    run = se.Runner(config, backend=agent, judge_model=grader).run_sync()

    assert [[score.value for score in trial.scores.values()] for trial in run.trials] == [
        [True, True, True, 5],
        [False, False, True, 5],
        [True, None, None, None, None],
    ]
    assert run.gate.exit_code == 1
    assert "Steep for 3 min." in analyst.asked[0] and "Mind the timing." in analyst.asked[0]
    assert "Use clay." in analyst.asked[0] and "private" not in analyst.asked[0]
    assert all(TRICKY not in getattr(each, "code", "") for each in config.judges)
    assert "Tea must be timed." in str(result) and result.to_records()[3] == {
        "judge": "clear",
        "description": "Why.",
        "min_mean": 4,
    }


def test_docs_and_an_analysis_prompt_give_a_prompt_mode_config_with_seeds():
    write("docs/teas.md", "Sencha steeps for 2 min.")
    write("other.md", "Not asked for.")
    analyst = model(
        answer(judge("read", "consulted_docs"), outputs=[], seeds=[{"builtin": "docs/navigation", "count": 3}])
    )

    result = improve.analyze_sync(docs="docs", prompt=write("ask.txt", "Can it find things?"), model=analyst)

    for config in (result.config, se.Config.load(result.save())):
        assert (config.is_prompt_mode(), config.root, config.resources) == (True, Path.cwd(), (".",))
        assert config.generation["seeds"] == [{"category": "navigation", "builtin": "docs/navigation", "count": 3}]
    assert [each in analyst.asked[0] for each in ("Sencha", "Can it find", "Not asked")] == [True, True, False]
    with pytest.raises(se.ConfigError, match="another folder"):
        result.save("far/away/eval.yaml")


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (answer(), "one or more judges"),
        (answer(judge("a", "rubric", "x"), judge("A", "rubric", "y")), "name of its own"),
        (answer(judge("trigger", "rubric", "x")), "cannot be called"),
        (answer(judge("a", "rubric")), "needs a value"),
        (answer(judge("a", "check", "return True")), "check"),
        (answer(judge("a", "rubric", "x", 80)), "at most 1"),
        (answer(judge("a", "rubric", "x", 0)), "above 0"),
        (answer(judge("a", "file_exists", "cup.txt")), "in none of them"),
        (answer(judge("a", "rubric", "x"), outputs=["../up"]), "climbs out"),
        (answer(judge("a", "rubric", "x"), outputs=["out/*.md"]), "is a pattern"),
    ],
)
def test_an_answer_that_would_not_work_is_sent_back_once(skill, wrong, told):
    analyst = model(wrong)

    with pytest.raises(se.SkillEvalError, match=f"unusable twice: .*{told}"):
        improve.analyze_sync(skill, model=analyst)
    assert len(analyst.asked) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give either"),
        ({"skill": "skills/tea", "docs": "docs"}, "Give either"),
        ({"skill": "skills"}, "no SKILL.md"),
        ({"docs": "nowhere"}, "not in the project"),
        ({"docs": []}, "one or more"),
        ({"skill": "skills/tea", "prompt": Path("no.md")}, "does not exist"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(options, message):
    analyst = model(USUAL)

    with pytest.raises(se.ConfigError, match=message):
        improve.analyze_sync(model=analyst, **options)
    assert analyst.asked == []
