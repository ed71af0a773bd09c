"""The container of one job."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from attrs import evolve

from skilleval._containers.engine import ContainerError
from skilleval._containers.running import RunningContainer, add_image_files, start_container
from skilleval._core.attempt import Attempt
from skilleval._core.errors import UnavailableError
from skilleval._io.sync import in_thread
from skilleval._record.redaction import Redactor
from skilleval._runner.execute.trace import Trace
from skilleval._runner.execute.trajectory import put_trajectory
from skilleval._runner.execute.verifier import prepare_container, verified
from skilleval._runner.execute.workspace import Workspace
from skilleval._runner.job import Job


async def run_in_container(
    job: Job,
    workspace: Workspace,
    trace: Trace,
    redactor: Redactor,
    run_agent: Callable[[RunningContainer | None], Awaitable[Attempt]],
) -> Attempt:
    """Runs the agent in the job's container, if it has one. Afterwards the container is gone."""
    image, harbor = job.spec.image, job.spec.harbor
    if image is None:
        return await run_agent(None)
    try:
        if image.has_files:
            await add_image_files(image, workspace.path)
            # The image's files are inputs.
            await in_thread(workspace.mark, job.setup.collector)
            workspace.from_image = workspace.before.keys() - workspace.staged.keys()
            workspace.staged = workspace.before
        async with start_container(image, workspace.path) as container:
            if harbor is not None:
                await prepare_container(harbor, container)
            attempt = _with_memory_kills(await run_agent(container), container)
            if harbor is not None:
                await put_trajectory(job, attempt, trace, redactor, container)
                attempt = await verified(attempt, harbor, container, workspace.path, trace.verifier_log)
            return attempt
    except UnavailableError as error:
        return Attempt(ending="unavailable", error=str(error), duration=0)
    except ContainerError as error:
        return Attempt(ending="error", error=str(error), duration=0)


def _with_memory_kills(attempt: Attempt, container: RunningContainer) -> Attempt:
    """Going over the trial's own limit is the agent's doing. With no limit, it is the machine that ran out."""
    if not container.memory_kills:
        return attempt
    limit, message = container.image.container.memory_mb, container.memory_message
    if attempt.ending == "finished":
        return attempt.noting(message)
    if limit is None:
        return evolve(attempt, ending="error", error=f"{message} {attempt.error}")
    was_killed = container.was_killed and attempt.ending in ("error", "transient")
    return evolve(attempt, ending="failed" if was_killed else attempt.ending, error=f"{message} {attempt.error}")
