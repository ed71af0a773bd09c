"""Puts what an agent did into the record. Everything here blocks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import evolve

from skilleval._collect.batch import share_out
from skilleval._collect.omissions import PAST_EVENT_LIMIT, hides
from skilleval._collect.outputs import Outputs, attempt_in
from skilleval._collect.workspace_changes import find_changes
from skilleval._core.attempt import Attempt, Ending, Omission
from skilleval._core.errors import describe
from skilleval._core.events import Event, Message, ToolResult, Usage, amounts_of
from skilleval._core.wording import format_list
from skilleval._io.json_data import timestamp
from skilleval._record.attempts import commit_attempts, store_attachment, store_files, store_transcript
from skilleval._record.folder import RunFolder, Transaction
from skilleval._record.inputs import store_archive
from skilleval._runner.execute.trace import Trace
from skilleval._runner.execute.workspace import Workspace
from skilleval._runner.job import Job


def save_job(job: Job, workspace: Workspace, attempt: Attempt, trace: Trace, record: RunFolder) -> list[Attempt]:
    """Stores the trace and the collected files, and then commits an attempt for each case of the job."""
    writer = record.transaction()
    attempt = _store_trace(job, attempt, trace, writer)
    outputs, attempt = _collect(job, workspace, attempt, trace.events)
    if outputs is None:
        return commit_attempts(writer, _by_key(job, attempt))
    attempt = _store_workspace(job, workspace, outputs, attempt, writer)
    paths: Mapping[str, Sequence[str]] = {job.case_id: list(outputs.files)}
    if job.spec.entry_counts is not None:
        paths, attempt = _share_files(job, outputs, attempt, writer)
    attempts = {
        key: store_files(writer, key, outputs, paths[own.case_id], own, workspace.before)
        for key, own in _by_key(job, attempt).items()
    }
    return commit_attempts(writer, attempts)


def save_error(job: Job, record: RunFolder, error: str, ending: Ending = "error") -> list[Attempt]:
    """Stores a job that left nothing but an error."""
    prompt = job.spec.request.prompt
    attempt = Attempt(index=job.index, prompt=prompt, started_at=timestamp(), ending=ending, error=error)
    return commit_attempts(record.transaction(), _by_key(job, attempt))


def _store_trace(job: Job, attempt: Attempt, trace: Trace, writer: Transaction) -> Attempt:
    wanted, events = job.setup.traces, trace.events
    if trace.dropped:
        attempt = evolve(attempt, omitted=(Omission("events", PAST_EVENT_LIMIT),))
    if "events" not in wanted:
        steps = (evolve(step, first_event=len(_calls_only(events[: step.first_event]))) for step in attempt.steps)
        omission = Omission("messages", 'the config\'s traces leave out "events"')
        attempt = evolve(attempt, steps=tuple(steps), omitted=(*attempt.omitted, omission))
        events = _calls_only(events)
    logs = {name: getattr(trace.logs, name) for name in ("stdout", "stderr") if name in wanted}
    store_transcript(writer, job.key, events, logs | {"hooks": trace.hook_log, "verifier": trace.verifier_log})
    for name, data in trace.step_files.items():
        writer.write_json(f"steps/{job.key}/{name}", data)
    for name, content in trace.attachments.items():
        attempt = attempt.noting(*store_attachment(writer, f"{job.key}/{name}", content, f"The attachment {name}"))
    return attempt


def _calls_only(events: Sequence[Event]) -> list[Event]:
    """The events without their text. The calls stay, or judges of tool use would see an agent that did nothing."""
    kept = (event for event in events if not isinstance(event, Message))
    return [evolve(event, content="") if isinstance(event, ToolResult) else event for event in kept]


def _collect(
    job: Job, workspace: Workspace, attempt: Attempt, events: Sequence[Event]
) -> tuple[Outputs | None, Attempt]:
    if not workspace.path.is_dir() or workspace.path.is_symlink():
        return None, attempt.noting("The agent removed its own workspace.")
    try:
        outputs = job.setup.collector.collect(
            workspace.path,
            events,
            reply=attempt.reply,
            before=workspace.before,
            also=job.spec.judged_paths,
            ignore=workspace.ignored,
        )
    except Exception as error:
        fault = f"The outputs could not be collected: {describe(error)}"
        is_lost = attempt.ending == "finished"
        return None, evolve(attempt, ending="error", error=fault) if is_lost else attempt.noting(fault)
    return outputs, attempt


def _store_workspace(
    job: Job, workspace: Workspace, outputs: Outputs, attempt: Attempt, writer: Transaction
) -> Attempt:
    """Keeps what the collector did not take, so that a judge can have the workspace as the agent left it."""
    omitted = attempt_in(outputs).omitted
    known = {
        path
        for path, state in workspace.staged.items()
        if workspace.before.get(path) == state and not any(hides(omission, path) for omission in omitted)
    }
    # The collected files of a batch are spread over its cases, so its archive has them too.
    known = known | {*outputs.files} if job.spec.entry_counts is None else known - {*outputs.modified_files}
    changes, archive = find_changes(
        workspace.path,
        inputs=workspace.staged,
        known=known,
        from_image=known.intersection(workspace.from_image) - {*outputs.files},
        ignored=workspace.ignored,
        room=job.setup.collector.max_bytes if job.spec.keeps_workspace else None,
    )
    if archive:
        store_archive(writer, job.key, archive)
    return evolve(attempt, workspace=changes, asked_for=job.spec.judged_paths)


def _by_key(job: Job, attempt: Attempt) -> dict[str, Attempt]:
    """An attempt for each case of the job. Those of a batch share one transcript, and split its usage."""
    if job.spec.entry_counts is None:
        return {job.key: evolve(attempt, case_id=job.case_id)}
    keys = job.keys
    return {
        key: evolve(attempt, case_id=case_id, transcript_key=job.key, usage=_share(attempt.usage, position, len(keys)))
        for position, (case_id, key) in enumerate(keys.items())
    }


def _share(usage: Usage, position: int, count: int) -> Usage:
    """One case's part of a batch's usage. The parts add up to the whole, so it is counted once."""
    parts = {
        name: amount / count if name == "cost_usd" else amount // count + (position < amount % count)
        for name, amount in amounts_of(usage).items()
        if amount is not None
    }
    return Usage(**parts, cost_is_estimate=usage.cost_is_estimate)


def _share_files(
    job: Job, outputs: Outputs, attempt: Attempt, writer: Transaction
) -> tuple[dict[str, list[str]], Attempt]:
    """The paths that each case of a batch gets. Files that fit no case are kept as attachments."""
    assert job.spec.entry_counts is not None
    shares = share_out(outputs.files, outputs.modified_files, job.setup.collector.outputs, job.spec.entry_counts)
    notes = list(shares.notes)
    for path in shares.unassigned:
        notes += store_attachment(writer, f"{job.key}/unassigned/{path}", outputs.files.read_bytes(path), path)
    if shares.unassigned:
        notes.append(f"These files fit no case, and are in attachments/{job.key}: {format_list(shares.unassigned)}")
    return shares.by_case, attempt.noting(*notes)
