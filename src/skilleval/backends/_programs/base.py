"""An agent program as a backend: a launcher, a pure parser, and the process handling they share."""

from __future__ import annotations

import copy
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import anyio
from attrs import field, frozen

from skilleval._containers.image import Image
from skilleval._containers.running import start_container
from skilleval._core.errors import ConfigError, SkillEvalError, UnavailableError
from skilleval._core.events import NO_USAGE, Event, Usage
from skilleval._core.logs import UNREADABLE_OUTPUT_NOTE, Logs
from skilleval._io.environment import inherited
from skilleval._io.files import StrPath
from skilleval._io.process.batch_files import without_batch_file
from skilleval._io.process.run import OnLine, Stdin, run_process
from skilleval._io.scratch import scratch_workspace
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._io.time_limit import awaiting_answer
from skilleval.backends._base import Backend
from skilleval.backends._programs.in_image import VERSION, WantedProgram, check_network, install_program
from skilleval.backends._task import Task, container_of, run_confined
from skilleval.backends._tools.mcp.server import McpServer, serve_tools
from skilleval.models._prices import with_total_estimate

_SECONDS_TO_ANSWER = 60


@frozen
class Launch:
    """How to start the program for one task."""

    arguments: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    stdin: bytes = field(repr=False)
    parser: Parser
    respond: OnLine | None = None
    """Gets each line after the parser, to answer on stdin. It must close stdin when there is no more to say."""

    async def on_line(self, line: bytes, stdin: Stdin) -> None:
        """Passes one line of the program's stdout to the parser, and then to `respond`."""
        for event in self.parser.feed(line):
            self.parser.task.emit(event)
        if self.respond is not None:
            await self.respond(line, stdin)


class TaskNotes:
    """The base of whatever reads a program's output for one task, and remarks on it."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def note(self, remark: str) -> None:
        """Adds a note to the task's logs, once."""
        if remark not in self.task.logs.notes:
            self.task.logs.notes.append(remark)


class Parser(TaskNotes, ABC):
    """Turns one run's JSON lines into events. It does no I/O, and leaves its remarks in the task's logs."""

    def feed(self, line: bytes) -> list[Event]:
        """The events in a line. Raising a SkillEvalError here stops the program."""
        return self._events_in(line, self.read)

    def _events_in(self, line: bytes, read: Callable[[dict[str, Any]], Iterable[Event]]) -> list[Event]:
        if not line.lstrip().startswith(b"{"):
            return []
        try:
            return list(read(json.loads(line.decode("utf-8", "replace"))))
        except SkillEvalError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self.note(UNREADABLE_OUTPUT_NOTE)
            return []

    def awaits_first_answer(self) -> bool:
        """Whether the program is known to have started, and to have heard nothing from its model yet."""
        return False

    def answered_by(self, model: str, *, is_main: bool = False) -> None:
        """Records a model that answered the main agent, or else one of its sub-agents."""
        logs = self.task.logs
        if is_main:
            logs.model = model
        if model not in logs.models:
            logs.models.append(model)

    @abstractmethod
    def read(self, record: dict[str, Any]) -> Iterable[Event]:
        """The events in one record. Usage is not among them."""

    @abstractmethod
    def usage(self) -> Usage:
        """All that is known to have been consumed so far."""

    @abstractmethod
    def requests(self) -> Iterable[tuple[str, Usage]]:
        """The model and the usage of each request, from which to estimate a cost that the program did not report."""

    @abstractmethod
    def finish(self) -> str | None:
        """The final reply once the program has exited, or the error that its end amounts to."""


class Program(Backend):
    """A backend that runs an installed agent program."""

    command: ClassVar[str]
    install_hint: ClassVar[str]
    _runs_in_container = True
    _images: tuple[Image, ...] | None = None
    """In a copy for containers: the images that it has been installed in."""

    def __init__(
        self,
        model: str | None = None,
        *,
        executable: StrPath | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self.env = self._given_env = dict(env or {})
        for name, value in self._given_env.items():
            if not isinstance(value, str):
                raise ConfigError(f"{self.name}: env[{name!r}] must be a str, not {type(value).__name__}.")
        self._executable = os.fspath(executable or self.command)
        self._path: str | None = None

    def _arguments(self) -> dict[str, Any]:
        return {"env": self._given_env, "executable": Path(self._executable).name}

    def __repr__(self) -> str:
        return f"{self.name}(model={self.model!r})"

    def _for_containers(self) -> Self:
        program = copy.copy(self)
        program._images, program._path, program.version = (), None, None
        return program

    async def _install_in(self, image: Image) -> Image:
        assert self._images is not None
        await self._load_login()
        check_network(self.name, image, self.env)
        path = await in_thread(self._find)
        wanted = WantedProgram(
            executable=self._executable,
            command=self.command,
            package=self.install_hint.split()[-1],
            host_path=path,
            host_version=partial(self._version_on_host, path),
        )
        image, version = await install_program(image, wanted)
        self._images += (image,)
        self.version = ", ".join(sorted({version, *(self.version.split(", ") if self.version else ())}))
        return image

    async def _version_on_host(self, path: str | None) -> str | None:
        with suppress(UnavailableError):
            if path and (version := VERSION.search((await self._run_command(path, "--version")).stdout.text())):
                return version[0]
        return None

    async def __aenter__(self) -> Self:
        if self._images is not None:
            await self._load_login()
            await self._check_ready(self._executable)
            self._path = self._executable
            return self
        path = await in_thread(self._find)
        if path is None:
            raise UnavailableError(
                f'{self.name} cannot find "{self._executable}". Install it with `{self.install_hint}`, '
                "or pass its path as executable=."
            )
        printed = await self._run_command(path, "--version")
        version = VERSION.search(printed.stdout.text())
        if printed.exit_code != 0 or version is None:
            raise UnavailableError(
                f"`{path} --version` gave no version ({describe_exit(printed)}). "
                f"Reinstall it with `{self.install_hint}`."
            )
        await self._load_login()
        await self._check_ready(path)
        self._path, self.version = path, version[0]
        return self

    async def __call__(self, task: Task, /) -> str | None:
        if self._path is None:
            await self.__aenter__()
        assert self._path is not None
        async with serve_tools(task) as servers:
            launch = await in_thread(self._launch, task, servers)
            if container := container_of(task):
                argv: Sequence[str] = [*container.image.programs[self._executable], *launch.arguments]
            else:
                argv = await self._argv(self._path, *launch.arguments)
            try:
                with awaiting_answer(f"The API of {self.name}", launch.parser.awaits_first_answer):
                    await self._run(task, argv, launch)
            finally:
                # A trial that timed out was paid for too.
                if (usage := launch.parser.usage()) != NO_USAGE:
                    task.emit(await in_thread_regardless(with_total_estimate, usage, launch.parser.requests()))
        return launch.parser.finish()

    async def _run(self, task: Task, argv: Sequence[str], launch: Launch) -> None:
        task.logs.exit_code = await run_confined(
            task,
            argv,
            env=launch.env,
            stdin=launch.stdin,
            keep_stdin_open=launch.respond is not None,
            stdout=task.logs.stdout,
            stderr=task.logs.stderr,
            on_line=launch.on_line,
        )

    @abstractmethod
    def _launch(self, task: Task, servers: Sequence[McpServer]) -> Launch:
        """Prepares the workspace and any scratch files. It runs on a worker thread."""

    async def _load_login(self) -> None:
        """Finds the user's login, and adds its variables to `env`. Raises UnavailableError if there surely is none."""

    async def _check_ready(self, path: str) -> None:
        """Raises for whatever else can be told to be wrong for free."""

    def _find(self) -> str | None:
        found = shutil.which(os.path.expanduser(self._executable), path=self._given_env.get("PATH"))  # noqa: PTH111
        # Not resolved: version managers tell which program is meant from the name of the link.
        return found and str(Path(found).absolute())

    async def _argv(self, path: str, *arguments: str) -> Sequence[str]:
        return await in_thread(without_batch_file, [path, *arguments], self._given_env.get("PATH"))

    async def _run_command(
        self,
        path: str,
        *arguments: str,
        stdin: bytes = b"",
        env: Mapping[str, str] | None = None,
        workspace: Path | None = None,
        image: Image | None = None,
    ) -> Logs:
        """Runs a short command of the program's, away from any project: on this machine, or in the image."""
        logs, env = Logs(), {**self.env, **(env or {})}
        async with AsyncExitStack() as stack:
            workspace = workspace or await stack.enter_async_context(scratch_workspace())
            if image is None:
                argv = await self._argv(path, *arguments)
                run = partial(run_process, argv, cwd=workspace, env={**inherited(), **env})
            else:
                container = await stack.enter_async_context(start_container(image, workspace))
                run = partial(container.run, [*image.programs[self._executable], *arguments], env=env)
            try:
                with anyio.fail_after(_SECONDS_TO_ANSWER):
                    logs.exit_code = await run(stdin=stdin, stdout=logs.stdout, stderr=logs.stderr)
            except OSError as error:
                reason = str(error) or f"no answer in {_SECONDS_TO_ANSWER} s"
                raise UnavailableError(f"{self.name} could not run {path}: {reason}") from error
        return logs


def as_text(value: object) -> str:
    """A value from the program's output that must be a str. Parser.feed notes the TypeError and goes on."""
    if not isinstance(value, str):
        raise TypeError("expected text")
    return value


def as_count(value: object) -> int:
    """A value from the program's output that must be an int."""
    if not isinstance(value, int):
        raise TypeError("expected a whole number")
    return max(value, 0)


def describe_exit(logs: Logs) -> str:
    """The exit code and the end of stderr, for an error message."""
    ending = logs.stderr.ending()
    return f"exit code {logs.exit_code}" + (f": {ending}" if ending else "")


def scratch_folder(task: Task, name: str, *, fresh: bool = False) -> Path:
    """A folder beside the workspace, which is private to the trial and removed with it.

    Steps of one trial share it, unless it is `fresh`.
    """
    if fresh:
        return Path(tempfile.mkdtemp(prefix=f".{name}-", dir=task.workspace.absolute().parent))
    folder = task.workspace.absolute().parent / f".{name}"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def mark_as_repository(workspace: Path) -> None:
    """Makes the workspace an empty git repository, which is where agents stop looking upward for skills."""
    git = workspace / ".git"
    if not git.exists():
        (git / "objects").mkdir(parents=True)
        (git / "refs").mkdir()
        (git / "HEAD").write_bytes(b"ref: refs/heads/main\n")
