"""The base for programs whose stdout is incomplete, so that their saved session files must be read too."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, ClassVar

import anyio
from attrs import evolve, frozen

from skilleval._core.errors import (
    AgentFailed,
    SkillEvalError,
    TransientError,
    UnavailableError,
    first_error,
    raise_problems,
)
from skilleval._core.events import Event, SkillLoaded
from skilleval._io.environment import inherited
from skilleval._io.process.run import MAX_LINE_BYTES, Stdin
from skilleval._io.scratch import short_path_to
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._io.text import decode
from skilleval._parsing.frontmatter import FrontMatter, split_front_matter
from skilleval.backends._programs.base import Launch, Parser, Program, TaskNotes
from skilleval.backends._programs.login import Login, SharedFile
from skilleval.backends._programs.permissions import denies_mock
from skilleval.backends._programs.quota import USED_UP, quota_error
from skilleval.backends._skill_text import argument_names, body_with_arguments
from skilleval.backends._task import Settings, Task, path_for_agent

# Waiting on the API for longer could turn its fault into the agent's timeout.
_SHARE_OF_TIME_FOR_RETRIES = 0.25
_LAST_SECONDS = 1.5
_DEFAULT_TIMEOUT = 600
_REFUSED = re.compile(
    r"API[ _]key (not valid|expired|invalid|is missing)|(invalid|incorrect)[ _](x-)?api[ _-]key|(sign|log) ?in again"
    r"|invalid_grant",
    re.I,
)
_TOO_LONG = re.compile(r"context window|context_length_exceeded|prompt is too long|exceeds the maximum number", re.I)
_TEMPORARY = re.compile(
    r"high demand|at capacity|overloaded|rate limit|disconnected|fetch failed|timed out|ECONNRE|socket"
    r"|connection (failed|error|reset|refused)|(unable to|cannot) connect",
    re.I,
)


class RequestWatcher(TaskNotes):
    """Follows how a program's requests to its model fare, and says what a failed one amounts to."""

    program: str
    sign_in: ClassVar[str]
    retry_notice: ClassVar[re.Pattern[str] | None] = None
    """How the program says on stderr that a request has failed."""

    def __init__(self, task: Task, *, invoked: bool = False) -> None:
        super().__init__(task)
        self.retries: list[str] = []
        """Why each request failed since the model last answered."""
        self._invoked = invoked
        self._stderr_size = self._notices = 0

    def read_stderr(self) -> None:
        """Adds any new retry notices on stderr to `retries`."""
        stderr = self.task.logs.stderr
        if self.retry_notice and stderr.size != self._stderr_size:
            notices = self.retry_notice.findall(stderr.text())
            self.retries += notices[self._notices :]
            self._stderr_size, self._notices = stderr.size, len(notices)

    def on_model_output(self) -> Iterable[Event]:
        """To be called when the model says something. By then it has read a skill that was put in the prompt."""
        self.retries.clear()
        invoked, self._invoked = self._invoked, False
        return [SkillLoaded(self.task.skill.name)] if invoked and self.task.skill else []

    def is_used_up(self, said: str) -> bool:
        """Whether a request failed because the subscription or quota is used up."""
        return bool(USED_UP.search(said))

    def resets_at(self) -> float | None:
        """The Unix time at which a used-up quota resets, if the program gave it apart from its message."""
        return None

    def failure(self, said: str, status: int | None) -> SkillEvalError:
        """The exception for a failed request to the model."""
        message = f"{self.program}: {said.strip().rstrip('.')}" + f" (HTTP {status})" * (str(status or "") not in said)
        if self.is_used_up(said):
            return quota_error(message, self.resets_at())
        if status in (401, 403) or _REFUSED.search(said):
            return UnavailableError(f"{message}. The key or login was refused. {self.sign_in}")
        if status in (402, 404):
            return UnavailableError(message)
        if status in (408, 429, *range(500, 600)):
            return TransientError(message)
        if _TOO_LONG.search(said):
            return AgentFailed(message)
        return TransientError(message) if status is None and _TEMPORARY.search(said) else SkillEvalError(message)


class SessionParser(RequestWatcher, Parser):
    """A parser that also reads the saved session. Tools get Claude Code's names, so one judge fits every agent."""

    def feed(self, line: bytes) -> list[Event]:
        self.read_stderr()
        return super().feed(line)

    def feed_saved(self, source: str, line: bytes) -> list[Event]:
        """The events in one line of the saved session of an agent or sub-agent."""
        return self._events_in(line, lambda record: self.read_saved(source, record))

    @abstractmethod
    def read_saved(self, source: str, record: dict[str, Any]) -> Iterable[Event]: ...

    def flush(self) -> Iterable[Event]:
        """Events that were waiting for more, now that no more will come."""
        return ()


@frozen(kw_only=True)
class SessionLaunch(Launch):
    """A launch that also reads the saved session, and shares the user's login files."""

    saved: Callable[[bool], Iterable[tuple[str, bytes]]]
    """Gives the session's new lines with their sources. It is told whether the program has ended, and may block."""
    shared_files: Sequence[SharedFile] = ()
    temporary_folder: Path | None = None
    """The private folder that TMPDIR names."""

    async def on_line(self, line: bytes, stdin: Stdin) -> None:
        self.read_saved(await in_thread(lambda: list(self.saved(False))))
        await super().on_line(line, stdin)

    def read_saved(self, lines: Iterable[tuple[str, bytes]]) -> None:
        assert isinstance(self.parser, SessionParser)
        for source, line in lines:
            for event in self.parser.feed_saved(source, line):
                self.parser.task.emit(event)

    def close(self) -> list[tuple[str, bytes]]:
        """Takes the login files back, and returns the last lines of the session. It blocks."""
        for file in self.shared_files:
            try:
                file.take_back()
            except OSError as error:
                self.parser.note(f"A refreshed login could not be saved, so you may have to sign in again: {error}")
        return list(self.saved(True))


class SessionProgram(Program):
    """A program that runs in a private home folder, with the user's login."""

    skills_dir = ".agents/skills"
    _login = Login()

    async def __call__(self, task: Task, /) -> str | None:
        # Even when no planner has looked. An allow rule that cannot be enforced is safe: it grants nothing.
        raise_problems(self.problems(Settings(deny=task.settings.deny, effort=task.settings.effort)))
        tools = [tool for tool in task.tools if not (task.read_only or denies_mock(task.settings, tool.spec.name))]
        return await super().__call__(evolve(task, tools=tools))

    @abstractmethod
    def _find_login(self, env: Mapping[str, str]) -> Login:
        """Raises UnavailableError if there is none. It runs on a worker thread."""

    async def _load_login(self) -> None:
        self._login = await in_thread(self._find_login, {**inherited(["*"]), **self._given_env})
        self.env = {**self._login.env, **self._given_env}

    def _environment(self, task: Task) -> dict[str, str]:
        return {**self._login.env, **task.env, **self._given_env}

    async def _run(self, task: Task, argv: Sequence[str], launch: Launch) -> None:
        assert isinstance(launch, SessionLaunch) and isinstance(launch.parser, SessionParser)
        parser = launch.parser
        try:
            async with AsyncExitStack() as stack:
                # A sandbox would not show the link.
                if task.sandbox is None and launch.temporary_folder is not None:
                    short = await stack.enter_async_context(short_path_to(launch.temporary_folder))
                    launch = evolve(launch, env={**launch.env, "TMPDIR": str(short)})
                group = await stack.enter_async_context(anyio.create_task_group())
                group.start_soon(watch_retries, parser)
                await super()._run(task, argv, launch)
                group.cancel_scope.cancel()
        except BaseExceptionGroup as errors:
            raise first_error(errors) from None
        finally:
            launch.read_saved(await in_thread_regardless(launch.close))
            for event in parser.flush():
                task.emit(event)


async def watch_retries(parser: RequestWatcher) -> None:
    """Stops a program that is only waiting on its API, before that counts as the agent's slowness."""
    timeout, since, count = parser.task.timeout or _DEFAULT_TIMEOUT, 0.0, 0
    while True:
        await anyio.sleep(0.2)
        parser.read_stderr()
        if parser.retries and USED_UP.search(parser.retries[-1]):
            raise parser.failure(parser.retries[-1], None)
        now, retries = anyio.current_time(), len(parser.retries)
        since = since if 0 < count <= retries else now
        keeps_failing = retries > count and now - since > timeout * _SHARE_OF_TIME_FOR_RETRIES
        if keeps_failing or (retries and anyio.current_effective_deadline() - now < _LAST_SECONDS):
            raise TransientError(f"{parser.program} cannot get an answer from its API: {parser.retries[-1]}")
        count = retries


class SavedLines:
    """Follows the JSON Lines files that a program is writing."""

    def __init__(self, folder: Path, pattern: str) -> None:
        self._folder, self._pattern = folder, pattern
        self._read: dict[Path, int] = {}

    def __call__(self, has_ended: bool) -> Iterable[tuple[str, bytes]]:
        for path in sorted(self._folder.glob(self._pattern)):
            # The agent can write here, and a pipe would block forever.
            with suppress(OSError):
                if path.is_file() and not path.is_symlink():
                    yield from ((path.name, line) for line in self._new_lines(path))

    def _new_lines(self, path: Path) -> Iterable[bytes]:
        with path.open("rb") as file:
            file.seek(self._read.get(path, 0))
            while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n") or len(line) == MAX_LINE_BYTES:
                self._read[path] = file.tell()
                yield line


def skill_in_prompt(task: Task) -> str:
    """The prompt for an explicit invocation: the skill's body with its arguments, as Claude Code would send it."""
    assert task.skill is not None and task.arguments is not None
    body = body_with_arguments(task.skill.body.strip(), task.arguments, argument_names(_front_matter(task)))
    return f"Base directory for this skill: {path_for_agent(task, task.skill.path)}\n\n{body}"


def _front_matter(task: Task) -> FrontMatter:
    with suppress(OSError):
        if task.skill is not None:
            return split_front_matter(decode((task.skill.path / "SKILL.md").read_bytes()))
    return split_front_matter("")


def is_invoked(task: Task) -> bool:
    """Whether the task invokes its skill by name."""
    return task.arguments is not None and task.skill is not None
