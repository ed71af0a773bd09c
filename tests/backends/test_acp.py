"""backends.ACP on a small agent of our own, which runs as a real process."""

import json
import random
import shutil
import sys
from pathlib import Path

import anyio
import psutil
import pytest

import skilleval as se
from skilleval import backends, judges
from skilleval.events import Message, SkillLoaded, ToolCall, ToolResult, Usage
from skilleval.testing import _conformance, check_backend_sync
from tests.backends.small_acp import DONE, SCRIPT, agent, bash, chunk, ends, fails
from tests.support import cases, make_skill, run, trial, write

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("home"),
    pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning"),
]

SAYS_DONE = [judges.Contains("Done")]
LOAD_TEA = ["use", "Skill", {"skill": "tea"}]


def test_it_passes_every_conformance_check():
    def make(model):
        return agent(env={"MODEL_URL": model.url}, asks_permission=True, shows_skill_use=True)

    assert check_backend_sync(make) == list(_conformance._CHECKS)


def test_updates_become_the_usual_events():
    edit = {"toolCallId": "1", "title": "Changing a file", "kind": "edit", "rawInput": {}}
    steps = [
        ["print", "Welcome to the small agent"],
        chunk("Hm", "agent_thought_chunk"),
        chunk("First ", messageId="a"),
        chunk("茶.", messageId="a"),
        chunk("Second.", messageId="b"),
        ["update", "tool_call", edit],
        ["update", "a_kind_from_the_future", {}],
        ["update", "tool_call_update", {"toolCallId": "1", "rawInput": {"path": "a.md", "oldString": "x"}}],
        ["update", "tool_call_update", {"toolCallId": "1", "status": "failed", "rawOutput": {"output": "No x."}}],
        ["update", "tool_call", {**edit, "title": "lookup", "kind": "other", "status": "completed", "rawInput": [1]}],
        ["update", "usage_update", {"used": 1, "size": 9, "cost": {"amount": 0.25, "currency": "USD"}}],
        DONE,
    ]

    done = trial(agent(*steps), SAYS_DONE)

    assert list(done.transcript) == [
        Message("Hm", role="reasoning"),
        Message("First 茶."),
        Message("Second."),
        ToolCall("Edit", {"file_path": "a.md", "old_string": "x"}, id="1"),
        ToolResult("No x.", id="1", is_error=True),
        ToolCall("lookup", {"input": [1]}, id="1"),
        ToolResult("", id="1"),
        Message("Done."),
        Usage(cost_usd=0.25),
    ]
    assert (done.status, done.outputs.reply, done.model, done.notes) == ("passed", "Done.", "small", ())


@pytest.mark.parametrize("input_has_cached", [False, True])
@pytest.mark.parametrize("output_has_thoughts", [False, True])
def test_tokens_mean_the_same_however_the_agent_counts(input_has_cached, output_has_thoughts):
    fresh, cached, said, thought = random.Random(19).sample(range(1, 9999), 4)
    usage = {
        "inputTokens": fresh + cached * input_has_cached,
        "outputTokens": said + thought * output_has_thoughts,
        "cachedReadTokens": cached,
        "thoughtTokens": thought,
        "totalTokens": fresh + cached + said + thought,
    }

    done = trial(agent(DONE, ends(usage=usage)), SAYS_DONE)

    assert done.usage == Usage(input_tokens=fresh, output_tokens=said + thought, cache_read_tokens=cached)


@pytest.mark.parametrize(("usage", "notes"), [({"totalTokens": 9}, 1), ({"totalTokens": -1}, 0), ("many", 0)])
def test_token_counts_that_cannot_be_used_cost_no_trial(usage, notes):
    done = trial(agent(DONE, ends(usage=usage)), SAYS_DONE)

    assert (done.status, done.usage, len(done.notes)) == ("passed", Usage(), notes)


@pytest.mark.parametrize(
    ("steps", "shows", "triggered"),
    [
        ([LOAD_TEA], None, True),
        ([["use", "Read", {"path": ".agents/skills/tea/SKILL.md"}]], None, True),
        ([], None, None),
        ([], True, False),
        ([["print", '{"method": "session/update", "params": {"upd']], True, None),
        ([["update", "tool_call", {"title": "No id"}]], True, None),
        ([["use", "Skill", {"skill": "tea"}, True, {"name": "skill"}]], True, None),
        ([["use", "Agent", {"prompt": "Brew it."}]], True, None),
    ],
)
def test_the_skill_counts_as_unused_only_when_that_is_known(steps, shows, triggered):
    suite = cases("cup", should_trigger=False)

    done = trial(agent(*steps, DONE, shows_skill_use=shows), SAYS_DONE, skill=make_skill(), dataset=suite)

    assert done.triggered is triggered
    assert (done.status == "error") == (triggered is None)
    assert bool(done.notes) == (not shows or triggered is None)


@pytest.mark.parametrize(("thresholds", "exit_code"), [({}, 2), ({"trigger": {"max_error_rate": 1}}, 0)])
def test_a_comparison_is_not_green_when_triggering_went_unseen(thresholds, exit_code):
    suite = [se.Case("cup", "Brew", should_trigger=True), *cases("a", "b", "c", "d")]
    old, new = (run(agent(DONE), SAYS_DONE, skill=make_skill(), dataset=suite, thresholds=thresholds) for _ in "ab")

    gate = se.compare(old, new).gate

    assert (gate.exit_code, "not known whether the skill was loaded" in str(gate)) == (exit_code, exit_code == 2)


def test_the_skill_is_put_where_the_agent_looks():
    done = trial(agent(bash("ls .mine/skills"), DONE, skills_dir=".mine/skills"), SAYS_DONE, skill=make_skill())

    assert done.transcript[1].content == "tea\n"


def test_a_tested_agent_refuses_a_folder_that_it_never_reads():
    hello = {"result": {"protocolVersion": 1, "agentInfo": {"name": "gemini-cli", "version": "1"}}}

    with pytest.raises(se.ConfigError, match=r"skills_dir=\.agents/skills or \.gemini/skills"):
        run(agent(offer={"initialize": hello}, skills_dir=".claude/skills"), SAYS_DONE)


def test_settings_and_an_invoked_skill_reach_the_agent():
    config = {"model": "large", "effort": "high", "system_prompt": "Be brief.", "arguments": "two cups"}

    done = trial(agent(["tell"]), [judges.Contains("two cups")], skill=make_skill(), **config)

    told = json.loads(done.outputs.reply)
    assert told["chosen"] == {"model": "large", "thought_level": "high"}
    assert told["session"]["systemPrompt"] == {"mode": "append", "content": [{"type": "text", "text": "Be brief."}]}
    assert "Steep for 3 min." in told["prompts"][0]
    assert (done.model, done.triggered, done.transcript[0]) == ("large", True, SkillLoaded("tea"))


def test_a_conversation_stays_in_one_session(tmp_path):
    replies = iter(["More.", None])

    async def next_message(reply):
        return next(replies)

    (tmp_path / "work").mkdir()
    task = se.Task(prompt="Brew.", workspace=tmp_path / "work", next_message=next_message)

    assert json.loads(anyio.run(agent(["tell"]), task))["prompts"] == ["Brew.", "More."]


def test_what_the_agent_cannot_apply_is_refused_before_any_case_runs(tmp_path):
    plain = {"initialize": {"result": {"protocolVersion": 1}}}
    last = se.Case("last", "Brew.", overrides={"model": "lage", "effort": "most"})
    config = {"system_prompt": "Be brief.", "max_turns": 3, "deny": ["Read(secret)"], "allow": ["Write"]}

    with pytest.raises(se.ConfigError) as raised:
        run(agent(bash(f"touch {tmp_path}/ran"), offer=plain), SAYS_DONE, dataset=[*cases("a"), last], **config)

    for words in ('"large"', 'effort "most"', "no system_prompt", "max_turns", "asks_permission", "Read(secret)"):
        assert words in str(raised.value)
    assert '"Write" alone' in str(raised.value)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("step", "ending", "words"),
    [
        (ends("max_turn_requests"), "failed", "limit on turns"),
        (ends("max_tokens"), "failed", "limit on tokens"),
        (ends("refusal"), "failed", "refused"),
        (ends("cancelled"), "error", "nobody asked"),
        (ends("bored"), "error", "stopReason"),
        (ends(), "error", "no sign that a model had answered"),
        (["exit", "Out of memory"], "error", "exit code 1: Out of memory"),
        (["exit", 0], "error", 'before it answered "session/prompt"'),
        (["print", '{"jsonrpc": "2.0", "id": 3, "resu'], "error", "is not JSON"),
        (["print", '{"jsonrpc": "2.0", "id": 99, "result": {}}'], "error", "request that was not made"),
        (["ask", "session/request_permission"], "error", "toolCall"),
        (["answer", {"error": "oops"}], "error", "does not follow"),
        (fails(-32603, "Internal error"), "error", "Internal error"),
        (fails(429, "Slow down"), "transient", "429"),
        (fails(-32603, "Internal error", data={"details": "Overloaded"}), "transient", "Overloaded"),
        (fails(-32603, "You have hit your usage limit"), "unavailable", "used up"),
        (fails(-32000, "Authentication required"), "unavailable", "not signed in"),
    ],
)
def test_only_the_agents_own_giving_up_is_a_failure(step, ending, words):
    done = trial(agent(step), SAYS_DONE, runner={"retries": 0})

    assert (done.ending, done.status) == (ending, "failed" if ending == "failed" else "error")
    assert words in done.error


def test_an_agent_that_only_retries_is_stopped_when_its_quota_is_gone():
    retry = chunk("[Retry 1/10] daily quota reached. Retrying in 6s...", "agent_thought_chunk")

    done = trial(agent(retry, ["hang"]), SAYS_DONE)

    assert (done.ending, list(done.transcript)) == ("unavailable", [])


def test_a_model_that_never_answers_is_not_the_skills_fault():
    done = trial(agent(["hang"]), SAYS_DONE, timeout=1, runner={"retries": 0})

    assert (done.status, done.ending) == ("error", "transient")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: backends.ACP("no-such-agent --acp"), '"no-such-agent" was not found'),
        (lambda: agent(script="agent.py"), "can't open file.*absolute path"),
        (lambda: agent(env={"NEEDS_LOGIN": "1"}), "not signed in.*auth_method: key"),
        (lambda: agent(auth_method="kye"), 'no auth_method "kye"'),
        (lambda: agent(login=".small/login.json"), "login.json does not exist"),
        (lambda: agent(offer={"initialize": {"result": {"protocolVersion": 2}}}), "version 2 of the protocol"),
    ],
)
def test_an_agent_that_cannot_work_stops_the_run_before_it_starts(make, words):
    with pytest.raises(se.UnavailableError, match=words):
        run(make(), SAYS_DONE)


def test_a_missing_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "acp.schema", None)

    with pytest.raises(se.UnavailableError, match=r'pip install "\.\[acp\]"'):
        run(agent(), SAYS_DONE)


@pytest.mark.parametrize(
    ("argv", "options", "words"),
    [
        ([], {}, "needs the command"),
        ("gemini 'open", {}, "needs the command"),
        (["gemini", 3], {}, "needs the command"),
        ("gemini", {"env": {"KEY": None}}, r"env\['KEY'\] must be a str"),
        ("gemini", {"skills_dir": "../skills"}, "skills_dir takes a relative path"),
        ("gemini", {"login": ["/etc/login"]}, "login takes a relative path"),
        ("gemini", {"home_files": ["a"]}, "home_files must be a dict"),
        ("gemini", {"login": "a", "home_files": {"a": ""}}, "in both"),
    ],
)
def test_a_bad_argument_is_named(argv, options, words):
    with pytest.raises(se.ConfigError, match=words):
        backends.ACP(argv, **options)


def test_the_home_folder_has_only_what_was_given_and_a_new_token_is_kept(home):
    make_skill(home / ".agents/skills/mine")
    login = write(home / ".small/login.json", '{"token": "old"}')
    refresh = """echo '{"token": "new"}' > ~/new && mv ~/new ~/.small/login.json"""
    steps = [bash("ls -A ~; cat $XDG_CONFIG_HOME/small.toml"), bash(refresh), DONE]
    options = {"login": "~/.small/login.json", "home_files": {".config/small.toml": "quiet = true"}}

    done = trial(agent(*steps, env={"NEEDS_LOGIN": "1"}, **options), SAYS_DONE)

    assert done.transcript[1].content == ".config\n.small\nquiet = true"
    assert json.loads(login.read_text()) == {"token": "new"}


def test_it_signs_in_by_the_method_that_is_named():
    assert trial(agent(DONE, env={"NEEDS_LOGIN": "1"}, auth_method="key"), SAYS_DONE).status == "passed"


def test_the_agent_cannot_use_our_files_to_leave_its_sandbox():
    def sandbox(argv, workspace):
        return ["env", "CONFINED=yes", *argv]

    steps = [bash("echo $CONFINED"), ["ask", "fs/read_text_file"]]

    done = trial(agent(*steps), SAYS_DONE, runner={"sandbox": sandbox})

    assert done.transcript[1].content == "yes\n"
    assert json.loads(done.outputs.reply)["error"]["code"] == -32601


@pytest.mark.anyio
async def test_a_cancel_keeps_the_events_and_leaves_no_process(new_task, events):
    cost = ["update", "usage_update", {"used": 1, "size": 9, "cost": {"amount": 0.5, "currency": "USD"}}]
    command = "sleep 600 & echo $! $PPID > ids; mv ids pids; wait"
    task = new_task()

    with anyio.fail_after(120):
        async with anyio.create_task_group() as group:
            group.start_soon(agent(cost, bash(command)), task)
            while not (events and (task.workspace / "pids").exists()):
                await anyio.sleep(0.02)
            processes = [psutil.Process(int(pid)) for pid in (task.workspace / "pids").read_text().split()]
            group.cancel_scope.cancel()
        while any(map(is_alive, processes)):
            await anyio.sleep(0.02)

    assert (events[0].input, events[1:]) == ({"command": command}, [Usage(cost_usd=0.5)])


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_attempts_are_reused_only_from_the_same_agent():
    script = Path(shutil.copy(SCRIPT, "agent.py")).absolute()
    script.write_text(script.read_text().replace('"1.0"', f'open("{script}.v").read()'))
    write(f"{script}.v", "1.0")

    def is_reused(**options):
        backend = agent(DONE, script=script, **options)
        return trial(backend, SAYS_DONE, runner={"reuse": True}).reused_from is not None

    assert [is_reused(), is_reused()] == [False, True]
    assert not is_reused(model="large")
    assert not is_reused(home_files={"settings.json": "{}"})
    write(f"{script}.v", "1.1")
    assert not is_reused()
    script.write_text(script.read_text() + "CHANGED = True\n")
    assert not is_reused()


def test_a_run_is_not_resumed_with_other_arguments():
    first = run(agent(DONE), SAYS_DONE)
    config, other = se.Config(dataset=cases("cup"), judges=SAYS_DONE), agent(DONE, home_files={"a": "b"})

    assert (first.info.agent.version, first.info.agent.name) == ("small 1.0", f"ACP {Path(sys.executable).name}")
    assert se.Runner(config, backend=agent(DONE)).run_sync(run_id=first.id).id == first.id
    with pytest.raises(se.SkillEvalError, match="home_files"):
        se.Runner(config, backend=other).run_sync(run_id=first.id)
