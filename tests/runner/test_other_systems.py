"""Processes on macOS and Windows, with what is known of those systems patched in."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import anyio
import psutil
import pytest

import skilleval as se
from skilleval._core.logs import Log
from skilleval._io import scratch
from skilleval._io.process import reaper, run
from skilleval._io.process.batch_files import without_batch_file
from tests.support import agent_that, always, trial, write

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["linux", "darwin", "win32"])
def system(request, monkeypatch):
    for module in (reaper, scratch):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform=request.param, executable=sys.executable))
    if request.param == "darwin":
        # It hides the environment of its own programs, which are all that these tests start.
        monkeypatch.setattr(psutil.Process, "environ", lambda process: {})
    return request.param


async def shell(script, env=None, **options):
    env = env or {"PATH": os.environ["PATH"]}
    return await run.run_process(["sh", "-c", script], cwd=Path.cwd(), env=env, stdout=Log(), stderr=Log(), **options)


def child_lives():
    try:
        return psutil.Process(int(Path("pid").read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.02)
    return True


DETACH = "setsid sh -c 'echo $$ > new; mv new pid; exec sleep 300' >/dev/null 2>&1 &"


async def test_a_cancelled_program_takes_its_detached_child_along(system):
    async with anyio.create_task_group() as group:
        group.start_soon(shell, f"{DETACH} wait")
        await until(Path("pid").exists)
        group.cancel_scope.cancel()

    assert await until(lambda: not child_lives())


async def test_a_detached_child_ends_with_its_program(system):
    def is_known():
        seen = {process.pid for family in list(reaper._remembered.values()) for process in family}
        return system != "darwin" or int(Path("pid").read_text()) in seen

    async with anyio.create_task_group() as group:
        group.start_soon(shell, f"{DETACH} until test -e end; do sleep 0.05; done")
        await until(lambda: Path("pid").exists() and is_known())
        write("end", "")

    assert await until(lambda: not child_lives())


async def test_what_a_hook_leaves_lives_until_its_run_ends(system):
    async with scratch.open_scratch_dir() as folder:
        await shell("sleep 300 >/dev/null 2>&1 & echo $! > pid", folder.env, leave_children=True)
        async with scratch.open_scratch_dir():
            pass
        assert child_lives()

    assert await until(lambda: not child_lives())


def test_an_environment_that_macos_will_not_show_does_not_end_the_run(monkeypatch):
    def refuse(process):
        raise SystemError("proc_environ returned a result with an exception set")

    monkeypatch.setattr(psutil.Process, "environ", refuse)

    assert trial(agent_that(), [always]).status == "passed"


async def test_a_long_temporary_folder_gets_a_short_name(tmp_path):
    folder = write(tmp_path / ("x" * 80) / "kept", "").parent

    async with scratch.short_path_to(folder) as short:
        assert len(str(short)) < 50 and short.resolve() == folder.resolve()

    assert not short.parent.exists() and (folder / "kept").exists()


def test_a_program_behind_an_npm_shim_is_started_without_cmd():
    program = write("npm/node_modules/codex.exe", '#!/bin/sh\necho 1.2.3 "$@" | tee arguments\n')
    shim = write("npm/codex.cmd", '@ECHO off\n"%dp0%\\node_modules\\codex.exe"   %*\n')
    program.chmod(0o755), shim.chmod(0o755)
    backend = se.backends.Codex("a|b&c", executable=shim.absolute(), env={"CODEX_API_KEY": "dummy"})

    assert "--model=a|b&c" in trial(backend, [always]).outputs.files["arguments"]


def test_a_script_behind_an_npm_shim_is_given_to_node():
    write("bin/node", "").chmod(0o755)
    shim = write("npm/gemini.cmd", 'title %COMSPEC% & "%_prog%" --no-warnings "%dp0%\\lib\\cli.js" %*\n')

    argv = without_batch_file([str(shim), "a|b"], "bin")

    assert argv == [shutil.which("node", path="bin"), "--no-warnings", "npm/lib/cli.js", "a|b"]


def test_another_batch_file_gets_only_arguments_that_cmd_leaves_alone():
    file = str(write("claude.bat", "claude %*"))

    assert without_batch_file([file, "--print"], None) == [file, "--print"]
    with pytest.raises(se.UnavailableError, match="executable="):
        without_batch_file([file, "--allowedTools=Bash(a|b)"], None)
