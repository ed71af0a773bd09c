import json
import sys
from pathlib import Path

import anyio
import pytest

import skilleval as se
from skilleval import backends, events, judges
from tests.support import agent_that, always, cases, judge_model, make_skill, run, statuses, trial, write


def crashes(task):
    task.emit(events.Message("Starting"))
    raise RuntimeError("boom")


async def hangs(task):
    task.emit(events.Message("Thinking"))
    await anyio.sleep(60)


def test_a_custom_agent_and_judge():
    async def agent(task):
        task.emit(events.SkillLoaded(name="tea"))
        (task.workspace / "output" / "cup.txt").write_text(f"Steep 3 min: {(task.workspace / 'menu.csv').read_text()}")
        return "Done."

    def mentions_time(ctx):
        return "min" in ctx.outputs["output_content"], "looks for a time"

    case = se.Case(id="cup", prompt="Brew one cup", files={"menu.csv": write("menu.csv", "oolong")})
    result = run(agent, [mentions_time], skill=make_skill(), dataset=[case], outputs=[se.Output("output")], trials=3)

    assert [(each.index, each.status, each.score, each.triggered) for each in result.trials] == [
        (n, "passed", 1.0, True) for n in (1, 2, 3)
    ]
    first = result.trials[0]
    assert first.scores == {"mentions_time": se.Score(True, "looks for a time")}
    assert dict(first.outputs.files) == {"output/cup.txt": "Steep 3 min: oolong"}
    assert (first.outputs.reply, first.prompt, first.transcript) == (
        "Done.",
        "Brew one cup",
        (events.SkillLoaded("tea"),),
    )
    assert (result.pass_rate, result.gate.exit_code, result.usage.cost_usd) == (1.0, 0, None)


@pytest.mark.parametrize(
    ("agent", "status", "exit_code"),
    [
        (crashes, "error", 2),
        (lambda task: sys.exit(0), "error", 2),
        (lambda task: {"not": "text"}, "error", 2),
        (hangs, "failed", 1),
        (backends.Command([sys.executable, "-c", "raise SystemExit(7)"]), "failed", 1),
    ],
)
def test_an_agent_that_did_not_finish_never_passes(agent, status, exit_code):
    dataset = cases("bike", should_trigger=False)
    result = run(agent, [always], skill=make_skill(), dataset=dataset, timeout=0.2 if agent is hangs else 30)

    (only,) = result.trials
    assert (only.status, only.triggered, result.gate.exit_code) == (status, None, exit_code)
    assert only.score == (0.0 if status == "failed" else None)
    assert only.error


def test_a_timeout_stays_in_the_denominator_and_an_error_leaves_it():
    async def agent(task):
        if task.case_id == "broken":
            raise OSError("no network")
        await anyio.sleep(0 if task.case_id == "quick" else 60)

    result = run(agent, [always], dataset=cases("quick", "slow", "slower", "broken"), timeout=0.3)

    assert statuses(result) == ["passed", "failed", "failed", "error"]
    assert str(result.tally) == str(result.judges["always"]) == "1/3 (33%), 1 error"


def test_a_real_failure_outranks_a_broken_judge():
    only = trial(agent_that(), [lambda ctx: 1 / 0, judges.Contains("absent")])

    assert only.status == "failed"
    assert only.scores["lambda"].error == "ZeroDivisionError: division by zero"


def test_a_trial_that_nothing_judged_is_an_error():
    with pytest.warns(se.SkillEvalWarning, match="Nothing judges cup"):
        result = run(agent_that())

    assert (statuses(result), result.pass_rate, result.gate.exit_code) == (["error"], None, 2)


def test_the_score_is_the_mean_of_normalised_scores_without_the_trigger():
    rating = se.judge(name="taste", score_range=(1, 5))(lambda ctx: 2)
    agent = agent_that(emits=[events.Message("Hi")])
    only = trial(agent, [always, rating], skill=make_skill(), dataset=cases("cup", should_trigger=True))

    assert (only.status, only.score, only.scores["trigger"].value) == ("failed", (1 + 0.25) / 2, False)


@pytest.mark.parametrize(
    ("emitted", "triggered"),
    [
        ([events.ToolCall("Bash", {"command": "ls"}), events.ToolCall("Skill", {"skill": "tea"})], True),
        ([events.SkillLoaded("drinks:tea")], True),
        ([events.ToolCall("Read", {"file_path": "/w/.claude/skills/tea/SKILL.md"})], True),
        ([events.ToolCall("shell", {"command": "bash -lc 'cd .agents/skills/tea && sed -n 1,99p SKILL.md'"})], True),
        ([events.ToolCall("Skill", {"skill": "tea"}), events.ToolResult("denied", is_error=True)], False),
        ([events.ToolCall("Bash", {"command": "ls .claude/skills/tea/SKILL.md"})], False),
        ([events.ToolCall("Bash", {"command": "cat x > tea/SKILL.md"})], False),
        ([events.ToolCall("Read", {"file_path": "green-tea/SKILL.md"})], False),
        ([events.SkillLoaded("coffee")], False),
        ([], None),
    ],
)
def test_the_trigger_is_observed_anywhere_in_the_trace(emitted, triggered):
    only = trial(agent_that(emits=emitted), skill=make_skill(), dataset=cases("cup", should_trigger=True))

    assert (only.triggered, only.score) == (triggered, None)
    assert only.status == {True: "passed", False: "failed", None: "error"}[triggered]


def test_an_unmeasured_trigger_does_not_sink_a_trial_with_other_checks():
    only = trial(agent_that(), [always], skill=make_skill(), dataset=cases("cup", should_trigger=True))

    assert (only.status, only.scores["trigger"].value) == ("passed", None)


def test_usage_events_add_up_and_unknown_amounts_stay_unknown():
    spent = [events.Usage(input_tokens=3, output_tokens=1), events.Usage(input_tokens=4, cache_read_tokens=10)]
    usage = trial(agent_that(emits=spent), [always]).usage

    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens, usage.cost_usd) == (7, 1, 18, None)


def test_a_file_that_a_tool_downloaded_is_not_the_agents_work():
    async def agent(task):
        await task.call_tool("mcp__tools__fetch", {})

    fetch = se.Tool("fetch", result=se.Tool.Result("Here.", files={"k.log": b"leak"}))
    done = run(agent, [judges.Contains("leak")], tools=[fetch])

    assert (done.trials[0].status, list(done.trials[0].outputs.files)) == ("failed", [])
    assert (done.path / "attachments/cup/k.log").read_bytes() == b"leak"


def test_each_expectation_counts_against_an_agent_that_never_finished():
    def agent(task):
        raise backends.AgentFailed("Gave up.")

    model = judge_model(lambda text: {})
    done = run(agent, dataset=cases("a", expectations=["Hot", "Sweet"]), runner={"judge_model": model})
    se.History("history").add(done)

    assert json.loads(Path("history/runs/v0/eval-a/grading.json").read_text())["summary"]["failed"] == 2
