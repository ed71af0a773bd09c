"""Tools, the built-in agent and the cli runner as a config asks for them."""

import json
from pathlib import Path

import anyio
import pytest

import skilleval as se
from skilleval import backends, judges, models
from skilleval.backends._tools.mcp.server import serve_tools
from skilleval.events import ToolCall, ToolResult
from skilleval.testing import ScriptedModel
from tests.support import always, run, trial, write


def results_in(result):
    return [each.content for each in result.transcript if isinstance(each, ToolResult)]


def test_an_eval_yaml_with_mock_tools_on_the_responses_api():
    write("cases/bug/input.yaml", "prompt: Look into OPS-2")
    write("mocks/kettle.log", "leak at 09:00")
    script = [
        ToolCall("mcp__atlassian__get_issue", {"key": "OPS-2"}),
        ToolCall("Read", {"file_path": "attachments/kettle.log"}),
        "It leaks.",
    ]
    with ScriptedModel(script) as server:
        config = f"""
            name: jira
            execution: {{prompt: "{{prompt}}"}}
            dataset: {{path: cases}}
            runner: {{type: responses-api, settings: {{base_url: "{server.url}/v1"}}}}
            models: {{skill: small}}
            mock_tools:
              - {{name: mcp__atlassian__get_issue, files: [mocks/kettle.log]}}
            outputs:
              - tool: mcp__atlassian__get_issue
            judges:
              - name: looked
                check: return outputs["tool_calls"][0]["input"] == {{"key":"OPS-2"}}, "the issue was fetched"
        """
        result = se.Runner(se.Config.load(write("eval.yaml", config))).run_sync()
    assert result.gate.passed
    assert (server.requests[-1].path, server.requests[-1].model) == ("/v1/responses", "small")
    assert results_in(result.trials[0])[-1] == "1\tleak at 09:00"
    assert (result.path / "attachments/bug/kettle.log").read_text() == "leak at 09:00"


def test_an_unknown_placeholder_is_found_before_the_run():
    write("cases/a/input.yaml", "title: A")
    write("cases/b/input.yaml", "name: B")
    config = f"""
        name: cli
        execution: {{prompt: Go}}
        dataset: {{path: cases}}
        runner: {{type: cli, command: [touch, "{Path.cwd()}/ran", "{{title}}"]}}
    """
    with pytest.raises(se.ConfigError, match=r"case b: the command has \{title\}"):
        se.Runner(se.Config.load(write("eval.yaml", config))).run_sync()
    assert not Path("ran").exists()


def test_steps_that_say_the_same_do_not_share_answers():
    levels = iter(["full", "empty"])
    level = se.Tool("level", lambda: next(levels), side_effects=False)
    with ScriptedModel([ToolCall("mcp__tools__level"), "Checked."]) as server:
        agent = backends.Agent(models.Anthropic("m", base_url=server.url), tools=[level])
        result = trial(agent, [always], steps=[se.Step(each, prompt="Check") for each in ("before", "after")])
    assert (results_in(result), len(server.requests), result.usage.turns) == (["full", "empty"], 4, 4)


@pytest.mark.agents
def test_the_agents_shell_is_sandboxed():
    answers = write("answers.txt", "42").absolute()
    script = [ToolCall("Bash", {"command": f"echo made > cup.txt; cat {answers}"}), "Done."]
    with ScriptedModel(script) as server:
        agent = backends.Agent(models.Anthropic("m", base_url=server.url))
        result = trial(agent, [always], runner={"sandbox": True})
    assert dict(result.outputs.files) == {"cup.txt": "made\n"}
    assert "No such file" in results_in(result)[0]


@pytest.mark.agents
def test_the_bridge_works_from_inside_the_sandbox():
    class Caller(backends.Backend):
        supports = frozenset({"tools", "sandbox"})

        async def __call__(self, task):
            request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "brew"}}
            async with serve_tools(task) as (server,):
                done = await anyio.run_process(task.confined(server.argv), input=json.dumps(request).encode() + b"\n")
            return done.stdout.decode()

    tools = [se.Tool("brew", result="Steeped.")]
    assert run(Caller(), [judges.Contains("Steeped.")], tools=tools, runner={"sandbox": True}).gate.passed
