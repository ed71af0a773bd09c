"""Tells a Harbor task's verifier what the agent said and did, in the file where Harbor puts that."""

from __future__ import annotations

from pathlib import Path

from attrs import evolve

from skilleval._containers.running import RunningContainer
from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.events import total_usage
from skilleval._core.logs import UNREADABLE_OUTPUT_NOTE
from skilleval._io.json_data import json_bytes
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread
from skilleval._record.redaction import Redactor
from skilleval._runner.execute.trace import Trace
from skilleval._runner.job import Job

_TRAJECTORY = "/logs/agent/trajectory.json"


async def put_trajectory(
    job: Job, attempt: Attempt, trace: Trace, redactor: Redactor, container: RunningContainer
) -> None:
    """Writes the trajectory into the container, in place of any that the agent left."""
    if attempt.ending not in MEASURED:
        return  # No verifier will run.
    async with temporary_folder() as folder:
        await in_thread(_write, folder / "trajectory.json", job, attempt, trace, redactor)
        await container.copy_in(folder / "trajectory.json", _TRAJECTORY)


def _write(file: Path, job: Job, attempt: Attempt, trace: Trace, redactor: Redactor) -> None:
    # Here, because the exports bring the report with them, which most runs do not need.
    from skilleval.export._atif import trajectory_of

    backend = job.setup.backends[0]
    notes = (*trace.logs.notes, *([UNREADABLE_OUTPUT_NOTE] if trace.dropped else []))
    attempt = evolve(attempt, prompt=job.spec.request.prompt, usage=total_usage(trace.events), notes=notes)
    agent = {"name": backend.name, "version": backend.version or "unknown"}
    trajectory = trajectory_of(job.key, attempt, trace.events, agent, {"ending": attempt.ending})
    file.write_bytes(json_bytes(redactor.data(trajectory)))
    file.chmod(0o644)
