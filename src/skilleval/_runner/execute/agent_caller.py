"""Gives tasks to the agent in one workspace."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import anyio
from attrs import evolve

from skilleval._core.attempt import Attempt, Ending
from skilleval._core.errors import AgentFailed, TransientError, UnavailableError, describe, first_error
from skilleval._core.events import last_message
from skilleval._core.logs import shorten
from skilleval._core.tools import Guard
from skilleval._io.process.reaper import OWNER_VARIABLE
from skilleval._io.sync import awaited, in_thread
from skilleval._runner.execute.observations import skill_was_loaded
from skilleval._runner.execute.questions import read_notes
from skilleval._runner.execute.tool_rules import make_guard
from skilleval._runner.execute.trace import MAX_TEXT, Trace
from skilleval._runner.execute.workspace import Workspace
from skilleval._runner.job import AgentRequest, Job, Sandbox
from skilleval.backends._base import Backend
from skilleval.backends._task import Task
from skilleval.backends._tools.calls import ATTACHMENTS, bind_tools

_ENDINGS: tuple[tuple[type[Exception], Ending], ...] = (
    (AgentFailed, "failed"),
    (TransientError, "transient"),
    (UnavailableError, "unavailable"),
)
_POLL_SECONDS = 0.1


class AgentCaller:
    """Builds the tasks of one job and calls the backend with them. What the agent does goes into the trace."""

    def __init__(self, job: Job, workspace: Workspace, trace: Trace, env: Mapping[str, str]) -> None:
        self.job, self.workspace, self.trace = job, workspace, trace
        self._env = env
        self._user_notes: tuple[str, str] | None = None
        self._tools = bind_tools(job.setup.tools, workspace=workspace.path, journal=trace.journal, attach=self._attach)

    async def task(
        self, backend: Backend, request: AgentRequest, hook_env: Mapping[str, str], command: str | None = None
    ) -> Task:
        """The task for one request. `command` names the skill that is invoked, if not the one under test."""
        job, setup, path = self.job, self.job.setup, self.workspace.path
        env = {**self._env, **request.env, **hook_env, OWNER_VARIABLE: self._env[OWNER_VARIABLE]}
        guard = await in_thread(self._guard, {**env, **backend.env}) if setup.tool_rules else None
        staged = next((other for other in setup.other_skills if other.skill.slug == command), setup.skill)
        return Task(
            prompt=request.prompt,
            arguments=request.arguments,
            workspace=path,
            skill=evolve(staged.skill, path=path / backend.skills_dir / staged.skill.slug) if staged else None,
            case_id=job.case_id,
            trial=job.index,
            env=env,
            input=job.spec.input,
            inputs=tuple(job.spec.files),
            timeout=request.timeout,
            settings=request.settings,
            tools=self._tools,
            guard=guard,
            plugins=self.workspace.plugins,
            sandbox=setup.sandbox and partial(_confine, setup.sandbox, path),
            ledger=self.trace.journal,
            attach=self._attach,
            logs=self.trace.logs,
            emit=self.trace.emit,
        )

    async def call(self, agent: Callable[[], Awaitable[str | None]], timeout: float) -> Attempt:
        """Runs the agent. However it ends, the result is an attempt with the ending, the reply and the duration."""
        started, first_event = time.monotonic(), len(self.trace.events)
        ending: Ending = "timeout"
        reply, fault = None, f"The agent ran out of time after {timeout:g} s."
        with anyio.move_on_after(timeout):
            try:
                reply = await (self._until_triggered(agent) if self.job.spec.stops_at_trigger else awaited(agent()))
                # A backend that blocks the loop, or swallows the cancel, is late all the same.
                if time.monotonic() - started <= timeout:
                    ending, fault = "finished", ""
            except (Exception, SystemExit) as error:
                cause = first_error(error)
                ending = next((ending for kind, ending in _ENDINGS if isinstance(cause, kind)), "error")
                fault = describe(cause) or type(cause).__name__
        return Attempt(
            ending=ending,
            error=shorten(fault, 4000) or None,
            reply=shorten(reply or last_message(self.trace.events[first_event:]), MAX_TEXT),
            duration=round(time.monotonic() - started, 3),
        )

    async def _until_triggered(self, agent: Callable[[], Awaitable[str | None]]) -> str | None:
        """With only the trigger to check, whatever the agent does after loading the skill is money wasted."""
        events, staged = self.trace.events, self.job.setup.skill
        assert staged is not None

        async def stop_when_loaded() -> None:
            # Polled, because events may come from any thread.
            seen, is_loaded = 0, False
            while not is_loaded:
                if len(events) > seen:
                    seen = len(events)
                    is_loaded = skill_was_loaded(events[:seen], staged.skill, surely=True)
                await anyio.sleep(_POLL_SECONDS)
            self.trace.logs.notes.append("The agent was stopped once the skill had loaded, as nothing else is checked.")
            group.cancel_scope.cancel()

        reply = None
        async with anyio.create_task_group() as group:
            group.start_soon(stop_when_loaded)
            reply = await awaited(agent())
            group.cancel_scope.cancel()
        return reply

    def _guard(self, env: Mapping[str, str]) -> Guard:
        setup = self.job.setup
        self._user_notes = self._user_notes or read_notes(self.workspace.path)
        return make_guard(
            setup.tool_rules,
            env=env,
            notes=self._user_notes,
            input=self.job.spec.input,
            model=setup.hook_model,
            journal=self.trace.journal,
            emit=self.trace.emit,
            note=self.trace.logs.notes.append,
        )

    def _attach(self, name: str, content: bytes) -> None:
        self.trace.attachments[name] = content
        # What a tool downloaded is input, and must not be judged as the agent's work.
        marks = self.job.setup.collector.snapshot(self.workspace.path / ATTACHMENTS)
        if name in marks:
            self.workspace.before = {**self.workspace.before, f"{ATTACHMENTS}/{name}": marks[name]}


def _confine(sandbox: Sandbox, workspace: Path, argv: Sequence[str]) -> Sequence[str]:
    return [str(word) for word in sandbox(argv, workspace)]
