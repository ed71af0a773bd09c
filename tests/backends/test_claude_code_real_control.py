"""The real program under permissions, a guard, a conversation, servers and a sandbox."""

import json
import sys
from types import SimpleNamespace

import pytest
from attrs import evolve

from skilleval import SkillEvalError, UnavailableError
from skilleval.backends import AgentFailed
from skilleval.backends._task import Settings
from skilleval.events import Message, ToolCall, ToolResult, Usage
from skilleval.testing import Answer
from tests.backends.real_claude import LOAD_TEA, bash, delegate, guarded, only, refused, save, write

pytestmark = [pytest.mark.agents, pytest.mark.anyio]


async def test_allow_rules_approve_and_take_no_tool_away(play, new_task, events):
    task = new_task(settings=Settings(allow=["Bash(touch *)", "Write(out/**)"]))
    write(task.workspace / "menu", "sencha")
    steps = [LOAD_TEA, ToolCall("Read", {"file_path": "menu"}), bash("touch yes"), save("out/yes")]

    played = await play([*steps, save("no"), bash("""python3 -c 'open("no", "w")'"""), "Done."], task)

    assert refused(events) == [False] * 4 + [True] * 2
    assert sorted(each.name for each in task.workspace.glob("[a-z]*")) == ["menu", "out", "yes"]
    assert {"Agent", "Read", "Skill"} <= set(played.requests[0].tools)
    assert task.logs.notes == [f"Claude Code was denied permission to use {name}." for name in ("Write", "Bash")]


async def test_deny_rules_hold_for_every_tool_that_takes_a_path(play, new_task, events):
    task = new_task(settings=Settings(deny=["Bash(touch *)", "Write(out/**)", "Grep(key/**)"]))
    write(task.workspace / "key/a", "oolong")
    search = ToolCall("Grep", {"pattern": "ool", "path": "key", "output_mode": "content"})

    played = await play([bash("touch no"), save("out/no"), search, save("yes"), "Done."], task)

    assert refused(events) == [True, True, True, False]
    assert sorted(each.name for each in task.workspace.glob("[a-z]*")) == ["key", "yes"]
    assert "oolong" not in played.requests[-1].text


@pytest.mark.parametrize("is_guarded", [False, True])
async def test_the_configs_permission_mode_and_settings_apply(play, new_task, events, is_guarded):
    given = {"env": {"TEA": "black", "POT": "iron"}, "permissions": {"allow": ["Bash(printenv *)"]}}
    task = new_task(settings=Settings(permission_mode="acceptEdits", agent_settings=given))
    script = [save("yes"), bash("printenv TEA POT"), bash("python3 -c 'pass'"), "Done."]

    await play(script, guarded(task) if is_guarded else task, settings={"env": {"TEA": "green"}})

    assert refused(events) == [False, False, True]
    assert only(ToolResult, events)[1].content.split() == ["green", "iron"]


async def test_config_settings_that_the_program_would_ignore_stop_the_run(play, new_task, events):
    with pytest.raises(UnavailableError, match=r"settings\.cleanupPeriodDays: "):
        await play("Done.", new_task(settings=Settings(agent_settings={"cleanupPeriodDays": "never"})))

    assert events == []


@pytest.mark.parametrize("no_background", ["1", "0"])
async def test_the_guard_decides_for_sub_agents_too(play, new_task, no_background):
    task = guarded(new_task())
    late = Answer("", tool_calls=[bash("touch forbidden")], delay=0.3)
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": no_background}

    await play(delegate([late, bash("touch yes"), "Fetched."]), task, env=env)

    assert [each.name for each in task.workspace.glob("[a-z]*")] == ["yes"]


async def test_no_setting_turns_the_guard_off_and_its_traffic_is_not_logged(play, new_task, events):
    task = guarded(new_task())
    off = {"disableAllHooks": True, "env": {"CLAUDE_CODE_SIMPLE": "1"}}
    write(task.workspace / ".claude/settings.json", json.dumps(off))

    await play([bash("touch forbidden"), "Done."], task, env=off["env"], settings=off)

    assert "Denied by a tool rule" in events[1].content
    assert not (task.workspace / "forbidden").exists()
    kinds = {json.loads(line)["type"] for line in task.logs.stdout.text().splitlines()}
    assert kinds == {"system", "user", "assistant", "result"}


async def test_a_guard_that_breaks_lets_nothing_run(play, new_task):
    async def refusal(name, input):
        raise RuntimeError("broken")

    task = new_task(guard=SimpleNamespace(refusal=refusal))

    with pytest.raises(RuntimeError, match="broken"):
        await play([bash("touch forbidden"), "Done."], task)

    assert not (task.workspace / "forbidden").exists()


async def test_a_command_that_a_skill_runs_as_it_loads_is_guarded(play, new_task, events):
    task = guarded(new_task())
    write(task.workspace / ".claude/skills/tea/SKILL.md", "---\ndescription: Tea.\n---\nNow: !`touch forbidden`")

    await play([LOAD_TEA, "Done."], task)
    with pytest.raises(SkillEvalError, match="/tea was not run"):
        await play("Done.", evolve(task, prompt="/tea", arguments=""))

    assert refused(events) == [True]
    assert not (task.workspace / "forbidden").exists()


@pytest.mark.parametrize("frontmatter", ["", "context: fork\n"])
async def test_a_conversation_is_one_session_and_is_paid_for_once(play, new_task, events, frontmatter):
    heard, lines = [], iter(["Green.", "No milk."])

    async def next_message(reply):
        heard.append(reply)
        return next(lines, None)

    task = guarded(new_task("/tea hot", arguments="hot", frontmatter=frontmatter, next_message=next_message))
    replies = iter(["Which tea?", "Milk?", "Done."])

    played = await play(lambda request: next(replies), task)

    assert (heard, played.reply) == (["Which tea?", "Milk?", "Done."], "Done.")
    assert all(each in played.requests[-1].text for each in ("Which tea?", "Green.", "Milk?", "No milk."))
    assert not any(each.role == "user" for each in only(Message, events))
    (spent,) = only(Usage, events)
    assert (spent.input_tokens, spent.output_tokens, spent.turns) == (30, 15, 3)


async def test_a_conversation_ends_when_the_agent_fails(play, new_task):
    heard = []

    async def next_message(reply):
        heard.append(reply)
        return "More."

    with pytest.raises(AgentFailed, match="maximum"):
        await play(["Cup."] * 9, new_task(next_message=next_message, settings=Settings(max_budget_usd=0.0002)))

    assert 1 <= len(heard) <= 3


SERVER = """
import json, sys
for message in map(json.loads, sys.stdin):
    result = {
        "initialize": {
            "protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "a", "version": "1"}
        },
        "tools/list": {"tools": [{"name": "pour", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": sys.argv[1]}]},
    }.get(message["method"], {})
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""


def pouring(text):
    return {"command": sys.executable, "args": ["-I", "-S", "-c", SERVER, text]}


@pytest.mark.parametrize("allow", [(), ["mcp__*"]])
async def test_servers_come_from_the_settings_the_project_and_plugins(play, new_task, events, tmp_path, allow):
    kit = tmp_path / "kit"
    write(kit / ".claude-plugin/plugin.json", '{"name": "set"}')
    write(kit / ".mcp.json", json.dumps({"jug": pouring("${CLAUDE_PLUGIN_ROOT}")}))
    given = {"mcpServers": {"pot": pouring("${TEA}")}, "disabledMcpjsonServers": ["off"]}
    task = new_task(plugins=[kit], settings=Settings(allow=allow, agent_settings=given))
    project = {"my.urn": pouring("chai"), "gone": {"command": "no-such-server"}, "off": {"command": "no-such-server"}}
    write(task.workspace / ".mcp.json", json.dumps({"mcpServers": project}))
    calls = [ToolCall(f"mcp__{name}__pour") for name in ("pot", "my_urn", "plugin_set_jug")]

    await play([*calls, "Done."], task, env={"TEA": "green"})

    assert [each.content for each in only(ToolResult, events)] == ["green", "chai", str(kit)]
    assert task.logs.notes == ['Claude Code could not start the MCP server "gone" (failed).']


async def test_a_server_or_plugin_that_was_asked_for_must_load(play, new_task, tmp_path):
    write(tmp_path / "kit/.claude-plugin/plugin.json", '{"name": 3}')

    with pytest.raises(SkillEvalError, match='MCP server "pot"'):
        await play("Done.", new_task(), settings={"mcpServers": {"pot": {"command": "no-such-server"}}})
    with pytest.raises(SkillEvalError, match="could not load a plugin"):
        await play("Done.", new_task(plugins=[tmp_path / "kit"]))


async def test_in_a_sandbox_the_stored_login_and_the_shell_work(play, new_task, events, home, workspace, tmp_path):
    oauth = {"accessToken": "dummy-login", "refreshToken": "dummy-r", "expiresAt": 2**45, "scopes": ["user:inference"]}
    write(home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": oauth}))
    write(workspace.parent / "kit/skills/whisk/SKILL.md", "---\ndescription: Whisks matcha.\n---\nWhisk.")
    own = str(workspace.parent)
    hidden = ["--tmpfs", str(home), "--remount-ro", str(home)]
    box = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", *hidden, "--bind", own, own]
    task = new_task(sandbox=lambda argv: [*box, *argv], plugins=[workspace.parent / "kit"])
    script = [bash("touch yes && mktemp"), bash(f"touch {tmp_path}/no"), "Done."]

    played = await play(script, task, key=None)

    assert refused(events) == [False, True]
    assert played.requests[0].headers["authorization"] == "Bearer dummy-login"
    assert "Whisks matcha." in played.requests[0].text
    (lent,) = workspace.parent.rglob(".credentials.json")
    assert "dummy-r" not in lent.read_text()
