"""A run that 0.1.0 began is finished as it began, even where its file now means something else."""

import shutil
from pathlib import Path

import pytest

import skilleval as se
from tests.release.reread import LAYOUTS, OWN, RUNS, Agent, lay_out, options
from tests.support import statuses, write

pytestmark = pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")

READ_THE_SAME = ("plugin", "marketplace", "harness")


def unfinished(name):
    lay_out(name)
    shutil.copytree(RUNS / name, "runs")
    (folder,) = Path("runs").iterdir()
    return se.Run.load(folder)


@pytest.mark.parametrize("name", LAYOUTS)
def test_run_all_does_only_what_is_left(name):
    old, agent = unfinished(name), Agent()

    result = se.run_all_sync(run_id="all", **options(agent))

    assert result.refused == {}
    (run,) = result.runs.values()
    assert (run.id, run.state, run.verify()) == (old.id, "finished", [])
    assert statuses(run) == ["passed"] * (1 + len(agent.trials))
    assert {tuple(trial.scores) for trial in run.trials} == {tuple(old.trials[0].scores)}
    assert any("follows that reading" in note for note in run.notes) is (name not in READ_THE_SAME)


def test_a_file_that_was_edited_is_still_refused():
    unfinished("prefixed")
    write(OWN, Path(OWN).read_text().replace("response_contains:3", "response_contains:4"))

    (reason,) = se.run_all_sync(run_id="all", **options(Agent())).refused.values()

    assert "cannot be resumed" in reason


def test_a_new_run_beside_it_has_the_new_reading():
    unfinished("target-skill")

    (run,) = se.run_all_sync(run_id="new", **options(Agent())).runs.values()

    assert (run.info.skill.name, run.notes) == ("tea", ())


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_runner_does_only_what_is_left(name):
    old, agent = unfinished(name), Agent()

    run = se.Runner(next(iter(LAYOUTS[name])), **options(agent)).run_sync(run_id=old.id)

    assert (run.state, run.verify(), statuses(run)) == ("finished", [], ["passed"] * (1 + len(agent.trials)))
