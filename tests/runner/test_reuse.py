"""Runner(reuse=True) and Runner.estimate."""

import pytest

import skilleval as se
from skilleval import events
from tests.support import always, cases, commit, make_skill, write

CALLS = []


@pytest.fixture(autouse=True)
def _no_calls_yet():
    CALLS.clear()


def agent(task):
    """Each reply is unique, so a reply names an attempt."""
    CALLS.append(task.case_id)
    task.emit(events.Usage(input_tokens=10, output_tokens=5, cost_usd=0.1))
    write(task.workspace / "out/number.txt", str(len(CALLS)))
    write(task.workspace / "aside.txt", "aside")
    return f"{task.skill.body.strip() if task.skill else 'No idea.'} #{len(CALLS)}"


def runner_of(ids=("cup", "pot"), *, backend=agent, options=None, **config):
    config = {"dataset": cases(*ids), "judges": [always]} | config
    return se.Runner(se.Config(**config), backend=backend, **{"reuse": True, **(options or {})})


def paid(call, *arguments, **keywords):
    """What the call gives, and how often it ran the agent."""
    before = len(CALLS)
    return call(*arguments, **keywords), len(CALLS) - before


def replies(run):
    return [trial.outputs.reply for trial in run.trials]


def test_the_edit_loop_pays_only_for_what_is_new_and_knows_that_first():
    skill, ids = make_skill(), list("abcdef")
    commit()

    def step(baseline):
        runner = runner_of(ids, skill=skill)
        estimate = runner.estimate_sync(baseline)
        comparison, count = paid(runner.compare_sync, baseline)
        runs = (comparison.baseline, comparison.candidate)
        assert estimate.trials == count
        assert estimate.reused == sum(bool(trial.reused_from) for run in runs for trial in run.trials)
        assert sum(run.cost_usd for run in runs) == pytest.approx(count * 0.1)
        assert (comparison.cost_usd.baseline, comparison.cost_usd.candidate) == pytest.approx((0.1, 0.1))
        assert [run.verify() for run in runs] == [[], []]
        return count, estimate.cost_usd

    steps = [step(None)]
    make_skill(body="Steep for 4 min.")
    steps += [step(None), step("git:HEAD")]
    ids.append("g")
    steps.append(step("git:HEAD"))

    assert steps == [(36, None), (18, pytest.approx(1.8)), (0, 0), (6, pytest.approx(0.6))]
