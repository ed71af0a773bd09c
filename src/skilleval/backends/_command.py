"""Any program as an agent."""

from __future__ import annotations

import copy
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from skilleval._core.errors import AgentFailed, ConfigError, SkillEvalError, UnavailableError
from skilleval._core.logs import Logs
from skilleval._io.files import StrPath
from skilleval._io.scripts import could_not_start, script_hashes
from skilleval._io.text import encode
from skilleval.backends._base import Backend
from skilleval.backends._task import Task, run_confined


class Command(Backend):
    """A backend that runs any program in the workspace, with the prompt on stdin. Its stdout is the reply.

    An exit code other than 0 fails the trial. The backend emits no events, so triggering is not measured. In a
    container, the program and its paths are those of the container.

    Args:
        argv: The program and its arguments. A string is split like a shell line, but no shell runs it.
        env: Variables to add for the program.

    Raises:
        ConfigError: `argv` is empty.
    """

    shows_skill_use = False
    supports = frozenset({"sandbox"})
    _runs_in_container = True
    _is_for_containers = False

    def __init__(self, argv: str | Sequence[StrPath], *, env: Mapping[str, str] | None = None) -> None:
        self.argv = shlex.split(argv) if isinstance(argv, str) else [os.fspath(word) for word in argv]
        if not self.argv:
            raise ConfigError('Command needs a program to run, such as ["python", "/path/to/agent.py"].')
        self.env = dict(env or {})
        self._folder = Path.cwd()
        self._path: str | None = None

    def _arguments(self) -> dict[str, Any]:
        places = [self._folder, *map(Path, filter(None, self.env.get("PYTHONPATH", "").split(os.pathsep)))]
        scripts = script_hashes(self.argv, self._folder, places)
        return {"env": self.env, "command": shlex.join(self.argv), "source_files": scripts}

    def __repr__(self) -> str:
        return f"Command({self.argv})"

    def _for_containers(self) -> Self:
        backend = copy.copy(self)
        backend._is_for_containers, backend._path = True, None
        return backend

    async def __aenter__(self) -> Self:
        self._path = self._program()
        return self

    async def __call__(self, task: Task, /) -> str:
        logs = task.logs
        logs.exit_code = await run_confined(
            task,
            [self._path or self._program(), *self.argv[1:]],
            env={**task.env, **self.env},
            stdin=encode(task.prompt),
            stdout=logs.stdout,
            stderr=logs.stderr,
        )
        return reply_of(self.argv, logs)

    def _program(self) -> str:
        if self._is_for_containers:
            return self.argv[0]
        return find_program(self.argv[0], self._folder, self.env.get("PATH"))


def find_program(name: str, folder: Path, search_path: str | None) -> str:
    """The path of a program. It will run in a workspace, but "./agent.sh" means the one in the caller's `folder`."""
    wanted = str(folder / name) if "/" in name or os.sep in name else name
    found = shutil.which(wanted, path=search_path)
    if found is None:
        raise UnavailableError(f'The command "{name}" was not found, or is not executable. Check its path.')
    return found


def reply_of(argv: Sequence[str], logs: Logs) -> str:
    """What a command that has ended printed. One that never started its agent is an error, and not a failure."""
    if not logs.exit_code:
        return logs.stdout.text()
    if not logs.stdout.size and could_not_start(argv, logs.exit_code, logs.stderr.text()):
        fix = "It runs in the workspace, so give a script by its absolute path."
        raise SkillEvalError(f"The command could not start. {logs.stderr.ending()} {fix}")
    raise AgentFailed(f"The command exited with code {logs.exit_code}. {logs.stderr.ending()}".strip())
