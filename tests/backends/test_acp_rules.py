"""Permissions, tool rules and mock tools of backends.ACP."""

import pytest

import skilleval as se
from skilleval import judges
from skilleval._core.events import with_results
from skilleval.events import ToolCall
from tests.backends.small_acp import DONE, agent, bash
from tests.support import trial

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]

SAYS_DONE = [judges.Contains("Done")]
TICKET = "mcp__my-jira__create_issue"
WRITE = ["use", "Write", {"file_path": "a", "content": ""}]


def refused(transcript):
    return [result.is_error for _, result in with_results(transcript)]


def test_requests_are_answered_by_the_allow_and_deny_rules():
    expected = [
        (bash("touch yes"), False),
        (bash("touch 'a; b' && echo fine"), False),
        (["use", "Read", {"file_path": "yes"}], False),
        (bash("mkdir no"), True),
        (bash("touch yes; mkdir no"), True),
        (bash('echo "$(mkdir no)"'), True),
        (bash("echo text > no"), True),
        (bash("touch yes && touch no"), True),
        (bash("touchy no"), True),
        (WRITE, True),
        (["use", "launch_rocket", {}], True),
    ]
    rules = {"allow": ["Bash(touch *)", "Bash(echo:*)"], "deny": ["Bash(touch no *)"]}

    done = trial(agent(*(step for step, _ in expected), DONE, asks_permission=True), SAYS_DONE, **rules)

    assert refused(done.transcript) == [is_refused for _, is_refused in expected]
    assert (done.status, sorted(done.outputs.files)) == ("passed", ["a; b", "yes"])


def test_tool_rules_decide_too_and_hold_for_a_mock_that_is_not_asked_about():
    calls = []

    def create_issue() -> None:
        calls.append("made")

    steps = [bash("touch yes"), bash("touch no"), ["use", TICKET, {}, False], DONE]
    rules = [se.ToolRule(["Bash"], input_filters=["no$"]), se.ToolRule(["mcp__my-jira"])]

    done = trial(
        agent(*steps, asks_permission=True), SAYS_DONE, tool_rules=rules, tools=[se.Tool(TICKET, create_issue)]
    )

    assert (refused(done.transcript), list(done.outputs.files), calls) == ([False, True, True], ["yes"], [])
    assert "Denied by a tool rule" in done.transcript[3].content


@pytest.mark.parametrize(
    ("step", "rules", "words"),
    [
        (bash("A=1 git push", asks=False), {"deny": ["Bash(git push *)"]}, "used Bash without asking"),
        ([*WRITE, False], {"allow": ["Bash"]}, "used Write without asking"),
        (["use", "Bash", {"command": "true"}, True, {}], {"deny": ["Bash(rm *)"]}, "does not say which command"),
    ],
)
def test_a_rule_that_cannot_be_kept_is_an_error(step, rules, words):
    done = trial(agent(step, DONE, asks_permission=True), SAYS_DONE, **rules)

    assert done.status == "error"
    assert words in done.error


@pytest.mark.anyio
async def test_as_a_judge_it_may_only_read(new_task, events):
    task = new_task(read_only=True)

    await agent(["use", "Read", {"file_path": "a"}], bash("touch no"), WRITE, DONE)(task)

    assert refused(events) == [False, True, True]
    assert not (task.workspace / "no").exists()


@pytest.mark.parametrize(
    "report",
    [None, {"title": "my-jira: create_issue"}, {"title": "Jira", "rawInput": {"title": "More tea"}}],
    ids=["in full", "without its input", "under another name"],
)
def test_a_mock_call_is_recorded_once_and_in_order_however_it_is_reported(report):
    steps = [bash("true"), ["use", TICKET, {"title": "More tea"}, True, report], bash("true"), DONE]

    done = trial(agent(*steps), SAYS_DONE, tools=[se.Tool(TICKET, result="TEA-1")])

    _, (call, result), _ = with_results(done.transcript)
    assert (call, result.content) == (ToolCall(TICKET, {"title": "More tea"}, id=call.id), "TEA-1")


def test_a_mock_call_whose_report_says_nothing_is_not_lost():
    step = ["use", TICKET, {"title": "More tea"}, True, {}]
    check = judges.ToolCalled(TICKET, input={"title": "More tea"}, times=1)

    assert trial(agent(step, DONE), [check], tools=[se.Tool(TICKET, result="TEA-1")]).status == "passed"


def test_an_agent_that_ignores_the_mock_tools_is_an_error():
    backend = agent(DONE, offer={"session/new": {"result": {"sessionId": "s"}}})

    done = trial(backend, [judges.ToolCalled(TICKET)], tools=[se.Tool(TICKET, result="TEA-1")])

    assert done.status == "error"
    assert "did not connect to the mock tools of my-jira" in done.error


def test_a_command_with_no_exit_code_is_not_taken_to_have_worked():
    call = {
        "toolCallId": "1",
        "title": "Run",
        "kind": "execute",
        "status": "completed",
        "rawInput": {"command": "make"},
    }

    unknown = trial(agent(["update", "tool_call", call], DONE), [judges.NoToolErrors()])
    known = trial(agent(bash("true"), DONE), [judges.NoToolErrors()])

    assert (unknown.status, known.status) == ("error", "passed")
    assert "exit code" in unknown.scores["no_tool_errors"].error
