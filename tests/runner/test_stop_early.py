"""A comparison that ends after the round that settles it."""

import shutil
from pathlib import Path
from random import Random

import pytest

import skilleval as se
from skilleval import events, stats
from skilleval._record.recorder import Recorder
from tests.compare.builders import has_a
from tests.support import agent_that, cases, make_skill

pytestmark = pytest.mark.slow

NAMES = ("cup", "pot", "mug")
CALLS = Path("calls.txt")


def passes(case_id, trial, has_skill):
    return Random(f"{case_id} {trial} {has_skill}").random() < (0.9 if has_skill else 0.05)


def brewer(calls):
    async def agent(task):
        with calls.open("a") as log:
            log.write("x")
        task.emit(events.Usage(cost_usd=1))
        if task.skill and task.trial <= 2 and calls.with_name("outage").exists():
            raise RuntimeError("No connection.")
        return "a" if passes(task.case_id, task.trial, task.skill is not None) else "-"

    return agent


def runner(**options):
    config = se.Config(skill=make_skill(), dataset=cases(*NAMES), judges=[has_a])
    return se.Runner(config, backend=brewer(CALLS.absolute()), retries=0, **options)


def paid():
    """The agent runs since this was last asked."""
    count = len(CALLS.read_text())
    CALLS.write_text("")
    return count


EXPECTED = stats.compare_rounds(
    *(
        {name: [passes(name, trial, has_skill) for trial in range(1, 11)] for name in NAMES}
        for has_skill in (False, True)
    )
)


@pytest.mark.parametrize("concurrency", [1, 16])
def test_it_pays_for_no_round_after_the_one_that_settles_it(concurrency):
    comparison = runner(concurrency=concurrency).compare_sync(stop_early=True)

    assert comparison.difference == EXPECTED
    assert (EXPECTED.verdict, 2 < EXPECTED.rounds < 10) == ("better", True)
    assert paid() == 6 * EXPECTED.rounds
    assert (comparison.gate.exit_code, comparison.advice) == (0, "Ship it: it scores better than without the skill.")
    assert f"after {EXPECTED.rounds} of at most 10 rounds" in comparison.verdict_line
    assert any("likely to look larger than it is" in note for note in comparison.notes)
    for run in (comparison.baseline, comparison.candidate):
        assert (run.state, run.verify()) == ("finished", [])
        assert "unfinished" not in str(run.gate)


def test_the_verdict_stays_sequential_wherever_the_runs_are_opened():
    made = runner()
    comparison = made.compare_sync(stop_early=True)
    old, new = comparison.baseline, comparison.candidate
    history = se.History("history")
    history.add(old)

    assert se.compare(old.path, new.path).difference == EXPECTED
    assert se.compare(made.rescore_sync(old), made.rescore_sync(new)).difference == EXPECTED
    assert history.add(new).interval == EXPECTED.interval
    shutil.rmtree("eval/runs")
    assert history.compare("v0", "v1").difference == EXPECTED


def test_a_run_that_stopped_early_gets_the_sequential_test_against_any_other():
    stopped = runner().compare_sync(stop_early=True).candidate

    comparison = se.compare(runner().compare_sync(trials=2).baseline, stopped)

    assert (comparison.difference.rounds, comparison.difference.max_rounds) == (2, 2)
    assert any("uses only the first 2" in note for note in comparison.notes)


def test_the_cost_ceiling_leaves_it_unfinished_and_a_resume_stops_at_the_same_round():
    with pytest.warns(UserWarning, match="cost ceiling"):
        cut = runner(max_cost_usd=8).compare_sync(stop_early=True, run_id="tea")
    assert (cut.gate.exit_code, paid()) == (2, 8)

    whole = runner(max_cost_usd=6 * EXPECTED.rounds).compare_sync(stop_early=True, run_id="tea")
    assert (whole.difference, whole.gate.exit_code, paid()) == (EXPECTED, 0, 6 * EXPECTED.rounds - 8)

    again = runner().compare_sync(run_id="tea")
    assert (again.difference, again.candidate.state, paid()) == (EXPECTED, "finished", 0)


def test_it_resumes_from_the_record_as_it_stood_before_any_write_of_run_json(monkeypatch):
    """A copy of the folder stands for a kill at that moment. The last copies have one arm cut to size."""
    copies, write = [], Recorder._changed_info

    def copy_then_write(store, **changes):
        copies.append(shutil.copytree("eval/runs", f"killed-{len(copies)}"))
        return write(store, **changes)

    def copy_after_a_round(event):
        if isinstance(event, events.TrialFinished) and event.done in (6, 7):
            copies.append(shutil.copytree("eval/runs", f"killed-{len(copies)}"))

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "_changed_info", copy_then_write)
        runner(concurrency=1, on_event=copy_after_a_round).compare_sync(stop_early=True, run_id="tea")

    assert len(copies) >= 6
    for copy in copies:
        paid()
        done = len(list(Path(copy).glob("*/results/*.json")))
        resumed = runner(runs_dir=copy).compare_sync(trials=10, stop_early=True, run_id="tea")
        assert (resumed.difference, resumed.gate.exit_code) == (EXPECTED, 0)
        assert paid() == 6 * EXPECTED.rounds - done


def test_errors_that_are_tried_again_settle_it_at_the_same_round_and_lose_no_trial():
    Path("outage").touch()
    broken = runner().compare_sync(stop_early=True, run_id="tea")
    assert broken.advice.startswith("Rerun the 6 trials that had an error")
    assert broken.difference.rounds > EXPECTED.rounds
    Path("outage").unlink()
    paid()

    mended = runner().compare_sync(stop_early=True, run_id="tea", retry_errors=True)

    assert (mended.verdict, mended.difference.rounds, mended.gate.exit_code) == ("better", EXPECTED.rounds, 0)
    assert (paid(), len(mended.candidate.trials)) == (6, len(broken.candidate.trials))
    both_counts = f"have {broken.difference.rounds} rounds, and the test needed only the first {EXPECTED.rounds}."
    assert both_counts in " ".join(mended.notes)


def test_reuse_takes_only_the_rounds_that_are_needed():
    runner().compare_sync(trials=EXPECTED.rounds + 1)
    paid()

    comparison = runner(reuse=True).compare_sync(stop_early=True)

    assert (comparison.difference, paid()) == (EXPECTED, 0)
    assert len(list(comparison.candidate.path.glob("transcripts/*/attempt.json"))) == 3 * EXPECTED.rounds
    assert comparison.candidate.verify() == []


def test_a_stored_baseline_gives_as_many_rounds_as_it_has():
    without_skill = runner().evolve(runner().config.evolve(skill=None))
    long, short = (without_skill.run_sync(trials=trials) for trials in (10, 2))
    paid()

    comparison = runner().compare_sync(long, stop_early=True)
    assert (comparison.verdict, comparison.difference.rounds) == ("better", EXPECTED.rounds)
    assert paid() == 3 * EXPECTED.rounds

    with pytest.warns(UserWarning, match="only 2 rounds can count"):
        comparison = runner().compare_sync(short, stop_early=True)
    assert (comparison.difference.max_rounds, comparison.candidate.state, paid()) == (2, "finished", 6)


@pytest.mark.parametrize(
    ("old", "new", "rounds", "advice"),
    [
        ("-+", "a+", 2, "Ship it: it scores better"),
        ("a+", "a+", 4, "Keep the baseline"),
        ("a+", "a", 2, "Do not ship it: the skill triggers"),
        ("a", "a+", 4, "Ship it: the skill triggers"),
        ("-+", "a?", 4, "Do not ship it: it scores better, but the skill triggers"),
    ],
)
def test_triggering_has_a_say_in_when_to_stop(old, new, rounds, advice):
    """A skill's text is the reply. With "+" it always triggers, and with "?" only on two of the four cases."""

    async def agent(task):
        reply = task.skill.body.strip()
        fires = "+" in reply or ("?" in reply and task.case_id in "wx")
        task.emit(events.SkillLoaded("tea") if fires else events.Message("Thinking."))
        return reply

    baseline = shutil.copytree(make_skill(body=f"{old} old"), "old/tea")
    config = se.Config(skill=make_skill(body=new), dataset=cases(*"wxyz", should_trigger=True), judges=[has_a])

    comparison = se.Runner(config, backend=agent).compare_sync(baseline, stop_early=True)

    assert comparison.advice.startswith(advice)
    assert comparison.candidate.info.trials_per_case == rounds


def test_one_case_runs_on_until_a_regression_could_have_shown():
    config = se.Config(skill=make_skill(), dataset=cases("cup"), judges=[has_a])

    same = se.Runner(config, backend=agent_that("a")).compare_sync(stop_early=True)

    assert (same.verdict, same.difference.rounds, same.gate.exit_code) == ("inconclusive", 6, 0)


def test_the_test_cannot_be_changed_after_the_start():
    runner().compare_sync(trials=2, run_id="fixed")
    runner().compare_sync(trials=2, stop_early=True, run_id="early")
    paid()

    with pytest.raises(se.ConfigError, match="began without stop_early"):
        runner().compare_sync(trials=10, stop_early=True, run_id="fixed")
    with pytest.raises(se.ConfigError, match="began with stop_early=True and trials=2"):
        runner().compare_sync(trials=10, run_id="early")
    assert paid() == 0


def test_a_suite_that_is_scored_only_at_the_end_is_refused():
    made = runner()
    hooked = made.evolve(made.config.evolve(hooks={"before_scoring": ["true"]}))

    with pytest.raises(se.ConfigError, match="stop_early: with a before_scoring hook"):
        hooked.compare_sync(stop_early=True)
    assert not CALLS.exists()
