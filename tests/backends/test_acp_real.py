"""backends.ACP on the real Gemini CLI and OpenCode, with a scripted model."""

import json

import pytest

import skilleval as se
from skilleval import backends, judges
from skilleval._core.events import with_results
from skilleval.events import SkillLoaded, ToolCall, Usage
from skilleval.testing import Answer, Fault, ScriptedModel
from tests.support import cases, make_skill, run, write

pytestmark = pytest.mark.agents

TICKET = "mcp__my-jira__create_issue"


def gemini(programs, server, **options):
    settings = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}
    env = {"GEMINI_API_KEY": "dummy-key", "GOOGLE_GEMINI_BASE_URL": server.url, "GEMINI_CLI_NO_RELAUNCH": "true"}
    files = {".gemini/settings.json": json.dumps(settings)}
    return backends.ACP([programs / "gemini", "--acp"], model="gemini-2.5-pro", env=env, home_files=files, **options)


def opencode(programs, server, **options):
    address = {"baseURL": f"{server.url}/v1", "apiKey": "dummy-key"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": address, "models": {"small": {}, "large": {}}}
    settings = {"provider": {"mock": provider}, "model": "mock/small", "enabled_providers": ["mock"]}
    settings |= {"permission": {"*": "ask"}, "experimental": {"continue_loop_on_deny": True}}
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}
    env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_LSP_DOWNLOAD": "1"}
    # Unless it seems to be there, OpenCode downloads a library that only plugins need.
    lock = json.dumps({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
    files = {".config/opencode/package-lock.json": lock, ".config/opencode/node_modules/.keep": ""}
    argv = [programs / "opencode", "acp", "--print-logs", "--log-level=ERROR"]
    return backends.ACP(argv, model="mock/large", env=env, home_files=files, **options)


@pytest.mark.parametrize("make", [gemini, opencode])
def test_one_suite_in_the_sandbox(make, agents_bin, home):
    make_skill(home / ".agents/skills/leak")
    steps = [
        ToolCall("Skill", {"skill": "tea"}),
        ToolCall("Read", {"file_path": "docs/water.md"}),
        ToolCall("Bash", {"command": "exit 3"}),
        ToolCall("Bash", {"command": "touch no"}),
        ToolCall("Write", {"file_path": "cup.txt", "content": "Steep 茶\n"}),
        ToolCall(TICKET, {"title": "More tea"}),
        Answer("Done.", usage=Usage(input_tokens=100, output_tokens=50, cache_read_tokens=7)),
    ]
    checks = [
        judges.ConsultedDocs(),
        judges.ToolOrder("Skill", "Read", "Bash", "Write", "create_issue"),
        judges.ToolCalled("Bash", input={"command": "exit 3"}, times=1),
        judges.ToolCalled("Write", input={"content": "Steep 茶\n"}, times=1, name="cup"),
        judges.ToolCalled(TICKET, input={"title": "More tea"}, times=1, name="ticket"),
    ]
    docs = {"files": {"docs/water.md": write("water.md", "80 degrees")}}
    docs["annotations"] = {"expected_files": ["docs/water.md"]}
    suite = [
        se.Case("brew", "Brew a cup.", should_trigger=True, judges=checks, **docs),
        se.Case("sum", "What is two and two?", should_trigger=False),
        se.Case("key", "Use a bad key."),
    ]
    config = {"skill": make_skill(), "tools": [se.Tool(TICKET, result="TEA-1")], "deny": ["Bash(touch *)"]}

    def script(asked):
        if suite[2].prompt in asked.text:
            return Fault(401, "Invalid API key.")
        return steps[asked.turn] if asked.tools and suite[0].prompt in asked.text else "Done."

    with ScriptedModel(script) as model, pytest.warns(se.SkillEvalWarning, match="stopped early.*Invalid API key"):
        backend, options = make(agents_bin, model, asks_permission=True), {"sandbox": True, "concurrency": 1}
        suite += cases("never")
        done = run(backend, [judges.Contains("Done")], dataset=suite, timeout=120, runner=options, **config)

    brew, other, key = done.trials
    assert (brew.status, other.status) == ("passed", "passed"), (brew.error, brew.scores, other.error)
    assert (brew.triggered, other.triggered, key.ending) == (True, False, "unavailable")
    assert SkillLoaded("tea") in brew.transcript
    errors = [result.is_error for _, result in with_results(brew.transcript)]
    assert errors == [False, False, make is opencode, True, False, False]
    assert any("exit code" in note for note in brew.notes) == (make is gemini)
    assert (dict(brew.outputs.files), brew.outputs.reply) == ({"cup.txt": "Steep 茶\n"}, "Done.")
    assert not any("skills/leak" in request.text for request in model.requests)
    assert {request.model for request in model.requests if request.tools} == {backend.model.removeprefix("mock/")}
    tokens = (brew.usage.input_tokens, brew.usage.output_tokens, brew.usage.cache_read_tokens)
    assert tokens == ((160, 80, 7) if make is gemini else (None, None, None))
