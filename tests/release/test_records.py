"""What a release wrote can still be read, resumed, rescored, compared and added to."""

import shutil
from pathlib import Path

import pytest

import skilleval as se
from skilleval import judges
from tests.release import project, suites
from tests.release.pin import RELEASES
from tests.release.project import TRIALS, Agent, Grader, runner
from tests.support import make_skill, statuses

pytestmark = pytest.mark.filterwarnings("error::skilleval.SkillEvalWarning")


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda release: release.version)
def stored_project(request, tmp_path):
    shutil.copytree(request.param.folder / "project", tmp_path, dirs_exist_ok=True)


def test_a_finished_run_opens_and_verifies():
    run = se.Run.load("runs/finished")
    first = run.trials[0]

    assert (run.state, run.verify(), run.gate.exit_code, run.cost_usd) == ("finished", [], 0, 3)
    assert statuses(run) == ["passed"] * 6
    assert list(first.scores) == ["trigger", "contains", "is_brief", "rubric", "expectations"]
    assert (first.outputs.reply, dict(first.outputs.files)) == ("Steep for 3 min.", {"note.txt": "Steep for 3 min."})
    assert se.events.SkillLoaded("tea") in first.transcript


def test_an_unfinished_run_opens_and_verifies():
    run = se.Run.load("runs/unfinished")

    assert (run.state, run.verify(), len(run.trials), run.gate.exit_code) == ("unfinished", [], 2, 2)


@pytest.mark.parametrize("runs_dir", ["runs", "killed"])
def test_resuming_does_only_what_is_left(runs_dir):
    agent, grader = Agent(), Grader()

    run = runner(agent, grader, runs_dir).run_sync(run_id="unfinished")

    # The attempt at cup 2 was stored, and the answer to its rubric is in the journal.
    assert agent.calls == [("pot", 2), ("cup", 3), ("pot", 3)]
    assert sorted(grader.asked) == ["expectations"] * 4 + ["rubric"] * 3
    assert (run.state, run.verify(), run.cost_usd, statuses(run)) == ("finished", [], 3, ["passed"] * 6)
    assert "shown different evidence: rubric, expectations. Use rescore" in run.notes[-1]


def test_resuming_with_another_judge_is_refused():
    with pytest.raises(se.ConfigError, match="contains"):
        runner(judges=[judges.Contains("4 min"), *project.config().judges[1:]]).run_sync(run_id="unfinished")


def test_a_finished_run_takes_more_trials():
    agent = Agent()

    run = runner(agent).run_sync(run_id="finished", trials=TRIALS + 1)

    assert (agent.calls, run.state, run.verify()) == ([("cup", 4), ("pot", 4)], "finished", [])


def test_rescoring_judges_again_on_the_new_evidence_and_then_pays_only_for_a_new_judge():
    agent, first, second = Agent(), Grader(), Grader()
    panel = [*project.config().judges, judges.Rubric("Is it warm?", name="warm")]

    renewed = runner(agent, first).rescore_sync("runs/finished")
    run = runner(agent, second, judges=panel).rescore_sync("runs/finished")

    assert (agent.calls, first.asked, second.asked) == ([], ["rubric", "expectations"] * 6, ["rubric"] * 6)
    assert (run.info.rescored_from, run.verify(), statuses(run)) == ("finished", [], ["passed"] * 6)
    assert (renewed.judge_usage.cost_usd, run.judge_usage.cost_usd) == (12 * 0.125, 6 * 0.125)


def test_a_new_run_has_the_same_hashes_and_shares_every_case():
    old = se.Run.load("runs/finished")
    new = runner().run_sync(trials=TRIALS)

    comparison = se.compare(old, new)

    assert suites.stored_hashes(new) == suites.stored_hashes(old)
    assert (len(comparison.cases), comparison.delta) == (2, 0)
    note, *others = comparison.notes
    assert all(words in note for words in ("shown different evidence", "rubric, expectations", "rescore"))
    assert tuple(others) == se.compare(runner().run_sync(trials=TRIALS), new).notes
    assert tuple(others) == se.compare(runner().rescore_sync(old), new).notes


def test_a_stored_run_is_the_baseline_of_a_new_version():
    make_skill(body="Steep for long.")

    comparison = runner().compare_sync(se.Run.load("runs/finished"))

    assert (len(comparison.cases), comparison.verdict) == (2, "worse")


def test_a_history_opens():
    history = se.History("history")

    assert [(each.version, each.grading_result) for each in history.iterations] == [("v0", "baseline"), ("v1", "won")]
    assert (history.current_best, history.compare("v0", "v1").verdict) == ("v1", "better")
    assert "+Steep for 3 min." in history.diff("v0", "v1")
    assert history.run("v1").path == Path("runs/finished").absolute()
    assert se.Skill.load(history.restore("v0", "old/tea")).digest == history.iterations[0].skill_digest


def test_a_history_knows_its_runs_and_takes_a_new_version():
    history = se.History("history")
    make_skill(body="Steep for long.")

    again, added = history.add("runs/finished"), history.add(runner().run_sync(trials=TRIALS))

    assert (again.version, added.version, added.parent, added.verdict) == ("v1", "v2", "v1", "worse")
    assert (history.current_best, len(history.compare("v0", "v2").cases)) == ("v1", 2)


def test_a_saved_dataset_loads_as_the_cases_that_were_saved():
    def hashes(dataset):
        with pytest.warns(se.SkillEvalWarning, match="Not today"):
            return suites.stored_hashes(suites.start(se.Config(dataset=dataset)))

    loaded, made = se.Dataset.load("saved/cases.json"), project.dataset()

    assert (list(loaded), loaded.drafts) == (list(made), made.drafts)
    assert hashes(loaded) == hashes(made)


def test_feedback_is_read_against_its_run():
    review = se.Run.load("runs/finished").review()

    assert review.notes == {("pot", 2): "Too curt."}
    assert (review.trials[0].overruled, review.agreement["rubric"].too_lenient) == (True, 1)
