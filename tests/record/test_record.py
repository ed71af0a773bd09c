import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import events
from tests.support import agent_that, always, cases, make_skill, run

ANY_TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.just("\udcff"), max_size=20)
JSON = st.recursive(st.none() | st.booleans() | st.integers() | ANY_TEXT, st.lists, max_leaves=4)
EVENTS = st.one_of(
    st.builds(events.Message, ANY_TEXT, parent=st.none() | ANY_TEXT),
    st.builds(events.ToolCall, ANY_TEXT, st.dictionaries(ANY_TEXT, JSON, max_size=3)),
    st.builds(events.ToolResult, ANY_TEXT, is_error=st.booleans()),
    st.builds(events.SkillLoaded, ANY_TEXT),
    st.builds(events.Usage, input_tokens=st.none() | st.integers(0, 10**9), cost_usd=st.none() | st.floats(0, 9)),
)


def test_layout():
    agent = agent_that(files={"output/cup.txt": "tea"}, emits=[events.Message("Hi")])
    result = run(agent, [always], skill=make_skill(), trials=2)

    files = sorted(path.relative_to(result.path).as_posix() for path in result.path.rglob("*") if path.is_file())
    per_trial = ("cases/{}/output/cup.txt", "results/{}.json", "transcripts/{}/attempt.json")
    per_trial += ("transcripts/{}/events.jsonl", "transcripts/{}/usage.json")
    expected = [each.format(key) for each in per_trial for key in ("cup", "cup@2")]
    top = ("attempts.json", "effects.json", "manifest.json", "run.json", "suite.json")
    assert files == sorted([*expected, *top, "skill/SKILL.md"])
    assert all(any(path.iterdir()) for path in result.path.rglob("*") if path.is_dir())
    assert json.loads((result.path / "run.json").read_text())["skill"]["digest"] == se.Skill.load("skills/tea").digest
    assert result.verify() == []


def test_a_moved_run_opens_whole():
    result = run(agent_that("Done.", {"a.bin": b"\xff\0"}), [always], dataset=cases("b", "a", annotations={"x": 1}))
    shutil.move(result.path, "elsewhere")

    loaded = se.Run.load("elsewhere")

    assert (loaded.id, loaded.trials, loaded.to_records()) == (result.id, result.trials, result.to_records())
    outputs = loaded.trials[0].outputs
    assert (outputs.files["a.bin"], outputs.reply, outputs["annotations"]) == (b"\xff\0", "Done.", {"x": 1})


def test_loading_something_else_says_what_to_give():
    result = run(agent_that(), [always])

    with pytest.raises(se.ConfigError, match=result.id):
        se.Run.load("eval/runs")


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(EVENTS, max_size=6), ANY_TEXT, st.booleans() | st.floats(0, 1), ANY_TEXT.filter(str.strip))
def test_any_trial_round_trips(emitted, text, value, case_id):
    with tempfile.TemporaryDirectory() as runs:
        agent = agent_that(text + ".", emits=emitted)
        result = run(agent, [lambda ctx: (value, text)], dataset=cases(case_id), runner={"runs_dir": runs})
        (loaded,) = se.Run.load(result.path).trials

        assert (loaded.case_id, loaded.transcript, loaded.outputs.reply) == (case_id, tuple(emitted), text + ".")
        assert loaded.scores["lambda"] == se.Score(value, text)
        assert type(loaded.scores["lambda"].value) is type(value)
        assert {path.name for path in Path(runs).iterdir()} == {".broker", result.id}
