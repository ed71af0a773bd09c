"""No judge can end a run, stall it, or pass by accident."""

import asyncio
import subprocess
import sys
import threading
import time

import anyio.from_thread
import pytest
from hypothesis import given
from hypothesis import strategies as st

import skilleval as se
from skilleval import events, judges
from tests.support import agent_that, always, cases, run, score, statuses, trial, write

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "returned", [[True, False], (True, True), [0.9, 0.1], (1, False), [True, (False, "why")], (True, se.Score(False))]
)
def test_two_results_are_an_error_that_says_what_to_return(returned):
    assert "(value, reason)" in score(lambda ctx: returned).error


def test_two_results_of_an_inline_check_are_an_error():
    assert "two results" in score(judges.InlineCheck("return [True, False]")).error


@pytest.mark.parametrize(("returned", "reason"), [((True, 3), "3"), ([True, None], ""), ((False, ["tea"]), "['tea']")])
def test_a_reason_need_not_be_text(returned, reason):
    assert score(lambda ctx: returned) == se.Score(returned[0], reason)


class Unprintable(Exception):
    def __str__(self):
        raise TypeError


@pytest.mark.parametrize("kind", ["sync", "async", "awaiting"])
@pytest.mark.parametrize(
    "error",
    [
        pytest.fail.Exception("no time"),
        asyncio.CancelledError(),
        KeyboardInterrupt(),
        GeneratorExit(),
        SystemExit(0),
        StopIteration(),
        Unprintable(),
        BaseExceptionGroup("many", [BaseException()]),
    ],
    ids=lambda error: type(error).__name__,
)
def test_whatever_a_judge_raises_is_its_own_error(error, kind):
    def plain(ctx):
        raise error

    async def never_awaits(ctx):
        raise error

    async def awaits(ctx):
        await asyncio.sleep(0)
        raise error

    done = trial(agent_that(), [{"sync": plain, "async": never_awaits, "awaiting": awaits}[kind], always])

    assert (done.status, done.scores["always"].value) == ("error", True)


NUMBERS = st.sampled_from([0, 1, -1, 0.5, 10**400, -(10**400), 1e308, float("nan"), float("inf"), "1"])


@given(NUMBERS, st.sampled_from(["value", "weight", "samples", "cost", "scale", "traceback"]))
def test_no_number_from_a_judge_breaks_the_run(number, place):
    def judge(ctx):
        parts = {"value": number, "weight": number, "samples": (number,), "traceback": number}
        if place == "cost":
            return se.Score(1, usage=events.Usage(cost_usd=number))
        return (
            se.Score(1, score_range=(-2, number)) if place == "scale" else se.Score(**{"value": 1, place: parts[place]})
        )

    done = run(agent_that(), [judge], trials=2)

    assert (done.state, done.gate.exit_code in (0, 2)) == ("finished", True)
    assert all(each.score is None or 0 <= each.score <= 1 for each in se.Run.load(done.path).trials)
    assert "Gate" in str(done)


def test_a_class_declares_its_options():
    class Taste:
        score_range = (0, 10)
        weight = 3

        def __call__(self, ctx):
            return 2

    class Never(judges.Contains):
        def when(self, ctx):
            return False

    assert trial(agent_that(), [Taste(), always, Never("tea")]).score == pytest.approx((3 * 0.2 + 1) / 4)
    assert trial(agent_that(), [se.judge(score_range=(0, 4))(Taste())]).score == 0.5
    Taste.score_range = (10, 0)
    with pytest.raises(se.ConfigError, match="not a scale"):
        trial(agent_that(), [Taste()])


def test_the_weight_of_a_score_counts():
    assert trial(agent_that(), [lambda ctx: se.Score(True, weight=3), lambda ctx: False]).score == 0.75


def test_an_answer_that_came_late_because_the_judge_blocked_the_loop_is_an_error():
    async def blocks(ctx):
        await asyncio.sleep(0)
        time.sleep(0.2)
        return True

    assert "ran out of time" in score(se.judge(timeout=0.1)(blocks)).error


def test_an_async_judge_that_never_awaits_does_not_hold_up_other_trials():
    other_was_judged = threading.Event()

    async def judge(ctx):
        return other_was_judged.wait(30) if ctx.case.id == "a" else other_was_judged.set() is None

    assert statuses(run(agent_that(), [judge], dataset=cases("a", "b"))) == ["passed", "passed"]


@pytest.mark.anyio
async def test_judges_can_use_the_callers_loop():
    loop, lock = asyncio.get_running_loop(), asyncio.Lock()

    async def on_loop(ctx):
        return asyncio.get_running_loop() is loop

    async def locks(ctx):
        async with lock:
            return await asyncio.sleep(0.01, True)

    config = se.Config(
        dataset=cases("a", "b"), judges=[on_loop, locks, lambda ctx: anyio.from_thread.run(on_loop, ctx)]
    )

    assert (await se.Runner(config, backend=agent_that()).run()).gate.passed


@pytest.mark.parametrize("start", ["runner.run_sync()", "asyncio.run(runner.run())"])
def test_judges_that_never_end_do_not_keep_the_process_alive(start):
    script = f"""
        import asyncio, time
        import anyio
        import skilleval as se

        def sleeps(ctx):
            time.sleep(9999)

        async def swallows(ctx):
            while True:
                try:
                    await asyncio.sleep(1)
                except BaseException:
                    pass

        async def shields(ctx):
            with anyio.CancelScope(shield=True):
                await asyncio.sleep(9999)

        async def blocks(ctx):
            time.sleep(9999)

        async def delegates(ctx):
            await asyncio.to_thread(time.sleep, 9999)

        stuck = [sleeps, swallows, shields, *([blocks, delegates] if {"run_sync" in start} else [])]
        dataset = [se.Case(each.__name__, "Brew", judges=[se.judge(timeout=0.1)(each)]) for each in stuck]
        runner = se.Runner(se.Config(dataset=dataset), backend=lambda task: "Tea")
        print({{trial.error.partition(": ")[2] for trial in {start}.trials}})
    """
    done = subprocess.run([sys.executable, write("stuck.py", script)], capture_output=True, text=True, timeout=120)

    assert (done.stdout, done.stderr) == ("{'The judge ran out of time after 0.1 s.'}\n", "")
