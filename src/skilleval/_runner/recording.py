"""Puts what an agent did into the record. Everything here blocks, and belongs on a thread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import asdict, evolve, field, frozen

from skilleval._collect.batch import share_out
from skilleval._collect.outputs import Outputs
from skilleval._core.attempt import Attempt
from skilleval._core.errors import describe
from skilleval._core.events import Event, Message, ToolResult, Usage
from skilleval._core.logs import Log, Logs
from skilleval._core.wording import format_list
from skilleval._record.attempts import commit_attempts, secret_note, store_files, store_transcript
from skilleval._record.folder import Batch, RunFolder
from skilleval._runner.job import Job
from skilleval._runner.workspace import Workspace


@frozen
class Traces:
    """What a job leaves behind besides its workspace."""

    events: Sequence[Event] = ()
    logs: Logs = field(factory=Logs)
    hook_log: Log = field(factory=Log)
    step_files: Mapping[str, Any] = field(factory=dict)
    attachments: Mapping[str, bytes] = field(factory=dict)


def record_job(
    job: Job, workspace: Workspace | None, attempt: Attempt, traces: Traces, record: RunFolder
) -> list[Attempt]:
    batch, events, first_key = record.batch(), traces.events, job.key
    attempt = _store_traces(job, attempt, traces, batch)
    outputs = None
    if workspace is not None and _is_folder(workspace.path):
        try:
            outputs = job.setup.collector.collect(
                workspace.path,
                events,
                reply=attempt.reply,
                before=workspace.before,
                also=job.judged_paths,
                ignore=workspace.ignored,
            )
        except Exception as error:
            fault = f"The outputs could not be collected: {describe(error)}"
            is_lost = attempt.ending == "finished"
            attempt = evolve(attempt, ending="error", error=fault) if is_lost else attempt.noting(fault)
    elif workspace is not None:
        attempt = attempt.noting("The agent removed its own workspace.")
    paths = dict.fromkeys(job.keys, list(outputs.files if outputs else ()))  # noqa: RUF024
    if outputs is not None and job.entry_counts is not None:
        paths, attempt = _shared_out(job, outputs, attempt, batch, first_key)
    attempts = []
    for position, (case_id, key) in enumerate(job.keys.items()):
        own = evolve(attempt, case_id=case_id)
        if job.entry_counts is not None:
            own = evolve(own, transcript_key=first_key, usage=_share(attempt.usage, position, len(job.keys)))
        attempts.append(own if outputs is None else store_files(batch, key, outputs, paths[case_id], own))
    return commit_attempts(batch, dict(zip(job.keys.values(), attempts, strict=True)))


def _store_traces(job: Job, attempt: Attempt, traces: Traces, batch: Batch) -> Attempt:
    wanted, events = job.setup.traces, traces.events
    if "events" not in wanted:
        starts = [len(_calls_only(events[: each.first_event])) for each in attempt.steps]
        steps = (evolve(each, first_event=start) for each, start in zip(attempt.steps, starts, strict=True))
        attempt, events = evolve(attempt, steps=tuple(steps)), _calls_only(events)
    logs: dict[str, Log] = {name: getattr(traces.logs, name) for name in ("stdout", "stderr") if name in wanted}
    store_transcript(batch, job.key, events, logs | {"hooks": traces.hook_log})
    for name, data in traces.step_files.items():
        batch.write_json(f"steps/{job.key}/{name}", data)
    for name, content in traces.attachments.items():
        batch.write(f"attachments/{job.key}/{name}", content)
        if secrets := batch.redactor.found_in(content):
            attempt = attempt.noting(secret_note(f"The attachment {name}", secrets))
    return attempt


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _shared_out(
    job: Job, outputs: Outputs, attempt: Attempt, batch: Batch, key: str
) -> tuple[dict[str, list[str]], Attempt]:
    assert job.entry_counts is not None
    shares = share_out(outputs.files, outputs.modified_files, job.setup.collector.outputs, job.entry_counts)
    for path in shares.unassigned:
        batch.write(f"attachments/{key}/unassigned/{path}", content := outputs.files.read_bytes(path))
        if secrets := batch.redactor.found_in(content):
            shares.notes.append(secret_note(path, secrets))
    if shares.unassigned:
        shares.notes.append(f"These files fit no case, and are in attachments/{key}: {format_list(shares.unassigned)}")
    return shares.by_case, attempt.noting(*shares.notes)


def _share(usage: Usage, position: int, count: int) -> Usage:
    """One case's part of a batch's usage. The parts add up to the whole, so it is counted once."""
    parts = {
        name: amount / count if name == "cost_usd" else amount // count + (position < amount % count)
        for name, amount in asdict(usage).items()
        if amount is not None
    }
    return Usage(**parts)


def _calls_only(events: Sequence[Event]) -> list[Event]:
    """Judges of tool use would otherwise read a missing trace as an agent that did nothing."""
    return [
        evolve(each, content="") if isinstance(each, ToolResult) else each
        for each in events
        if not isinstance(each, Message)
    ]
