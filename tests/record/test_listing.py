"""se.runs on a local folder."""

import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import skilleval as se
from skilleval import events, judges
from tests.support import cases, make_skill, write

pytestmark = pytest.mark.slow


def agent(task):
    task.emit(events.Usage(cost_usd=1.0))
    return task.case_id


def make_run(run_id, *, name="tea", skill=None, backend=agent, **options):
    config = se.Config(name=name, skill=skill, dataset=cases("cup", "pot"), judges=[judges.Contains("cup")])
    return se.Runner(config, backend=backend, concurrency=1, **options).run_sync(run_id=run_id)


def ids(**filters):
    return [summary.id for summary in se.runs(**filters)]


def test_runs_are_listed_newest_first_with_their_outcome_and_no_trial_is_read():
    assert se.runs() == []
    run = make_run("b")
    with pytest.warns(se.SkillEvalWarning, match="stopped early"):
        make_run("a", max_cost_usd=1)
    write("eval/runs/a/results/cup.json", "not JSON")
    write("eval/runs/notes/todo.txt", "no run")

    stopped, finished = se.runs()

    assert (stopped.id, stopped.state, stopped.exit_code) == ("a", "unfinished", 2)
    assert "max_cost_usd" in stopped.reason
    assert (finished.state, finished.pass_rate, finished.exit_code, finished.cost_usd) == ("finished", 0.5, 1, 2)
    assert finished.load().to_records() == run.to_records()
    assert json.loads(json.dumps(finished.to_dict()))["name"] == "tea"


def test_filters():
    make_run("old", payload={"team": "docs", "tags": ["x"]})
    between = datetime.fromisoformat(make_run("new", name="coffee", skill=make_skill()).info.created_at)

    assert ids(name="tea") == ids(payload={"tags": ["x"]}) == ["old"]
    assert ids(skill="tea") == ids(since=between) == ["new"]
    assert ids(since=timedelta(days=1), state="finished") == ["new", "old"]
    assert ids(state="running") == ids(payload={"team": "docs", "other": None}) == []


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"state": "finishd"}, 'Did you mean "finished"'),
        ({"since": "today"}, "since: must be"),
        ({"payload": "docs"}, "payload: must be"),
        ({"location": "eval/runs/one"}, "is one run"),
        ({"location": "eval/runs/one/run.json"}, "cannot be listed"),
    ],
)
def test_bad_arguments(keywords, message):
    make_run("one")
    with pytest.raises(se.ConfigError, match=message):
        se.runs(**keywords)


@pytest.mark.parametrize(
    "content", [None, b"", b"[]", b"\xff", b'{"format": 99}', b'{"id": 1}', b"[" * 100_000], ids=range(7)
)
def test_a_damaged_run_is_named_whatever_the_filter(content):
    make_run("good")
    file = make_run("bad").path / "run.json"
    file.unlink() if content is None else file.write_bytes(content)

    good, bad = se.runs(name="tea")

    assert (good.id, bad.id, bad.state, bad.info) == ("good", "bad", "damaged", None)
    assert "run.json" in bad.reason


def test_a_run_with_an_unknown_state_is_damaged_and_hides_no_other():
    make_run("good")
    file = make_run("bad").path / "run.json"
    file.write_bytes(file.read_bytes().replace(b'"finished"', b'"paused"'))

    for location in ("eval/runs", Path("eval/runs").absolute().as_uri()):
        assert [(run.id, run.state) for run in se.runs(location)] == [("good", "finished"), ("bad", "damaged")]
    with pytest.raises(se.SkillEvalError, match=r"run\.json is damaged.*paused"):
        se.Run.load(file.parent)


def test_a_live_run_is_told_from_a_killed_one():
    script = """
        import sys
        import skilleval as se

        def agent(task):
            print("working", flush=True)
            return sys.stdin.read()

        se.Runner(se.Config(dataset=[se.Case("cup", "Brew")], judges=se.judges.Contains("a")), backend=agent).run_sync()
    """
    command = [sys.executable, write(Path("script.py"), script)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "working\n"
        (live,) = se.runs()
        process.kill()
        process.wait()
    (killed,) = se.runs()

    assert (live.state, live.reason) == ("running", None)
    assert (killed.state, killed.exit_code) == ("unfinished", None)
    assert "process ended" in killed.reason


def test_a_run_of_this_process_is_live_too():
    assert make_run("one", backend=lambda task: se.runs()[0].state).trials[0].outputs.reply == "running"
