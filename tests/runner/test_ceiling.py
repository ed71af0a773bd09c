"""The bound on the cost ceiling's overshoot, and totals that leave something out."""

import json
import random

import anyio
import pytest

import skilleval as se
from skilleval import events, export, judges, models
from tests.support import always, cases, make_skill

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The run stopped early")]


def numbered(count):
    return cases(*map(str, range(count)))


def priced_model(price):
    async def model(request):
        await anyio.sleep(0.01)
        return models.Reply('{"reason": "Fine.", "passed": true}', usage=events.Usage(cost_usd=price))

    return model


@pytest.mark.parametrize("seed", range(12))
def test_the_overshoot_keeps_to_the_documented_bound(seed):
    rng = random.Random(seed)
    ceiling, cheap_start = rng.choice([0.5, 2, 10, 30]), rng.choice([0, 1, 5, 40])
    prices = [(0.001, 0)] * cheap_start
    prices += [(rng.choice([None, 0.01, rng.random(), 2]), rng.choice([0, 0, rng.random()])) for _ in range(120)]
    pauses = [rng.random() / 50 for _ in prices]
    dataset = [
        se.Case(str(n), "Brew", overrides={"timeout": 0.05} if agent_price is None else {})
        for n, (agent_price, _) in enumerate(prices)
    ]
    ended, last_start = [], {}
    started = 0

    async def agent(task):
        price = prices[int(task.case_id)][0]
        await anyio.sleep(60 if price is None else pauses[int(task.case_id)])
        task.emit(events.Usage(cost_usd=price))

    def judge(ctx):
        return se.Score(True, usage=events.Usage(cost_usd=prices[int(ctx.case.id)][1]))

    def watch(event):
        nonlocal started
        if isinstance(event, events.TrialStarted):
            started += 1
            last_start.update(running=started - len(ended), dearest=max(ended, default=0))
            last_start["was_slow"] = last_start.get("was_slow", True) and started - len(ended) <= 1 + len(ended)
        elif isinstance(event, events.TrialFinished):
            ended.append((event.trial.usage.cost_usd or 0) + (event.trial.scores["judge"].usage.cost_usd or 0))

    config = se.Config(dataset=dataset, judges=judge)
    done = se.Runner(config, backend=agent, concurrency=32, max_cost_usd=ceiling, on_event=watch).run_sync()
    bound = max(ended) + (last_start["running"] - 1) * (max(ended) - last_start["dearest"])

    assert (done.state, last_start["was_slow"]) == ("unfinished", True)
    assert done.cost_usd - ceiling < bound


@pytest.mark.parametrize(("first", "spent"), [("cheap", 2.01), ("cut off", 1)])
def test_the_first_trial_does_not_set_the_price(first, spent):
    async def agent(task):
        await anyio.sleep(60 if task.case_id == "first" and first == "cut off" else 0.01)
        task.emit(events.Usage(cost_usd=0.01 if task.case_id == "first" else 1))

    dataset = [se.Case("first", "Brew", overrides={"timeout": 0.05} if first == "cut off" else {}), *numbered(40)]
    runner = se.Runner(se.Config(dataset=dataset, judges=always), backend=agent, concurrency=32, max_cost_usd=2)

    assert runner.run_sync(run_id="r").cost_usd == runner.run_sync(run_id="r").cost_usd == spent


def test_judging_after_a_hook_finds_its_own_price():
    config = se.Config(dataset=numbered(40), judges=judges.Rubric("Fine?"), hooks={"before_scoring": lambda ctx: None})
    runner = se.Runner(
        config,
        backend=lambda task: task.emit(events.Usage(cost_usd=0)),
        judge_model=priced_model(1),
        concurrency=32,
        max_cost_usd=2,
    )

    assert runner.run_sync().cost_usd == 2


def test_a_run_far_below_its_ceiling_reaches_its_concurrency():
    waiting, all_there = [], None

    async def agent(task):
        nonlocal all_there
        all_there = all_there or anyio.Event()
        if int(task.case_id) >= 31:
            waiting.append(task)
            if len(waiting) == 32:
                all_there.set()
            await all_there.wait()
        task.emit(events.Usage(cost_usd=0.01))

    config = se.Config(dataset=numbered(63), judges=always, timeout=60)

    assert se.Runner(config, backend=agent, concurrency=32, max_cost_usd=10).run_sync().gate.passed


@pytest.mark.filterwarnings("ignore:.*reports no cost")
def test_a_ceiling_that_cannot_count_leaves_a_note_on_each_run():
    config = se.Config(skill=make_skill(), dataset=numbered(2), judges=judges.Rubric("Fine?"))
    runner = se.Runner(config, backend=lambda task: "Tea", judge_model=priced_model(None), max_cost_usd=1)
    comparison = runner.compare_sync()

    for done in (comparison.baseline, comparison.candidate, runner.run_sync()):
        assert [note.partition(" reports no cost")[0] for note in se.Run.load(done.path).notes] == [
            "The function backend",
            "The judge model",
        ]


@pytest.mark.parametrize("is_cut_off", [True, False])
def test_a_total_that_leaves_something_out_says_so_everywhere(is_cut_off):
    async def agent(task):
        if is_cut_off and task.case_id == "slow":
            task.emit(events.Usage(input_tokens=100_000))
            await anyio.sleep(60)
        task.emit(events.Usage(input_tokens=10, cost_usd=0.5))

    dataset = [*cases("a", "b"), se.Case("slow", "Brew", overrides={"timeout": 0.05} if is_cut_off else {})]
    config = se.Config(skill=make_skill(), dataset=dataset, judges=always)
    runner = se.Runner(config, backend=agent)
    comparison, matrix = runner.compare_sync(), runner.matrix_sync(models=["small", "large"])
    done, suites, history = comparison.candidate, se.run_all_sync([config], backend=agent), se.History("history")
    iteration = history.add(done)

    for total in (se.Run.load(done.path), comparison, matrix.cells[0], suites, iteration):
        assert total.cost_is_partial == is_cut_off
    for result in (done, matrix, suites, history):
        assert any(row["cost_is_partial"] for row in result.to_records()) == is_cut_off
    for result in (done, comparison, matrix, suites, history):
        for text in (str(result), result._repr_html_(), export.markdown(result)):
            assert ("partial" in text or "not reported" in text) == is_cut_off
    for result in (done, comparison, matrix, history):
        assert ("(partial)" in result.report("report.html").read_text(encoding="utf-8")) == is_cut_off


def test_a_retried_attempt_with_no_price_makes_the_total_partial():
    faults = [se.backends.TransientError("Overloaded.")]

    def agent(task):
        task.emit(events.Usage(input_tokens=10, cost_usd=None if faults else 1))
        if faults:
            raise faults.pop()

    done = se.Runner(se.Config(dataset=numbered(1), judges=always), backend=agent).run_sync()

    assert (done.cost_usd, done.cost_is_partial) == (1, True)


def prefers(word):
    async def model(request):
        text = request.turns[0].text
        return json.dumps({"reason": "Better.", "better": "A" if text.find(word) < text.find(other) else "B"})

    other = "WITH-NONE" if word == "WITH-SKILL" else "WITH-SKILL"
    return model


@pytest.mark.parametrize("should_trigger", [None, True])
@pytest.mark.parametrize(
    ("preferred", "verdict", "exit_code"), [("WITH-SKILL", "better", 0), ("WITH-NONE", "worse", 1)]
)
def test_a_comparison_with_only_pairwise_is_judged_in_pairs(preferred, verdict, exit_code, should_trigger):
    def agent(task):
        task.emit(events.SkillLoaded("tea") if task.skill else events.Message("Hm."))
        return "WITH-SKILL" if task.skill else "WITH-NONE"

    dataset = cases("a", "b", "c", should_trigger=should_trigger)
    config = se.Config(skill=make_skill(), dataset=dataset, pairwise="Better?")
    runner = se.Runner(config, backend=agent, judge_model=prefers(preferred))
    comparison = runner.compare_sync()

    assert (len(comparison.pairwise.pairs), comparison.verdict, comparison.gate.exit_code) == (9, verdict, exit_code)
    assert "in pairs" in comparison.report("report.html").read_text(encoding="utf-8")
    assert runner.compare_sync(comparison.baseline).verdict == verdict


@pytest.mark.parametrize(
    ("judge_model", "should_trigger", "message"),
    [
        (None, None, "no judge model"),
        (models.Anthropic("any", api_key=""), None, "key"),
        (prefers(""), False, "no pair"),
    ],
)
def test_nothing_is_spent_on_pairs_that_cannot_be_judged(judge_model, should_trigger, message):
    calls = []
    config = se.Config(skill=make_skill(), dataset=cases("a", should_trigger=should_trigger), pairwise="Better?")
    with pytest.raises(se.SkillEvalError, match=message):
        se.Runner(config, backend=calls.append, judge_model=judge_model).compare_sync()

    assert calls == []
