"""Runs one job on this machine: prepare a workspace, run the agent, record what it left."""

from __future__ import annotations

import time

import anyio
from attrs import evolve

from skilleval._core.attempt import Attempt, Ending
from skilleval._core.context import Site
from skilleval._core.errors import AgentFailed, TransientError, UnavailableError, describe
from skilleval._core.events import Message, total_usage
from skilleval._core.logs import Logs, shorten
from skilleval._core.task import Task
from skilleval._io.files import is_disk_full
from skilleval._io.reaper import OWNER_VARIABLE, kill_owned, new_owner
from skilleval._io.sync import in_thread, in_thread_regardless
from skilleval._io.text import timestamp
from skilleval._record.folder import RunFolder
from skilleval._runner.job import Job
from skilleval._runner.recorder import MAX_TEXT, Recorder
from skilleval._runner.recording import record_job
from skilleval._runner.trigger import skill_was_loaded
from skilleval._runner.workspace import prepare_workspace

_ENDINGS: tuple[tuple[type[Exception], Ending], ...] = (
    (AgentFailed, "failed"),
    (TransientError, "transient"),
    (UnavailableError, "unavailable"),
)


async def run_job(job: Job, site: Site, record: RunFolder, *, keep_workspace: bool = False) -> list[Attempt]:
    """Gives an attempt for each case of the job, once they are safe in the record."""
    attempt = Attempt(index=job.index, prompt=job.invocation.prompt, started_at=timestamp())
    recorder, logs = Recorder(), Logs()
    try:
        workspace = await in_thread(prepare_workspace, job, site.root)
    except OSError as error:
        if is_disk_full(error):
            raise
        attempt = evolve(attempt, ending="error", error=f"The workspace could not be set up: {error}")
        return await in_thread(record_job, job, None, attempt, (), logs, record)

    owner = new_owner(site.env.get(OWNER_VARIABLE))
    task = Task(
        prompt=job.invocation.prompt,
        arguments=job.invocation.arguments,
        workspace=workspace.path,
        skill=workspace.skill,
        case_id=next(iter(job.keys)),
        trial=job.index,
        env={**site.env, **job.invocation.env, OWNER_VARIABLE: owner},
        input=job.input,
        inputs=tuple(job.files),
        timeout=job.invocation.timeout,
        settings=job.invocation.settings,
        logs=logs,
        emit=recorder.emit,
    )
    attempt = await _invoke(job, task, attempt)
    recorder.is_open = False
    attempt = _summed_up(job, attempt, recorder, logs)

    def record_and_clear() -> list[Attempt]:
        if attempt.ending == "timeout":
            kill_owned(owner)
        kept = [f"The workspace is kept at {workspace.path}"] if keep_workspace else []
        attempts = record_job(job, workspace, attempt.noting(*kept), recorder.events, logs, record)
        if not keep_workspace:
            workspace.remove()
        return attempts

    return await in_thread_regardless(record_and_clear)


async def _invoke(job: Job, task: Task, attempt: Attempt) -> Attempt:
    started = time.monotonic()
    ending: Ending = "timeout"
    reply, fault = None, f"The agent ran out of time after {task.timeout:g} s."
    with anyio.move_on_after(task.timeout):
        try:
            reply = await job.backend(task)
            # A backend that blocks the loop, or swallows the cancel, is late all the same.
            if time.monotonic() - started <= job.invocation.timeout:
                ending, fault = "finished", ""
        except (Exception, SystemExit) as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            ending = next((each for kind, each in _ENDINGS if isinstance(cause, kind)), "error")
            fault = describe(cause) or type(cause).__name__
    return evolve(
        attempt,
        ending=ending,
        error=shorten(fault, 4000) or None,
        reply=shorten(reply or "", MAX_TEXT),
        duration=round(time.monotonic() - started, 3),
    )


def _summed_up(job: Job, attempt: Attempt, recorder: Recorder, logs: Logs) -> Attempt:
    events = recorder.events
    triggered = None
    if job.skill is not None and skill_was_loaded(events, job.skill.skill):
        triggered = True
    elif attempt.ending == "finished" and events and job.backend.shows_skill_use:
        triggered = False
    said = (each for each in reversed(events) if isinstance(each, Message))
    last_words = next((each.text for each in said if each.role == "assistant" and each.parent is None), "")
    dropped = [f"{recorder.dropped:,} events past the limit were not recorded."] if recorder.dropped else []
    return evolve(
        attempt,
        reply=attempt.reply or last_words,
        triggered=triggered,
        usage=total_usage(events),
        model=logs.model,
        exit_code=logs.exit_code,
        notes=(*attempt.notes, *logs.notes, *dropped),
    )
