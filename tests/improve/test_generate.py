import json
import re
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events, export, improve, models
from skilleval.judges import Contains
from skilleval.testing import ScriptedModel
from tests.backends.conftest import agents_bin, claude, home  # noqa: F401
from tests.improve.scripted import model
from tests.record.schemas import checked
from tests.support import agent_that, make_skill, run, write


def case(id, prompt=None, **fields):
    usual = {"id": id, "prompt": f"Ask {id}" if prompt is None else prompt, "files": [], "contains": ["3 min"]}
    return usual | {"expectations": []} | fields


def as_asked(**fields):
    def answer(request):
        amount, kind = re.search(r'Write (\d+) test cases? .* kind "(.+?)"', request.turns[0].text).groups()
        first = request.turns[0].text.count(f"- Ask {kind}")
        return {"cases": [case(f"{kind} {first + n}", **fields) for n in range(int(amount))]}

    return answer


def one_seed(**fields):
    return se.Config(
        **{"skill": "skills/tea", "generation": {"seeds": [{"category": "x", "count": 10, "prompt": "Any"}]}} | fields
    )


@pytest.fixture(autouse=True)
def skill():
    return make_skill()


def test_a_bare_skill_gets_marked_drafts_that_run_once_pinned(skill):
    author = model(as_asked(files=[{"path": "in/menu.csv", "content": "茶,3\n"}]))

    result = improve.generate_sync(skill, model=author, count=4)

    assert [(each.id, each.should_trigger, each.tags, bool(each.judges)) for each in result.cases] == [
        ("main-0", True, ("model-written", "main"), True),
        ("main-1", True, ("model-written", "main"), True),
        ("edge-0", True, ("model-written", "edge"), True),
        ("negative-0", False, ("model-written", "negative"), False),
    ]
    assert "Steep for 3 min." in author.asked[0] and "edge-0" in str(result)
    assert checked(result)["cases"][0]["files"] == ["in/menu.csv"]
    assert (result.path, result.cost_usd) == ((skill / "evals/cases.yaml").absolute(), pytest.approx(0.03))
    assert (len(se.Dataset.load(skill)), se.Dataset.load(skill).drafts) == (0, result.cases)

    async def agent(task):
        task.emit(events.Message("No.") if "negative" in task.prompt else events.SkillLoaded("tea"))
        return (task.workspace / "in/menu.csv").read_text("utf-8").strip() + " min"

    write(result.path, result.path.read_bytes().replace(b"cases: []\ndrafts:", b"cases:"))
    assert str(se.Runner(skill, backend=agent).run_sync().tally) == "4/4 (100%)"


def test_no_file_is_ever_overwritten_and_earlier_drafts_are_not_repeated(skill):
    mine = write(skill / "evals/drafts/skilleval.schema.json", "mine")
    suite = write(
        skill / "evals/evals.json", json.dumps({"evals": [{"id": 1, "prompt": "Ask one", "expectations": ["Hot"]}]})
    )
    before = suite.read_bytes()
    author = model({"cases": [case("one"), case("two")]}, {"cases": [case("two"), case("two", "Another")]})

    first, second = (improve.generate_sync(one_seed(dataset=suite), model=author) for _ in range(2))

    assert [(each.path.name, each.cases[0].id) for each in (first, second)] == [
        ("cases.yaml", "two"),
        ("cases-2.yaml", "two-2"),
    ]
    assert (first.rejected[0], second.rejected[0]) == ("one: it repeats 1.", "two: it repeats two.")
    with pytest.raises(se.ConfigError, match="never overwritten"):
        improve.generate_sync(skill, model=author, path=suite)
    assert (mine.read_text(), suite.read_bytes(), len(author.asked)) == ("mine", before, 2)


def test_a_file_that_appears_meanwhile_is_kept_and_so_are_the_cases():
    def answer(request):
        write("new.yaml", "mine")
        return {"cases": [case("one")]}

    with pytest.warns(se.SkillEvalWarning, match="appeared meanwhile"):
        result = improve.generate_sync(one_seed(), model=model(answer), path="new.yaml")

    assert (Path("new.yaml").read_text(), se.Dataset.load("new-2.yaml").drafts) == ("mine", result.cases)


def test_unusable_cases_are_left_out_with_the_reason():
    def files(*paths):
        return [{"path": each, "content": "x"} for each in paths]

    written = [
        case("../Good one", "Mail jo.bloggs@gmail.com the time"),
        case("twin", "mail  JO.bloggs@gmail.com the time!"),
        case("leak", "Is it 3 min?"),
        case("blank", " "),
        case("unjudged", contains=[" "]),
        case("climbs", files=files("../x")),
        case("settings", files=files(".claude/settings.json")),
        case("clash", files=files("a", "a/b")),
    ]

    result = improve.generate_sync(one_seed(), model=model({"cases": written}))

    assert [each.id for each in result.cases] == ["good-one"]
    assert [each.code for each in result.findings] == ["personal-data"]
    reasons = [
        "repeats",
        'holds the answer "3 min".',
        "no prompt",
        "nothing would judge",
        "climbs out",
        "settings",
        "both",
        "fewer",
    ]
    assert all(words in each for words, each in zip(reasons, result.rejected, strict=True))


def test_what_was_paid_for_is_saved_when_the_model_fails(skill):
    author = model(as_asked(), "nonsense", "nonsense", se.UnavailableError("No credit"))

    with pytest.warns(se.SkillEvalWarning, match="No credit"):
        result = improve.generate_sync(skill, model=author, count=4)

    assert len(se.Dataset.load(skill).drafts) == 2
    assert "1 edge case: The model's answer was unusable" in result.rejected[0]


def test_seeds_in_an_eval_yaml_fill_its_template_and_name_real_docs():
    write("docs/teas.md", "Sencha steeps for 3 min.")
    write("eval/ask.md", "Ask about pots.")
    write("eval/cases/old/input.yaml", "tea: assam")
    config = write(
        "eval/eval.yaml",
        """
        execution: {prompt: "{{ input.prompt }} ({{ input.tea }})"}
        runner: {workspace_mode: repo}
        dataset: {path: cases}
        generation:
          strategy: synthetic
          context: {entry_point: teas.md}
          seeds:
            - {category: find, builtin: docs/navigation, count: 11}
            - {category: pots, prompt_file: ask.md, count: 1}
        """,
    )
    real, invented = (as_asked(input={"tea": "sencha"}, expected_files=[each]) for each in ("docs/teas.md", "no.md"))
    author = model(real, real, invented)

    result = improve.generate_sync(config, model=author)

    first = result.cases[0]
    assert (len(result.cases), first.input, first.should_trigger) == (11, {"tea": "sencha"}, None)
    assert first.annotations == {"category": "find", "written_by": "scripted", "expected_files": ["docs/teas.md"]}
    assert b"tea: sencha" in first.files["input.yaml"]
    assert all("Sencha steeps" in each and "entry_point: teas.md" in each for each in author.asked)
    assert "Ask about pots." in author.asked[2] and "do not exist: no.md" in result.rejected[0]


def test_a_skill_that_is_invoked_by_name_gets_no_negative_cases():
    result = improve.generate_sync(
        se.Config(skill="skills/tea", arguments="{prompt}"), model=model(as_asked()), count=4
    )

    assert [each.should_trigger for each in result.cases] == [None] * 4


def test_cases_come_from_runs_and_atif_files(skill):
    stored = run(agent_that("Boil it for an hour."), [Contains("3 min")])
    other = run(agent_that("From production."), [Contains("From")])
    trajectory = write("trajectory.json", json.dumps(export.atif(other.trials[0])))
    author = model(as_asked())

    result = improve.generate_sync(skill, model=author, traces=[trajectory, stored.path], count=1)

    assert [each.tags for each in result.cases] == [("model-written", "trace")]
    assert author.asked[0].index('lacks "3 min"') < author.asked[0].index("From production.")


@pytest.mark.parametrize(
    ("generation", "options", "message"),
    [
        ({"strategy": "syntetic"}, {}, 'Did you mean "synthetic"'),
        ({"strategy": "synthetic"}, {}, "give a list"),
        ({"strategy": "from-traces"}, {}, "traces: there are none"),
        ({"strategy": "skill", "seeds": [{}]}, {}, "only the synthetic"),
        ({"seeds": [{"category": "a", "count": 1, "builtin": "docs/navigate"}]}, {}, "docs/navigation"),
        ({"seeds": [{"category": "a", "cont": 1, "prompt": "x", "builtin": "y"}]}, {}, '(?s)mean "count".*exactly one'),
        ({"seeds": [{"category": "a", "count": 1, "prompt_file": "no.md"}]}, {}, "no.md: does not exist"),
        ({"seeds": [{}]}, {"count": 2}, "has its own"),
        ({}, {"count": 0}, "count: 0"),
        ({}, {"traces": 3}, "traces: 3"),
        ({}, {"path": "cases.csv"}, "must end in"),
        ({}, {"path": "skills/tea/SKILL.md/cases.yaml"}, "cannot be written"),
    ],
)
def test_bad_input_is_refused_before_anything_is_spent(generation, options, message):
    author = model(as_asked())

    with pytest.raises(se.ConfigError, match=message):
        improve.generate_sync(one_seed(generation=generation), model=author, **options)
    assert author.asked == []


def test_a_broken_suite_is_not_taken_for_a_bare_skill(skill):
    write(skill / "evals/evals.json", "{")

    with pytest.raises(se.ConfigError, match=r"evals\.json"):
        improve.generate_sync(skill, model=model(as_asked()))


def test_with_no_model_and_no_program_it_says_what_to_pass(skill, monkeypatch):
    monkeypatch.setenv("PATH", "")

    with pytest.raises(se.UnavailableError, match="model="):
        improve.generate_sync(skill)


def test_an_api_model_is_held_to_the_schema(skill):
    with ScriptedModel(json.dumps({"cases": [case("one")]})) as server:
        author = models.Anthropic("claude-haiku-4-5", base_url=server.url, api_key="dummy")
        result = improve.generate_sync(skill, model=author, count=1)

    assert "claude-haiku-4-5" in result.cases[0].annotations["written_by"]
    assert list(server.requests[-1].schema["properties"]) == ["cases"]


@pytest.mark.agents
def test_an_agent_program_can_do_the_writing(skill, claude):  # noqa: F811
    with ScriptedModel(f"Here:\n```json\n{json.dumps({'cases': [case('one')]})}\n```") as server:
        result = improve.generate_sync(skill, model=claude(server), count=1)

    assert [each.id for each in result.cases] == ["one"]
    assert "Steep for 3 min." in server.requests[0].text and "Write" not in server.requests[0].tools
