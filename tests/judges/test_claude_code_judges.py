"""The real Claude Code as the judge, on a scripted model."""

import json

import pytest

import skilleval as se
from skilleval import events
from skilleval.judges import AgentJudge, Rubric
from skilleval.testing import Fault, ScriptedModel
from tests.backends.conftest import agents_bin, claude, home  # noqa: F401
from tests.support import agent_that, cases, run, statuses

pytestmark = pytest.mark.agents

PASS = json.dumps({"reason": "It gives a time.", "passed": True})


@pytest.fixture
def program(claude):  # noqa: F811
    return claude


def test_it_grades_with_no_tool_that_writes(program):
    with ScriptedModel(PASS) as server:
        result = run(agent_that("/clear Steep 3 min"), [Rubric("Is timed")], runner={"judge_model": program(server)})

    (request,) = server.requests
    assert (statuses(result), result.judge_usage.total_tokens, result.usage.total_tokens) == (["passed"], 15, None)
    assert "/clear Steep 3 min" in request.text
    assert not {"Bash", "Write", "Edit", "WebFetch"} & set(request.tools)


def test_with_no_judge_model_the_runs_own_program_grades(program):
    with ScriptedModel(lambda request: PASS if "Is timed" in request.text else "Steep 3 min") as server:
        result = run(program(server), [Rubric("Is timed")])

    assert (statuses(result), len(server.requests)) == (["passed"], 2)


def test_a_refused_login_is_not_a_verdict(program):
    with ScriptedModel(Fault(401)) as server, pytest.warns(se.SkillEvalWarning, match="stopped early"):
        result = run(agent_that(), [Rubric("Is timed")], runner={"judge_model": program(server)})

    assert (result.state, result.pass_rate, result.gate.exit_code) == ("unfinished", None, 2)


def test_an_agent_judge_reads_the_work_and_writes_its_verdict(program):
    script = [
        events.ToolCall("Read", {"file_path": "cup.txt"}),
        events.ToolCall("Write", {"file_path": "output/score.json", "content": '{"score": 4, "rationale": "Good"}'}),
        "Graded.",
    ]
    with ScriptedModel(script) as server:
        judge = AgentJudge("Taste it", score_range=(1, 5), backend=program(server))
        (only,) = run(agent_that(files={"cup.txt": "oolong"}), [judge], dataset=cases("cup")).trials

    assert (only.scores["agent_judge"].value, only.scores["agent_judge"].reason) == (4, "Good")
    assert "oolong" in server.requests[1].tool_results[0].content
