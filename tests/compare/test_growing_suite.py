"""A history over a suite whose cases and judges change."""

import random
import shutil
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events, export
from skilleval.judges import Contains, SkillUsed
from tests.support import judge_model, make_skill, write

pytestmark = pytest.mark.slow

STORED = Path(__file__).parent / "stored"
OLD, NEW = ("assam", "ceylon", "keemun", "nilgiri"), ("bancha", "gyokuro", "matcha", "sencha")


def agent(task):
    """It brews the teas that the skill names."""
    task.emit(events.Usage(cost_usd=0.01))
    return "Brewed." if task.case_id in task.skill.body.split() else "Spilled."


def runner(known, teas, *judges, **config):
    config = se.Config(
        skill=make_skill(body=" ".join(("Teas:", *known))),
        dataset=[se.Case(tea, f"Brew {tea}") for tea in teas],
        judges=judges or [Contains("Brewed", name="brews")],
        **config,
    )
    return se.Runner(config, backend=agent)


def run(known, teas, *judges, trials=3, **config):
    return runner(known, teas, *judges, **config).run_sync(trials=trials)


@pytest.fixture
def history():
    return se.History("history")


def test_a_new_version_is_tested_against_the_newest_run_of_the_best(history):
    history.add(run(OLD, OLD))
    again = history.add(run(OLD, OLD + NEW))

    assert (again.checks_passed, again.checks, history.current_best) == (12, 24, "v0")
    assert "It is v0 measured again" in again.decision
    assert history.verdict_line.endswith("v0, which passed 50% of its checks when it was last measured, in v1.")
    assert "The cases or judges changed at v1" in str(history)

    new = history.add(run(OLD + NEW, OLD + NEW))

    assert (new.verdict, new.delta, new.parent, history.current_best) == ("better", 0.5, "v0", "v2")
    assert new.decision.startswith("Promoted. Against v0, as it was measured in v1. Better on this suite")
    costs = [(row["trials"], row["cost_usd"], row["cost_per_trial_usd"]) for row in history.to_records()]
    assert costs == [pytest.approx((trials, trials / 100, 0.01)) for trials in (12, 24, 24)]


def test_the_plain_rate_to_beat_is_the_newest_one_too(history):
    history.add(run(OLD, OLD, trials=1))
    history.add(run(OLD, OLD + NEW, trials=1), promote="rate")

    assert history.add(run(OLD + NEW[:1], OLD + NEW, trials=1), promote="rate").is_current_best


def test_a_newer_run_on_fewer_cases_or_another_model_is_passed_over(history):
    teas = OLD[:3]
    history.add(run(teas[:1], teas))
    history.add(run(teas[:1], teas[:1]))
    history.add(run(teas[:1], teas, model="larger"))

    assert history.add(run(teas, teas)).decision.startswith("Promoted. Against v0. Better")


def test_a_loss_on_cases_that_only_an_older_run_has_stops_a_promotion(history):
    history.add(run(OLD[:2], OLD[:2]))
    history.add(run(OLD[:2], NEW[:3]))

    added = history.add(run(NEW, OLD[:2] + NEW[:3]))

    assert not added.is_current_best
    assert "is worse on cases that another run of it measured: assam, ceylon" in added.decision


@pytest.mark.parametrize(("known", "words"), [((), "scored lower, with too few trials"), (OLD[:2], "Promoted.")])
def test_an_older_run_that_stopped_early_gets_the_sequential_test_too(history, known, words):
    """The fixed test would call a fall on two cases "worse". Two rounds of the sequential one cannot."""
    stopped = runner(OLD, OLD).compare_sync(make_skill("old/tea", "Teas:"), stop_early=True)
    history.add(stopped)
    history.add(run(OLD, NEW))

    added = history.add(run(NEW + known, OLD[:2] + NEW))

    assert stopped.difference.rounds == 2
    assert words in added.decision
    assert added.is_current_best == bool(known)


def test_a_comparison_that_stopped_early_keeps_its_verdict_and_limits_later_tests(history):
    history.add(run((), OLD + NEW[:1], trials=1))
    best = history.restore("v0", "best/tea")
    stopped = runner(OLD, OLD + NEW[:1]).compare_sync(best, stop_early=True)

    won = history.add(stopped)
    later = history.add(run(OLD + NEW, OLD + NEW[:1], trials=4))
    shutil.rmtree("eval/runs")

    assert (won.is_current_best, won.p_value, won.interval) == (True, stopped.p_value, stopped.interval)
    assert "after 2 of at most 10 rounds" in won.decision
    assert later.verdict == history.compare("v1", "v2").verdict == "inconclusive"
    assert "Only 2 trials of each case counted, because v1 stopped early. To use more" in later.decision


def test_the_fresh_baseline_of_a_comparison_serves_later_versions(history):
    teas = OLD[:1] + NEW[:2]
    history.add(run(OLD, teas[:1]))
    history.add(runner((*OLD, "mate"), teas).compare_sync(history.restore("v0", "best/tea")))
    shutil.rmtree("eval")

    added = history.add(run(teas, teas))

    assert added.decision.startswith("Promoted. Against v0, as it was measured in the baseline of v1. Better")


def test_a_rescore_brings_the_best_up_to_date(history):
    first = run((), OLD, Contains("Brewd", name="brews"))
    history.add(first)

    rescored = history.add(runner((), OLD).rescore_sync(first))
    added = history.add(run(OLD, OLD))

    assert (rescored.verdict, rescored.is_current_best) == (None, False)
    assert (added.verdict, added.delta, history.current_best) == ("better", 1, "v2")
    repeats = {(row["version"], row["same_attempt_as"]) for row in history.to_records(by="trial")}
    assert repeats == {("v0", None), ("v1", "v0"), ("v2", None)}


def test_the_way_on_that_is_named_works(history):
    history.add(run((), OLD, Contains("Brewd", name="brews")))
    candidate = run(OLD, OLD)

    decision = history.add(candidate, note="All four.").decision
    assert "These judges have changed since v0 was judged: brews." in decision
    assert 'add runner.rescore(history.run("v0")), which runs no agent' in decision
    assert history.add(candidate).decision == decision

    history.add(runner(OLD, OLD).rescore_sync(history.run("v0")))
    assert not history.add(candidate, promote="never").is_current_best
    added = history.add(candidate)

    assert (added.version, added.verdict, added.grading_result, added.note) == ("v1", "better", "won", "All four.")
    assert se.History("history").iterations[1] == added
    assert history.current_best == "v1"


def test_without_outputs_or_with_new_cases_the_way_on_is_a_run(history):
    history.add(run((), OLD[:1], Contains("Brewd", name="brews"), trials=1))
    grown = history.add(run(OLD, OLD[:2], trials=1)).decision
    shutil.rmtree("eval")

    assert "These cases are new or have changed since v0 ran: ceylon" in grown
    for decision in (grown, history.add(run(NEW, OLD[:1], trials=1)).decision):
        assert "restore() v0, run it on today's suite" in decision


def test_a_version_is_not_tested_again_until_it_wins(history):
    def add_best(body):
        config = runner((), OLD).config
        return history.add(se.Runner(config, backend=lambda task: body[task.case_id]).run_sync(trials=3))

    add_best(dict.fromkeys(OLD, "Brewed."))
    candidate = run(OLD, OLD)
    first = history.add(candidate)
    add_best(dict.fromkeys(OLD, "Spilled."))

    assert history.add(candidate) == first


def test_attempts_are_never_tested_against_themselves(history):
    verdicts = Path("verdict.txt")

    def moody(ctx):
        return Path("verdict.txt").read_text() == "yes"

    verdicts.write_text("no")
    first = run(OLD, OLD, moody)
    history.add(first)
    verdicts.write_text("yes")

    added = history.add(runner(OLD, OLD, moody).rescore_sync(first))

    assert (added.expectation_pass_rate, added.verdict, history.current_best) == (1, None, "v0")
    assert "cannot be tested against themselves" in added.decision


def test_reused_attempts_keep_their_cost_and_count_once(history):
    for known, teas in ((OLD, OLD[:2]), (OLD, OLD[:2] + NEW[:2]), (OLD + NEW, OLD[:2] + NEW[:2])):
        history.add(se.Runner(runner(known, teas).config, backend=agent, reuse=True).run_sync(trials=3))
    shutil.rmtree("eval")
    _, again, new = history.iterations
    rows = history.to_records(by="trial")

    assert (again.verdict, again.cost_usd, again.cost_per_trial_usd) == (None, pytest.approx(0.06), pytest.approx(0.01))
    assert (new.delta, new.is_current_best) == (0.5, True)
    assert [(row["version"], row["same_attempt_as"]) for row in rows if row["reused_from"]] == [("v1", "v0")] * 6
    assert sum(row["same_attempt_as"] is None for row in rows) == 6 + 6 + 12


def test_outputs_that_are_gone_are_an_error_and_never_empty(history):
    for known in ((), OLD):
        history.add(run(known, OLD[:1], trials=1))
    shutil.rmtree("eval")
    kept, judge = history.run("v0"), runner((), OLD[:1])
    trial = kept.trials[0]

    for read in (lambda: trial.outputs, lambda: trial.transcript, lambda: judge.rescore_sync(kept)):
        with pytest.raises(se.SkillEvalError, match="The outputs of v0 are gone"):
            read()
    assert not Path("eval").exists()
    assert "brews: failed" in str(trial)
    assert "brews" in export.junit(kept, "junit.xml").read_text()
    (reply,) = export.skill_creator(history.compare("v0", "v1"), "out").glob("*/old_skill/*/outputs/reply.md")
    assert "The outputs are gone" in reply.read_text()
    assert se.History("other").add(kept).checks == 1


def test_pairs_with_outputs_that_are_gone_are_refused_before_spending(history):
    history.add(run((), OLD[:1], trials=1))
    shutil.rmtree("eval")
    paired = runner(OLD, OLD[:1], pairwise="Which is better?").evolve(judge_model=judge_model(lambda text: {}))

    with pytest.raises(se.SkillEvalError, match="The outputs of v0 are gone"):
        paired.compare_sync(history.run("v0"))
    assert not Path("eval").exists()


def test_when_a_case_started_failing(history):
    for known in (OLD[:2], OLD, OLD[1:]):
        history.add(run(known, OLD[:2], trials=2))

    rows = history.to_records(by="case")

    assert next(row["version"] for row in rows if row["case_id"] == "assam" and row["failed"]) == "v2"
    assert [(row["version"], row["case_id"], row["against"], row["delta"]) for row in rows if row["got_worse"]] == [
        ("v2", "assam", "v0", -1)
    ]
    with pytest.raises(se.ConfigError, match='by must be "version", "case" or "trial", not \'cases\''):
        history.to_records(by="cases")


def test_the_rows_of_trials_cases_and_versions_add_up(history):
    chance = random.Random(7)
    for number in range(4):
        judges = [Contains("Brewed", name="brews"), Contains("ed", name=f"past-{number}")]
        history.add(run(chance.sample(OLD, 2), chance.sample(OLD, chance.randint(1, 4)), *judges, trials=2))
    shutil.rmtree("eval")
    trials, cases = history.to_records(by="trial"), history.to_records(by="case")

    assert len({frozenset(row) for row in trials}) == 1
    for row in cases:
        own = [trial for trial in trials if (trial["version"], trial["case_id"]) == (row["version"], row["case_id"])]
        assert (row["passed"], row["measured"]) == (sum(trial["status"] == "passed" for trial in own), len(own))
    for row in history.to_records():
        assert row["trials"] == sum(case["measured"] for case in cases if case["version"] == row["version"])


@pytest.mark.integrations
def test_the_rows_as_frames(history):
    for known in (OLD, OLD[1:]):
        history.add(run(known, OLD[:2], trials=2))

    table = history.to_dataframe(by="case").pivot(index="case_id", columns="version", values="score")

    assert table.loc["assam"].tolist() == [1, 0]
    assert (len(history.to_dataframe()), len(history.to_dataframe(by="trial"))) == (2, 8)


def test_a_history_of_the_first_release_has_rows_by_case():
    history = se.History(shutil.copytree(STORED / "history-1", "history"))

    rows = [(row["version"], row["case_id"], row["delta"]) for row in history.to_records(by="case")]

    assert rows == [("v0", "cup", None), ("v0", "pot", None), ("v1", "cup", 0.5), ("v1", "pot", 0.5)]
    assert [iteration.trials for iteration in history.iterations] == [6, 6]


def route(description, **config):
    def router(task):
        text = next(task.workspace.glob(".*/skills/tea/SKILL.md")).read_text()
        task.emit(events.SkillLoaded("tea" if "chai" in text else "coffee"))
        return "Done."

    for name, about in (("tea", description), ("coffee", "Brews coffee.")):
        write(f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: {about}\n---\nBrew.\n")
    dataset = [se.Case(name, f"Make {name}.", judges=[SkillUsed("tea")]) for name in ("chai", "latte")]
    return se.Runner(se.Config(other_skills="skills", dataset=dataset, **config), backend=router).run_sync(trials=3)


def test_a_routing_suite_s_skills_are_diffed_and_restored(history):
    history.add(route("Brews tea."))
    history.add(route("Brews tea and chai."))
    for folder in ("eval", "skills"):
        shutil.rmtree(folder)

    diff = history.diff("v0", "v1")

    assert history.current_best == "v1"
    assert diff.startswith("--- v0/tea/SKILL.md\n+++ v1/tea/SKILL.md\n")
    assert "-description: Brews tea.\n+description: Brews tea and chai.\n" in diff
    assert "coffee" not in diff
    assert history.diff("v1", "v1") == ""
    assert se.Skill.load(history.restore("v0", "back") / "tea").description == "Brews tea."


def test_a_routing_suite_s_secret_stays_out_of_the_history(history, monkeypatch):
    secret = "kettle-0123456789-abcdefghij"
    monkeypatch.setenv("KETTLE_API_KEY", secret)
    for text in ("none", secret):
        write("skills/tea/settings.txt", f"key: {text}")
        history.add(route("Brews tea.", env={"KETTLE_API_KEY": "$KETTLE_API_KEY"}))

    assert history.diff("v0", "v1").startswith("Files v0/tea/settings.txt and v1/tea/settings.txt differ.")
    assert not any(secret.encode() in file.read_bytes() for file in history.path.rglob("*") if file.is_file())
    with pytest.warns(se.SkillEvalWarning, match="no copy of these files.*tea/settings.txt"):
        history.restore("v1", "back")


def test_skills_that_were_not_copied_are_not_called_the_same(history):
    for description in ("Brews tea.", "Brews chai."):
        made = route(description)
        (made.path / "inputs/installed.json").unlink()  # as in a run of 0.1.0
        history.add(made)

    diff = history.diff("v0", "v1")

    assert diff == "The other skills or plugins differ. The history has no copy of those of v0, v1.\n"
