import os

import pytest

import skilleval as se
from skilleval import backends, events, judges, models
from skilleval.backends._agent.backend import ResponsesRunner
from skilleval.backends._as_model import on_model
from skilleval.backends._task import Settings
from skilleval.events import ToolCall
from skilleval.testing import Answer, Fault, ScriptedModel
from tests.support import always, make_skill, run, trial, write

pytestmark = pytest.mark.anyio

WIRES = {
    "anthropic": lambda url, **more: models.Anthropic("m", base_url=url, **more),
    "chat": lambda url, **more: models.OpenAI("m", base_url=f"{url}/v1", **more),
    "responses": lambda url, **more: models.OpenAI("m", base_url=f"{url}/v1", api="responses", **more),
}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def on(server, wire="anthropic", prices=None, **options):
    return backends.Agent(WIRES[wire](server.url, prices=prices), **options)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def use(workspace):
    """Has the model make these calls. Gives their results, with "!" before an error, and keeps its request."""

    async def use(*calls, shell=None, allow=(), deny=(), **fields):
        seen = []

        def model(request):
            use.request = request
            return "Done." if len(request.turns) > 1 else models.Reply("", tool_calls=calls)

        settings, env = Settings(allow=allow, deny=deny), {"PATH": os.environ["PATH"]}
        use.task = se.Task(prompt="Go", workspace=workspace, settings=settings, env=env, emit=seen.append, **fields)
        await backends.Agent(model, shell=shell)(use.task)
        use.tools = [each.name for each in use.request.tools]
        return ["!" * each.is_error + each.content for each in seen if isinstance(each, events.ToolResult)]

    return use


def call(name, **input):
    return ToolCall(name, input)


@pytest.mark.parametrize("wire", WIRES)
def test_a_skill_is_offered_loaded_and_followed(wire):
    skill = make_skill()
    write(skill / "docs/green.md", "80 degrees")
    write(skill / "cup.png", PNG)
    ordered = []

    def order(tea: str):
        """Orders more."""
        ordered.append(tea)
        return "Order 7"

    reads = [call("Read", file_path=f".claude/skills/tea/{name}") for name in ("docs/green.md", "cup.png")]
    script = [
        call("Skill", skill="tea"),
        Answer("Looking.", tool_calls=reads),
        call("mcp__tools__order", tea="green"),
        call("Write", file_path="output/cup.txt", content="3 min"),
        "Brewed.",
    ]
    case = se.Case("cup", "Brew", should_trigger=True, annotations={"expected_files": ["docs/green.md"]})
    with ScriptedModel(script) as server:
        agent = on(server, wire, models.Prices(input=1000, output=2000), tools=[order])
        checks = [judges.ConsultedDocs(), judges.ToolOrder("Skill", "order", "Write")]
        result = trial(agent, checks, dataset=[case], skill=skill, system_prompt="Be brief.")
    assert (result.status, result.triggered, ordered) == ("passed", True, ["green"])
    assert (dict(result.outputs.files), result.outputs.reply) == ({"output/cup.txt": "3 min"}, "Brewed.")
    assert (result.usage.input_tokens, result.usage.output_tokens, result.usage.turns) == (50, 25, 5)
    assert result.usage.cost_usd == pytest.approx(0.1)
    first, last = server.requests[0], server.requests[-1]
    assert "- tea: Brews tea." in first.system and first.system.endswith("Be brief.") and "Steep" not in first.text
    assert first.tools == ("Read", "Glob", "Grep", "Write", "Edit", "Skill", "mcp__tools__order")
    assert all(each in last.text for each in ("Steep for 3 min.", "1\t80 degrees", "Order 7"))
    assert "iVBORw0KGgo" in str(last.body)


def test_explicit_invocation_and_its_baseline():
    config = {"skill": make_skill(body="Brew $ARGUMENTS from ${CLAUDE_SKILL_DIR}."), "arguments": "oolong $ARGUMENTS"}
    with ScriptedModel(["Done."]) as server:
        result = trial(on(server), [always], **config)
        assert trial(on(server), [always]).usage.cost_usd is None
    assert result.triggered
    assert server.requests[0].messages[0].text.endswith("Brew oolong $ARGUMENTS from .claude/skills/tea.")
    assert "Skill" not in server.requests[1].tools and "skill" not in server.requests[1].text.lower()


async def test_other_skills_and_project_instructions(use, workspace):
    write(workspace / ".claude/skills/a/SKILL.md", "---\ndescription: >\n  Folded\n\n  text.\nname: a\n---\nBody A")
    write(workspace / ".claude/skills/b/SKILL.md", "---\nname: [\ndescription: Use when: broken\n---\nBody B")
    write(workspace / ".claude/skills/c/SKILL.md", "No front matter")
    write(workspace / "CLAUDE.md", "See docs/.")
    loaded, unknown, denied = await use(*(call("Skill", skill=each, args="x") for each in "bzc"), deny=["Skill(c)"])
    assert "- a: Folded text.\n- b: Use when: broken\n\n" in use.request.system and "See docs/." in use.request.system
    assert loaded.endswith("Body B\n\nARGUMENTS: x") and unknown.startswith("!") and denied.startswith("!")


async def test_file_tools(use, workspace):
    write(workspace / "docs/a.md", b"one\r\ntwo\r\ntwo\r\n")
    write(workspace / "docs/deep/b.txt", "Two")
    write(workspace / "c.bin", b"two\0")
    assert await use(
        call("Read", file_path=str(workspace / "docs/a.md"), offset=2, limit=1, pages=None),
        call("Edit", file_path="docs/a.md", old_string="two", new_string="2"),
        call("Edit", file_path="docs/a.md", old_string="one\ntwo", new_string="1\n2"),
        call("Glob", pattern="**/*.{md,txt}"),
        call("Glob", pattern="*", path="docs"),
        call("Grep", pattern="(?i)^two"),
        call("Grep", pattern="o", glob="*.txt"),
        call("Read", file_path="docs"),
        call("Read", file_path="none"),
        call("Grep", pattern="x", path="none"),
        call("Write", file_path="a\0", content=""),
        call("Write", file_path="a"),
        call("Reed"),
    ) == [
        "2\ttwo\n[The file has 3 lines. Read on with offset 3.]",
        "!old_string occurs 2 times. Give more of the text around it, or set replace_all.",
        "Edited docs/a.md.",
        "docs/a.md\ndocs/deep/b.txt",
        "docs/a.md",
        "docs/a.md:3:two\ndocs/deep/b.txt:1:Two",
        "docs/deep/b.txt:1:Two",
        "!docs: Is a directory",
        "!none: No such file or directory",
        "!none: No such file or directory",
        "!a\0: Not a valid path",
        "!The input does not fit the tool's schema: $: 'content' is a required property",
        '!There is no tool called "Reed". Did you mean "Read"?',
    ]
    assert (workspace / "docs/a.md").read_bytes() == b"1\r\n2\r\ntwo\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
async def test_text_is_read_in_any_usual_encoding(use, workspace, encoding):
    write(workspace / "a.csv", ("a" + "é" * 9000).encode(encoding))
    write(workspace / "b.bin", bytes(range(256)))
    text, binary = await use(call("Read", file_path="a.csv"), call("Read", file_path="b.bin"))
    assert text == "1\ta" + "é" * 9000 and binary.startswith("!b.bin is not text")


async def test_a_search_that_never_ends_is_stopped(use, workspace, monkeypatch):
    monkeypatch.setattr("skilleval.backends._agent.file_tools._SECONDS_TO_SEARCH", 0.2)
    write(workspace / "a.txt", "a" * 60 + "b")
    slow, broken = await use(call("Grep", pattern="(a+)+$"), call("Grep", pattern="("))
    assert slow.startswith("!The search took too long") and broken.startswith("!The pattern is not")


async def test_file_tools_stay_in_the_workspace(use, workspace):
    secret = write("outside/answers.txt", "42").absolute()
    (workspace / "file").symlink_to(secret)
    (workspace / "folder").symlink_to(secret.parent)
    (workspace / "dangling").symlink_to(secret.parent / "new.txt")
    os.mkfifo(workspace / "pipe")
    paths = ["../outside/answers.txt", str(secret), "file", "folder/answers.txt", "dangling", "folder/new/x", "pipe"]
    edit = {"content": "x", "old_string": "42", "new_string": "x"}
    results = await use(*(call(tool, file_path=path, **edit) for tool in ("Read", "Write", "Edit") for path in paths))
    assert len(results) == 21 and all(each.startswith("!") for each in results)
    assert await use(
        call("Grep", pattern="42"), call("Glob", pattern="../**"), call("Glob", pattern="*", path="folder")
    ) == [
        "Nothing was found.",
        "Nothing was found.",
        "!folder: Outside the workspace",
    ]
    assert (list(secret.parent.iterdir()), secret.read_text()) == ([secret], "42")


async def test_a_shell_only_in_a_sandbox_or_on_request(use):
    def sandbox(argv):
        return ["env", "PLACE=sandbox", *argv]

    where = call("Bash", command="echo in ${PLACE-nothing}")
    assert (await use(where))[0].startswith("!There is no tool")
    assert (await use(where, shell=False, sandbox=sandbox))[0].startswith("!There is no tool")
    assert await use(where, sandbox=sandbox) == ["in sandbox"]
    failing, endless = call("Bash", command="echo a; echo b >&2; exit 3"), call("Bash", command="sleep 60", timeout=1)
    assert await use(where, failing, endless, shell=True) == [
        "in nothing",
        "!Exit code 3\na\nb",
        "!The command was stopped after 1 s.",
    ]
    assert (await use(where, sandbox=sandbox, deny=["Read(key)"]))[0].startswith("!There is no tool")
    assert "no shell" in use.task.logs.notes[0]


@pytest.mark.parametrize(
    "rule", ["secret/**", "secret/", "./secret", "/secret/*", "*.KEY", "*", "/{workspace}/secret/**"]
)
async def test_a_denied_path_cannot_be_reached_by_any_tool(use, workspace, rule):
    write(workspace / "secret/a.key", "42")
    (workspace / "link").symlink_to("secret/a.key")
    results = await use(
        *(call("Read", file_path=path) for path in ("secret/a.key", "x/../secret/a.key", "link")),
        call("Edit", file_path="link", old_string="42", new_string="1"),
        call("Grep", pattern="4", path="link"),
        call("Grep", pattern="4"),
        call("Glob", pattern="**"),
        deny=[f"Read({rule.format(workspace=workspace)})"],
    )
    assert [each.rpartition(": ")[2] for each in results] == [
        *["Denied by the permission rules"] * 5,
        *["Nothing was found."] * 2,
    ]


async def test_allow_rules_and_read_only(use, workspace, attempt):
    lent = attempt(se.Tool("mcp__jira__get"), se.Tool("mcp__wiki__get")).tools
    results = await use(
        *(call("Write", file_path=path, content="") for path in ("output/a", "a")),
        *(call("Bash", command=each) for each in ("echo hi", "echo hi; touch b", "echo $(touch b)", "echoes")),
        allow=["Edit(output/**)", "Bash(echo:*)"],
        deny=["mcp__wiki", "WebFetch(domain:example.com)"],
        shell=True,
        tools=lent,
    )
    assert [each.startswith("!") for each in results] == [False, True, False, True, True, True]
    assert use.tools == ["Read", "Write", "Edit", "Bash", "mcp__jira__get"]
    assert [each.name for each in workspace.iterdir()] == ["output"]
    await use(read_only=True, shell=True, tools=lent)
    assert use.tools == ["Read", "Glob", "Grep"]


@pytest.mark.parametrize("rule", ["Bash(rm *)", "Read(secret/**)", "mcp__jira__get(id)", "Read, Write"])
async def test_a_deny_rule_that_would_not_hold_is_refused(use, rule):
    with pytest.raises(se.ConfigError) as raised:
        await use(shell=True, deny=[rule])
    assert rule in str(raised.value) and not hasattr(use, "request")


async def test_too_many_choices_in_braces_are_refused_and_not_cut(use):
    pattern = "{a,b}" * 7
    results = await use(call("Glob", pattern=pattern), call("Grep", pattern="a", glob=pattern))

    assert results == ["!The pattern has more than 64 choices in braces. Use a simpler one."] * 2
    with pytest.raises(se.ConfigError, match="more than 64 choices"):
        await use(deny=[f"Read({pattern})"])


async def test_the_guard_denies_and_answers(use, workspace):
    class Guard:
        async def refusal(self, name, input):
            return "No writing." if name == "Write" else None

        async def answer(self, question, options):
            return options[-1]

    question = {"question": "Which?", "options": [{"label": "Green"}, {"label": "Black"}]}
    calls = call("Write", file_path="a", content=""), call("AskUserQuestion", questions=[question])
    assert await use(*calls, guard=Guard()) == ["!No writing.", "Which?\nAnswer: Black"]
    assert not list(workspace.iterdir())


async def test_a_conversation_keeps_its_history(workspace):
    async def user(reply):
        return {"Which?": "Green."}.get(reply)

    with ScriptedModel(["Which?", "Brewed."]) as server:
        assert await on(server)(se.Task(prompt="Brew", workspace=workspace, next_message=user)) == "Brewed."
    assert [each.text for each in server.requests[-1].messages] == ["Brew", "Which?", "Green."]


@pytest.mark.parametrize(
    ("step", "config", "status", "message", "requests"),
    [
        (call("Glob", pattern="*"), {"max_turns": 2}, "failed", "after 2 turns", 2),
        (call("Glob", pattern="*"), {"max_budget_usd": 0.05}, "failed", "over its budget of $0.05", 3),
        ("Done.", {"max_budget_usd": 0}, "failed", "budget of $0", 0),
        (Answer("Half a", stop="length"), {}, "failed", "token limit", 1),
        (Answer("No.", stop="refusal"), {}, "failed", "refused", 1),
        (Fault(400, "too long"), {}, "error", "too long", 1),
    ],
)
def test_an_agent_that_does_not_finish_never_passes(step, config, status, message, requests):
    with ScriptedModel(lambda request: step) as server:
        result = trial(on(server, prices=models.Prices(input=1000, output=2000)), [always], **config)
    assert (result.status, len(server.requests)) == (status, requests)
    assert message in result.error


def test_a_call_that_was_cut_short_is_not_made():
    cut = Answer(tool_calls=[call("Write", file_path="a", content="hal")], stop="length")
    with ScriptedModel([cut, "Sorry."]) as server:
        assert not trial(on(server), [always]).outputs.files
    assert server.requests[1].tool_results[0].is_error


def test_what_cannot_work_stops_the_run_at_once():
    with pytest.raises(se.UnavailableError, match="ANTHROPIC_API_KEY"):
        run(backends.Agent("claude-haiku-4-5"), [always])
    with ScriptedModel(Fault(401)) as server:
        with pytest.raises(se.ConfigError, match="max_budget_usd"):
            run(on(server), [always], max_budget_usd=1)
        with pytest.warns(se.SkillEvalWarning, match="API key"):
            result = run(on(server), [always], trials=5, runner={"concurrency": 1})
    assert (result.gate.exit_code, len(server.requests)) == (2, 1)


@pytest.mark.parametrize("wire", WIRES)
async def test_a_trial_that_was_cut_off_replays_for_free(attempt, wire):
    made, is_down = [], True

    def order():
        made.append(1)

    def script(request):
        if request.turn == 1:
            return call("Write", file_path=f"{request.tool_results[0].content}/a.txt", content="kept")
        if request.turn == 3:
            return Fault(400) if is_down else "Done."
        return call("mcp__tools__order") if request.turn else call("Bash", command="pwd")

    def task_of(each):
        return se.Task(prompt="Go", workspace=each.workspace, ledger=each.ledger)

    with ScriptedModel(script) as server:
        with pytest.raises(se.SkillEvalError, match="400"):
            await on(server, wire, shell=True, tools=[order])(task_of(attempt()))
        is_down, resumed = False, attempt()
        assert await on(server, wire, shell=True, tools=[order])(task_of(resumed)) == "Done."
    assert ([each.turn for each in server.requests], made) == ([0, 1, 2, 3, 3], [1])
    assert (resumed.workspace / "a.txt").read_text() == "kept"
    assert server.requests[-1].tool_results[0].content == str(resumed.workspace)


def test_where_the_models_name_comes_from(monkeypatch):
    monkeypatch.setenv("OPENAI_MODEL", "from-env")
    with ScriptedModel(["Done."]) as server:
        url = f"{server.url}/v1"
        trial(ResponsesRunner(base_url=url, default_model="default"), [always], model="configured")
        trial(ResponsesRunner(base_url=url, default_model="default"), [always])
        trial(ResponsesRunner(base_url=url), [always])
        trial(on_model(on(server, "responses"), "gpt-other"), [always])
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        trial(backends.Agent(), [always], model="openai:named")
    assert [each.model for each in server.requests] == ["configured", "default", "from-env", "gpt-other", "named"]
    assert [each.path for each in server.requests] == ["/v1/responses"] * 4 + ["/v1/chat/completions"]
    assert "needs a model" in next(iter(backends.Agent().problems(Settings())))


def test_it_serves_as_a_judging_agent():
    verdict = call("Write", file_path="output/score.json", content='{"passed": true, "reason": "Fine."}')
    with ScriptedModel([verdict, "Judged."]) as server:
        result = trial(lambda task: "Brewed.", [judges.AgentJudge("Is it tea?", backend=on(server))])
    assert (result.status, result.scores["agent_judge"].reason) == ("passed", "Fine.")
