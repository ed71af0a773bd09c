import random
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import backends, events, improve
from skilleval.improve._mutants import breaks_of
from skilleval.improve._skill_text import front_fields, head_and_body, sections_of, with_description
from skilleval.judges import Contains, Golden
from tests.record.schemas import checked
from tests.support import make_skill, write

pytestmark = pytest.mark.slow

BODY = """\
# Tea

## Steeping

Steep for 3 min.

```sh
# not a heading
```

## Serving <b>

Add lemon."""
STEEP = se.Case("steep", "How long?", judges=[Contains("3 min")])
FIRES = se.Case("fires", "Some tea?", should_trigger=True)


async def reader(task):
    """Loads a skill that is about tea, and says all that is in it."""
    task.emit(events.Usage(cost_usd=0.01))
    task.emit(events.Message("Let me see."))
    if "tea" in task.skill.description:
        task.emit(events.SkillLoaded(task.skill.name))
    return task.skill.body + "".join(each.read_text() for each in sorted(task.skill.path.glob("*.txt")))


def runner(agent=reader, cases=(STEEP,), **options):
    return se.Runner(se.Config(skill="skills/tea", dataset=cases), backend=agent, **options)


def names(mutants):
    return [each.name for each in mutants]


@pytest.fixture(autouse=True)
def skill():
    return make_skill(body=BODY)


def test_it_tells_covered_parts_from_uncovered_ones(skill, capsys):
    write(skill / "pots.txt", "clay")
    write(skill / "cups.txt", "glass")
    golden = write(skill / "answers/pot.md", "unused")
    write(skill / "evals/notes.md", "private")
    pot = se.Case("pot", "Which pot?", judges=[Contains("clay")])
    left_out = se.Case("other", "Other", judges=[Golden(golden)])
    before = {each: each.read_bytes() for each in skill.rglob("*") if each.is_file()}
    started = []

    def on_event(event):
        if isinstance(event, events.TrialStarted):
            started.append(capsys.readouterr().err)

    suite = runner(cases=[STEEP, pot, FIRES, left_out], on_event=on_event)
    result = improve.sabotage_sync(suite, cases=["steep", "pot", "fires"])

    assert {each.name: each.cases for each in result.noticed} == {
        "empty body": ("steep",),
        "unrelated description": ("fires",),
        "without ## Steeping": ("steep",),
        "without pots.txt": ("pot",),
    }
    assert [(each.name, each.doubt) for each in result.unnoticed] == [
        ("without ## Serving <b>", None),
        ("without cups.txt", None),
    ]
    assert f"takes {len(started)} trials" in started[0]
    assert [mutant["is_noticed"] for mutant in checked(result)["mutants"]].count(True) == 4
    assert result.cost_usd == pytest.approx(len(started) * 0.01)
    assert {each: each.read_bytes() for each in skill.rglob("*") if each.is_file()} == before
    assert "[Protected by steep]\n  | ## Steeping" in str(result)
    assert "[Not protected by any case]\n  | ## Serving" in str(result)
    page = result.report("sabotage.html").read_text("utf-8")
    assert "## Serving &lt;b&gt;" in page and "Serving <b>" not in page + result._repr_html_()
    assert [row["noticed"] for row in result.to_records()] == [each.is_noticed for each in result.mutants]


def test_one_trial_is_too_few_to_tell():
    result = improve.sabotage_sync(runner(), trials=1)

    assert result.noticed == ()
    assert all(each.doubt.startswith("Too few trials to tell") for each in result.unnoticed)
    assert "trials=3" in str(result) and "ot protected" not in str(result)


@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
def test_an_error_is_never_noticed():
    async def fragile(task):
        if "3 min" not in task.skill.body:
            raise RuntimeError("the agent broke")
        return task.skill.body

    result = improve.sabotage_sync(runner(fragile))

    assert result.noticed == ()
    assert [each.name for each in result.unnoticed if each.doubt == "Not measured on steep."] == [
        "empty body",
        "without ## Steeping",
    ]
    assert "6 trials could not be measured" in result.notes[0]


@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
def test_cured_false_alarms_do_not_hide_missed_triggers():
    quiet = se.Case("quiet", "Coffee?", should_trigger=False)

    result = improve.sabotage_sync(runner(cases=[FIRES, quiet]))

    assert names(result.noticed) == ["unrelated description"]
    assert "can notice nothing: quiet" in result.notes[0]


def test_an_agent_that_ignores_the_skill_notices_nothing():
    chance = random.Random(1)

    async def coin(task):
        return chance.choice(["3 min", "no idea"])

    cases = [se.Case(each, each, judges=[Contains("3 min")]) for each in "ab"]

    assert improve.sabotage_sync(runner(coin, cases, concurrency=1)).noticed == ()


@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
def test_the_ceiling_covers_the_whole_job_and_resuming_repeats_nothing():
    calls = []

    async def counting(task):
        calls.append(task.case_id)
        return await reader(task)

    stopped = improve.sabotage_sync(runner(counting, max_cost_usd=0.05))
    assert (len(calls), stopped.noticed) == (5, ())
    assert all(each.doubt for each in stopped.mutants)
    assert stopped.run_id in stopped.notes[0]

    result = improve.sabotage_sync(runner(counting), run_id=stopped.run_id)
    assert names(result.noticed) == ["empty body", "without ## Steeping"]
    assert len(calls) == 18


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: "skills/tea", {}, "runner: "),
        (lambda: se.Runner(se.Config(dataset=[STEEP]), backend=reader), {}, "no skill to sabotage"),
        (lambda: runner(cases=[]), {}, "no cases"),
        (runner, {"trials": 0}, "trials: 0"),
        (runner, {"cases": ["step"]}, 'Did you mean "steep"'),
    ],
)
def test_bad_input_is_refused_before_anything_runs(make, options, message):
    with pytest.raises(se.ConfigError, match=message):
        improve.sabotage_sync(make(), **options)
    assert not Path("eval").exists()


@pytest.mark.parametrize(
    ("body", "sections"),
    [
        ("Just text.", []),
        ("Intro\n\n## A\nx\n### B\ny", ["the opening text", "## A", "### B"]),
        ("## A\n~~~\n# no\n~~~\n\n    # no\n\n> # no\n\n<!--\n# no\n-->\n#no", ["## A"]),
        ("## A\n````md\n```\n# no\n```\n# no\n````", ["## A"]),
        ("Setext\n---\nx\n\n## Closed ##\ny", ["## Setext", "## Closed"]),
        ("## A\nx\n## A\ny", ["## A (line 5)", "## A (line 7)"]),
    ],
)
def test_sections_are_markdowns(body, sections):
    found = breaks_of(f"---\nname: tea\n# a comment\n---\n{body}", [])

    assert [each.name for each in found if each.kind == "section"] == [f"without {each}" for each in sections]


@given(st.lists(st.sampled_from(["# A", "## B", "```", "---", "", "text", "\f", "\u2028", "name: x", "--- x"])))
def test_the_parts_add_up_to_the_file(lines):
    text = "\n".join(lines)

    assert head_and_body(text)[0] + "".join(each.text for each in sections_of(text)) == text


@pytest.mark.parametrize(
    "head",
    [
        "---\nname: tea\ndescription: >\n  Two\n\n  lines\nlicense: MIT\n---\n",
        "---\nname: tea\ndescription: Use for: tea\n---\n",
        "---\nmetadata:\n  description: inner\nname: tea\n---\n",
        "---\n{name: tea, description: flow}\n---\n",
        "",
    ],
)
def test_only_the_description_is_replaced(head):
    new = 'A "b": #c \\1 茶'

    changed = with_description(f"{head}Body\n", new)

    assert front_fields(changed) == front_fields(head) | {"description": new}
    assert head_and_body(changed)[1] == "Body\n"


@pytest.mark.local
def test_the_real_local_model_finds_the_section_that_no_case_covers():
    folder = shutil.copytree(Path(__file__).parents[2] / "examples/skills/office-guide", "office-guide")
    suite = se.Runner(se.Config.load(folder), backend=backends.Local(temperature=0, max_tokens=24), concurrency=1)

    result = improve.sabotage_sync(suite, cases=["wifi", "door-code"])

    print(result)
    assert {"empty body", "without ## Equipment", "without ## Building"} <= set(names(result.noticed))
    assert ("without ## Parking", None) in [(each.name, each.doubt) for each in result.unnoticed]
