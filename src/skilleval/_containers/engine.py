"""The `docker` or `podman` program. Only what both command lines have is used."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from attrs import frozen

from skilleval._core.errors import SkillEvalError, UnavailableError
from skilleval._core.logs import Log
from skilleval._io.process.reaper import OWNER_VARIABLE
from skilleval._io.process.run import run_process
from skilleval._io.sync import in_thread

LOG_SHOWN = 2000
"""How many characters from the end of the engine's log go into an error."""

_ENGINES = ("docker", "podman")
_SECONDS_TO_ANSWER = 60
_SECONDS_TO_END_BUILD = 20


class ContainerError(SkillEvalError):
    """The engine, the image or the container broke. It says nothing about the agent."""


class NotBuilt(SkillEvalError):
    """An image would have to be built or pulled, and the engine may not do that."""


@frozen
class Engine:
    path: str
    may_build: bool = True
    """False for an estimate, which uses only the images that are there."""

    async def call(self, *arguments: str, failure: str) -> str:
        """What a command of the engine prints. If it fails, the error has `failure` and the end of its log."""
        output, log = Log(), Log()
        argv = [self.path, *arguments]
        if await run_process(argv, cwd=neutral_folder(), env=client_env(), stdout=output, stderr=log):
            raise ContainerError(f"{failure}:\n{log.ending(LOG_SHOWN)}")
        return output.text()

    async def build(self, *arguments: str, failure: str) -> None:
        """Builds an image. If that fails, the error has `failure` and the end of the log."""
        log, argv = Log(), [self.path, "build", "--force-rm", *arguments]
        # A cancel in the middle of starting would lose the process.
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                argv, env=client_env(), stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, start_new_session=True
            )
        assert process.stdout is not None
        try:
            async for chunk in process.stdout:
                log.write(chunk)
            await process.wait()
        finally:
            with anyio.CancelScope(shield=True):
                await _end_build(process)
        if process.returncode:
            raise ContainerError(f"{failure}:\n{log.ending(LOG_SHOWN)}")


async def _end_build(process: Process) -> None:
    """Podman leaves its working container behind if it is killed, and removes it if a step fails. So kill the step."""
    with anyio.move_on_after(_SECONDS_TO_END_BUILD):
        while process.returncode is None:
            await in_thread(_kill_last_descendants, process.pid)
            await anyio.sleep(0.5)
    with anyio.move_on_after(1):
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        await process.aclose()


def _kill_last_descendants(pid: int) -> None:
    """Kills the descendants that have no children themselves."""
    import psutil

    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
        parents = {process.ppid() for process in descendants}
        for process in descendants:
            if process.pid not in parents:
                process.kill()


def client_env() -> dict[str, str]:
    """The environment for the engine's own program. It has no owner mark, so it is left to stop its container."""
    return {name: value for name, value in os.environ.items() if name != OWNER_VARIABLE}


def neutral_folder() -> Path:
    return Path(tempfile.gettempdir())


async def find_engine(wanted: str | None) -> Engine:
    """The engine of this name or, with None, the first that works."""
    if sys.platform == "win32":
        raise UnavailableError("Containers need Linux or macOS. On Windows, run skilleval in WSL.")
    faults = []
    for name in [wanted] if wanted else _ENGINES:
        path = await in_thread(shutil.which, name)
        fault = "is not installed, or not on PATH." if path is None else await _fault_of(path)
        if path and not fault:
            return Engine(str(Path(path).absolute()))
        faults.append(f"{name} {fault}")
    raise UnavailableError("\n".join(["A container needs Docker or Podman. Install one, or start it.", *faults]))


async def _fault_of(path: str) -> str | None:
    log = Log()
    with anyio.move_on_after(_SECONDS_TO_ANSWER):
        # It fails if the engine's service is down. Rootless Podman leaves a process that all its commands share.
        argv = [str(Path(path).absolute()), "version"]
        code = await run_process(
            argv, cwd=neutral_folder(), env=client_env(), stdout=Log(), stderr=log, leave_children=True
        )
        return f"does not work: {log.ending()}" if code else None
    return f"gave no answer in {_SECONDS_TO_ANSWER} s."
