import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path

import anyio
import pytest

import skilleval as se
from skilleval import events, judges
from skilleval.backends import TransientError
from tests.runner import hosts
from tests.support import agent_that, always, cases, follows_skill, make_skill, statuses, write

pytestmark = pytest.mark.filterwarnings("ignore:The run stopped early")


def results(run):
    return [
        (each.case_id, each.index, each.status, each.scores, each.usage, dict(each.outputs.files))
        for each in run.trials
    ]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_run_that_is_killed_at_50_random_points_ends_as_an_undisturbed_one():
    subprocess.run([sys.executable, hosts.__file__, "kill_at_each", "0"], check=True)
    undisturbed = se.Run.load("0/eval/runs/r")
    points = [str(each) for each in random.Random(7).sample(range(1, int(hosts.noted("0/calls")[0])), 50)]
    # Threads take turns as they like, so only named places are sure to reach these short moments.
    points += ["before the ticket", "after the ticket", "judging"]
    subprocess.run([sys.executable, hosts.__file__, "kill_at_each", *points], check=True)
    seen = Counter()

    for point in points:
        with chdir(point):
            # Threads share some syncs, so a run may end just before one of the last points.
            seen.update(killed=not Path("calls").exists())
            worked, uncertain = set(), ()
            if Path("eval/runs/r").exists():
                killed = se.Run.load("eval/runs/r")
                assert set(hosts.noted("reported")) <= {f"{each.case_id}@{each.index}" for each in killed.trials}
                keys = [each.parent.name for each in killed.path.glob("transcripts/*/attempt.json")]
                worked, uncertain = {key if "@" in key else f"{key}@1" for key in keys}, killed.uncertain
                seen.update(opened=1, unjudged=len(worked) > len(killed.trials), uncertain=bool(uncertain))
            for call in uncertain:
                title = call.input["title"]
                killed.resolve(call, happened=title in hosts.noted("tickets"), result=f"T-{title}")
            before = len(hosts.noted("agent"))
            resumed = hosts.ticketing().run_sync(trials=2, run_id="r")

            assert results(resumed) == results(undisturbed), point
            assert (resumed.state, resumed.verify()) == ("finished", []), point
            assert worked.isdisjoint(hosts.noted("agent")[before:]), point
            assert sorted(hosts.noted("tickets")) == sorted(hosts.noted("../0/tickets")), point
    assert seen["killed"] >= 40 and seen["unjudged"] and seen["uncertain"] >= 2


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda config: (make_skill(body="Boil."), config)[1], "the skill changed"),
        (lambda config: (write("menu.csv", "new"), config)[1], 'fixtures of case "a" changed'),
        (lambda config: config.evolve(judges=judges.Contains("min", name="always")), 'the judge "always"'),
        (lambda config: config.evolve(timeout=5), "the config's timeout changed"),
        (lambda config: config.evolve(hooks={"before_each": "true"}), "the config's hooks changed"),
        (lambda config: config.evolve(other_skills=make_skill("skills/cake")), "the config's other_skills changed"),
        (lambda config: config.evolve(dataset=[*config.dataset, *cases("b")]), 'case "b" was added'),
    ],
)
def test_a_changed_revision_is_refused_by_name(change, said):
    config = se.Config(
        skill=make_skill(), dataset=cases("a", files={"menu.csv": write("menu.csv", "old")}), judges=always
    )
    first = se.Runner(config, backend=follows_skill).run_sync(run_id="r")

    with pytest.raises(se.ConfigError, match=said):
        se.Runner(change(config), backend=follows_skill).run_sync(run_id="r")
    assert first.verify() == []


def test_a_comparison_resumes():
    calls = []

    def agent(task):
        calls.append(task)
        if len(calls) == 4:
            raise se.UnavailableError("Out of credit.")
        return follows_skill(task)

    config = se.Config(skill=make_skill(), dataset=cases("a", "b"), judges=judges.Contains("3 min"))
    runner = se.Runner(config, backend=agent, concurrency=1)

    assert runner.compare_sync(run_id="c").gate.exit_code == 2
    assert (runner.compare_sync(run_id="c").verdict, len(calls)) == ("better", 13)


def test_more_trials_can_be_added_to_a_finished_run():
    calls = []
    runner = se.Runner(se.Config(dataset=cases("a"), judges=always), backend=calls.append)
    runner.run_sync(run_id="r")

    assert len(runner.run_sync(run_id="r", trials=3).trials) == 3
    assert sorted(each.trial for each in calls) == [1, 2, 3]


def interrupted(runner, agent):
    async def main():
        with anyio.CancelScope() as agent.scope:
            await runner.run(run_id="r")

    anyio.run(main)
    return se.Run.load("eval/runs/r")


@pytest.mark.parametrize(("happened", "status", "calls"), [(True, "error", 1), (False, "passed", 2)])
def test_an_agent_that_was_cut_off_after_calling_a_real_tool_waits_for_the_user(happened, status, calls):
    async def agent(task):
        agent.calls += 1
        task.emit(events.ToolCall("mcp__jira__create_issue", {"title": "Cold tea"}))
        if agent.calls == 1:
            agent.scope.cancel()
            await anyio.sleep(60)

    agent.calls = 0
    config = se.Config(dataset=cases("a"), judges=always, outputs=[se.Output(tool="create_issue")])
    runner = se.Runner(config, backend=agent)
    interrupted(runner, agent)
    waiting = runner.run_sync(run_id="r", retry_errors=True)
    (call,) = waiting.uncertain

    assert (agent.calls, waiting.gate.exit_code) == (1, 2)
    assert "run.resolve()" in waiting.gate.reasons[0]
    assert (call.case_id, call.trial, call.name, call.input) == (
        "a",
        1,
        "mcp__jira__create_issue",
        {"title": "Cold tea"},
    )

    waiting.resolve(call, happened=happened)
    assert (waiting.uncertain, waiting.verify()) == ((), [])
    runner.run_sync(run_id="r")
    done = runner.run_sync(run_id="r", retry_errors=True)
    assert (statuses(done), agent.calls, done.uncertain) == ([status], calls, ())


def test_a_passing_fault_is_not_retried_after_a_call_to_a_real_tool():
    calls = []

    def agent(task):
        calls.append(task.emit(events.ToolCall("create_issue")))
        raise TransientError("Overloaded.")

    config = se.Config(dataset=cases("a"), judges=always, outputs=[se.Output(tool="create_issue")])
    done = se.Runner(config, backend=agent).run_sync()

    assert (len(calls), len(done.uncertain), done.gate.exit_code) == (1, 1, 2)


def test_effects_hold_outcomes_only_and_git_ignores_the_journal():
    subprocess.run(["git", "init", "-q"], check=True)
    done = hosts.ticketing().run_sync(cases="a")
    status = subprocess.run(
        ["git", "status", "--porcelain", "-uall"], check=True, capture_output=True, text=True
    ).stdout
    effects = (done.path / "effects.json").read_text()

    assert effects.count('"confirmed"') == 2
    assert "T-a" not in effects and "a@1" not in effects
    assert "T-a@1" in (done.path.parent / ".broker" / done.id / "journal.jsonl").read_text()
    assert "effects.json" in status and ".broker" not in status


def test_resuming_does_not_bless_a_changed_file():
    runner = se.Runner(se.Config(dataset=cases("a"), judges=always), backend=agent_that(files={"a.txt": "tea"}))
    write(runner.run_sync(run_id="r").path / "cases/a/a.txt", "tee")

    assert runner.run_sync(run_id="r", trials=2).verify() == ["cases/a/a.txt: changed"]
