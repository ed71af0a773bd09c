"""The parsers of Codex, OpenCode and Gemini CLI, on trimmed lines from the real programs."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skilleval import SkillEvalError, UnavailableError
from skilleval._core.reads import files_read
from skilleval.backends import AgentFailed, TransientError
from skilleval.backends._programs.codex.parser import CodexParser
from skilleval.backends._programs.gemini.parser import GeminiParser
from skilleval.backends._programs.opencode.parser import OpenCodeParser
from skilleval.backends._task import Settings, Task
from skilleval.events import Message, SkillLoaded, ToolCall, ToolResult, Usage

TEA = SimpleNamespace(name="tea", slug="tea")
FRONT = "---\nname: tea\n---\n"


def parse(kind, records, *, exit_code=0, stderr="", **fields):
    """A record in a pair is a line of that saved session."""
    parser, events = kind(Task(**{"prompt": "Brew.", "workspace": Path("w"), "skill": TEA, **fields})), []
    parser.task.logs.stderr.write(stderr.encode())
    for each in records:
        if isinstance(each, tuple):
            events += parser.feed_saved(each[0], json.dumps(each[1]).encode())
        else:
            events += parser.feed(json.dumps(each).encode())
    parser.task.logs.exit_code = exit_code
    return parser, [*events, *parser.flush()]


def error_of(kind, records, **options):
    with pytest.raises(SkillEvalError) as raised:
        parse(kind, records, **options)[0].finish()
    return raised.type


def item(kind, state="completed", **fields):
    return {"type": f"item.{state}", "item": {"id": "i", "type": kind, **fields}}


def command(line, output="", code=0):
    return item("command_execution", command=f"/bin/bash -lc '{line}'", aggregated_output=output, exit_code=code)


def injected(text):
    return "main", {
        "type": "response_item",
        "payload": {"type": "message", "role": "user", "content": [{"text": text}]},
    }


COUNTS = {"input_tokens": 150, "cached_input_tokens": 7, "cache_write_input_tokens": 3, "output_tokens": 70}
CODEX = [
    {"type": "error", "message": "Reconnecting... 1/5 (unexpected status 503 Service Unavailable)"},
    item("error", message="Model metadata for `other` not found."),
    item("command_execution", "started", command="/bin/bash -lc 'exit 3'", exit_code=None),
    command("exit 3", "hi\n", 3),
    item("file_change", changes=[{"path": "a", "kind": "add"}, {"path": "b", "kind": "update"}], status="completed"),
    item("agent_message", text="Done."),
    {"type": "turn.completed", "usage": COUNTS},
]


def part(kind, **fields):
    return {"type": kind, "part": {"type": kind, **fields}}


def step(reason="stop", cost=0, read=100):
    tokens = {"input": read, "output": read // 2, "reasoning": read // 10, "cache": {"write": 0, "read": 0}}
    return part("step-finish", reason=reason, tokens=tokens, cost=cost)


def tool(name, arguments, **state):
    return part("tool", tool=name, callID="c", state={"status": "completed", "input": arguments, **state})


OPENCODE = [
    part("step-start"),
    part("text", text="Hm."),
    tool("bash", {"command": "exit 3"}, output="hi\n", metadata={"exit": 3}),
    step("tool-calls"),
    part("step-start"),
    part("text", text="Done."),
    step(),
]


def says(text):
    return {"type": "message", "role": "assistant", "content": text, "delta": True}


def shell(output, *, is_saved=True):
    result = [{"functionResponse": {"response": {"output": f"<untrusted_context>\n{output}\n</untrusted_context>"}}}]
    call = {"id": "c", "name": "run_shell_command", "status": "success", "result": result}
    tokens = {"input": 10, "output": 5, "cached": 0, "thoughts": 4}
    return [
        {"type": "tool_use", "tool_name": "run_shell_command", "tool_id": "c", "parameters": {"command": "exit 3"}},
        {"type": "tool_result", "tool_id": "c", "status": "success", "output": "hi"},
        *[("main", {"id": "m", "type": "gemini", "tokens": tokens, "toolCalls": [call]})] * 2 * is_saved,
    ]


def result(error=None):
    stats = {"input_tokens": 117, "output_tokens": 55, "cached": 7}
    return {"type": "result", "status": "error" if error else "success", "error": {"message": error}, "stats": stats}


GEMINI = [says("Hm."), *shell("Output: hi\nExit Code: 3\nProcess Group PGID: 9"), says("Do"), says("ne."), result()]
RUNS = [(CodexParser, CODEX), (OpenCodeParser, OPENCODE), (GeminiParser, GEMINI)]


@pytest.mark.parametrize(("kind", "records"), RUNS)
def test_each_gives_the_same_events(kind, records):
    parser, events = parse(kind, records)

    (call,) = (each for each in events if isinstance(each, ToolCall) and each.name == "Bash")
    outcome = events[events.index(call) + 1]
    assert (call.input, outcome.id, outcome.is_error) == ({"command": "exit 3"}, call.id, True)
    assert "hi" in outcome.content
    assert events[-1] == Message("Done.")
    assert (parser.finish(), parser.retries) == ("Done.", [])


@pytest.mark.parametrize(("kind", "records"), RUNS)
def test_a_run_that_is_cut_anywhere_or_crashes_at_the_end_is_an_error(kind, records):
    assert {error_of(kind, records[:end]) for end in range(len(records))} == {SkillEvalError}
    assert error_of(kind, records, exit_code=-9) is SkillEvalError


def test_usage_leaves_out_the_cache_and_counts_thinking():
    codex, opencode, gemini = (parse(*each)[0].usage() for each in RUNS)

    assert codex == Usage(input_tokens=140, output_tokens=70, cache_read_tokens=7, cache_write_tokens=3)
    assert opencode == Usage(input_tokens=200, output_tokens=120, cache_read_tokens=0, cache_write_tokens=0, turns=2)
    assert gemini == Usage(input_tokens=110, output_tokens=59, cache_read_tokens=7, turns=1)


def test_zeros_are_unknown_and_a_part_of_the_cost_is_not_the_cost():
    zeros = {"type": "turn.completed", "usage": dict.fromkeys(COUNTS, 0)}

    assert parse(CodexParser, [zeros])[0].usage() == Usage()
    assert parse(OpenCodeParser, [step(read=0)])[0].usage() == Usage(turns=1)
    assert parse(OpenCodeParser, [step(cost=0.25), step(cost=0.5)])[0].usage().cost_usd == 0.75
    assert parse(OpenCodeParser, [step(cost=0.25), step()])[0].usage().cost_usd is None


def test_a_patch_is_a_call_for_each_file_and_a_warning_is_a_note():
    parser, events = parse(CodexParser, CODEX)

    edits = [(each.name, each.input["file_path"]) for each in events[2:] if isinstance(each, ToolCall)]
    assert edits == [("Write", "a"), ("Edit", "b")]
    assert parser.task.logs.notes == ["Codex warned: Model metadata for `other` not found."]


@pytest.mark.parametrize(
    ("record", "loaded"),
    [
        (command("sed -n 1,200p /w/.agents/skills/tea/SKILL.md", FRONT), ["tea"]),
        (command("cat .agents/skills/tea/SKILL.md && ls nowhere", FRONT, 2), ["tea"]),
        (command("nl SKILL.md", "  1\t---\n  2\tname: tea\n"), ["tea"]),
        (command("cat .agents/skills/coffee/SKILL.md"), ["coffee"]),
        (command("cat SKILL.md", "---\nname: other\n---"), []),
        (command("cat r1/tea/SKILL.md", "No such file", 1), []),
        (command("ls .agents/skills/tea/SKILL.md"), []),
        (injected("<skill>\n<name>tea</name>\n"), ["tea"]),
        (injected("<skill><name>tea</name> in the prompt"), []),
    ],
)
def test_codex_loads_a_skill_by_reading_it(record, loaded):
    _, events = parse(CodexParser, [record], prompt="<skill><name>tea</name> in the prompt")

    assert [each.name for each in events if isinstance(each, SkillLoaded)] == loaded


def test_an_invocation_that_did_not_load_the_skill_is_an_error():
    other = "main", {"parent": None, "message": {"role": "user"}, "part": {"type": "text", "text": "Review it."}}

    assert error_of(CodexParser, CODEX, arguments="") is SkillEvalError
    assert error_of(OpenCodeParser, [*OPENCODE, other], arguments="") is SkillEvalError


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ("unexpected status 401 Unauthorized: no", UnavailableError),
        ("unexpected status 404 Not Found: no such model", UnavailableError),
        ("You've hit your usage limit.", UnavailableError),
        ("Missing environment variable: `MOCK_KEY`.", UnavailableError),
        ("exceeded retry limit, last status: 429 Too Many Requests", TransientError),
        ("We’re currently experiencing high demand, which may cause temporary errors.", TransientError),
        ("stream disconnected before completion: error sending request", TransientError),
        ("Incomplete response returned, reason: max_output_tokens", AgentFailed),
        ("Codex ran out of room in the model's context window.", AgentFailed),
        ('{"error": {"message": "no", "type": "invalid_request_error"}}', SkillEvalError),
    ],
)
def test_codex_failures(said, error):
    assert error_of(CodexParser, [{"type": "turn.failed", "error": {"message": said}}], exit_code=1) is error


@pytest.mark.parametrize(
    ("name", "status", "error"),
    [
        ("APIError", 401, UnavailableError),
        ("ProviderAuthError", None, UnavailableError),
        ("APIError", 429, TransientError),
        ("APIError", 529, TransientError),
        ("ContextOverflowError", None, AgentFailed),
        ("APIError", 400, SkillEvalError),
        ("UnknownError", None, SkillEvalError),
    ],
)
def test_opencode_failures(name, status, error):
    record = {"type": "error", "error": {"name": name, "data": {"message": "no", "statusCode": status}}}

    assert error_of(OpenCodeParser, [record], exit_code=1) is error


def test_opencode_is_held_to_its_turns_and_a_cut_answer_fails():
    assert error_of(OpenCodeParser, OPENCODE, settings=Settings(max_turns=1)) is AgentFailed
    assert parse(OpenCodeParser, OPENCODE, settings=Settings(max_turns=2))[0].finish() == "Done."
    assert error_of(OpenCodeParser, [step("length")]) is AgentFailed


def test_opencode_marks_unknown_tools_and_skills_as_failed():
    unknown = tool("invalid", {"tool": "nosuch"}, output="Unavailable.")
    _, events = parse(OpenCodeParser, [unknown, tool("skill", {"name": "tea"}, status="error", error="Not found.")])

    assert events == [
        *(ToolCall("nosuch", id="c"), ToolResult("Unavailable.", id="c", is_error=True)),
        *(ToolCall("Skill", {"skill": "tea"}, id="c"), ToolResult("Not found.", id="c", is_error=True)),
    ]


@pytest.mark.parametrize(
    ("records", "exit_code", "error"),
    [
        ([], 41, UnavailableError),
        ([result("[API Error: no]")], 145, UnavailableError),
        ([result("[API Error: API key not valid. Please pass a valid API key.]")], 144, UnavailableError),
        ([result("[API Error: no]")], 173, TransientError),
        ([result("[API Error: no]")], 244, TransientError),
        ([result("[API Error: exception TypeError: fetch failed sending request]")], 1, TransientError),
        ([result("[API Error: no]")], 144, SkillEvalError),
        ([result("Reached max session turns")], 53, AgentFailed),
        ([{"type": "error", "severity": "warning", "message": "Loop detected, stopping"}, result()], 0, AgentFailed),
    ],
)
def test_gemini_failures(records, exit_code, error):
    assert error_of(GeminiParser, records, exit_code=exit_code) is error


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("Output: Exit Code: 3 was expected\nProcess Group PGID: 9", False),
        ("Output: a\nExit Code: 3\nb\nProcess Group PGID: 9", False),
        ("Output: (empty)\nSignal: 9\nProcess Group PGID: 9", True),
    ],
)
def test_gemini_takes_only_its_own_word_for_a_failure(output, failed):
    assert parse(GeminiParser, shell(output))[1][-1].is_error is failed


def test_gemini_says_when_it_cannot_tell_how_a_command_ended():
    parser, events = parse(GeminiParser, shell("", is_saved=False))

    assert events[-1] == ToolResult("hi", id="c")
    assert "not known whether it failed" in parser.task.logs.notes[0]


def damaged(value, draw):
    if isinstance(value, tuple):
        return value[0], damaged(value[1], draw)
    if isinstance(value, dict | list) and value and draw(st.integers(0, 4)):
        key, copy = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))), value.copy()
        copy[key] = damaged(value[key], draw)
        return copy
    return draw(st.sampled_from([None, 1, -1.5, "", "x", [], {}, [None]]))


@pytest.mark.parametrize(("kind", "records"), RUNS)
@given(data=st.data())
def test_damaged_lines_never_break_a_parser(kind, records, data):
    lines = [damaged(each, data.draw) if data.draw(st.booleans()) else each for each in records]

    parser, events = parse(kind, lines)

    assert all(isinstance(each.text, str) for each in events if isinstance(each, Message))
    assert (parser.usage().total_tokens or 0) >= 0
    try:
        assert isinstance(parser.finish(), str | None)
    except SkillEvalError as error:
        assert parser.program in str(error)


@pytest.mark.parametrize(
    ("call", "paths"),
    [
        (ToolCall("Read", {"include": ["a.md", "b.md"]}), ["a.md", "b.md"]),
        (ToolCall("mcp__docs__read_page", {"path": "a.md"}), ["a.md"]),
        (ToolCall("mcp__chat__create_thread", {"path": "a.md"}), []),
        (ToolCall("Bash", {"command": "cd docs/api && cat ../a.md"}), ["docs/a.md"]),
        (ToolCall("Bash", {"command": "if test -f a.md; then cat a.md; fi"}), ["a.md"]),
    ],
)
def test_which_files_a_call_reads(call, paths):
    assert files_read(call) == paths
