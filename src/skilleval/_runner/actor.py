"""Gives tasks to the agent in one workspace, and takes down what it does."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import anyio
from attrs import evolve, frozen

from skilleval._core.attempt import Ending
from skilleval._core.effects import TrialJournal
from skilleval._core.errors import AgentFailed, TransientError, UnavailableError, describe
from skilleval._core.events import Event, Message
from skilleval._core.logs import Logs, shorten
from skilleval._core.tools import Guard
from skilleval._io.process.reaper import OWNER_VARIABLE
from skilleval._io.sync import awaited, in_thread
from skilleval._runner.guard import make_guard
from skilleval._runner.guard_answers import read_notes
from skilleval._runner.job import Invocation, Job
from skilleval._runner.real_calls import RealCalls
from skilleval._runner.recorder import MAX_TEXT, Recorder
from skilleval._runner.sandbox import Sandbox
from skilleval._runner.trigger import skill_was_loaded
from skilleval._runner.workspace import Workspace
from skilleval.backends._base import Backend
from skilleval.backends._task import Task
from skilleval.backends._tools.calls import ATTACHMENTS, bind_tools

_ENDINGS: tuple[tuple[type[Exception], Ending], ...] = (
    (AgentFailed, "failed"),
    (TransientError, "transient"),
    (UnavailableError, "unavailable"),
)
_SECONDS_BETWEEN_LOOKS = 0.1


@frozen
class Outcome:
    ending: Ending = "finished"
    error: str | None = None
    reply: str = ""
    duration: float = 0


class Actor:
    def __init__(self, job: Job, workspace: Workspace, env: Mapping[str, str], ledger: TrialJournal) -> None:
        self.job, self.workspace, self.ledger = job, workspace, ledger
        self.recorder, self.logs = Recorder(), Logs()
        self.attachments: dict[str, bytes] = {}
        self.real_calls = RealCalls(job.setup, ledger)
        self._env = env
        self._answers: tuple[str, str] | None = None
        tools = job.setup.tools
        self._tools = bind_tools(tools, workspace=workspace.path, journal=ledger, attach=self._attach) if tools else ()

    def emit(self, event: Event) -> None:
        if self.recorder.is_open:
            self.real_calls.see(event)
        self.recorder.emit(event)

    async def task(
        self, backend: Backend, invocation: Invocation, hook_env: Mapping[str, str], skill: str | None = None
    ) -> Task:
        """`skill` is the name of another skill than the one under test, where that is what is invoked."""
        job, setup, path = self.job, self.job.setup, self.workspace.path
        env = {**self._env, **invocation.env, **hook_env, OWNER_VARIABLE: self._env[OWNER_VARIABLE]}
        guard = await in_thread(self._guard, {**env, **backend.env}) if setup.tool_rules else None
        staged = next((each for each in setup.other_skills if each.skill.slug == skill), setup.skill)
        return Task(
            prompt=invocation.prompt,
            arguments=invocation.arguments,
            workspace=path,
            skill=evolve(staged.skill, path=path / backend.skills_dir / staged.skill.slug) if staged else None,
            case_id=job.case_id,
            trial=job.index,
            env=env,
            input=job.input,
            inputs=tuple(job.files),
            timeout=invocation.timeout,
            settings=invocation.settings,
            tools=self._tools,
            guard=guard,
            plugins=self.workspace.plugins,
            sandbox=setup.sandbox and partial(_confine, setup.sandbox, path),
            ledger=self.ledger,
            attach=self._attach,
            logs=self.logs,
            emit=self.emit,
        )

    async def perform(self, work: Callable[[], Awaitable[str | None]], timeout: float) -> Outcome:
        """However the work ends, the end is given as a value."""
        started, first = time.monotonic(), len(self.recorder.events)
        ending: Ending = "timeout"
        reply, fault = None, f"The agent ran out of time after {timeout:g} s."
        with anyio.move_on_after(timeout):
            try:
                reply = await (self._until_triggered(work) if self.job.stops_at_trigger else awaited(work()))
                # A backend that blocks the loop, or swallows the cancel, is late all the same.
                if time.monotonic() - started <= timeout:
                    ending, fault = "finished", ""
            except (Exception, SystemExit) as error:
                cause: BaseException = error
                while isinstance(cause, BaseExceptionGroup):
                    cause = cause.exceptions[0]
                ending = next((each for kind, each in _ENDINGS if isinstance(cause, kind)), "error")
                fault = describe(cause) or type(cause).__name__
        reply = shorten(reply or self.last_words(first), MAX_TEXT)
        return Outcome(ending, shorten(fault, 4000) or None, reply, round(time.monotonic() - started, 3))

    def last_words(self, since: int) -> str:
        said = (each for each in reversed(self.recorder.events[since:]) if isinstance(each, Message))
        return next((each.text for each in said if each.role == "assistant" and each.parent is None), "")

    async def _until_triggered(self, work: Callable[[], Awaitable[str | None]]) -> str | None:
        """With only the trigger to check, whatever the agent does after loading the skill is money wasted."""
        events, staged = self.recorder.events, self.job.setup.skill
        assert staged is not None

        async def watch() -> None:
            # Polled, because events may come from any thread.
            seen = 0
            while seen == len(events) or not skill_was_loaded(
                events[: (seen := len(events))], staged.skill, surely=True
            ):
                await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            self.logs.notes.append("The agent was stopped once the skill had loaded, as nothing else is checked.")
            group.cancel_scope.cancel()

        reply = None
        async with anyio.create_task_group() as group:
            group.start_soon(watch)
            reply = await awaited(work())
            group.cancel_scope.cancel()
        return reply

    def _guard(self, env: Mapping[str, str]) -> Guard:
        setup = self.job.setup
        self._answers = self._answers or read_notes(self.workspace.path)
        return make_guard(
            setup.tool_rules,
            env=env,
            notes=self._answers,
            input=self.job.input,
            model=setup.hook_model,
            ledger=self.ledger,
            emit=self.emit,
            note=self.logs.notes.append,
        )

    def _attach(self, name: str, content: bytes) -> None:
        self.attachments[name] = content
        # What a tool downloaded is input, and must not be judged as the agent's work.
        marks = self.job.setup.collector.snapshot(self.workspace.path / ATTACHMENTS)
        if name in marks:
            self.workspace.before = {**self.workspace.before, f"{ATTACHMENTS}/{name}": marks[name]}


def _confine(sandbox: Sandbox, workspace: Path, argv: Sequence[str]) -> Sequence[str]:
    return [str(each) for each in sandbox(argv, workspace)]
