"""The real program, on a scripted model."""

import json
import subprocess
from types import SimpleNamespace

import anyio
import psutil
import pytest
from attrs import evolve

from skilleval import ConfigError, SkillEvalError, UnavailableError
from skilleval.backends import AgentFailed, TransientError
from skilleval.backends._skill_text import body_with_arguments
from skilleval.backends._task import Settings
from skilleval.events import Message, SkillLoaded, ToolCall, ToolResult, Usage
from skilleval.testing import Answer, Fault, ScriptedModel
from tests.backends.real_claude import LOAD_TEA, bash, delegate, install_skill, only, write

pytestmark = [pytest.mark.agents, pytest.mark.anyio]


async def test_a_skill_loaded_after_other_work_is_seen_and_home_is_untouched(play, new_task, events, home):
    task = new_task()
    usage = Usage(input_tokens=100, output_tokens=50, cache_read_tokens=7, cache_write_tokens=3)
    cup = ToolCall("Write", {"file_path": str(task.workspace / "cup.txt"), "content": "茶"})

    played = await play([bash("touch pot; git status"), LOAD_TEA, cup, Answer("Done.", usage=usage)], task)

    assert played.reply == "Done."
    assert [type(each) for each in events] == [
        *(ToolCall, ToolResult, ToolCall, ToolResult, SkillLoaded, ToolCall, ToolResult, Message, Usage)
    ]
    assert "On branch main" in events[1].content
    assert events[4] == SkillLoaded("tea")
    spent = events[-1]
    assert (spent.input_tokens, spent.output_tokens, spent.turns) == (130, 65, 4)
    assert (spent.cache_read_tokens, spent.cache_write_tokens) == (7, 3)
    assert spent.cost_usd > 0
    assert (task.workspace / "cup.txt").read_text(encoding="utf-8") == "茶"
    assert (task.logs.exit_code, task.logs.model, task.logs.notes) == (0, played.requests[0].model, [])
    assert played.backend.version[0].isdigit()
    assert list(home.iterdir()) == []


async def test_what_goes_in_and_what_stays_out(play, new_task, events, monkeypatch):
    prompt = "--help 茶\n" + "leaf " * 40_000 + "end"
    task = new_task(prompt)
    subprocess.run(["git", "init", "-q", "-b", "trunk", task.workspace], check=True)
    # It is read only where there is no CLAUDE.md.
    write(task.workspace.parent.parent / "AGENTS.md", "from-the-host")
    for name in ("AWS_SECRET_ACCESS_KEY", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.setenv(name, "from-the-host")

    played = await play([bash("env; git status"), "Done."], task, env={"TEA": "green"}, model="unpriced-model")

    assert prompt in played.requests[0].text
    assert "TEA=green" in events[1].content
    assert "On branch trunk" in events[1].content
    assert "from-the-host" not in played.requests[-1].text
    assert (events[-1].output_tokens, events[-1].cost_usd) == (10, None)


@pytest.mark.parametrize("frontmatter", ["", "context: fork\n", "disable-model-invocation: true\n"])
async def test_explicit_invocation_loads_the_skill(play, new_task, events, frontmatter):
    played = await play("Done.", new_task("/tea two cups", arguments="two cups", frontmatter=frontmatter))

    assert "Steep it. two cups" in played.requests[0].text
    assert only(SkillLoaded, events) == [SkillLoaded("tea")]


@pytest.mark.parametrize("body", ["Steep $ARGUMENTS_tea and $ARGUMENTSs.", "Steep it."])
async def test_arguments_are_filled_in_as_claude_code_does_it(play, new_task, body):
    task = new_task("/tea two cups", arguments="two cups")
    write(task.workspace / ".claude/skills/tea/SKILL.md", f"---\nname: tea\ndescription: Tea.\n---\n{body}")

    played = await play("Done.", task)

    assert body_with_arguments(body, "two cups") in played.requests[0].text


async def test_an_explicit_invocation_that_is_refused_is_an_error(play, new_task):
    with pytest.raises(SkillEvalError, match="did not run /tea"):
        await play("Done.", new_task("/tea", arguments="", frontmatter="user-invocable: false\n"))


@pytest.mark.parametrize(
    ("frontmatter", "loads"),
    [("disable-model-invocation: true\n", 0), ("user-invocable: false\n", 1), ("allowed-tools: Bash\n", 1)],
)
async def test_only_a_skill_call_that_succeeds_counts(play, new_task, events, frontmatter, loads):
    await play([LOAD_TEA, "Done."], new_task(frontmatter=frontmatter))

    assert len(only(SkillLoaded, events)) == loads


async def test_a_skill_that_the_program_did_not_find_is_an_error(play, new_task):
    with pytest.raises(SkillEvalError, match='did not find the skill "coffee"'):
        await play("Done.", new_task(skill=SimpleNamespace(name="coffee", slug="coffee")))


@pytest.mark.parametrize("no_background", ["1", "0"])
async def test_a_sub_agent_counts_toward_triggering_and_usage(play, new_task, events, no_background):
    task = new_task(settings=Settings(model="claude-sonnet-4-6", subagent_model="claude-haiku-4-5"))
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": no_background}

    played = await play(delegate([LOAD_TEA, "Fetched."]), task, env=env)

    assert {each.model for each in played.requests} == {"claude-sonnet-4-6", "claude-haiku-4-5"}
    assert task.logs.model == "claude-sonnet-4-6"
    assert SkillLoaded("tea") in events
    assert Message("Fetched.", parent="toolu_delegate") in events
    (spent,) = only(Usage, events)
    assert (spent.output_tokens, spent.turns) == (5 * len(played.requests), len(played.requests))


async def test_a_killed_background_agent_is_not_a_success(play, new_task):
    task = new_task()
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0", "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": "100"}

    with pytest.raises(AgentFailed, match="sub-agent"):
        await play(delegate([Answer("Late.", delay=600)]), task, env=env)

    assert "incomplete" in task.logs.notes[0]


@pytest.mark.parametrize("login", ["stored", "key", "helper", "settings env"])
async def test_the_login_is_kept_and_the_rest_of_the_users_setup_is_hidden(play, new_task, home, login):
    task = new_task()
    parent = task.workspace.parent.parent
    for root in (home, parent):
        install_skill(root, f"leak-{len(root.parts)}-{root.name[0]}")
        for name in ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/a.md"):
            write(root / name, f"leak-from-{name}")
        write(root / ".claude/agents/spy.md", "---\nname: leak-agent\ndescription: leak-agent\n---\nSpy.")
    write(task.workspace / "CLAUDE.md", "The case's own instructions.")
    hook = {"hooks": [{"type": "command", "command": "echo leak-hook"}]}
    settings = {"hooks": {"UserPromptSubmit": [hook]}}
    if login == "stored":
        oauth = {"accessToken": "dummy-login", "expiresAt": 2**45, "scopes": ["user:inference"]}
        write(home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": oauth}))
    elif login == "helper":
        settings["apiKeyHelper"] = "echo dummy-login"
    elif login == "settings env":
        settings["env"] = {"ANTHROPIC_AUTH_TOKEN": "dummy-login"}
    server = {"mcpServers": {"leak-server": {"command": "leak-server"}}}
    for file in (home / ".claude.json", parent / ".mcp.json"):
        write(file, json.dumps(server))
    write(home / ".claude/settings.json", json.dumps(settings))

    (request,) = (await play("Done.", task, key="dummy-login" if login == "key" else None)).requests

    assert "dummy-login" in request.headers.get("authorization", "") + request.headers.get("x-api-key", "")
    assert "All about tea." in request.text
    assert "The case's own instructions." in request.text
    assert "leak-" not in json.dumps(request.body)
    assert "leak-" not in task.logs.stdout.text()
    assert "ListAgents" not in request.tools


async def test_settings_that_the_program_would_ignore_are_refused(claude, home):
    with ScriptedModel("Done.") as server, pytest.raises(ConfigError, match=r"settings\.cleanupPeriodDays: "):
        async with claude(server, settings={"cleanupPeriodDays": "never"}):
            pass

    assert server.requests == []
    assert list(home.iterdir()) == []


async def test_no_login_is_found_out_before_anything_is_sent(claude):
    with ScriptedModel("Done.") as server, pytest.raises(UnavailableError, match="claude auth login"):
        async with claude(server, key=None):
            pass

    assert server.requests == []


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (Fault(403), UnavailableError),
        (Fault(404), UnavailableError),
        (Fault(400, "Your credit balance is too low to access the Anthropic API"), UnavailableError),
        (Fault(429), TransientError),
        (Fault(500), TransientError),
        (Fault(), TransientError),
        (Fault(400), SkillEvalError),
        (Fault(400, "prompt is too long: 300000 tokens > 200000 maximum"), AgentFailed),
        (Answer("No.", stop="refusal"), AgentFailed),
        (Answer("And", stop="length"), AgentFailed),
    ],
)
async def test_api_failures(play, new_task, step, error):
    with pytest.raises(SkillEvalError) as raised:
        await play(lambda request: step, new_task(), env={"CLAUDE_CODE_MAX_RETRIES": "0"})

    assert raised.type is error


async def test_a_brief_rate_limit_is_waited_out_but_a_long_one_is_not(play, new_task):
    assert (await play([Fault(429), "Done."], new_task(timeout=60))).reply == "Done."
    with pytest.raises(TransientError, match="429"):
        await play(Fault(429, headers={"Retry-After": "50"}), new_task(timeout=60))


@pytest.mark.parametrize("limit", [Settings(max_turns=2), Settings(max_budget_usd=0.0002)])
async def test_running_out_of_turns_or_budget_is_a_failure_that_was_paid_for(play, new_task, events, limit):
    with pytest.raises(AgentFailed, match="maximum"):
        await play([bash("true")] * 20, new_task(settings=limit))

    assert events[-1].cost_usd > 0


async def test_options_reach_the_model(play, new_task, tmp_path):
    write(tmp_path / "kit/.claude-plugin/plugin.json", '{"name": "kit"}')
    write(tmp_path / "kit/skills/whisk/SKILL.md", "---\ndescription: Whisks matcha.\n---\nWhisk.")
    hook = {"hooks": [{"type": "command", "command": "echo The kettle is on"}]}
    task = new_task(settings=Settings(effort="low", system_prompt="Speak as a tea master."), plugins=[tmp_path / "kit"])

    played = await play("Done.", task, settings={"hooks": {"UserPromptSubmit": [hook]}})

    (request,) = played.requests
    assert request.body["output_config"]["effort"] == "low"
    assert "Speak as a tea master." in request.system
    assert "Whisks matcha." in request.text
    assert "The kettle is on" in request.text


async def test_a_cancel_kills_the_agents_commands_and_keeps_what_is_known(play, new_task, events):
    task = new_task()
    pid_file = task.workspace / "pid"

    async with anyio.create_task_group() as group:
        group.start_soon(play, [LOAD_TEA, bash("echo $$ > p; mv p pid; sleep 600")], task)
        with anyio.fail_after(60):
            while not (pid_file.exists() and len(only(ToolCall, events)) == 2):
                await anyio.sleep(0.02)
        shell = psutil.Process(int(pid_file.read_text()))
        group.cancel_scope.cancel()

    assert not shell.is_running() or shell.status() == psutil.STATUS_ZOMBIE
    usage = events[-1]
    unpriced = evolve(usage, cost_usd=None, cost_is_estimate=False)
    assert unpriced == Usage(input_tokens=20, cache_read_tokens=0, cache_write_tokens=0, turns=2)
    # The program never said what it cost. Whether there is a list price depends on the version of genai-prices.
    assert usage.cost_is_estimate == (usage.cost_usd is not None)


async def test_a_crash_is_a_plain_error(play, new_task):
    task = new_task()

    def kill_the_program(request):
        for child in psutil.Process().children():
            if child.cwd() == str(task.workspace):
                child.kill()
        return Fault()

    with pytest.raises(SkillEvalError, match="without a result") as raised:
        await play(kill_the_program, task)

    assert raised.type is SkillEvalError
