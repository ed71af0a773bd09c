"""What a host is told while a run goes on: the agents' events, the end of a cancelled run, and the log."""

import asyncio
import logging
import subprocess
import sys
import threading
from collections import defaultdict

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import backends, events
from skilleval._runner.schedule import agent_events, progress, retries
from skilleval.events import Message, SkillLoaded, ToolCall, ToolResult, Usage
from tests.support import agent_that, always, cases, follows_skill, make_skill, run, statuses

pytestmark = pytest.mark.slow

LONG = 60
"""Seconds. Only a broken test waits that long."""
SECRET = "sk-4f9Qx7Lm2Zr8Tb1Vw6Yc3Hd5"
WORK = [Message("Boiling."), ToolCall("pour", {"ml": 200}, id="1"), ToolResult("Full.", id="1"), Usage(cost_usd=0.5)]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine, too, a listener that is not stuck gets everything."""
    monkeypatch.setattr(agent_events, "SECONDS_TO_CATCH_UP", 2 * LONG)
    monkeypatch.setattr(agent_events, "SECONDS_AFTER_CANCEL", LONG)


@pytest.fixture
def impatient(monkeypatch, patient):
    monkeypatch.setattr(agent_events, "SECONDS_TO_CATCH_UP", 0)
    monkeypatch.setattr(agent_events, "SECONDS_AFTER_CANCEL", 0)


def runner(agent, ids=("cup",), **options):
    return se.Runner(se.Config(dataset=cases(*ids), judges=[always]), backend=agent, **options)


def heard_of(agent, **config):
    heard = []
    return heard, run(agent, [always], runner={"on_agent_event": heard.append}, **config)


def by_trial(heard):
    found = defaultdict(list)
    for told in heard:
        found[told.run_id, told.case_id, told.index].append(told.event)
    return found


def transcripts(*runs):
    return {(done.id, trial.case_id, trial.index): [*trial.transcript] for done in runs for trial in done.trials}


def as_async(function):
    async def listener(told):
        await anyio.sleep(0)
        function(told)

    return listener


def returning_awaitable(function):
    return lambda told: as_async(function)(told)


KINDS = pytest.mark.parametrize("kind", [lambda function: function, as_async, returning_awaitable])


@KINDS
def test_the_listener_hears_each_event_while_the_agent_still_works(kind):
    heard, arrived = [], threading.Semaphore(0)

    def agent(task):
        for event in WORK:
            task.emit(event)
            assert arrived.acquire(timeout=LONG)

    done = runner(agent, on_agent_event=kind(lambda told: (heard.append(told), arrived.release()))).run_sync()

    assert (statuses(done), done.notes) == (["passed"], ())
    assert heard == [events.AgentEvent(done.id, "cup", 1, event) for event in WORK]


@pytest.mark.anyio
async def test_an_asyncio_queue_is_filled_on_its_own_loop():
    class Queue(asyncio.Queue):
        def put_nowait(self, told):
            super().put_nowait((asyncio.get_running_loop(), told.event))

    queue = Queue()

    await runner(agent_that(emits=WORK), on_agent_event=queue.put_nowait).run()

    assert [queue.get_nowait() for _ in WORK] == [(asyncio.get_running_loop(), event) for event in WORK]


TEXTS = st.lists(st.text(max_size=5) | st.just(SECRET), max_size=3).map("".join)
EVENTS = st.one_of(
    st.builds(Message, TEXTS),
    st.builds(ToolCall, st.just("pour"), st.dictionaries(TEXTS, st.lists(TEXTS | st.integers()), max_size=2)),
    st.builds(ToolResult, TEXTS, is_error=st.booleans()),
    st.builds(Usage, input_tokens=st.integers(0, 9)),
)


@settings(max_examples=8)
@given(st.lists(EVENTS, max_size=20))
def test_the_listener_hears_just_what_the_transcripts_hold(monkeypatch, emits):
    monkeypatch.setenv("TEA_API_KEY", SECRET)

    heard, done = heard_of(agent_that(emits=[Message(SECRET), *emits]), trials=2)

    assert by_trial(heard) == transcripts(done)
    assert SECRET not in repr(heard) and heard[0].event == Message("[redacted TEA_API_KEY]")


def test_a_secret_that_a_hook_hands_on_is_redacted():
    hooks = {"before_each": [se.Hook(lambda ctx: {"env": {"POT_TOKEN": SECRET}})]}

    heard, _ = heard_of(lambda task: task.emit(Message(task.env["POT_TOKEN"])), hooks=hooks)

    assert [told.event for told in heard] == [Message("[redacted POT_TOKEN]")]


def test_a_listener_cannot_change_the_record():
    changed = threading.Event()

    def agent(task):
        task.emit(ToolCall("pour", {"cups": [1]}))
        assert changed.wait(LONG)

    done = runner(agent, on_agent_event=lambda told: (told.event.input["cups"].clear(), changed.set())).run_sync()

    assert done.trials[0].outputs.transcript == (ToolCall("pour", {"cups": [1]}),)


def test_a_skill_that_the_agent_read_as_a_file_is_told_as_loaded():
    def agent(task):
        task.emit(ToolCall("Read", {"file_path": str(task.skill.path / "SKILL.md")}))
        task.emit(ToolResult(task.skill.body))

    heard, _ = heard_of(agent, skill=make_skill())

    assert [told.event for told in heard][2:] == [SkillLoaded("tea")]


def test_the_events_of_a_retry_say_so(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0)
    words = iter(["Busy.", "Ready."])

    def agent(task):
        task.emit(Message(word := next(words)))
        if word == "Busy.":
            raise backends.TransientError(word)

    heard, _ = heard_of(agent)

    assert [(told.retry, told.event.text) for told in heard] == [(0, "Busy."), (1, "Ready.")]


def test_steps_and_their_user_are_heard_in_order():
    steps = [se.Step("draft", "Draft"), se.Step("talk", "Talk", replies=["More milk."])]

    heard, done = heard_of(agent_that(emits=[Message("Done.")]), steps=steps)

    assert [told.event.role for told in heard] == ["assistant", "assistant", "user", "assistant"]
    assert by_trial(heard) == transcripts(done)


def test_a_batch_is_heard_once_under_its_first_case():
    heard, done = heard_of(agent_that(emits=WORK), mode="batch", dataset=cases("cup", "pot"))

    assert by_trial(heard) == {(done.id, "cup", 1): WORK}


def test_each_arm_of_a_comparison_is_heard_under_its_own_id():
    heard, config = [], se.Config(skill=make_skill(), dataset=cases("cup", "pot"), judges=[always])

    lift = se.Runner(config, backend=follows_skill, on_agent_event=heard.append).compare_sync()

    assert by_trial(heard) == transcripts(lift.baseline, lift.candidate)


def test_no_agent_runs_on_a_rescore_so_none_is_heard():
    heard = []
    listening = runner(agent_that(emits=WORK), on_agent_event=heard.append)

    listening.rescore_sync(listening.run_sync())

    assert len(heard) == len(WORK)


@pytest.mark.parametrize(("limit", "room"), [("MOST_WAITING", 3), ("MOST_WAITING_TEXT", 6)])
def test_a_slow_listener_misses_events_and_is_told_how_many(monkeypatch, limit, room):
    monkeypatch.setattr(agent_events, limit, room)
    heard, arrived, go_on = [], threading.Semaphore(0), threading.Event()

    def listener(told):
        heard.append((told.event.text, told.dropped))
        arrived.release()
        assert go_on.wait(LONG)

    def agent(task):
        task.emit(Message("00"))
        assert arrived.acquire(timeout=LONG)
        for number in range(1, 11):
            task.emit(Message(f"{number:02}"))
        go_on.set()
        assert all(arrived.acquire(timeout=LONG) for _ in range(3))
        task.emit(Message("11"))

    with pytest.warns(se.SkillEvalWarning, match="too slow, and missed 7 events"):
        done = runner(agent, on_agent_event=listener).run_sync()

    assert heard == [("00", 0), ("01", 0), ("02", 0), ("03", 0), ("11", 7)]
    assert statuses(done) == ["passed"] and len(done.trials[0].outputs.transcript) == 12
    assert se.Run.load(done.path).notes == ("on_agent_event was too slow, and missed 7 events. No result is affected.",)
    assert done.verify() == []


@pytest.mark.parametrize("is_async", [False, True])
def test_a_stuck_listener_costs_no_trial(impatient, is_async):
    is_stuck, is_over = threading.Event(), threading.Event()

    def blocks(told):
        is_stuck.set()
        is_over.wait(10 * LONG)

    async def sleeps(told):
        is_stuck.set()
        await anyio.sleep_forever()

    def agent(task):
        agent_that(emits=WORK)(task)
        assert is_stuck.wait(LONG)

    with pytest.warns(se.SkillEvalWarning, match="missed 11 events"):
        done = runner(agent, "abc", on_agent_event=sleeps if is_async else blocks).run_sync()
    is_over.set()

    assert statuses(done) == ["passed"] * 3


@KINDS
@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError, pytest.fail.Exception])
def test_a_listener_that_raises_still_gets_the_later_events(kind, error):
    heard = []

    def listener(told):
        heard.append(told.event)
        if isinstance(told.event, ToolCall | ToolResult):
            raise error("No cup.")

    with pytest.warns(se.SkillEvalWarning, match="on_agent_event failed on 2 events"):
        done = runner(agent_that(emits=WORK), on_agent_event=kind(listener)).run_sync()

    assert (heard, statuses(done)) == (WORK, ["passed"])
    assert "failed on 2 events. No result is affected. It raised" in done.notes[0]


def test_a_listener_must_be_a_function():
    with pytest.raises(se.ConfigError, match=r"on_agent_event: must be a function of an AgentEvent, not \[\]"):
        runner(agent_that(), on_agent_event=[])


async def cancelled_at_pot(**options):
    """Runs "cup" to its end, and cancels the run while the agent works on "pot"."""
    at_pot = asyncio.Event()

    async def agent(task):
        task.emit(Message(task.case_id))
        if task.case_id == "pot":
            at_pot.set()
            await anyio.sleep_forever()

    task = asyncio.create_task(runner(agent, ["cup", "pot"], concurrency=1, **options).run(run_id="r"))
    await at_pot.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.anyio
async def test_a_cancelled_run_tells_its_listeners():
    heard = []

    await cancelled_at_pot(on_event=as_async(heard.append), on_agent_event=heard.append)

    (end,) = (event for event in heard if isinstance(event, events.RunFinished))
    assert end is heard[-1]
    assert (end.run.state, end.run.info.stop_reason) == ("unfinished", "It was interrupted.")
    assert statuses(end.run) == ["passed"] and end.run.verify() == []
    assert [told.event.text for told in heard if isinstance(told, events.AgentEvent)] == ["cup", "pot"]


@pytest.mark.anyio
async def test_stuck_listeners_cannot_hold_up_a_cancel(impatient, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_AFTER_CANCEL", 0.01)

    async def stuck(event):
        if isinstance(event, events.RunFinished | events.AgentEvent):
            await anyio.sleep_forever()

    await cancelled_at_pot(on_event=stuck, on_agent_event=stuck)

    stored = se.Run.load("eval/runs/r")
    assert stored.state == "unfinished" and "on_agent_event was too slow" in stored.notes[0]


@pytest.mark.filterwarnings("error::skilleval.SkillEvalWarning")
def test_a_call_that_raises_tells_of_the_end_of_its_run_too():
    heard = []

    def fill_the_log(event):
        heard.append(type(event))
        if isinstance(event, events.TrialStarted):
            raise ValueError("The log is full.")

    # The warning about the listener is the error here.
    with pytest.raises(se.SkillEvalWarning, match="The log is full"):
        runner(agent_that(), on_event=fill_the_log, on_agent_event=print).run_sync()

    assert heard == [events.RunStarted, events.TrialStarted, events.RunFinished]


def test_the_log_has_each_stage_and_no_secret(caplog, monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0)
    monkeypatch.setenv("TEA_API_KEY", SECRET)
    faults = iter([backends.TransientError(SECRET), None, se.UnavailableError(f"Bad key\n{SECRET}")])

    def agent(task):
        task.emit(Message(SECRET))
        if fault := next(faults):
            raise fault

    with caplog.at_level(logging.DEBUG, "skilleval"), pytest.warns(se.SkillEvalWarning, match="stopped early"):
        runner(agent, ["cup", "pot"], concurrency=1).run_sync(run_id="r")

    assert [(record.levelname, record.stage, record.case_id) for record in caplog.records] == [
        ("INFO", "planned", None),
        ("INFO", "opened", None),
        *[("DEBUG", "started", "cup"), ("DEBUG", "saved", "cup"), ("INFO", "retried", "cup")],
        *[("DEBUG", "saved", "cup"), ("INFO", "judged", "cup")],
        *[("DEBUG", "started", "pot"), ("DEBUG", "saved", "pot"), ("INFO", "judged", "pot")],
        ("INFO", "closed", None),
    ]
    assert {record.name for record in caplog.records} == {"skilleval"}
    assert "r 'cup' #1 judged: passed" in caplog.messages
    assert caplog.messages[-1] == r"r closed: unfinished, with 2 of 2 trials. 'Bad key\n[redacted TEA_API_KEY]'"
    assert SECRET not in repr([vars(record) for record in caplog.records])


def test_the_log_is_silent_until_it_is_asked_for():
    script = """
import logging, sys, skilleval as se
logging.basicConfig()
runner = se.Runner(se.Config(dataset=[se.Case("cup", "Brew")], judges=[lambda ctx: True]), backend=lambda task: "Tea")
runner.run_sync(run_id="quiet")
logging.getLogger("skilleval").setLevel("INFO")
runner.run_sync(run_id="loud")
"""
    lines = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stderr

    assert "quiet" not in lines
    assert lines.splitlines()[-1] == "INFO:skilleval:loud closed: finished, with 1 of 1 trials."


FIRST_RUN = """
import asyncio, sys, threading
import skilleval as se

class Watcher:
    def find_spec(self, name, path=None, target=None):
        if threading.current_thread() is threading.main_thread():
            print(name)

async def model(request):
    return se.models.Reply('{"reason": "It is tea.", "pass": true}')

async def main():
    sys.meta_path.insert(0, Watcher())
    judges = [se.judges.Contains("tea"), se.judges.Rubric("It is tea.")]
    config = se.Config(skill="skills/tea", dataset=[se.Case("cup", "Brew")], judges=judges)
    agent = se.backends.Command([sys.executable, "-c", "print('tea')"])
    options = {"on_event": lambda event: event.to_dict(), "on_agent_event": id, "progress": True}
    run = await se.Runner(config, backend=agent, judge_model=model, **options).run()
    assert run.trials[0].ending == "finished" and run.to_dict() and se.runs()
    sys.meta_path.pop(0)

asyncio.run(main())
"""


def test_the_first_run_imports_nothing_on_the_hosts_loop():
    make_skill()

    done = subprocess.run([sys.executable, "-c", FIRST_RUN], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    # Python and anyio load a few small parts of their own, which differ from version to version.
    packages = {name.partition(".")[0] for name in done.stdout.split()}
    assert packages - {"anyio", "sniffio", *sys.stdlib_module_names} == set()


def test_a_program_without_a_loop_still_imports_only_what_it_uses():
    script = "import sys, skilleval; sys.exit('skilleval._runner' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
