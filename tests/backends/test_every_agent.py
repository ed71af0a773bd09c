"""One script and one set of judges, on each real agent program and on the built-in agent."""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import skilleval as se
from skilleval import judges
from skilleval._core.events import with_results
from skilleval.backends import AgentFailed, TransientError
from skilleval.backends._task import Settings, Task
from skilleval.events import Message, SkillLoaded, ToolCall, Usage
from skilleval.testing import Answer, Fault, ScriptedModel, check_backend_sync
from tests.support import cases, make_skill, write

pytestmark = pytest.mark.agents

OTHERS = ["codex", "opencode", "gemini"]
LOAD_TEA = ToolCall("Skill", {"skill": "tea"})
TICKET = "mcp__my-jira__create_issue"


def on(*names):
    return pytest.mark.parametrize("make", names, indirect=True)


on_every_agent = on("claude", *OTHERS, "built_in")


@pytest.fixture
def make(request):
    return request.getfixturevalue(request.param)


def bash(command):
    return ToolCall("Bash", {"command": command})


def run(backend, dataset=None, *, runner=None, **config):
    config = {"skill": make_skill(), "judges": [judges.Contains("Done")], "timeout": 120, **config}
    dataset = dataset or [se.Case("cup", "Brew a cup.")]
    return se.Runner(se.Config(dataset=dataset, **config), backend=backend, **(runner or {})).run_sync()


@pytest.fixture
def events():
    return []


@pytest.fixture
def new_task(tmp_path, home, events):
    def new(prompt="Brew a cup.", **fields):
        workspace = tmp_path / "project (a)" / "trial" / "workspace"
        workspace.mkdir(parents=True, exist_ok=True)
        env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        return Task(prompt=prompt, workspace=workspace, env=env, emit=events.append, **fields)

    return new


def only_the_third_call_failed(ctx):
    return [result.is_error for _, result in with_results(ctx.transcript)] == [False, False, True, False, False]


@on_every_agent
@pytest.mark.filterwarnings("ignore:.*Codex shows its model only the name")
def test_one_suite_passes_on_every_agent(make, home):
    steps = [
        LOAD_TEA,
        ToolCall("Read", {"file_path": "docs/water.md"}),
        bash('echo "$LEAF_KEY at $HOME"; exit 3'),
        ToolCall("Write", {"file_path": "cup.txt", "content": "Steep 茶\n"}),
        ToolCall(TICKET, {"title": "More tea"}),
        Answer("Done.", usage=Usage(input_tokens=100, output_tokens=50, cache_read_tokens=7)),
    ]
    checks = [
        judges.ConsultedDocs(),
        judges.ToolOrder("Bash", "Write", "create_issue"),
        judges.ToolCalled("Bash", input={"command": steps[2].input["command"]}, times=1),
        judges.ToolCalled(TICKET, input={"title": "More tea"}, times=1, name="ticket"),
        only_the_third_call_failed,
    ]
    docs = {"files": {"docs/water.md": write("water.md", "80 degrees")}}
    docs["annotations"] = {"expected_files": ["docs/water.md"]}
    suite = [
        se.Case("brew", "Brew a cup.", should_trigger=True, judges=checks, **docs),
        se.Case("sum", '--what is "2 + 2"?', should_trigger=False),
    ]

    with ScriptedModel(lambda asked: "Done." if suite[1].prompt in asked.text else steps[asked.turn]) as model:
        done = run(make(model), suite, tools=[se.Tool(TICKET, result="TEA-1")], env={"LEAF_KEY": "sencha"})

    brew, other = done.trials
    assert (brew.status, other.status) == ("passed", "passed"), (brew.error, brew.scores, other.error)
    assert (brew.triggered, other.triggered) == (True, False)
    assert SkillLoaded("tea") in brew.transcript
    assert dict(brew.outputs.files) == {"cup.txt": "Steep 茶\n"}
    assert brew.outputs.reply == "Done."
    results = [result.content for _, result in with_results(brew.transcript)]
    assert ("80 degrees" in results[1], f"sencha at {home}" in results[2], results[4]) == (True, True, "TEA-1")
    assert "Steep for 3 min." in max(model.requests, key=lambda each: each.turn).text
    usage = brew.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.turns) == (150, 75, 7, 6)
    assert usage.cost_usd != 0


def store_login(home, model):
    """As each program keeps a login, with a provider that leads to the scripted model."""
    provider = f'name = "mock"\nbase_url = "{model.url}/v1"\nrequires_openai_auth = true\n'
    config = f'model_provider = "mock"\ndeveloper_instructions = "leak-setting"\n[model_providers.mock]\n{provider}'
    write(home / ".codex/config.toml", config)
    write(home / ".codex/auth.json", '{"auth_mode": "apikey", "OPENAI_API_KEY": "stored-login"}')
    mock = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{model.url}/v1"}, "models": {"small": {}}}
    config = f'// Mine\n{{"provider": {json.dumps({"mock": mock})}, "instructions": ["~/AGENTS.md"],}}'
    write(home / ".config/opencode/opencode.jsonc", config)
    write(home / ".local/share/opencode/auth.json", '{"mock": {"type": "api", "key": "stored-login"}}')
    write(home / ".gemini/.env", "export GEMINI_API_KEY='stored-login' # mine\n")
    oauth = {"accessToken": "stored-login", "expiresAt": 2**45, "scopes": ["user:inference"]}
    write(home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": oauth}))


@on_every_agent
def test_a_baseline_has_the_login_but_none_of_the_users_skills(make, request, home, tmp_path, monkeypatch):
    parent = tmp_path / "parent"
    for root in (home, parent):
        for folder in (".", ".agents", ".claude", ".codex", ".gemini", ".opencode", ".config/opencode"):
            make_skill(root / folder / "skills" / f"leak-{root.name}", "leak-body")
            for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md"):
                write(root / folder / name, "leak-instructions")
    (home / ".agents/skills/linked").symlink_to(make_skill(tmp_path / "elsewhere/leak-link"))
    make_skill(home / ".agents/skills/group/leak-nested")
    monkeypatch.setattr("tempfile.tempdir", str(parent))
    own = write("own.md", "The case's own instructions.")
    case = se.Case("cup", "Brew a cup.", files=dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), own))
    has_login = request.node.callspec.id != "built_in"

    with ScriptedModel("Done.") as model:
        store_login(home, model)
        (trial,) = run(make(model, key=None) if has_login else make(model), [case], skill=None).trials

    (asked,) = model.requests
    assert trial.status == "passed"
    assert "leak-" not in json.dumps(asked.body)
    assert "The case's own instructions." in asked.text
    assert ("stored-login" in str(asked.headers)) == has_login


@on_every_agent
def test_a_refused_key_stops_the_run(make):
    with ScriptedModel(Fault(401)) as model, pytest.warns(se.SkillEvalWarning, match="stopped early.*401"):
        done = run(make(model), cases("a", "b"), skill=None, runner={"concurrency": 1})

    assert ([each.ending for each in done.trials], done.gate.exit_code) == (["unavailable"], 2)
    assert len(model.requests) <= 3


@on(*OTHERS)
def test_explicit_invocation_and_a_mock_tool_in_the_sandbox(make, home):
    arguments = 'two "cups" for ann@example.org'
    script = [bash("touch made; touch ~/escaped"), ToolCall(TICKET), "Done."]
    config = {"arguments": arguments, "system_prompt": 'Be a "tea" master.', "tools": [se.Tool(TICKET, result="TEA-1")]}

    with ScriptedModel(script) as model:
        store_login(home, model)
        (trial,) = run(make(model, key=None), runner={"sandbox": True}, **config).trials

    assert (trial.status, trial.triggered) == ("passed", True), trial.error
    for text in ("Steep for 3 min.", arguments, 'Be a "tea" master.'):
        assert text in model.requests[0].text
    assert "TEA-1" in model.requests[-1].text
    assert list(trial.outputs.files) == ["made"]
    assert not (home / "escaped").exists()


@on("opencode")
def test_arguments_are_never_run_as_a_command(make):
    with ScriptedModel("Done.") as model:
        (trial,) = run(make(model), arguments="explain !`touch made`").trials

    assert "explain !`touch made`" in model.requests[0].text
    assert (trial.triggered, list(trial.outputs.files)) == (True, [])


@on("claude", "opencode", "gemini")
def test_a_word_that_ends_in_an_exclamation_mark_starts_no_command(make):
    body = "Leave no `#REF!` ; touch made ; `#DIV/0!` in Sheet1!$A$1."
    skill = se.Config.from_dict(
        {"skill": {"SKILL.md": f"---\nname: tea\ndescription: Tea.\n---\n{body}"}, "cases": [{"id": "a"}]}
    ).skill
    with ScriptedModel("Done.") as model:
        (trial,) = run(make(model), skill=skill, arguments="a cup").trials

    assert "Leave no `#REF!` ; touch made ; `#DIV/0!`" in model.requests[0].text
    assert (trial.triggered, list(trial.outputs.files)) == (True, [])


@on("opencode", "gemini")
@pytest.mark.anyio
async def test_allow_and_deny_rules_and_the_limit_on_turns(make, new_task, events):
    rules = {"allow": ["Bash(touch *)", "Bash(git *)"], "deny": ["Bash(git init *)"]}
    task = new_task(settings=Settings(max_turns=1, **rules))
    calls = [bash("touch yes"), bash("mkdir no"), bash("touch yes && git init no")]
    calls.append(ToolCall("Write", {"file_path": "no", "content": "x"}))

    with ScriptedModel([Answer(tool_calls=calls), "Done."]) as model, pytest.raises(AgentFailed, match="turns"):
        await make(model)(task)

    assert [each.name for each in task.workspace.glob("[a-z]*")] == ["yes"]
    assert sorted(result.is_error for _, result in with_results(events)) == [False, True, True, True]


@on("codex")
@pytest.mark.anyio
async def test_codex_loses_the_tools_that_are_denied(make, new_task):
    task = new_task(settings=Settings(deny=["Bash", "WebSearch", "Agent"], effort="low"))

    with ScriptedModel([bash("touch no"), "Done."]) as model:
        await make(model)(task)

    assert not (task.workspace / "no").exists()
    assert not {"exec_command", "web_search", "list_agent_models"} & set(model.requests[0].tools)
    assert model.requests[0].body["reasoning"]["effort"] == "low"


@on(*OTHERS)
@pytest.mark.anyio
async def test_as_a_judge_it_reads_and_cannot_write(make, new_task):
    task = new_task(read_only=True)
    write(task.workspace / "essay.md", "On oolong")
    calls = [ToolCall("Read", {"file_path": "essay.md"}), bash("touch no")]
    calls.append(ToolCall("Write", {"file_path": "no", "content": "x"}))

    with ScriptedModel([Answer(tool_calls=calls), '{"passed": true}']) as model:
        assert await make(model)(task) == '{"passed": true}'

    assert "On oolong" in model.requests[-1].text
    assert not (task.workspace / "no").exists()


@pytest.mark.parametrize(
    ("make", "delegation"),
    [
        ("codex", ToolCall("multi_agent_v1.spawn_agent", {"message": "Fetch water"})),
        ("opencode", ToolCall("task", {"description": "water", "prompt": "Fetch water", "subagent_type": "general"})),
        ("gemini", ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": "Fetch water"})),
    ],
    indirect=["make"],
    ids=OTHERS,
)
@pytest.mark.anyio
async def test_a_sub_agents_work_and_usage_count(make, delegation, new_task, events):
    def script(asked):
        if not any("Brew a cup." in each.text for each in asked.messages):
            ending = ToolCall("complete_task", {"result": {"response": "Fetched."}})
            return (ending if "complete_task" in asked.tools else "Fetched.") if asked.turn else bash("exit 4")
        if asked.turn == 1 and "agent_id" in asked.tool_results[0].content:
            started = json.loads(asked.tool_results[0].content)["agent_id"]
            return ToolCall("multi_agent_v1.wait_agent", {"targets": [started]})
        return "Done." if asked.turn else delegation

    with ScriptedModel(script) as model:
        assert await make(model)(new_task()) == "Done."

    (starter,) = (call for call, _ in with_results(events) if call.name == "Agent")
    ((call, result),) = (pair for pair in with_results(events) if pair[0].name == "Bash")
    assert (call.input["command"], call.parent, result.is_error) == ("exit 4", starter.id, True)
    assert (events[-1].output_tokens, events[-1].turns) == (5 * len(model.requests), len(model.requests))


@on(*OTHERS)
@pytest.mark.anyio
async def test_a_server_that_keeps_failing_is_not_the_agents_fault(make, new_task, events):
    script = [Answer("First.", tool_calls=[bash("true")]), Fault(503)]

    with ScriptedModel(script) as model, pytest.raises(TransientError, match=r"503|scripted fault"):
        await make(model)(new_task(timeout=2))

    assert Message("First.") in events
    assert (events[-1].input_tokens, events[-1].turns) == (10, 1)


@on("codex")
def test_codex_sends_descriptions_only_on_request_and_warns(make):
    case = se.Case("cup", "Brew a cup.", should_trigger=True)
    with ScriptedModel([LOAD_TEA, "Done."]) as plain, pytest.warns(se.SkillEvalWarning, match="skill_descriptions"):
        (default_model,) = run(make(plain, model=None), [case]).trials
    with ScriptedModel([LOAD_TEA, "Done."]) as switched:
        run(make(switched, skill_descriptions=True), [case])

    assert default_model.triggered
    assert ["Brews tea." in each.requests[0].text for each in (plain, switched)] == [False, True]


class TokenService(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps({"access_token": "new-access", "refresh_token": "new-refresh"}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@on("codex")
@pytest.mark.parametrize("sandbox", [False, True])
def test_a_token_that_codex_refreshes_is_kept(make, home, sandbox):
    claims = base64.urlsafe_b64encode(b'{"email": "ann@example.org"}').decode().rstrip("=")
    tokens = {"id_token": f"e30.{claims}.x", "access_token": "old", "refresh_token": "old", "account_id": "ann"}
    login = {"auth_mode": "chatgpt", "OPENAI_API_KEY": None, "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}

    with ScriptedModel("Done.") as model, ThreadingHTTPServer(("127.0.0.1", 0), TokenService) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        store_login(home, model)
        config, file = home / ".codex/config.toml", write(home / ".codex/auth.json", json.dumps(login))
        write(config, f'chatgpt_base_url = "{model.url}"\n{config.read_text()}')
        env = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"http://127.0.0.1:{service.server_port}"}
        (trial,) = run(make(model, key=None, env=env), skill=None, runner={"sandbox": sandbox}).trials
        service.shutdown()

    assert trial.status == "passed", trial.error
    assert model.requests[0].headers["authorization"] == "Bearer new-access"
    assert json.loads(file.read_text())["tokens"]["refresh_token"] == "new-refresh"


@on("claude")
def test_a_real_program_passes_the_conformance_check(make):
    applied = check_backend_sync(lambda model: make(model, env={"CLAUDE_CODE_MAX_RETRIES": "0"}))

    assert len(applied) == 12
