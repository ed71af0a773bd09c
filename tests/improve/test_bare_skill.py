"""From a bare SKILL.md to a suite that runs from its folder."""

import pytest

import skilleval as se
from skilleval import events, improve
from skilleval.judges import FileExists
from tests.improve.scripted import model
from tests.improve.test_analyze import answer, judge
from tests.improve.test_generate import as_asked, case, one_seed
from tests.support import agent_that, cases, make_skill, statuses, write

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::skilleval.SkillEvalWarning")]

ANALYSIS = answer(judge("has_cup", "file_exists", "**/*.txt"), outputs=())


@pytest.fixture(autouse=True)
def skill():
    return make_skill()


def accept(generation):
    write(generation.path, generation.path.read_bytes().replace(b"cases: []\ndrafts:", b"cases:"))


def agent(task):
    assert not list(task.workspace.rglob("cases*.yaml"))
    task.emit(events.SkillLoaded("tea"))
    write(task.workspace / "cup.txt", "3 min")
    return "Done."


@pytest.mark.parametrize("place", [None, "eval/eval.yaml"])
def test_accepted_drafts_run_with_the_proposed_judges(skill, place):
    improve.analyze_sync(skill, model=model(ANALYSIS)).save(place)
    suite = place or skill
    first = improve.generate_sync(suite, model=model(as_asked()), count=2)
    assert (len(se.Config.load(suite).dataset), se.Config.load(suite).dataset.drafts) == (0, first.cases)

    accept(first)
    accept(improve.generate_sync(suite, model=model(as_asked()), count=1))
    improve.generate_sync(suite, model=model(as_asked()), count=1)
    done = se.Runner(suite, backend=agent).run_sync()

    assert statuses(done) == ["passed"] * 3 and done.gate.exit_code == 0
    assert list(done.judges) == ["has_cup", "contains"]
    assert [len(config.dataset) for config in se.discover()] == [3]


@pytest.mark.parametrize(
    ("text", "fault"),
    [("cases: []", "not a file of drafts"), ("skilleval: 1\ncases: [{id: a, promt: b}]", "unknown key")],
)
def test_a_broken_file_of_drafts_is_named(skill, text, fault):
    improve.analyze_sync(skill, model=model(ANALYSIS)).save()
    write(skill / "evals/drafts/mine.yaml", text)

    with pytest.raises(se.ConfigError, match=rf"mine\.yaml.*{fault}"):
        se.Config.load(skill)


@pytest.mark.parametrize(
    ("glob", "path", "exists"),
    [
        ("**/*.xlsx", "sales.xlsx", True),
        ("**/*.xlsx", "out/q1/sales.xlsx", True),
        ("*.xlsx", "out/sales.xlsx", False),
        ("out/**/*.csv", "out/sales.csv", True),
        ("out", "out/sales.csv", True),
        ("out/sales.csv", "out/sales.csv", True),
        ("out/*.csv", "out/sales.txt", False),
    ],
)
def test_a_proposed_glob_means_what_it_does_in_file_exists(skill, glob, path, exists):
    proposed = improve.analyze_sync(skill, model=model(answer(judge("made", "file_exists", glob), outputs=()))).config
    config = proposed.evolve(dataset=cases("cup", judges=[FileExists(glob)]))

    (trial,) = se.Runner(config, backend=agent_that(files={path: "a,b"})).run_sync().trials

    assert [score.value for score in trial.scores.values()] == [exists, exists]


def test_a_fact_from_the_prompt_may_be_checked_but_text_is_no_workbook():
    written = [
        case("notes", "Write release notes: crashes fell 18%.", contains=["18%"], expectations=["It has a title."]),
        case("echo", "Say that crashes fell 18%.", contains=["18%"]),
        case("book", files=[{"path": "Sales.XLSX", "content": "a,b\n1,2\n"}]),
    ]

    result = improve.generate_sync(one_seed(), model=model({"cases": written}))

    assert [kept.id for kept in result.cases] == ["notes"]
    assert [finding.code for finding in result.findings] == ["answer-in-prompt"]
    assert "holds the answer" in result.rejected[0] and "Sales.XLSX is plain text" in result.rejected[1]
