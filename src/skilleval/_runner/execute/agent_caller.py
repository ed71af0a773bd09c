"""Gives tasks to the agent in one workspace."""

from __future__ import annotations

import errno
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import anyio
from attrs import evolve

from skilleval._containers.running import RunningContainer
from skilleval._core.attempt import MEASURED, Attempt, Ending
from skilleval._core.errors import AgentFailed, TransientError, UnavailableError, describe, first_error
from skilleval._core.events import Event, ToolResult, Usage, last_message, total_usage
from skilleval._core.logs import shorten
from skilleval._core.tools import Guard
from skilleval._io.capacity import has_filled_up, is_out_of_descriptors
from skilleval._io.process.reaper import OWNER_VARIABLE
from skilleval._io.sync import awaited, in_thread
from skilleval._io.time_limit import TimeLimit
from skilleval._runner.execute.questions import read_notes
from skilleval._runner.execute.skill_events import skill_was_loaded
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
_LONGEST_ERROR = 4000
_LONGEST_TRACEBACK = 20_000
_DISK_FULL = "The disk was full while the agent worked. Free some space, or set TMPDIR to another disk."


class AgentCaller:
    """Builds the tasks of one job and calls the backend with them. What the agent does goes into the trace."""

    def __init__(
        self, job: Job, workspace: Workspace, trace: Trace, env: Mapping[str, str], container: RunningContainer | None
    ) -> None:
        self.job, self.workspace, self.trace = job, workspace, trace
        self._env, self._container = env, container
        self._user_notes: tuple[str, str] | None = None
        self._tools = bind_tools(job.setup.tools, workspace=workspace.path, journal=trace.journal, attach=self._attach)

    async def task(
        self, backend: Backend, request: AgentRequest, hook_env: Mapping[str, str], command: str | None = None
    ) -> Task:
        """The task for one request. `command` names the skill that is invoked, if not the one under test."""
        job, setup, path = self.job, self.job.setup, self.workspace.path
        env = {**request.env, **hook_env}
        if self._container is None:
            env = {**self._env, **env, OWNER_VARIABLE: self._env[OWNER_VARIABLE]}
        guard = await in_thread(self._guard, {**env, **backend.env}) if setup.tool_rules else None
        staged = next((other for other in setup.other_skills if other.skill.slug == command), setup.skill)
        return Task(
            prompt=request.prompt,
            arguments=request.arguments,
            workspace=path,
            skill=self.workspace.copy_of(staged, setup, backend.skills_dir) if staged else None,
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
            container=self._container,
            ledger=self.trace.journal,
            attach=self._attach,
            logs=self.trace.logs,
            emit=self.trace.emit,
        )

    async def call(self, agent: Callable[[], Awaitable[str | None]], timeout: float) -> Attempt:
        """Runs the agent. However it ends, the result is an attempt with the ending, the reply and the duration."""
        started, first_event = time.monotonic(), len(self.trace.events)
        limit, reply = TimeLimit(timeout), None
        try:
            reply = await limit.run(
                self._until_triggered(agent) if self.job.spec.stops_at_trigger else awaited(agent())
            )
            attempt = _on_time(limit, timeout)
        except (Exception, SystemExit) as error:
            attempt = _broken_by(error)
            if not isinstance(first_error(error), AgentFailed):
                self.trace.traceback = shorten(traceback.format_exc(), _LONGEST_TRACEBACK)
        events = self.trace.events[first_event:]
        self.trace.cost_is_partial |= _leaves_cost_out(attempt.ending, events)
        if has_filled_up(self.workspace.path.parent, self._error_messages(attempt, events)):
            attempt = evolve(attempt, ending="unavailable", error=_DISK_FULL)
        return evolve(
            attempt,
            reply=shorten(reply or last_message(events), MAX_TEXT),
            duration=round(time.monotonic() - started, 3),
        )

    def _error_messages(self, attempt: Attempt, events: Sequence[Event]) -> Iterator[str]:
        yield attempt.error or ""
        yield self.trace.logs.stderr.text()
        yield from (event.content for event in events if isinstance(event, ToolResult))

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
            self.trace.cost_is_partial = True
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


def _on_time(limit: TimeLimit, timeout: float) -> Attempt:
    """How an agent ended that raised nothing."""
    if limit.is_kept:
        return Attempt(ending="finished")
    if limit.excuse:
        return Attempt(ending="transient", error=limit.excuse)
    return Attempt(ending="timeout", error=f"The agent ran out of time after {timeout:g} s.")


def _broken_by(error: BaseException) -> Attempt:
    cause = first_error(error)
    ending: Ending = next((ending for kind, ending in _ENDINGS if isinstance(cause, kind)), "error")
    message = shorten(describe(cause) or type(cause).__name__, _LONGEST_ERROR)
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        ending, message = "unavailable", f"{_DISK_FULL} {message}"
    elif is_out_of_descriptors(cause):
        ending = "transient"
    return Attempt(ending=ending, error=message)


def _leaves_cost_out(ending: Ending, events: Sequence[Event]) -> bool:
    if ending == "timeout":
        return True
    counted = [event for event in events if isinstance(event, Usage) and event.total_tokens]
    if total_usage(events).cost_usd is None:
        return ending in MEASURED or bool(counted)
    if any(usage.cost_is_estimate and (usage.output_tokens is None or ending not in MEASURED) for usage in counted):
        return True
    # A backend may report its tokens and its cost apart. Only where it reports them together is a lone count a gap.
    return len({usage.cost_usd is None for usage in counted}) > 1


def _confine(sandbox: Sandbox, workspace: Path, argv: Sequence[str]) -> Sequence[str]:
    return [str(word) for word in sandbox(argv, workspace)]
