"""Runs in a store, on fsspec's own file systems. test_s3.py has the same on a real server."""

import itertools
import json
import os
import re
import shutil
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import anyio
import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

import skilleval as se
from skilleval import backends, events, judges
from tests.support import cases, make_skill, write

pytestmark = pytest.mark.slow

CALLS = []


class Faulty(MemoryFileSystem):
    """Memory that logs each change, and refuses all after the first `allowed`."""

    protocol = "faulty"
    changes, allowed, threads = [], None, set()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(re.sub("^faulty://([^/]*@)?", "", path))

    def _change(self, path):
        if "/.live/" not in path:
            if Faulty.allowed is not None and len(Faulty.changes) >= Faulty.allowed:
                raise ConnectionError("ann:hunter2-secret is cut off")
            Faulty.changes.append(path)

    def invalidate_cache(self, path=None):
        Faulty.threads.add(threading.current_thread())

    def _open(self, path, mode="rb", **options):
        if "r" not in mode:
            self._change(path)
        return super()._open(path, mode, **options)

    def mv(self, source, target):
        self._change(target)
        self.store[target] = self.store.pop(source)

    def rm_file(self, path):
        self._change(path)
        super().rm_file(path)


fsspec.register_implementation("faulty", Faulty, clobber=True)
MEMORY = fsspec.filesystem("memory")


@pytest.fixture(autouse=True)
def _clean():
    CALLS.clear()
    fail_after(None)
    yield
    MEMORY.store.clear()
    MEMORY.pseudo_dirs[:] = [""]


@pytest.fixture(params=["file", "memory"])
def store(request, tmp_path):
    return (tmp_path / "the store [1]").as_uri() if request.param == "file" else "memory://runs"


def fail_after(count):
    Faulty.changes, Faulty.allowed = [], count


def agent(task):
    CALLS.append(task.case_id)
    task.emit(events.Usage(cost_usd=1.0))
    if os.environ.get("BROKEN") == task.case_id:
        raise RuntimeError("broken")
    write(task.workspace / "out/note.txt", "tea")
    return f"{os.environ.get('REPLY', 'Steep')} #{uuid4()}"


def config_of(ids=("cup", "pot"), **fields):
    return se.Config(**{"name": "tea", "dataset": cases(*ids), "judges": [judges.Contains("Steep")]} | fields)


def machine(name, store, config=None, **options):
    """A runner with a disk of its own."""
    options = {"backend": agent, "concurrency": 1, "runs_dir": f"{name}/runs", "store": store} | options
    return se.Runner(config or config_of(), **options)


def replies(run):
    return [trial.outputs.reply for trial in run.trials]


def states(store):
    return {summary.id: summary.state for summary in se.runs(store)}


def test_a_run_comes_back_whole(store):
    skill = make_skill()
    write(skill / "scripts/brew [1]*.sh" if os.name == "posix" else skill / "brew.sh", "echo").chmod(0o755)
    run = machine("a", store, config_of(skill=skill)).run_sync(run_id="one")
    shutil.rmtree("skills")

    (summary,) = se.runs(store, skill="tea")
    loaded = summary.load()

    assert (summary.state, summary.pass_rate, summary.cost_usd) == ("finished", 1, 2)
    assert (loaded.to_records(), replies(loaded), loaded.verify()) == (run.to_records(), replies(run), [])
    assert all(os.access(script, os.X_OK) for script in loaded.path.glob("skill/scripts/*"))
    assert se.Run.load(f"{store}/one/run.json").path == se.Run.load(run.upload(store)).path == loaded.path


def test_the_manifest_goes_last_and_the_private_folder_stays(monkeypatch):
    monkeypatch.setenv("TEA_TOKEN", "s3cr3t-of-the-pot")
    dataset = [se.Case("cup", "Brew", files={"key.txt": write("key.txt", "s3cr3t-of-the-pot").absolute()})]
    run = machine("a", "faulty://runs", config_of(dataset=dataset)).run_sync(run_id="one")

    listed = json.loads((run.path / "manifest.json").read_text())["files"]
    assert Faulty.changes[-2:] == ["/runs/one/manifest.json", "/runs/one/.upload/claim.json"]
    assert set(MEMORY.find("/")) == {f"/runs/one/{name}" for name in (*listed, "manifest.json")}
    assert list(Path("a/runs/.broker/one/inputs").iterdir())
    assert not any(b"s3cr3t" in MEMORY.cat_file(name) for name in MEMORY.find("/"))


def test_a_failed_upload_is_in_the_result_without_the_password_and_can_be_repeated():
    url = "faulty://ann:hunter2-secret@runs"
    fail_after(4)
    with pytest.warns(se.SkillEvalWarning, match="not uploaded") as warned:
        run = machine("a", url, payload={"to": url}).run_sync(run_id="one")

    (note,) = se.Run.load(run.path).notes
    assert note in run.notes and "not uploaded to faulty://runs" in note and "cut off" in note
    assert (run.gate.passed, run.verify(), states(url)) == (True, [], {"one": "incomplete"})
    with pytest.raises(se.SkillEvalError, match="has not finished") as refusal:
        se.Run.load(f"{url}/one")
    texts = [str(warned[0].message), str(refusal.value), repr(se.runs(url)), se.runs(url)[0].location]
    texts += [file.read_text(errors="replace") for file in Path("a").rglob("*") if file.is_file()]
    assert not any("hunter2" in text for text in texts)

    fail_after(None)
    assert run.upload(url) == "faulty://runs/one"
    assert (run.notes, replies(se.runs(url)[0].load())) == ((), replies(run))


def test_wherever_a_second_upload_is_cut_off_readers_get_the_old_run_or_the_new(monkeypatch):
    monkeypatch.setenv("BROKEN", "cup")
    runner = machine("a", "faulty://runs", config_of(["cup"]))
    old = runner.run_sync(run_id="one").to_records()
    before = {name: MEMORY.cat_file(name) for name in MEMORY.find("/")}
    monkeypatch.delenv("BROKEN")
    fail_after(None)
    run = runner.run_sync(run_id="one", retry_errors=True)
    after, steps, seen = set(MEMORY.find("/")), len(Faulty.changes), []

    for allowed in range(steps):
        MEMORY.store.clear()
        MEMORY.pipe(before)
        fail_after(allowed)
        with pytest.raises(se.UnavailableError):
            run.upload("faulty://runs")
        seen.append([old, run.to_records()].index(se.Run.load("faulty://runs/one").to_records()))
        fail_after(None)
        assert run.upload("faulty://runs") == "faulty://runs/one"
        assert set(MEMORY.find("/")) == after
    assert seen == sorted(seen) and set(seen) == {0, 1}


def test_another_machine_resumes_from_the_store(store):
    with pytest.warns(se.SkillEvalWarning, match="stopped early"):
        first = machine("a", store, max_cost_usd=1).run_sync(run_id="nightly", trials=2)
    assert states(store) == {"nightly": "unfinished"}

    second = machine("b", store).run_sync(run_id="nightly")

    assert (len(CALLS), second.cost_usd, replies(second)[0]) == (4, 4, replies(first)[0])
    assert first.upload(store) == f"{store}/nightly"
    assert (states(store), replies(se.Run.load(f"{store}/nightly"))) == ({"nightly": "finished"}, replies(second))
    with pytest.raises(se.ConfigError, match="resumed on another machine"):
        machine("a", store).run_sync(run_id="nightly")


@pytest.mark.filterwarnings("ignore::skilleval.SkillEvalWarning")
def test_comparisons_and_matrices_resume_from_the_store_and_a_url_is_a_baseline():
    store, config = "memory://runs", config_of(["cup"], skill=make_skill())
    for name in "ab":
        machine(name, store, config).compare_sync(run_id="pr")
        machine(name, store, config).matrix_sync(versions=[None, "skills/tea"], run_id="grid")
        assert len(CALLS) == 12

    comparison = machine("c", store, config).compare_sync(f"{store}/pr-baseline")
    rescored = machine("d", store, config).rescore_sync(f"{store}/pr-candidate")

    assert (len(CALLS), comparison.baseline.id) == (15, "pr-baseline")
    assert se.Run.load(f"{store}/{rescored.id}").info.rescored_from == "pr-candidate"


@pytest.mark.parametrize("has_same_start", [False, True])
def test_two_runs_with_one_id_are_both_kept(store, has_same_start):
    machine("a", None).run_sync(run_id="nightly")
    if has_same_start:
        shutil.copytree("a", "b")
    ours, theirs = (machine(name, None).run_sync(run_id="nightly", trials=2) for name in "ab")

    urls = [run.upload(store) for run in (ours, theirs, theirs, ours)]

    assert urls[1:3] == [urls[1]] * 2 and urls[0] == urls[3]
    assert states(store) == {"nightly": "finished", "nightly~2": "finished"}
    assert [replies(se.Run.load(url)) for url in urls[:2]] == [replies(ours), replies(theirs)]
    assert ours.notes == () and "nightly~2" in theirs.notes[0]


def killed_upload(runner, minutes_ago, **options):
    """A job whose upload stopped after a few files, and whose disk is gone."""
    fail_after(6)
    with pytest.warns(se.SkillEvalWarning, match="not uploaded"):
        run = runner.run_sync(run_id="ci", **options)
    fail_after(None)
    seen_at = (datetime.now(UTC) - timedelta(minutes=minutes_ago)).isoformat()
    claim = json.loads(MEMORY.cat_file("/runs/ci/.upload/claim.json"))
    MEMORY.pipe_file("/runs/ci/.upload/claim.json", json.dumps(claim | {"seen_at": seen_at}).encode())
    return run


@pytest.mark.parametrize("was_resumed", [False, True])
@pytest.mark.parametrize(("minutes_ago", "name"), [(0, "ci~2"), (4, "ci")])
def test_a_job_that_was_killed_in_its_upload_is_paid_for_only_once_more(minutes_ago, name, was_resumed, recwarn):
    store = "faulty://runs"
    if was_resumed:
        machine("first", store).run_sync(run_id="ci")
    killed = killed_upload(machine("killed", store), minutes_ago, trials=2)

    retried = machine("second", store).run_sync(run_id="ci", trials=2)

    assert any("starts as a new run" in str(warning.message) for warning in recwarn) != was_resumed
    assert replies(se.Run.load(f"{store}/{name}")) == replies(retried)
    assert ("ci~2" in states(store), bool(MEMORY.find("/runs/ci/.upload"))) == (name != "ci", name != "ci")
    CALLS.clear()
    again = machine("third", store).run_sync(run_id="ci")
    assert (CALLS, replies(again), again.verify()) == ([], replies(retried), [])
    assert replies(se.Run.load(killed.upload(store))) == replies(killed)
    assert replies(se.Run.load(f"{store}/{name}")) == replies(retried)


def test_an_older_run_does_not_take_the_place_of_a_killed_upload():
    older = machine("a", None).run_sync(run_id="ci")
    killed_upload(machine("b", "faulty://runs"), minutes_ago=4)

    assert older.upload("faulty://runs") == "faulty://runs/ci~2"


def test_an_upload_that_lost_its_claim_writes_no_more(monkeypatch):
    ours, theirs = (machine(name, None).run_sync(run_id="ci") for name in "ab")
    change = Faulty._change

    def lose_claim(self, path):
        change(self, path)
        if path.endswith("/results/cup.json"):
            MEMORY.pipe_file("/runs/ci/.upload/claim.json", (theirs.path / "run.json").read_bytes())

    monkeypatch.setattr("skilleval._record.shared.claim.INTERVAL", 0.001)
    monkeypatch.setattr("skilleval._record.shared.claim.time", SimpleNamespace(time=itertools.count(1).__next__))
    monkeypatch.setattr("skilleval._record.shared.claim.start_daemon", lambda _: SimpleNamespace(result=list))
    monkeypatch.setattr(Faulty, "_change", lose_claim)

    with pytest.raises(se.SkillEvalError, match="another run took its place"):
        ours.upload("faulty://runs")
    assert Faulty.changes[-1] == "/runs/ci/results/cup.json"


def test_the_reason_for_a_damaged_run_has_no_path_of_the_server(tmp_path):
    write("runs/cut/run.json", "{")
    write("runs/cut/manifest.json", "{}")
    write("runs/bare/suite.json", "{}")

    for location in ("runs", (tmp_path / "runs").as_uri()):
        listed = {summary.id: summary.to_dict() for summary in se.runs(location)}
        assert listed["cut"]["reason"].startswith("cut/run.json is damaged")
        assert len(listed) == 2 and tmp_path.name not in json.dumps(listed)


def test_feedback_follows_its_run_and_only_an_upload_by_hand_replaces_it(store):
    runner = machine("a", store)
    write(runner.run_sync(run_id="one").path / "feedback.json", "first")
    runner.run_sync(run_id="one")
    loaded = se.Run.load(f"{store}/one")
    assert (loaded.path / "feedback.json").read_text() == "first"

    write(loaded.path / "feedback.json", "second")
    loaded.upload(store)
    runner.run_sync(run_id="one")

    assert (se.Run.load(f"{store}/one").path / "feedback.json").read_text() == "second"


def test_a_job_with_an_empty_disk_in_another_folder_pays_only_for_what_changed(store, tmp_path, monkeypatch):
    def job(name, coffee):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        CALLS.clear()
        suites = [config_of(skill=make_skill()), config_of(coffee, name="coffee")]
        return se.run_all_sync(suites, backend=agent, store=store, skip_green=True, reuse=True)

    first = job("first", ["mug"])
    second = job("second", ["mug", "jug"])

    assert (CALLS, second.skipped, second.cost_usd, second.gate.passed) == (["jug"], ("tea",), 1, True)
    assert second.runs["tea"].path.parent == tmp_path / "second/eval/runs"
    assert second.runs["coffee"].trials[0].reused_from == first.runs["coffee"].id
    estimate = machine("third", store, config_of(["mug", "jug", "urn"], name="coffee"), reuse=True).estimate_sync()
    assert (estimate.trials, estimate.reused, estimate.cost_usd, Path("third").exists()) == (1, 2, 1, False)


@pytest.mark.parametrize("harm", ["none", "half uploaded", "altered", "lacks a file"])
def test_a_newer_run_that_is_red_or_cannot_be_trusted_is_never_skipped_over(harm, monkeypatch):
    def job(name, **options):
        return se.run_all_sync([config_of()], backend=agent, runs_dir=name, store="faulty://runs", **options)

    job("a")
    monkeypatch.setenv("REPLY", "Boil")
    red = machine("b", None).run_sync(run_id="red")
    monkeypatch.delenv("REPLY")
    if harm == "half uploaded":
        fail_after(5)
        with pytest.raises(se.UnavailableError):
            red.upload("faulty://runs")
        fail_after(None)
    else:
        red.upload("faulty://runs")
    if harm == "altered":
        MEMORY.pipe_file("/runs/red/results/cup.json", (red.path / "results/pot.json").read_bytes())
    if harm == "lacks a file":
        MEMORY.rm_file("/runs/red/transcripts/pot/attempt.json")

    result = job("c", skip_green=True, reuse=True)

    notes = " ".join(result.runs["tea"].notes)
    assert result.skipped == ()
    assert ('earlier run "red" cannot be used' in notes) == (harm != "none")
    assert ('Not reused from "faulty://runs/red"' in notes) == (harm != "none")
    assert ("red" in {trial.reused_from for trial in result.runs["tea"].trials}) == (harm == "none")


def test_damaged_runs_in_a_store_are_named_and_an_upload_repairs_them():
    run = machine("a", "memory://runs").run_sync(run_id="one")
    MEMORY.pipe({"/runs/one/run.json": b"{", "/runs/one/attempts.json": b"{", "/runs/notes/todo.txt": b""})
    assert states("memory://runs") == {"one": "damaged"}

    result = se.run_all_sync([config_of()], backend=agent, store="memory://runs", skip_green=True, reuse=True)

    assert "memory://runs/one" in str(result) and "memory://runs/one" in result.runs["tea"].notes[0]
    assert se.Run.load(run.upload("memory://runs")).verify() == []
    write(run.path / "results/cup.json", "{}")
    with pytest.raises(se.SkillEvalError, match=r"cup\.json has changed"):
        run.upload("memory://other")


def test_a_local_run_whose_index_is_damaged_is_named():
    write(machine("a", None).run_sync(run_id="one").path / "attempts.json", "{")
    write("a/runs/todo.txt", "not a run")

    run = machine("a", None, reuse=True).run_sync()

    assert run.notes == ("Not reused from one: attempts.json cannot be read.",)


@settings(max_examples=25)
@given(
    st.sampled_from(["../", "/", "C:", "..\\", "skill/../../", "//"]),
    st.lists(st.sampled_from(["..", "a", ".", ""]), max_size=3),
)
def test_a_manifest_cannot_lead_outside_the_folder(start, parts):
    if not MEMORY.exists("/runs/one"):
        machine("a", "memory://runs").run_sync(run_id="one")
    manifest = json.loads(Path("a/runs/one/manifest.json").read_text())
    manifest["files"][start + "/".join([*parts, "stray"])] = manifest["files"]["run.json"]
    MEMORY.pipe_file("/runs/one/manifest.json", json.dumps(manifest).encode())

    with pytest.raises(se.SkillEvalError, match="cannot be a file of a run"):
        se.Run.load("memory://runs/one")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s4://ann:hun/ter2@bucket/runs", 'knows no "s4://"'),
        ("bucket/runs", "must be a URL"),
        (Path("s3://ann:hunter2@bucket"), "must be a URL"),
        (3, "must be a URL"),
        ("memory://runs?key=hunter2", "followed by a query"),
        ("file://taken/runs", "is a file"),
        ("file://a/runs", "same folder as runs_dir"),
    ],
)
def test_a_wrong_store_is_refused_before_spending(url, message):
    write("taken", "a file")
    with pytest.raises(se.ConfigError, match=message) as refusal:
        machine("a", url).run_sync()
    assert (CALLS, Path("a").exists(), "ter2" in str(refusal.value)) == ([], False, False)


def test_a_missing_extra_is_refused_before_spending(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(se.UnavailableError, match=r"\[remote\]"):
        se.run_all_sync([config_of()], backend=agent, store="memory://runs")
    assert CALLS == []


@pytest.mark.anyio
async def test_a_run_shows_as_live_and_is_uploaded_when_cancelled_all_off_the_loop():
    Faulty.threads.clear()

    async def slow(task):
        if task.case_id == "pot":
            await anyio.sleep_forever()
        return "Steep"

    def has_one_result():
        return Path("a/runs/one/results/cup.json").exists() and states("faulty://runs") == {"one": "running"}

    with anyio.fail_after(120):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: machine("a", "faulty://runs", backend=slow, reuse=True).run(run_id="one"))
            while not await anyio.to_thread.run_sync(has_one_result):
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()
        while await anyio.to_thread.run_sync(states, "faulty://runs") != {"one": "unfinished"}:
            await anyio.sleep(0.01)

    assert threading.current_thread() not in Faulty.threads
    assert replies(se.Run.load("faulty://runs/one")) == ["Steep"]


def test_what_shows_a_run_as_live_is_redacted(monkeypatch):
    monkeypatch.setenv("TEA_TOKEN", "s3cr3t-of-the-pot")
    monkeypatch.setattr(Faulty, "rm_file", lambda self, path: None)

    machine("a", "faulty://ann:hunter2-secret@runs", payload={"by": "s3cr3t-of-the-pot hunter2-secret"}).run_sync()

    (beat,) = MEMORY.cat("/runs/.live/*").values()
    assert b"[redacted TEA_TOKEN]" in beat and b"s3cr3t" not in beat and b"hunter2" not in beat


def test_a_run_whose_machine_went_silent_is_not_live():
    info = json.loads((machine("a", None).run_sync(run_id="one").path / "run.json").read_text())
    beat = {"seen_at": (datetime.now(UTC) - timedelta(hours=1)).isoformat(), "info": info}
    MEMORY.pipe_file("/runs/.live/one.json", json.dumps(beat).encode())

    (summary,) = se.runs("memory://runs")

    assert (summary.id, summary.state, summary.exit_code) == ("one", "incomplete", None)
    assert "last heard from" in summary.reason
    machine("b", "memory://runs").run_sync(run_id="one")
    assert [summary.state for summary in se.runs("memory://runs")] == ["finished"]


def test_a_store_inside_the_project_never_reaches_the_agent(tmp_path):
    store = tmp_path / "kept"
    run = machine("a", store).run_sync(run_id="whole")
    shutil.copytree(store / "whole", store / "half")
    write(store / "half/.upload/claim.json", (store / "half/run.json").read_bytes())
    (store / "half/run.json").unlink()
    write("notes.txt", "for the agent")

    def look(task):
        return " ".join(file.name for file in task.workspace.rglob("*") if file.is_file())

    assert run.verify() == []
    assert replies(machine("a", store, config_of(["cup"], resources=["."]), backend=look).run_sync()) == ["notes.txt"]


@pytest.mark.agents
def test_bubblewrap_hides_a_local_store(tmp_path, monkeypatch):
    # The sandbox shows the home folder, so only the store's own cover keeps it out of sight.
    monkeypatch.setenv("HOME", str(write("home/login", "me").parent.absolute()))
    store = tmp_path / "home/store"
    machine("a", store).run_sync(run_id="earlier")
    look = "import os, sys; print([os.path.exists(name) for name in sys.argv[1:]])"
    backend = backends.Command([sys.executable, "-c", look, f"{store}/../login", f"{store}/earlier/suite.json"])

    seen = {
        name: replies(machine(name, shared, config_of(["cup"]), backend=backend, sandbox=True).run_sync(run_id=name))
        for name, shared in (("with", store), ("without", None))
    }

    assert (seen["with"][0].strip(), seen["without"][0].strip()) == ("[True, False]", "[True, True]")
    assert states(store.as_uri()) == {"earlier": "finished", "with": "finished"}
