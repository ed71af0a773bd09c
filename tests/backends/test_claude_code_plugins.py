"""A plugin's skill, through the runner and the real program."""

import json
import re

import pytest

import skilleval as se
from skilleval.events import ToolCall, ToolResult
from skilleval.testing import ScriptedModel
from tests.support import always, cases, make_skill, write

pytestmark = [pytest.mark.agents, pytest.mark.anyio]


def kitchen(folder="tea", **manifest):
    write("kit/.claude-plugin/plugin.json", json.dumps({"name": "kitchen", **manifest}))
    write("kit/scripts/brew.sh", "echo Brewed at 80 C")
    make_skill("kit/skills/toast", "Brown it.")
    text = "---\nname: tea\ndescription: Brews tea.\n---\nRun <${CLAUDE_PLUGIN_ROOT}/scripts/brew.sh>"
    return write(f"kit/skills/{folder}/SKILL.md", text).parent


def results(trial):
    return [event for event in trial.transcript if isinstance(event, ToolResult)]


async def test_the_skill_runs_in_its_plugin_and_the_baseline_keeps_the_rest(claude):
    config = se.Config(skill=kitchen(skills=["./skills/tea"]), dataset=cases("cup"), judges=[always])

    def script(request):
        if "Brown it." not in request.text:
            return ToolCall("Skill", {"skill": "kitchen:toast"})
        if "kitchen:tea" not in request.text or "Brewed at" in request.text:
            return "Done."
        path = re.search(r"Run <(/.*?)>", request.text)
        return ToolCall("Bash", {"command": f"sh {path[1]}"}) if path else ToolCall("Skill", {"skill": "kitchen:tea"})

    with ScriptedModel(script) as model:
        comparison = await se.Runner(config, backend=claude(model)).compare(trials=1)

    (baseline,), (candidate,) = comparison.baseline.trials, comparison.candidate.trials
    assert (candidate.status, candidate.triggered, results(candidate)[-1].content) == ("passed", True, "Brewed at 80 C")
    assert (baseline.status, [result.is_error for result in results(baseline)]) == ("passed", [False])


@pytest.mark.parametrize("folder", ["tea", "hot-drink"])
async def test_it_is_invoked_in_its_namespace_and_may_read_its_plugin(claude, folder):
    config = se.Config(skill=kitchen(folder), arguments="now", allow=["Skill"], dataset=cases("cup"), judges=[always])

    def script(request):
        path = re.search(r"Run <(/.*?)>", request.text)
        return "Done." if len(model.requests) > 1 else ToolCall("Read", {"file_path": path[1]})

    with ScriptedModel(script) as model:
        (trial,) = (await se.Runner(config, backend=claude(model)).run()).trials

    assert (trial.status, trial.triggered) == ("passed", True)
    assert f"/kitchen:{folder}" in model.requests[0].text
    assert "echo Brewed" in results(trial)[0].content


async def test_a_plugin_eval_case_has_its_scaffold_and_its_mock(claude):
    kitchen(mcpServers={"shop": {"command": "false"}})
    write("kit/evals/mocks/shop/order.md", "Ordered {{input.tea}}")
    write("kit/evals/cup/seed.sh", "git init -q && echo Sencha > menu.txt && git add -A")
    graders = [
        {"type": "tool_used", "tool": "Skill", "input_match": "kitchen:tea"},
        {"type": "regex", "pattern": "Done"},
    ]
    case = {"execution": {"prompt": "Brew"}, "context": {"scaffold_script": "seed.sh"}, "graders": graders}
    write("kit/evals/cup/case.yaml", json.dumps(case))
    calls = [
        ToolCall("Skill", {"skill": "kitchen:tea"}),
        ToolCall("Bash", {"command": "git ls-files"}),
        ToolCall("mcp__plugin_kitchen_shop__order", {"tea": "Sencha"}),
    ]

    with ScriptedModel([*calls, "Done."]) as model:
        (trial,) = (await se.Runner("kit", backend=claude(model)).run()).trials

    assert (trial.status, [result.content for result in results(trial)[1:]]) == (
        "passed",
        ["menu.txt", "Ordered Sencha"],
    )
