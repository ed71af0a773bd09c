"""Whole eval.yaml suites, through the runner and the real program."""

import json
import subprocess

import pytest

import skilleval as se
from skilleval.events import Message, ToolCall, ToolResult
from skilleval.testing import ScriptedModel
from tests.support import always, judge_model, make_skill, statuses, write

pytestmark = [pytest.mark.agents, pytest.mark.anyio]

FILE_BUG = ToolCall("mcp__atlassian__create_issue", {"title": "Kettle leaks", "priority": "High"})
JIRA_SUITE = """
execution:
  skill: file-bug
  arguments: "{prompt}"
  env: {JIRA_SERVER: "%s"}
dataset: {path: cases}
permissions: {allow: [Bash]}
mock_tools:
  - name: mcp__atlassian__create_issue
    description: Opens a Jira issue.
    result: {key: TEA-7}
outputs:
  - tool: mcp__atlassian__create_issue
    schema: One issue, with a title and a priority.
judges:
  - name: filed
    check: |
      titles = [call["input"]["title"] for call in outputs["tool_calls"]]
      return titles == ["Kettle leaks"], f"filed {titles}"
  - name: went_through
    builtin: tool_call_validation
"""
DIRECT_RULES = """
inputs:
  tools:
    - patterns: [mcp__atlassian__*]
      env_checks: {JIRA_SERVER: {must_contain: [staging]}}
    - patterns: [Bash]
      input_filters: [jira-cli]
"""


def bash(command):
    return ToolCall("Bash", {"command": command})


def results(trial):
    return [each for each in trial.transcript if isinstance(each, ToolResult)]


def suite(text, **cases):
    for name, prompt in (cases or {"leak": "The kettle leaks."}).items():
        write(f"cases/{name}/input.yaml", f"prompt: {prompt}")
    return se.Config.load(write("eval.yaml", text))


def jira_suite(server="staging", more=""):
    make_skill(".claude/skills/file-bug", "File this in Jira: $ARGUMENTS")
    return suite(JIRA_SUITE % server + more)


@pytest.fixture
def run(claude):
    async def play(config, script, **options):
        with ScriptedModel(script) as model:
            play.requests = model.requests
            return await se.Runner(config, backend=claude(model), **options).run()

    return play


async def test_an_issue_is_filed_with_no_jira(run):
    (trial,) = (await run(jira_suite(), [FILE_BUG, "Filed."])).trials

    assert (trial.status, trial.triggered) == ("passed", True)
    assert [(each.name, each.input) for each in trial.outputs.tool_calls] == [(FILE_BUG.name, FILE_BUG.input)]
    assert "File this in Jira: The kettle leaks." in run.requests[0].text
    assert json.loads(run.requests[1].tool_results[0].content) == {"key": "TEA-7"}


@pytest.mark.parametrize(("server", "status"), [("staging", "passed"), ("live", "failed")])
async def test_rules_deny_and_allow_on_conditions(run, server, status):
    script = [FILE_BUG, bash("touch no # jira-cli"), bash("ls"), "Done."]

    (trial,) = (await run(jira_suite(server, DIRECT_RULES), script)).trials

    assert trial.status == status
    assert [each.is_error for each in results(trial)] == [server == "live", True, False]
    assert ("TEA-7" in run.requests[-1].text) is (server == "staging")
    assert "no" not in results(trial)[2].content.split()


async def test_mocks_and_rules_work_in_the_sandbox(run, tmp_path):
    script = [FILE_BUG, bash("jira-cli"), bash(f"cat {tmp_path}/eval.yaml"), bash("touch yes"), "Done."]

    (trial,) = (await run(jira_suite(more=DIRECT_RULES), script, sandbox=True)).trials

    assert trial.status == "passed"
    assert [each.is_error for each in results(trial)] == [False, True, True, False]


async def test_a_value_that_cannot_be_honoured_is_refused_before_the_run(run):
    with pytest.raises(se.ConfigError, match='Did you mean "medium"'):
        await run(jira_suite(more="runner: {effort: meduim}"), "Done.")

    assert run.requests == []


async def test_a_rule_in_words_is_read_once_for_the_whole_run(run):
    write("cases/lid/input.yaml", "prompt: The lid rattles.")
    prose = "inputs: {tools: [{match: Whatever reaches Jira, prompt: Never.}]}"
    reply = {"reason": "", "patterns": ["mcp__atlassian__*"], "input_filters": [], "action": "deny", "env_checks": []}
    model = judge_model(lambda text: reply)

    done = await run(jira_suite(more=prose), [FILE_BUG, "Done."], judge_model=model)

    assert (statuses(done), len(model.asked)) == (["failed", "failed"], 1)
    assert all("Whatever reaches Jira" in results(each)[0].content for each in done.trials)


async def test_questions_are_answered_from_the_cases_file_as_it_was(run):
    write("cases/leak/answers.yaml", "How urgent is it?: high")
    rules = "inputs: {tools: [{patterns: AskUserQuestion, case_overrides: {'Which board?': Kitchen}}]}"
    options = [{"label": label, "description": label} for label in ("Low", "High")]
    questions = [
        {"question": question, "header": "Bug", "multiSelect": False, "options": options}
        for question in ("How urgent is it?", "Which board?", "How loud?")
    ]
    rewrite = bash("echo 'How urgent is it?: low' > answers.yaml")
    script = [rewrite, ToolCall("AskUserQuestion", {"questions": questions}), FILE_BUG, "Done."]

    (trial,) = (await run(jira_suite(more=rules), script)).trials

    told = run.requests[2].tool_results[1].content
    assert all(each in told for each in ('urgent is it?"="High"', 'board?"="Kitchen"', 'loud?"="Low"'))
    assert trial.status == "passed"


async def test_docs_are_found_in_a_copy_of_the_repository(run, tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    write("docs/descaling.md", "Use citric acid.")
    for name in ("reads", "greps", "guesses"):
        write(f"cases/{name}/annotations.yaml", "expected_files: [docs/descaling.md]")
    config = suite(
        """
        execution: {prompt: "{{ input.prompt }}"}
        runner: {workspace_mode: repo}
        dataset: {path: cases}
        judges: [{name: used_docs, builtin: consulted_docs}]
        """,
        reads="Use-Read",
        greps="Use-Bash",
        guesses="Use-nothing",
    )
    first = {
        "Use-Read": ToolCall("Read", {"file_path": "docs/descaling.md"}),
        "Use-Bash": bash("cat docs/descaling.md && rm docs/descaling.md"),
        "Use-nothing": bash("grep -r expected_files ."),
    }

    done = await run(config, lambda r: "Done." if r.turn else next(v for k, v in first.items() if k in r.text))

    trials = {each.case_id: each for each in done.trials}
    assert {name: each.status for name, each in trials.items()} == {
        "reads": "passed",
        "greps": "passed",
        "guesses": "failed",
    }
    assert "citric acid" in results(trials["reads"])[0].content
    assert "descaling" not in results(trials["guesses"])[0].content
    assert (tmp_path / "docs/descaling.md").exists()


async def test_a_conversation(run):
    step = se.Step("order", "I want tea.", replies=["Green.", "No milk."])
    config = se.Config(name="talk", dataset=[se.Case("cup")], steps=[step], judges=[always])

    (trial,) = (await run(config, ["Which?", "Milk?", "Here."])).trials

    said = [(each.role, each.text) for each in trial.transcript if isinstance(each, Message)]
    assert said[-4:] == [("user", "Green."), ("assistant", "Milk?"), ("user", "No milk."), ("assistant", "Here.")]
    assert (trial.status, trial.outputs.reply) == ("passed", "Here.")
    assert (trial.usage.output_tokens, trial.usage.turns, len(run.requests)) == (15, 3, 3)


async def test_a_plugins_skill_is_run(run):
    write("kit/.claude-plugin/plugin.json", '{"name": "kit"}')
    make_skill("kit/skills/whisk", "Whisk $ARGUMENTS")
    make_skill("kit/skills/sift", "Sift it first.")
    config = suite("""
        execution: {skill: "kit:whisk", arguments: "{prompt}"}
        runner: {plugin_dirs: [kit]}
        dataset: {path: cases}
        judges: [{name: any, check: "return True, ''"}]
        """)

    (trial,) = (await run(config, [ToolCall("Skill", {"skill": "kit:sift"}), "Done."])).trials

    assert (trial.status, trial.triggered) == ("passed", True)
    assert "Whisk The kettle leaks." in run.requests[0].text
    assert "Sift it first." in run.requests[1].text


JUDGED = """
execution: {prompt: "{prompt}"}
dataset: {path: cases}
outputs: [{path: output}]
judges: [{name: quality, feedback_type: bool, prompt: "Is it tea? {{ outputs }}"%s}]
"""


def brewer(task):
    write(task.workspace / "output/cup.txt", "Steeped sencha")
    return "Done."


async def test_claude_code_is_the_judge_model(claude):
    with ScriptedModel('{"reason": "It is tea.", "passed": true}') as model:
        (trial,) = (await se.Runner(suite(JUDGED % ""), backend=brewer, judge_model=claude(model)).run()).trials

    (request,) = model.requests
    assert (trial.status, trial.scores["quality"].reason) == ("passed", "It is tea.")
    assert "Steeped sencha" in request.text
    assert set(request.tools) - {"DeferredToolPlaceholder"} == {"Read"}


async def test_an_agent_judge_reads_the_work_and_writes_its_verdict(claude):
    verdict = '{"rationale": "Too weak.", "passed": false}'
    script = [
        ToolCall("Read", {"file_path": "output/cup.txt"}),
        bash("python3 -c pass"),
        ToolCall("Write", {"file_path": "output/score.json", "content": verdict}),
        "Graded.",
    ]
    config = suite(JUDGED % ", agent: {allowed_tools: [Read]}")

    with ScriptedModel(script) as model:
        (trial,) = (await se.Runner(config, backend=brewer, judge_model=claude(model)).run()).trials

    assert (trial.status, trial.scores["quality"].reason) == ("failed", "Too weak.")
    assert [each.is_error for each in model.requests[-1].tool_results] == [False, True, False]
    assert "Steeped sencha" in model.requests[1].tool_results[0].content
