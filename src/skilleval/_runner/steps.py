"""Takes the agent through a job's steps, in one workspace."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from attrs import evolve

from skilleval._core.attempt import MEASURED, StepRecord, exit_code_of
from skilleval._core.errors import ConfigError
from skilleval._io.sync import in_thread
from skilleval._runner.actor import Actor, Outcome
from skilleval._runner.conversation import Conversation, result_in
from skilleval._runner.hooks import HookRunner
from skilleval._runner.job import PlannedStep
from skilleval._runner.step_prompts import invocation_of, items_of, step_values
from skilleval._suite.steps import is_conversation

MAX_ITEMS = 200

_NO_INPUT = "it needs a result that a failed step did not give."


class Steps:
    def __init__(self, actor: Actor, hooks: HookRunner) -> None:
        self._actor, self._hooks = actor, hooks
        self._earlier: dict[str, Any] = {}
        self._prompts: list[str] = []
        self.records: list[StepRecord] = []
        self.files: dict[str, Any] = {}
        """JSON for the record, by its name under steps/<key>/."""

    async def run(self) -> Outcome:
        """The trial ends as its first failed step did, unless something later kept it from being measured."""
        ended = Outcome()
        for position, planned in enumerate(self._actor.job.steps):
            step = planned.step
            try:
                await self._hooks.run("before_step", (position, step.id))
                record = await self._recorded(planned)
            finally:
                await self._hooks.run("after_step", (position, step.id))
            is_own_fault = record.ending not in MEASURED and record.error != _NO_INPUT
            if record.ending != "finished" and (ended.ending == "finished" or is_own_fault):
                ended = Outcome(record.ending, f"Step {step.id}: {record.error}")
            if record.ending != "finished" and (step.on_failure == "fail" or is_own_fault):
                break
        return evolve(
            ended, reply=self.records[-1].reply, duration=round(sum(each.duration for each in self.records), 3)
        )

    async def _recorded(self, planned: PlannedStep) -> StepRecord:
        actor, step = self._actor, planned.step
        first, collector = len(actor.recorder.events), actor.job.setup.collector
        before = await in_thread(partial(collector.snapshot, actor.workspace.path, ignore=actor.workspace.ignored))
        actor.logs.exit_code, self._prompts = None, []
        try:
            outcome, result = await (self._for_each(planned) if step.for_each else self._once(planned, {}))
        except ConfigError as error:
            has_failed = any(each.ending != "finished" for each in self.records)
            outcome, result = Outcome("error", _NO_INPUT if has_failed else str(error)), {}
        after = await in_thread(partial(collector.snapshot, actor.workspace.path, ignore=actor.workspace.ignored))
        if outcome.ending == "finished":
            self.files[f"{step.id}/outputs.json"] = result
        changed = sorted(path for path, mark in after.items() if before.get(path) != mark)
        exit_code = exit_code_of(outcome.ending, actor.logs.exit_code)
        self._earlier[step.id] = step_values(outcome.reply, exit_code, changed, result)
        record = StepRecord(
            id=step.id,
            prompt="\n\n".join(self._prompts),
            ending=outcome.ending,
            error=outcome.error,
            reply=outcome.reply,
            result=result,
            exit_code=exit_code,
            duration=outcome.duration,
            first_event=first,
        )
        self.records.append(record)
        return record

    async def _for_each(self, planned: PlannedStep) -> tuple[Outcome, dict[str, Any]]:
        step = planned.step
        items = items_of(step, self._actor.job.input, self._earlier)
        if len(items) > MAX_ITEMS:
            return Outcome("failed", f"there are {len(items):,} items, and the limit is {MAX_ITEMS}."), {}
        results, replies, duration = [], [], 0.0
        for number, item in enumerate(items):
            outcome, result = await self._once(planned, {"item": item})
            duration += outcome.duration
            if outcome.ending != "finished":
                return evolve(outcome, error=f"item {number}: {outcome.error}", duration=duration), {}
            self.files[f"{step.id}/items/{number}.json"] = result
            results.append(result)
            replies.append(outcome.reply)
        declared = ["output"] if step.returns is None else step.returns.get("properties", ())
        names = dict.fromkeys([*declared, *(name for each in results for name in each)])
        gathered = {name: [each.get(name) for each in results] for name in names}
        return Outcome(reply="\n\n".join(replies), duration=round(duration, 3)), gathered

    async def _once(self, planned: PlannedStep, item: Mapping[str, Any]) -> tuple[Outcome, dict[str, Any]]:
        actor, step = self._actor, planned.step
        variables = {"steps": self._earlier, **item}
        invocation = invocation_of(planned, actor.job.input, variables)
        self._prompts.append(invocation.prompt)
        task = await actor.task(planned.backend, invocation, self._hooks.outputs.env, planned.command)
        talk = Conversation(actor, planned, task, variables) if is_conversation(step) else None
        outcome = await actor.perform(talk.hold if talk else partial(planned.backend, task), invocation.timeout)
        if talk:
            self.files[f"{step.id}/consultation.json"] = talk.as_json(outcome.ending)
        if outcome.ending != "finished":
            return outcome, {}
        try:
            return outcome, talk.result() if talk else result_in(outcome.reply, step.returns)
        except ValueError as error:
            return evolve(outcome, ending="failed", error=f"what it returned does not fit `returns`: {error}"), {}
