"""What can be told without the real program: how its output is read, and how it is set up."""

import json
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skilleval import ConfigError, SkillEvalError, Task, UnavailableError
from skilleval._core.logs import Log
from skilleval.backends import AgentFailed, ClaudeCode, TransientError
from skilleval.backends._programs.claude_code.control import ControlChannel, FilteredLog
from skilleval.backends._programs.claude_code.login import find_login, share_stored_login
from skilleval.backends._programs.claude_code.parser import ClaudeCodeParser
from skilleval.backends._registry import installed_program
from skilleval.backends._task import Settings
from skilleval.events import Message, SkillLoaded, ToolCall, ToolResult, Usage


def said(*blocks, id="m1", parent=None):
    usage = {"input_tokens": 100, "output_tokens": 1}
    message = {"id": id, "model": "claude-x", "content": list(blocks), "usage": usage}
    return {"type": "assistant", "message": message, "parent_tool_use_id": parent}


def call(name, id, **arguments):
    return {"type": "tool_use", "name": name, "id": id, "input": arguments}


def answered(id, content="", **more):
    block = {"type": "tool_result", "tool_use_id": id, "content": content, **more}
    return {"type": "user", "message": {"content": [block]}}


def replayed(text):
    return {"type": "user", "message": {"content": text}, "isReplay": True}


def result(**fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": "Done.", **fields}


def retry(status, delay_ms=500):
    return {"type": "system", "subtype": "api_retry", "error_status": status, "retry_delay_ms": delay_ms}


def parse(*records, prompt="Brew.", **fields):
    skill = SimpleNamespace(name="Tea Time", slug="tea")
    parser = ClaudeCodeParser(Task(prompt=prompt, workspace=Path(), skill=skill, **fields))
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in records]
    return parser, [event for line in lines for event in parser.feed(line)]


TRACE = [
    {"type": "system", "subtype": "init", "model": "claude-x", "skills": ["tea"]},
    replayed("Brew."),
    said({"type": "thinking", "thinking": "Look first."}),
    said(call("Bash", "a", command="ls")),
    answered("a", [{"type": "text", "text": "pot"}, {"type": "image"}]),
    said(call("Skill", "b", skill="tea"), id="m2", parent="p"),
    answered("b", "Launching"),
    said({"type": "text", "text": "Done."}, id="m3"),
    result(total_cost_usd=0.5, modelUsage={"x": {"inputTokens": 300, "outputTokens": 90, "costUSD": 0.5}}),
]


def test_a_trace_becomes_events():
    parser, events = parse(*TRACE)

    assert events == [
        Message("Look first.", role="reasoning"),
        ToolCall("Bash", {"command": "ls"}, id="a"),
        ToolResult("pot\n[image]", id="a"),
        ToolCall("Skill", {"skill": "tea"}, id="b", parent="p"),
        ToolResult("Launching", id="b"),
        SkillLoaded("Tea Time"),
        Message("Done."),
    ]
    assert parser.usage() == Usage(input_tokens=300, output_tokens=90, cost_usd=0.5, turns=3)
    assert (parser.finish(), parser.task.logs.model, parser.task.logs.notes) == ("Done.", "claude-x", [])


def test_a_run_cut_short_keeps_its_input_tokens_and_invents_no_others():
    parser, _ = parse(*TRACE[:-1])
    parser.task.logs.exit_code = 139
    parser.task.logs.stderr.write(b"Segmentation fault")

    assert parser.usage() == Usage(input_tokens=300, turns=3)
    with pytest.raises(SkillEvalError, match=r"without a result \(exit code 139: Segmentation fault"):
        parser.finish()


def test_a_crash_after_the_result_is_no_success():
    parser, _ = parse(*TRACE)
    parser.task.logs.exit_code = -9

    with pytest.raises(SkillEvalError, match="crashed"):
        parser.finish()


def test_a_killed_background_task_is_flagged_and_costs_what_its_models_cost():
    models = {"big": {"costUSD": 0.30}, "small": {"costUSD": 1.17}}
    parser, _ = parse(result(total_cost_usd=0.30, modelUsage=models))
    parser.task.logs.stderr.write(b"Background tasks still running after 600s; terminating.\n")

    parser.finish()

    assert parser.usage().cost_usd == pytest.approx(1.47)
    assert "incomplete" in parser.task.logs.notes[0]


def test_the_last_result_has_the_totals_but_does_not_undo_a_failure():
    failed = result(subtype="error_max_turns", is_error=True, modelUsage={"x": {"outputTokens": 5}})
    parser, _ = parse(failed, result(modelUsage={"x": {"outputTokens": 8}}))

    assert parser.usage() == Usage(output_tokens=8)
    with pytest.raises(AgentFailed):
        parser.finish()


@pytest.mark.parametrize("ending", [[], [answered("b", "Unknown skill", is_error=True)]])
def test_a_skill_call_that_did_not_succeed_loads_nothing(ending):
    _, events = parse(said(call("Skill", "b", skill="tea")), *ending)

    assert SkillLoaded("Tea Time") not in events


def test_only_the_program_can_say_that_a_command_was_expanded():
    expanded = "<command-message>tea</command-message>\n<command-name>/tea</command-name>"

    assert parse(replayed(expanded), prompt="/tea")[1] == [SkillLoaded("Tea Time")]
    assert parse(replayed(expanded), prompt=expanded)[1] == []


def test_a_key_gets_one_chance_to_be_refreshed():
    parser, _ = parse(retry(401), TRACE[3], retry(401), result())
    assert parser.finish() == "Done."

    with pytest.raises(UnavailableError, match="claude auth login"):
        parse(retry(401), retry(401))


def test_retries_may_not_use_up_the_trials_time():
    with pytest.raises(TransientError, match="HTTP 529"):
        parse(retry(529, 8000), retry(529, 8000), timeout=60)


def test_a_change_of_model_is_noted():
    parser, _ = parse({"type": "system", "subtype": "model_fallback", "original_model": "a", "fallback_model": "b"})

    assert parser.task.logs.notes == ["Claude Code fell back from a to b."]


@given(st.sampled_from(TRACE), st.integers(1, 40), st.binary())
def test_cut_and_foreign_lines_are_skipped(record, cut, noise):
    parser, events = parse(json.dumps(record).encode()[:-cut], b"npm warn " + noise, b"[1]", *TRACE)

    assert events == parse(*TRACE)[1]
    assert parser.finish() == "Done."
    assert "unreadable" in parser.task.logs.notes[0]


def with_one_value_swapped(value):
    junk = st.sampled_from([None, 3, "x", True, [], [None], {}, {"x": 1}])
    if isinstance(value, dict | list) and value:
        keys = list(value) if isinstance(value, dict) else range(len(value))

        def put(key, new):
            copy = value.copy()
            copy[key] = new
            return copy

        return st.sampled_from(keys).flatmap(
            lambda key: (junk | with_one_value_swapped(value[key])).map(lambda new: put(key, new))
        )
    return junk


@given(st.tuples(*map(with_one_value_swapped, TRACE)))
def test_records_of_an_unknown_shape_give_sound_events_or_none(records):
    parser, events = parse(*records)

    assert all(isinstance(each.text, str) for each in events if isinstance(each, Message))
    assert all(isinstance(each.input, dict) for each in events if isinstance(each, ToolCall))
    assert isinstance(parser.usage().total_tokens, int | None)
    with suppress(SkillEvalError):
        assert isinstance(parser.finish(), str | None)


def test_a_clouds_credentials_are_passed_on_only_when_it_is_in_use(home, monkeypatch):
    for name in ("AWS_PROFILE", "ANTHROPIC_MODEL", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID"):
        monkeypatch.setenv(name, "x")
    assert {"AWS_PROFILE", "CLAUDECODE", "CLAUDE_CODE_SESSION_ID"}.isdisjoint(find_login({}).env)
    assert find_login({}).env["ANTHROPIC_MODEL"] == "x"

    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    assert {"AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK"} <= set(find_login({}).env)
    assert {"AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK"}.isdisjoint(find_login({"ANTHROPIC_API_KEY": "k"}).env)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"permission_mode": "dontask"}, 'Did you mean "dontAsk"'),
        ({"settings": "settings.json"}, "must be a mapping"),
        ({"env": {"N": 1}}, "must be a str"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        ClaudeCode(**options)


@pytest.mark.anyio
async def test_a_missing_program_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    assert installed_program() is None
    with pytest.raises(UnavailableError, match="npm install -g @anthropic-ai/claude-code"):
        async with ClaudeCode():
            pass


@pytest.mark.anyio
async def test_a_broken_install_is_unavailable(tmp_path, monkeypatch):
    program = tmp_path / "claude"
    program.write_text("#!/bin/sh\necho 'native binary is missing' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(UnavailableError, match="native binary is missing"):
        async with installed_program():
            pass


@pytest.mark.anyio
async def test_an_unknown_effort_is_refused(tmp_path, home):
    backend = ClaudeCode(executable=sys.executable, env={"ANTHROPIC_API_KEY": "dummy"})

    with pytest.raises(ConfigError, match='Did you mean "medium"'):
        await backend(Task(prompt="Brew.", workspace=tmp_path, settings=Settings(effort="meduim")))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Settings(effort="meduim"), 'Did you mean "medium"'),
        (Settings(permission_mode="acceptedits"), 'Did you mean "acceptEdits"'),
        (Settings(deny=["Bash(rm *"]), "cannot read"),
        (Settings(deny=["Bash (rm *)"]), "cannot read"),
        (Settings(deny=["Bash(python -c f(x) y)"]), "cannot read"),
        (Settings(deny=["Read, bash"]), 'Did you mean "Bash"'),
        (Settings(agent_settings={"env": ["A"]}), "env must be a mapping"),
        (Settings(agent_settings={"mcpServers": {"jira": {}}}), "jira needs a command"),
        (Settings(agent_settings={"at": Path()}), "JSON values"),
    ],
)
def test_values_that_the_program_would_pass_over_are_problems(settings, message):
    (problem,) = ClaudeCode().problems(settings)

    assert message in problem


def test_the_usual_rules_are_no_problem():
    rules = ["Read, Edit", "Bash(git commit -m *, x)", "Bash(npm test:*)", "mcp__*", "WebFetch(domain:a.test)"]

    assert list(ClaudeCode().problems(Settings(allow=rules, deny=rules, effort="low"))) == []


@given(st.lists(st.integers(0, 120)))
def test_control_lines_stay_out_of_the_log_wherever_the_stream_is_cut(cuts):
    kept = [b'{"type":"user"}\n', b"\n", b'{"type":"c"}\n']
    stream = b'{"type":"control_response","email":"a"}\n'.join(kept)
    log, ends = Log(), sorted([0, *cuts, len(stream)])
    filtered = FilteredLog(log)

    for start, end in pairwise(ends):
        filtered.write(stream[start:end])

    assert log.text().encode() == b"".join(kept)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([said(call("Bash", "a", command="ls")), answered("a")], "ran Bash against a tool rule"),
        ([{"type": "control_response", "response": {"request_id": "initialize", "subtype": "error"}}], "not accept"),
    ],
)
async def test_a_program_that_does_not_ask_the_guard_is_stopped(records, message):
    async def refusal(name, input):
        return "No."

    talk = ControlChannel(Task(prompt="Brew.", workspace=Path(), guard=SimpleNamespace(refusal=refusal)), ())
    *first, last = (json.dumps(each).encode() for each in records)
    for line in first:
        await talk(line, None)

    with pytest.raises(SkillEvalError, match=message):
        await talk(last, None)


@pytest.mark.parametrize("stored", ["", '{"claudeAiOauth": {"accessToken": "dummy", "expiresAt": 1}}'])
def test_a_login_that_a_sandbox_cannot_use_says_what_to_do(tmp_path, stored):
    (tmp_path / ".credentials.json").write_text(stored)

    with pytest.raises(UnavailableError, match="claude setup-token"):
        share_stored_login({"CLAUDE_CONFIG_DIR": str(tmp_path)}, tmp_path / "trial")
