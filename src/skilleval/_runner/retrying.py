"""Gets the attempts for one piece of work, without paying twice or acting on the world twice."""

from __future__ import annotations

import random

import anyio

from skilleval._core.attempt import Attempt
from skilleval._core.errors import TransientError
from skilleval._io.sync import in_thread
from skilleval._runner.arm import Work
from skilleval._runner.attempt import record_mishap
from skilleval._runner.budget import Budget
from skilleval._runner.executor import Execute

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 60


async def obtain_attempts(work: Work, execute: Execute, retries: int, budget: Budget) -> list[Attempt] | None:
    """None when the trial must wait for the user to say what became of a call."""
    arm = work.arm
    if arm.may_have_attempts and (stored := await in_thread(arm.stored_attempts, work)):
        if arm.runs_agent:
            _charge(budget, stored)
        return stored
    job, record, journal = arm.job(work), arm.store.folder, arm.store.journal
    for retry in range(retries + 1):
        effects = journal.of_trial(job.key)
        if any(each.is_in_doubt for each in effects):
            return None
        if retry:
            await anyio.sleep(min(_LONGEST_PAUSE, _FIRST_PAUSE * 4 ** (retry - 1)) * random.uniform(0.5, 1.5))
        if retry or arm.may_have_attempts:
            cost = await in_thread(arm.discard, work)
            budget.charge(None if retry else cost)
        if made := next((each for each in effects if each.kind == "agent_tool" and each.state == "confirmed"), None):
            reason = f"The agent was cut off after it called {made.name}, and running it again would repeat the call."
            return await in_thread(record_mishap, job, record, reason)
        try:
            attempts = await execute(job, record, journal.ledger(job.key))
        except TransientError as error:
            attempts = await in_thread(record_mishap, job, record, str(error), "transient")
        _charge(budget, attempts)
        if attempts[0].ending == "finished" and attempts[0].usage.cost_usd is None and not job.stops_at_trigger:
            budget.miss(f"The {arm.agent.name} backend")
        if attempts[0].ending != "transient" or budget.is_spent:
            break
    return attempts


def _charge(budget: Budget, attempts: list[Attempt]) -> None:
    for each in attempts:
        budget.charge(each.usage.cost_usd)
