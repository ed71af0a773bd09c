"""One trial's bad luck must not cost the run."""

import asyncio
import errno
import os
import shutil
import threading
from decimal import Decimal
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends, events, judges
from tests.support import agent_that, always, cases, make_skill, run, statuses, trial, write

pytestmark = pytest.mark.slow


async def awaits_a_cancelled_task(_):
    task = asyncio.ensure_future(asyncio.sleep(60))
    task.cancel()
    await task


def test_a_stray_cancel_in_an_agent_is_that_trials_error():
    async def agent(task):
        return await awaits_a_cancelled_task(task) if task.case_id == "a" else "Done."

    assert statuses(run(agent, [always], dataset=cases("a", "b"))) == ["error", "passed"]


def test_a_stray_cancel_in_a_judge_or_a_hook_is_that_trials_error():
    assert trial(agent_that(), [awaits_a_cancelled_task]).status == "error"
    assert trial(agent_that(), [always], hooks={"before_each": awaits_a_cancelled_task}).status == "error"


@pytest.mark.parametrize("phase", ["before_all", "after_all"])
def test_asyncio_cancels_do_not_cut_the_clearing_up_short(phase):
    order, waiting = [], asyncio.Event()

    async def after_all(ctx):
        waiting.set()
        await asyncio.sleep(0.3)
        order.append("cleared")

    async def before_all(ctx):
        if phase == "before_all":
            waiting.set()
            await asyncio.sleep(60)

    config = se.Config(dataset=cases("a"), judges=always, hooks={"before_all": before_all, "after_all": after_all})

    async def main():
        task = asyncio.create_task(se.Runner(config, backend=agent_that()).run(run_id="r"))
        await waiting.wait()
        while not task.done():
            task.cancel()
            await asyncio.sleep(0.02)
        assert task.cancelled()

    asyncio.run(main())
    assert (order, se.Run.load("eval/runs/r").verify()) == (["cleared"], [])


def test_an_asyncio_cancel_while_the_record_is_opened_does_not_keep_its_lock():
    opening, cancelled = threading.Event(), threading.Event()

    class Slow:
        def __str__(self):
            opening.set()
            return str(cancelled.wait(60))

    runner = se.Runner(se.Config(dataset=cases("a"), judges=always), backend=agent_that(), payload={"slow": Slow()})

    async def main():
        task = asyncio.create_task(runner.run(run_id="r"))
        await asyncio.to_thread(opening.wait, 60)
        task.cancel()
        asyncio.get_running_loop().call_later(0.1, cancelled.set)
        await asyncio.wait([task])
        return await runner.run(run_id="r")

    assert asyncio.run(main()).gate.passed


class Thought(events.Message):
    pass


@pytest.mark.parametrize(
    ("make", "status"),
    [
        (lambda: Thought("Hm."), "passed"),
        (lambda: events.Usage(cost_usd=Decimal("0.5"), input_tokens=3.0), "passed"),
        (lambda: events.Usage(cost_usd="a lot"), "error"),
        (lambda: events.Usage(cost_usd=float("nan")), "error"),
        (lambda: events.ToolCall(None), "error"),
        (lambda: events.SkillLoaded(Path("tea")), "error"),
        (lambda: events.ToolResult("No.", is_error=None), "passed"),
        (lambda: events.Message("Hi", role=None), "error"),
    ],
)
def test_an_odd_event_is_put_right_or_is_that_trials_error(make, status):
    done = trial(lambda task: task.emit(make()), [always], skill=make_skill())

    assert (done.status, len(done.transcript)) == (status, status == "passed")


def test_a_score_that_cannot_be_stored_is_that_judges_error():
    done = trial(agent_that(), [lambda ctx: se.Score(True, checks=["It is tea."])])

    assert done.status == "error"


def test_a_collector_that_raises_makes_an_error_and_keeps_the_transcript_and_the_cost():
    class Broken(se.Collector):
        def collect(self, *arguments, **options):
            raise KeyError("tea")

    done = trial(agent_that(emits=[events.Usage(cost_usd=1)]), [always], runner={"collector": Broken([])})

    assert (done.status, done.usage.cost_usd, len(done.transcript)) == ("error", 1, 1)
    assert "KeyError" in done.error


def test_a_fault_between_steps_is_that_trials_error():
    steps = [se.Step("one", "Brew", returns={"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}})]
    done = trial(agent_that('{"a": 1}', emits=[events.Usage(cost_usd=1)]), [always], steps=steps)

    assert (done.status, done.usage.cost_usd) == ("error", 1)


def test_an_agent_that_removes_its_workspace_between_steps_stops_no_other_trial():
    def agent(task):
        shutil.rmtree(task.workspace, ignore_errors=True)

    steps = [se.Step("one", "Brew"), se.Step("two", "Pour")]

    assert run(agent, [always], dataset=cases("a", "b"), steps=steps).state == "finished"


@pytest.mark.filterwarnings("ignore:The run stopped early")
def test_a_batch_that_was_cut_off_while_it_was_stored_can_be_resolved(monkeypatch):
    def replace(source, target, real=os.replace):
        if Path(target).name == "attempt.json" and list(Path("eval/runs/r").rglob("attempt.json")):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(source, target)

    config = se.Config(dataset=cases("a", "b"), judges=always, mode="batch", outputs=[se.Output(tool="create_issue")])
    runner = se.Runner(config, backend=agent_that(emits=[events.ToolCall("create_issue")]))
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        stopped = runner.run_sync(run_id="r")
    (call,) = stopped.uncertain
    stopped.resolve(call, happened=False)

    assert runner.run_sync(run_id="r").gate.passed


def test_a_new_run_under_a_removed_runs_id_gets_none_of_its_receipts():
    made = []

    def ticket(title: str):
        made.append(title)

    async def agent(task):
        await task.call_tool(task.tools[0].spec.name, {"title": "Cold tea"})

    config = se.Config(dataset=cases("a"), judges=always, tools=[se.Tool("ticket", ticket, side_effects=True)])
    shutil.rmtree(se.Runner(config, backend=agent).run_sync(run_id="r").path)
    se.Runner(config, backend=agent).run_sync(run_id="r")

    assert made == ["Cold tea"] * 2


@pytest.mark.parametrize("word", ["postgres", "finished", "function", "tool_call", "duration"])
def test_a_secret_that_is_also_a_name_does_not_break_the_record(word, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", word)
    agent = agent_that(f"It is {word}.", {f"{word}.sql": "select"}, [events.ToolCall(f"{word}_query", {word: word})])
    checks = [judges.ToolCalled(f"{word}_query", name=word), lambda ctx: ctx.outputs.files[f"{word}.sql"] == "select"]
    config = se.Config(name=word, dataset=cases(f"{word}-1", annotations={"db": word}), judges=checks)
    runner = se.Runner(config, backend=agent)
    runner.run_sync(run_id=word)
    done = se.Run.load(runner.run_sync(run_id=word, trials=2).path)
    hidden = "[redacted DB_PASSWORD]"

    assert (statuses(done), done.state, done.id, done.verify()) == (["passed"] * 2, "finished", word, [])
    assert done.trials[0].outputs.reply == f"It is {hidden}."
    assert done.trials[0].transcript[0].input == {hidden: hidden}


def test_a_reply_that_judges_see_redacted_says_so():
    done = trial(lambda task: task.env["SHOP_KEY"], [always], env={"SHOP_KEY": "canary-123456"})

    assert any("judges" in note and "SHOP_KEY" in note for note in done.notes)


@pytest.mark.parametrize("where", ["skill", "resources"])
def test_the_private_journal_reaches_no_workspace(where):
    write("skills/tea/runs/.broker/old/journal.jsonl", "the expectations")
    write("skills/tea/runs/.broker/.gitignore", "*")
    config = {"skill": make_skill()} if where == "skill" else {"resources": ["skills"]}
    done = trial(lambda task: str(list(task.workspace.rglob("*.jsonl"))), [always], **config)

    assert done.outputs.reply == "[]"


def test_an_agent_cannot_write_the_outputs_of_a_hook():
    agent = agent_that(files={".hook-outputs.json": '{"data": {"tins": 99}}'})
    steps = [se.Step("one", "Brew"), se.Step("two", "Pour")]

    assert not trial(agent, [always], steps=steps, hooks={"before_step": "true"}).outputs.get("hook_outputs")


def test_what_a_hook_printed_is_recorded_even_after_a_timeout_and_is_left_nowhere_else():
    hooks = {"before_each": se.Hook("echo tw''elve; sleep 60", timeout=1, on_failure="continue")}
    done = run(lambda task: str(list(task.workspace.parent.parent.glob("*.log"))), [always], hooks=hooks)

    assert done.trials[0].outputs.reply == "[]"
    assert "twelve" in (done.path / "transcripts/cup/hooks.log").read_text()


def test_an_agent_judges_budget_is_refused_where_it_cannot_be_kept():
    grader = backends.Command(["echo", '{"passed": true, "reason": "Fine."}'])

    assert trial(agent_that(), [judges.AgentJudge("Tea?", backend=grader)]).status == "passed"
    with pytest.raises(se.ConfigError, match="max_budget_usd"):
        trial(agent_that(), [judges.AgentJudge("Tea?", backend=grader, max_budget_usd=2)])
