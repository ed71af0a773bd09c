"""The `docker` or `podman` program. Only what both command lines have is used."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

import anyio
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


class ContainerError(SkillEvalError):
    """The engine, the image or the container broke. It says nothing about the agent."""


@frozen
class Engine:
    path: str

    async def call(self, *arguments: str, failure: str) -> str:
        """What a command of the engine prints. If it fails, the error has `failure` and the end of its log."""
        output, log = Log(), Log()

        async def keep(line: bytes, stdin: object) -> None:
            # Podman prints the steps of a build on stdout, and Docker on stderr.
            log.write(line + b"\n")

        argv = [self.path, *arguments]
        if await run_process(argv, cwd=neutral_folder(), env=client_env(), stdout=output, stderr=log, on_line=keep):
            raise ContainerError(f"{failure}:\n{log.ending(LOG_SHOWN)}")
        return output.text()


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
