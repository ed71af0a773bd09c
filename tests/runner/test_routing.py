"""The table of expected against fired, and a folder of skills."""

import shutil
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events
from skilleval.judges import SkillUsed
from tests.support import agent_that, always, cases, make_skill, run, statuses, trial, write

pytestmark = pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")

SUITE = [
    se.Case("tea", "tea", judges=[SkillUsed("tea"), SkillUsed("coffee", absent=True)]),
    se.Case("mocha", "cocoa kitchen:coffee", judges=[SkillUsed("coffee"), SkillUsed("cocoa", absent=True)]),
    se.Case("latte", "none", judges=[SkillUsed("coffee")]),
    se.Case("water", "none", judges=[SkillUsed("tea", absent=True)]),
    se.Case("mute", "silent", judges=[SkillUsed("tea")]),
]
TABLE = {
    "tea": {"tea": 1, "(unknown)": 1},
    "coffee": {"cocoa + coffee": 1, "(none)": 1},
    "not tea": {"(none)": 1},
}


def loads_what_it_is_told(task):
    for word in task.prompt.split():
        if word != "silent":
            task.emit(events.Message("No skill fits.") if word == "none" else events.SkillLoaded(word))
    return "Done."


@pytest.fixture
def skills():
    return [make_skill(f"skills/{name}") for name in ("tea", "coffee", "cocoa")]


def test_one_run_answers_for_every_skill(skills):
    done = run(loads_what_it_is_told, dataset=SUITE, other_skills=skills)
    rescored = se.Runner(se.Config(dataset=SUITE)).rescore_sync(done)

    assert statuses(done) == ["passed", "failed", "failed", "passed", "error"]
    assert done.routing.table == se.Run.load(done.path).routing.table == rescored.routing.table == TABLE
    assert isinstance(done.routing, se.results.Routing) and done.routing.installed == ("cocoa", "coffee", "tea")
    assert [row["result"] for row in done.routing.to_records()] == ["right", "wrong", "wrong", "right", "unknown"]
    assert done.routing.to_records()[1] == {
        "case_id": "mocha",
        "trial": 1,
        "expected": ["coffee"],
        "forbidden": ["cocoa"],
        "fired": ["cocoa", "coffee"],
        "is_complete": True,
        "result": "wrong",
    }
    for view in (str(done.routing), done.routing._repr_html_(), done.report("run.html").read_text("utf-8")):
        assert "Right in 2 of 4 trials. Not known in 1 trial." in view
        assert "cocoa + coffee" in view and "No case expects: cocoa" in view


def test_should_trigger_is_expected_of_the_skill_under_test(skills):
    dataset = [
        se.Case("stolen", "coffee", should_trigger=True),
        se.Case("quiet", "coffee", should_trigger=False),
        se.Case("free", "cocoa", judges=[always]),
    ]
    done = run(loads_what_it_is_told, dataset=dataset, skill=skills[0], other_skills=skills[1:])

    assert done.routing.table == {"tea": {"coffee": 1}, "not tea": {"coffee": 1}, "(any)": {"cocoa": 1}}
    assert "Skills expected and fired" in done.report("run.html").read_text("utf-8")


def test_a_skipped_check_expects_nothing(skills):
    judges = [SkillUsed("tea", when=lambda ctx: False), always]

    assert run(agent_that(), judges, other_skills=skills).routing.table == {"(any)": {"(unknown)": 1}}


def test_an_agents_name_for_a_skill_stays_text(skills):
    agent = agent_that(emits=[events.SkillLoaded("<img src=x onerror=alert(1)>")])
    done = run(agent, [SkillUsed("tea")], other_skills=skills)

    for view in (done.routing._repr_html_(), done.report("run.html").read_text("utf-8")):
        assert "&lt;img src=x" in view and "<img src=x" not in view


def test_a_run_of_the_first_release_has_a_table_too():
    stored = shutil.copytree(Path(__file__).parents[1] / "release/stored/0.1.0", "stored")
    runs = [se.Run.load(path) for path in Path(stored).rglob("run.json") if path.with_name("suite.json").exists()]
    triggered = [(done, trial) for done in runs for trial in done.trials if trial.triggered]

    assert triggered
    for done, stored_trial in triggered:
        row = done.routing.to_records()[done.trials.index(stored_trial)]
        assert row["fired"] == [done.info.skill.name]


def lists_skills(task):
    return " ".join(sorted(path.parent.name for path in task.workspace.rglob("SKILL.md")))


@pytest.mark.parametrize("skill", [None, "skills/tea"])
def test_a_folder_installs_every_skill_in_it_without_their_evals(skills, skill):
    make_skill("skills/cold/lemonade")
    make_skill("skills/cocoa/evals/fixtures/decoy")
    make_skill("skills/node_modules/dependency")
    Path("skills/cold/again").symlink_to("..")

    done = trial(lists_skills, [always], skill=skill, other_skills="skills")

    assert done.outputs.reply == "cocoa coffee lemonade tea"


def test_two_skills_of_one_name_are_refused_unless_they_are_copies(skills):
    copy = shutil.copytree(skills[0], "skills/more/tea")
    assert trial(lists_skills, [always], other_skills="skills").status == "passed"

    write(Path(copy, "pots.md"), "Use clay.")
    with pytest.raises(se.ConfigError, match='are both called "tea"'):
        run(pytest.fail, [always], other_skills="skills")


def test_a_folder_without_skills_is_refused():
    write("docs/skills/README.md", "Nothing yet.")

    with pytest.raises(se.ConfigError, match=r"has no SKILL\.md"):
        run(pytest.fail, [always], dataset=cases("cup"), other_skills="docs/skills")
