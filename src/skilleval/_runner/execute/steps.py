"""Takes the agent through a job's steps, in one workspace."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from attrs import evolve

from skilleval._core.attempt import MEASURED, Attempt, StepRecord, exit_code_of
from skilleval._core.errors import ConfigError
from skilleval._io.sync import in_thread
from skilleval._runner.execute.agent_caller import AgentCaller
from skilleval._runner.execute.conversation import Conversation, result_in
from skilleval._runner.execute.hooks import HookRunner
from skilleval._runner.job import PlannedStep
from skilleval._runner.prompts import items_of, step_request, step_values
from skilleval._suite.steps import is_conversation
from skilleval.backends._base import Backend

MAX_ITEMS = 200

_NO_INPUT = "it needs a result that a failed step did not give."


class StepRunner:
    """Runs the steps of one job in turn. Each step's record and result go into the trace."""

    def __init__(self, caller: AgentCaller, hooks: HookRunner) -> None:
        self._caller, self._hooks = caller, hooks
        self._job, self._trace = caller.job, caller.trace
        self._earlier: dict[str, Any] = {}
        """What templates see as `steps`."""
        self._prompts: list[str] = []

    async def run(self) -> Attempt:
        """The trial ends as its first failed step did, unless something later kept it from being measured."""
        attempt = Attempt()
        for position, planned in enumerate(self._job.spec.steps):
            step = planned.step
            try:
                await self._hooks.run("before_step", (position, step.id))
                record = await self._run_step(planned, self._job.setup.backends[position])
            finally:
                await self._hooks.run("after_step", (position, step.id))
            if record.ending == "finished":
                continue
            is_unmeasured = record.ending not in MEASURED and record.error != _NO_INPUT
            if attempt.ending == "finished" or is_unmeasured:
                attempt = Attempt(ending=record.ending, error=f"Step {step.id}: {record.error}")
            if step.on_failure == "fail" or is_unmeasured:
                break
        records = self._trace.steps
        return evolve(attempt, reply=records[-1].reply, duration=round(sum(record.duration for record in records), 3))

    async def _run_step(self, planned: PlannedStep, backend: Backend) -> StepRecord:
        trace, step, workspace = self._trace, planned.step, self._caller.workspace
        snapshot = partial(self._job.setup.collector.snapshot, workspace.path, ignore=workspace.ignored)
        first_event, before = len(trace.events), await in_thread(snapshot)
        trace.logs.exit_code, self._prompts = None, []
        try:
            attempt, result = await (
                self._for_each(planned, backend) if step.for_each else self._once(planned, backend, {})
            )
        except ConfigError as error:
            has_failed = any(record.ending != "finished" for record in trace.steps)
            attempt, result = Attempt(ending="error", error=_NO_INPUT if has_failed else str(error)), {}
        after = await in_thread(snapshot)
        if attempt.ending == "finished":
            trace.step_files[f"{step.id}/outputs.json"] = result
        changed = sorted(path for path, mark in after.items() if before.get(path) != mark)
        exit_code = exit_code_of(attempt.ending, trace.logs.exit_code)
        self._earlier[step.id] = step_values(attempt.reply, exit_code, changed, result)
        record = StepRecord(
            id=step.id,
            prompt="\n\n".join(self._prompts),
            ending=attempt.ending,
            error=attempt.error,
            reply=attempt.reply,
            result=result,
            exit_code=exit_code,
            duration=attempt.duration or 0,
            first_event=first_event,
        )
        trace.steps.append(record)
        return record

    async def _for_each(self, planned: PlannedStep, backend: Backend) -> tuple[Attempt, dict[str, Any]]:
        step = planned.step
        items = items_of(step, self._job.spec.input, self._earlier)
        if len(items) > MAX_ITEMS:
            return Attempt(ending="failed", error=f"there are {len(items):,} items, and the limit is {MAX_ITEMS}."), {}
        results, replies, duration = [], [], 0.0
        for number, item in enumerate(items):
            attempt, result = await self._once(planned, backend, {"item": item})
            duration += attempt.duration or 0
            if attempt.ending != "finished":
                return evolve(attempt, error=f"item {number}: {attempt.error}", duration=duration), {}
            self._trace.step_files[f"{step.id}/items/{number}.json"] = result
            results.append(result)
            replies.append(attempt.reply)
        declared = ["output"] if step.returns is None else step.returns.get("properties", ())
        names = dict.fromkeys([*declared, *(name for result in results for name in result)])
        gathered = {name: [result.get(name) for result in results] for name in names}
        return Attempt(reply="\n\n".join(replies), duration=round(duration, 3)), gathered

    async def _once(
        self, planned: PlannedStep, backend: Backend, item: Mapping[str, Any]
    ) -> tuple[Attempt, dict[str, Any]]:
        caller, step = self._caller, planned.step
        variables = {"steps": self._earlier, **item}
        request = step_request(planned, self._job.spec.input, variables)
        self._prompts.append(request.prompt)
        task = await caller.task(backend, request, self._hooks.outputs.env, planned.command)
        conversation = Conversation(caller, step, backend, task, variables) if is_conversation(step) else None
        attempt = await caller.call(conversation.run if conversation else partial(backend, task), request.timeout)
        if conversation:
            self._trace.step_files[f"{step.id}/consultation.json"] = conversation.as_json(attempt.ending)
        if attempt.ending != "finished":
            return attempt, {}
        try:
            return attempt, conversation.result() if conversation else result_in(attempt.reply, step.returns)
        except ValueError as error:
            return evolve(attempt, ending="failed", error=f"what it returned does not fit `returns`: {error}"), {}
