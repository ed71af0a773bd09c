import anyio
import pytest

import skilleval as se
from skilleval import events, judges
from skilleval.backends import TransientError
from tests.support import always, cases, judge_model, make_skill, statuses, trial

pytestmark = pytest.mark.slow


def costing(cost, *faults):
    """An agent that raises these in turn, and then works."""

    async def agent(task):
        agent.calls.append(task.case_id)
        task.emit(events.Usage(cost_usd=cost))
        await anyio.sleep(0.01)
        if len(agent.calls) <= len(faults):
            raise faults[len(agent.calls) - 1]
        return "ok"

    agent.calls = []
    return agent


def runner_for(agent, count=10, judge=always, **options):
    return se.Runner(se.Config(dataset=cases(*map(str, range(count))), judges=judge), backend=agent, **options)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_the_ceiling_stops_a_run_as_unfinished_and_counts_what_was_spent_before(concurrency):
    agent = costing(1)
    runner = runner_for(agent, concurrency=concurrency, max_cost_usd=3)
    with pytest.warns(se.SkillEvalWarning, match="cost ceiling is .3"):
        stopped = runner.run_sync(run_id="r")
        runner.run_sync(run_id="r")

    assert (stopped.state, stopped.gate.exit_code, stopped.cost_usd, len(agent.calls)) == ("unfinished", 2, 3, 3)
    assert runner.evolve(max_cost_usd=10).run_sync(run_id="r").gate.passed
    assert len(agent.calls) == 10


def test_judges_count_toward_the_ceiling():
    model = judge_model(lambda text: {"passed": True, "reason": "Fine."})
    runner = runner_for(costing(0), judge=judges.Rubric("Fine?"), judge_model=model, max_cost_usd=0.02)
    with pytest.warns(se.SkillEvalWarning, match="cost ceiling"):
        assert statuses(runner.run_sync()) == ["passed", "passed"]


def test_a_ceiling_that_cannot_be_kept_says_so():
    with pytest.warns(se.SkillEvalWarning, match="reports no cost"):
        runner_for(costing(None), max_cost_usd=1).run_sync()


def test_a_refused_key_stops_the_run_and_a_resume_makes_that_trial_again():
    agent = costing(None, se.UnavailableError("The key was refused."))
    runner = runner_for(agent, concurrency=1)
    with pytest.warns(se.SkillEvalWarning, match="key was refused"):
        assert runner.check_sync(run_id="r").exit_code == 2

    assert agent.calls == ["0"]
    assert runner.check_sync(run_id="r").exit_code == 0


@pytest.mark.parametrize(("faults", "status"), [(1, "passed"), (2, "error")])
def test_passing_faults_are_retried_boundedly_and_their_cost_is_kept(faults, status):
    agent = costing(1, *[TransientError("Overloaded.")] * faults)
    done = runner_for(agent, count=1, retries=1).run_sync()

    assert (statuses(done), len(agent.calls)) == ([status], 2)
    assert (done.usage.cost_usd, done.cost_usd, done.verify()) == (1, 2, [])


def test_only_what_errored_is_retried():
    agent = costing(1, RuntimeError("crash"))
    answers = iter([{"passed": True, "reason": "ok"}, {}, {}, *[{"passed": False, "reason": "no"}] * 9])
    model = judge_model(lambda text: next(answers))
    both = [judges.Rubric("One?", name="one"), judges.Rubric("Two?", name="two")]
    runner = runner_for(agent, count=3, judge=both, judge_model=model, concurrency=1)

    assert (
        statuses(runner.run_sync(run_id="r")) == statuses(runner.run_sync(run_id="r")) == ["error", "error", "failed"]
    )
    asked = len(model.asked)
    again = runner.run_sync(run_id="r", retry_errors=True)

    assert statuses(again) == ["failed"] * 3
    assert (agent.calls, len(model.asked) - asked) == (["0", "1", "2", "0"], 3)
    assert again.trials[1].scores["one"].value is True
    assert (again.cost_usd, again.verify()) == (pytest.approx(4 + 0.01 * len(model.asked)), [])


@pytest.mark.parametrize(("should_trigger", "status"), [(True, "passed"), (False, "failed")])
def test_a_case_that_checks_only_the_trigger_stops_once_the_skill_loads(should_trigger, status):
    async def agent(task):
        task.emit(events.SkillLoaded("tea"))
        await anyio.sleep(60)

    done = trial(agent, skill=make_skill(), dataset=cases("a", should_trigger=should_trigger), timeout=30)

    assert (done.status, done.ending, done.triggered) == (status, "finished", True)


def test_a_refused_attempt_to_load_the_skill_does_not_stop_the_agent():
    async def agent(task):
        task.emit(events.ToolCall("Skill", {"skill": "tea"}))
        await anyio.sleep(0.3)
        task.emit(events.ToolResult("Denied.", is_error=True))

    assert trial(agent, skill=make_skill(), dataset=cases("a", should_trigger=True)).status == "failed"


def test_a_first_trial_that_breaks_for_free_does_not_set_the_price():
    paid = costing(1)

    async def agent(task):
        if task.case_id == "0":
            raise RuntimeError("crash")
        return await paid(task)

    with pytest.warns(se.SkillEvalWarning, match="cost ceiling"):
        assert runner_for(agent, concurrency=8, max_cost_usd=2).run_sync().cost_usd == 2


def test_rescoring_does_not_count_the_agents_cost_toward_the_ceiling():
    runner = runner_for(costing(1), count=4)

    assert runner.evolve(max_cost_usd=1).rescore_sync(runner.run_sync()).gate.passed


@pytest.mark.filterwarnings("ignore:The run stopped early")
def test_a_key_that_was_refused_then_does_not_stop_a_rescore():
    async def agent(task):
        await anyio.sleep(0.5 if task.case_id == "0" else 0)
        if task.case_id == "0":
            raise se.UnavailableError("The key was refused.")

    runner = runner_for(agent, count=2, concurrency=2)

    assert statuses(runner.evolve(concurrency=1).rescore_sync(runner.run_sync())) == ["error", "passed"]


def test_pairs_are_judged_under_the_ceiling_and_not_paid_for_twice():
    model = judge_model(lambda text: {"better": "tie", "reason": "Alike."})
    runner = runner_for(costing(1), judge_model=model)
    old, new = runner.run_sync(), runner.run_sync()
    with pytest.warns(se.SkillEvalWarning, match="cost ceiling"):
        stopped = runner.evolve(max_cost_usd=0.04).pairwise_sync(old, new)

    assert (len(model.asked), sum(each.winner is None for each in stopped.pairs)) == (4, 8)
    runner.pairwise_sync(old, new)
    assert len(model.asked) == 20


def test_what_a_stored_baseline_cost_does_not_keep_pairs_from_being_judged():
    model = judge_model(lambda text: {"better": "tie", "reason": "Alike."})
    runner = runner_for(costing(1), count=3, judge_model=model)
    old = runner.run_sync(trials=3)

    assert runner.evolve(runner.config.evolve(pairwise="Better?"), max_cost_usd=10).compare_sync(old).pairwise


def test_answers_that_a_judge_got_before_a_rate_limit_are_not_paid_for_again():
    def answer(text):
        if len(model.asked) == 3:
            raise TransientError("Slow down.")
        return {"passed": True, "reason": "Fine."}

    model = judge_model(answer)
    runner = runner_for(costing(0), count=1, judge=judges.Rubric("Fine?", samples=3), judge_model=model)
    assert statuses(runner.run_sync(run_id="r")) == ["error"]
    again = runner.run_sync(run_id="r", retry_errors=True)

    assert (statuses(again), len(model.asked), again.cost_usd) == (["passed"], 4, pytest.approx(0.03))
