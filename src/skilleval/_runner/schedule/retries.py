"""Runs a job's agent, and tries again after a temporary fault, without paying twice or acting on the world twice."""

from __future__ import annotations

import random

import anyio

from skilleval._core.attempt import Attempt
from skilleval._core.errors import TransientError
from skilleval._io.sync import in_thread
from skilleval._runner.execute.executor import Execute
from skilleval._runner.execute.save import save_error
from skilleval._runner.job import Job
from skilleval._runner.schedule import run_log
from skilleval._runner.schedule.agent_events import AgentFeed
from skilleval._runner.schedule.cost_limit import Bill, CostLimit
from skilleval._runner.schedule.open_run import OpenRun

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 60


async def with_retries(
    execute: Execute, run: OpenRun, job: Job, retries: int, cost_limit: CostLimit, bill: Bill, feed: AgentFeed | None
) -> list[Attempt]:
    """The job's new attempts. There are none while the user has yet to say what became of an uncertain call."""
    folder, journal = run.recorder.folder, run.recorder.journal
    for retry in range(retries + 1):
        effects = journal.of_trial(job.key)
        if any(effect.is_in_doubt for effect in effects):
            return []
        if retry:
            await anyio.sleep(min(_LONGEST_PAUSE, _FIRST_PAUSE * 4 ** (retry - 1)) * random.uniform(0.5, 1.5))
            await in_thread(run.discard, job)
        elif run.stored.endings:
            cost_limit.charge(bill, await in_thread(run.discard, job))
        for effect in effects:
            if effect.kind == "agent_tool" and effect.state == "confirmed":
                reason = (
                    f"The agent was cut off after it called {effect.name}, and running it again would repeat the call."
                )
                return await in_thread(save_error, job, folder, reason)
        run_log.agent_started(job, retry)
        on_emit = feed.emitter(job, retry, folder.redactor) if feed else None
        try:
            attempts = await execute(job, folder, journal.for_trial(job.key), on_emit)
        except TransientError as error:
            attempts = await in_thread(save_error, job, folder, str(error), "transient")
        run_log.attempts_saved(run, attempts)
        cost_limit.charge_attempts(bill, attempts)
        if attempts[0].ending != "transient" or cost_limit.is_reached:
            break
    return attempts
