import os
import subprocess
import sys
from pathlib import Path

import pytest

import skilleval as se
from skilleval import backends, events
from skilleval.testing import ScriptedModel
from tests.runner import hosts
from tests.support import agent_that, always, cases, run, statuses, trial, write

pytestmark = pytest.mark.slow

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's files and limits")
SECRET = "sk-very-secret-0123456789"


@on_linux
@pytest.mark.parametrize(
    "script", ["yes tea | head -c 500M", "head -c 500M /dev/zero | tr '\\0' x"], ids=["lines", "line"]
)
def test_a_flood_on_stdout_is_cut_visibly_in_little_memory(script):
    subprocess.run([sys.executable, hosts.__file__, "flood", script], check=True)

    assert int(hosts.noted("peak_mb")[0]) < 100
    assert "bytes cut by skilleval" in se.Run.load("eval/runs/r").trials[0].outputs["stdout"]


@on_linux
def test_links_pipes_and_devices_are_not_opened_and_odd_files_are_kept():
    private = write("private/key.txt", "private").absolute()

    def agent(task):
        output = task.workspace / "output"
        (output / "file").symlink_to(private), (output / "folder").symlink_to(private.parent)
        (output / "zero").symlink_to("/dev/zero"), os.mkfifo(output / "pipe")
        for name in (os.fsdecode(b"\xff.txt"), "a\nb", "-rf", "x" * 255, "Tea", "tea"):
            (output / name).write_bytes(b"\xff\xfe\x00")
        return os.fsdecode(b"caf\xe9")

    done = run(agent, [always], outputs=["output"])
    (stored,) = se.Run.load(done.path).trials

    assert (stored.status, len(stored.outputs.files), done.verify()) == ("passed", 6, [])
    assert set(stored.outputs.files.values()) == {b"\xff\xfe\x00"}
    assert "links, pipes or devices" in stored.notes[0]
    assert "private" not in done.report("report.html").read_text(encoding="utf-8").replace(str(Path.cwd()), "")


def test_awkward_case_ids_stay_apart_and_inside_the_run():
    ids = ["../x", "Tea", "tea", "a/b", "a@2", "a", "CON", ".", "茶" * 200]
    done = run(lambda task: task.case_id, [always], dataset=cases(*ids), trials=2)

    assert [each.outputs.reply for each in se.Run.load(done.path).trials] == [each for each in ids for _ in range(2)]
    assert len({each.name.lower() for each in (done.path / "results").iterdir()}) == 18
    assert sorted(each.name for each in done.path.parent.iterdir()) == [".broker", done.id]


@on_linux
def test_a_full_disk_stops_the_run_and_loses_nothing_that_was_recorded():
    subprocess.run([sys.executable, "-W", "ignore", hosts.__file__, "small_disk"], check=True)
    stopped = se.Run.load("eval/runs/r")

    assert (statuses(stopped), stopped.gate.exit_code) == (["passed"], 2)
    assert "could not be written" in stopped.info.stop_reason

    write("room", "")
    subprocess.run([sys.executable, hosts.__file__, "small_disk"], check=True)
    assert (statuses(se.Run.load("eval/runs/r")), stopped.verify()) == (["passed"] * 3, [])


def test_outputs_past_the_limit_are_named():
    agent = agent_that(files=dict.fromkeys("abc", "tea"))
    done = trial(agent, [always], runner={"collector": se.Collector(max_files=2)})

    assert (len(done.outputs.files), done.notes) == (2, ("Not collected, because there are over 2 files: c",))


def test_a_secret_is_redacted_everywhere_but_in_the_file_that_is_flagged(monkeypatch):
    monkeypatch.setenv("POT_TOKEN", SECRET)

    def agent(task):
        secret = task.env["POT_TOKEN"]
        task.emit(events.ToolCall("Bash", {"command": f"curl -H {secret}"}))
        task.emit(events.ToolResult(secret))
        task.logs.stderr.write(secret.encode())
        write(task.workspace / "leak.txt", secret)
        if task.case_id == "crash":
            raise RuntimeError(secret)
        return secret

    def quoting(ctx):
        return False, ctx.outputs.files["leak.txt"]

    def raising(ctx):
        raise ValueError(SECRET)

    options = {
        "env": {"POT_TOKEN": "$POT_TOKEN"},
        "hooks": {"before_all": "echo $POT_TOKEN", "after_each": "env; false"},
    }
    done = run(agent, [quoting, raising], dataset=cases("a", "crash"), runner={"payload": {"a": SECRET}}, **options)
    done.report("eval/report.html"), se.export.junit(done, "eval/junit.xml")
    holders = [each for each in Path("eval").rglob("*") if each.is_file() and SECRET.encode() in each.read_bytes()]

    assert {each.name for each in holders} == {"leak.txt"}
    assert any("leak.txt holds the secret POT_TOKEN" in note for note in done.trials[0].notes)
    assert SECRET not in f"{done} {done.to_records()} {done.trials[0]} {done.trials[1].error}"


def test_bytes_that_are_not_utf8_on_stdout_do_not_fail_the_trial():
    agent = backends.Command([sys.executable, "-c", "import sys; sys.stdout.buffer.write(b'caf\\xe9')"])

    assert trial(agent, [always]).outputs.reply == "caf\ufffd"


def test_nothing_that_only_posix_has_is_needed():
    script = """
        import os, sys
        import anyio.from_thread, asyncio, psutil, subprocess, tempfile
        for name in ("fcntl", "pwd", "grp", "resource", "termios"):
            sys.modules[name] = None
        for name in ("fork", "killpg", "setsid", "geteuid", "getuid", "O_NOFOLLOW", "O_DIRECTORY"):
            delattr(os, name)
        import skilleval as se, skilleval.testing
        [getattr(se, name) for name in se.__all__]
        config = se.Config(dataset=[se.Case("a", "a")], judges=lambda ctx: ctx.outputs.files["a"] == "tea")
        run = se.Runner(config, backend=lambda task: str((task.workspace / "a").write_text("tea"))).run_sync()
        sys.exit(run.gate.exit_code)
    """
    subprocess.run([sys.executable, "-W", "ignore", write("script.py", script)], check=True)


def test_the_key_of_the_built_in_agents_model_is_redacted():
    with ScriptedModel([f"It is {SECRET}."]) as server:
        agent = backends.Agent(se.models.OpenAI("small", base_url=f"{server.url}/v1", api_key=SECRET))
        assert trial(agent, [always]).outputs.reply == "It is [redacted API_KEY]."
