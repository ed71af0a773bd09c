import signal
import subprocess
import sys
import time
from pathlib import Path

import anyio
import psutil
import pytest

import skilleval as se
from tests.runner import hosts
from tests.support import agent_that, always, statuses, trial, write

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's processes"),
    pytest.mark.filterwarnings("ignore"),
]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def started(name):
    host = subprocess.Popen([sys.executable, hosts.__file__, name], stderr=subprocess.DEVNULL)
    eventually(Path("pids.ready").exists)
    return host


def survivors():
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids = [int(each) for each in hosts.noted("pids")]
    assert len(pids) == 3
    return [pid for pid in pids if is_alive(pid)]


def assert_cleared_and_resumable():
    eventually(lambda: not survivors() and not Path(hosts.noted("pids.workspace")[0]).exists())
    stopped = se.Run.load("eval/runs/r")
    assert (stopped.state, statuses(stopped), stopped.gate.exit_code) == ("unfinished", ["passed"], 2)

    write("pids.resumed", "")
    resumed = hosts.sleeper().run_sync(run_id="r")
    assert (statuses(resumed), resumed.verify()) == (["passed", "passed"], [])


@pytest.mark.parametrize("sent", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_nothing_outlives_a_host_that_is_stopped(sent):
    host = started("sleeper")
    host.send_signal(getattr(signal, sent))
    host.wait(60)

    assert_cleared_and_resumable()


def test_ctrl_c_does_not_wait_for_a_function_that_blocks():
    host = started("blocked_function")
    host.send_signal(signal.SIGINT)
    host.wait(60)

    assert se.Run.load("eval/runs/r").info.stop_reason == "It was interrupted."


@pytest.mark.anyio
async def test_nothing_outlives_a_cancel():
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: hosts.sleeper().run(run_id="r"))
        await anyio.to_thread.run_sync(eventually, Path("pids.ready").exists)
        group.cancel_scope.cancel()

    assert_cleared_and_resumable()


def test_nothing_outlives_a_task_that_asyncio_cancels():
    import asyncio

    async def main():
        task = asyncio.create_task(hosts.sleeper().run(run_id="r"))
        await asyncio.to_thread(eventually, Path("pids.ready").exists)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert_cleared_and_resumable()


def test_nothing_outlives_a_timeout():
    done = hosts.sleeper(timeout=2).run_sync(cases="slow")

    assert done.trials[0].ending == "timeout"
    eventually(lambda: not survivors())


def test_two_processes_cannot_write_one_run():
    host = started("sleeper")
    try:
        with pytest.raises(se.SkillEvalError, match="being written by another"):
            hosts.sleeper().run_sync(run_id="r")
    finally:
        host.kill(), host.wait()


def test_a_workspace_is_kept_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    done = trial(agent_that(files={"a.txt": "tea"}), [always], runner={"keep_workspaces": True})

    assert Path(done.notes[0].removeprefix("The workspace is kept at "), "a.txt").read_text() == "tea"
