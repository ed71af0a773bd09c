"""`testing.context` gives a judge what a real run would."""

import inspect
import sys
from pathlib import Path

import anyio
import pytest

import skilleval as se
from skilleval import events, judges, testing
from tests.support import pdf_of, score, write

FILES = {"out/a.json": '{"tea": 1}', "page.html": "<p>Steep <b>3</b> min</p>", "in.txt": "edited"}
EVENTS = [events.ToolCall("Bash", {"command": "ls"}), events.ToolResult("no", is_error=True), events.SkillLoaded("tea")]
CASE = se.Case("cup", "Brew", files={"in.txt": b"given", "kept.txt": b"kept"}, annotations={"minutes": 3})


def everything(ctx):
    with ctx.workspace() as folder:
        found = sorted((path.name, path.read_text()) for path in folder.rglob("*.*") if path.is_file())
    outputs = ctx.outputs
    seen = (dict(outputs.files), list(outputs.modified_files), outputs.text("page.html"), outputs.reply, ctx.prompt)
    return se.Score(True, repr((found, seen, outputs["annotations"], outputs.tool_calls)))


@pytest.mark.parametrize(
    "judge",
    [
        everything,
        judges.Contains("Steep"),
        judges.Regex("milk"),
        judges.FileExists("out/*.json"),
        judges.JsonSchema({"required": ["milk"]}, path="out/a.json"),
        judges.ToolCalled("Bash"),
        judges.NoToolErrors(),
        judges.Command([sys.executable, "-c", "assert open('kept.txt').read() == 'kept'"]),
        judges.InlineCheck("return annotations['minutes'] == 3, 'Three'"),
    ],
)
def test_a_judge_says_what_it_says_in_a_run(judge):
    ctx = testing.context("Done.", files=FILES, events=EVENTS, case=CASE)
    result = anyio.run(judge, ctx) if inspect.iscoroutinefunction(judge.__call__) else judge(ctx)
    real = score(judge, files=FILES, emits=EVENTS, dataset=[CASE])
    assert real.value is not None
    assert (result.value, result.reason) == (real.value, real.reason)


def test_the_events_say_which_skills_were_loaded():
    assert judges.SkillUsed("tea")(testing.context(events=EVENTS)).value is True
    assert judges.SkillUsed("tea")(testing.context("No idea.")).value is False


def test_files_from_disk_and_documents(tmp_path):
    write(tmp_path / "made/deep/a.txt", "tea")
    outputs = testing.context(files={"out": tmp_path / "made", "a.pdf": pdf_of("Steep")}).outputs
    assert outputs.files["out/deep/a.txt"] == "tea"
    assert "Steep" in outputs.text("a.pdf")


def test_a_built_in_model_judge_gets_the_answers():
    ctx = testing.context("Tea", model=[{"reason": "Fine", "passed": True}])
    assert anyio.run(judges.Rubric("Is about tea"), ctx).value is True
    with pytest.raises(se.SkillEvalError, match="no answer left"):
        ctx.ask_sync("Again", bool)


@pytest.mark.parametrize(
    "arguments",
    [
        {"reply": 3},
        {"files": ["a"]},
        {"files": {"../a": ""}},
        {"files": {"a": 3}},
        {"files": {"a": Path("missing")}},
        {"events": ["Hello"]},
        {"case": "cup"},
        {"model": "claude-haiku-4-5"},
    ],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(se.ConfigError, match=f"^{next(iter(arguments))}: "):
        testing.context(**arguments)
