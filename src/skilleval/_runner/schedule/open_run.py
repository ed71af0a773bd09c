"""A run that is being written."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from attrs import evolve

from skilleval import __version__
from skilleval._collect.outputs import Outputs
from skilleval._core.attempt import Attempt
from skilleval._core.effects import AGENT_SCOPE
from skilleval._core.errors import ConfigError
from skilleval._core.events import known_sum
from skilleval._core.paths import safe_name
from skilleval._io.json_data import timestamp
from skilleval._record.attempts import attempt_name, read_attempt, stored_outputs
from skilleval._record.info import RunInfo
from skilleval._record.redaction import Redactor
from skilleval._record.store import Store
from skilleval._runner.job import Job
from skilleval._runner.plan.plan import Plan
from skilleval._runner.schedule import reuse
from skilleval._runner.schedule.origin import find_origin
from skilleval.backends._base import secrets_of


class OpenRun:
    """A run that is being written: its plan, its locked record and the jobs that remain. Its methods block."""

    store: Store

    def __init__(self, plan: Plan, run_id: str, trials: int, *, retry_errors: bool = False) -> None:
        self.plan, self.id, self.trials = plan, run_id, trials
        self.setup = plan.setup
        """The plan's setup, with what has become known since the run started."""
        self.stored = reuse.StoredWork()
        self._retry_errors = retry_errors

    def open(self, runs_dir: Path, payload: Mapping[str, Any]) -> None:
        """Locks the record, and makes it or resumes it."""
        plan, skill = self.plan, self.plan.setup.skill
        if plan.source is not None:
            self.stored = reuse.rescore(plan.source, plan, runs_dir)
        self.store = Store(runs_dir, self.id, _redactor(plan))
        try:
            existing = self.store.existing()
            if existing is None:
                skill_files = {f"skill/{name}": path for name, path in skill.files.items()} if skill else {}
                self.store.create(self._info(payload), plan.suite, {**self.stored.files, **skill_files})
            else:
                self.stored = reuse.resume(self.store, existing, plan, self.trials, retry_errors=self._retry_errors)
            self.store.add_note(*plan.warnings, *self.stored.notes)
            _ = self.store.journal  # read here, off the loop
        except BaseException:
            self.store.release()
            raise
        if skill is not None:
            # Every trial gets the recorded copy, whatever happens to the original meanwhile.
            skill = evolve(skill, files={name: self.store.folder.path / "skill" / name for name in skill.files})
        self.setup = evolve(plan.setup, run_id=self.id, skill=skill, answers=plan.setup.answers | {runs_dir.resolve()})

    def close(self, stop_reason: str | None) -> None:
        try:
            self.store.close(stop_reason)
        finally:
            self.store.release()

    @property
    def planned(self) -> int:
        """How many trials the run has when it is finished."""
        return len(self.plan.cases) * self.trials

    @property
    def runs_agent(self) -> bool:
        return self.plan.source is None

    def jobs(self, index: int) -> Iterator[Job]:
        """The jobs of one round that still lack a result."""
        for spec in self.plan.job_specs if index <= self.trials else ():
            job = Job(self.setup, spec, index)
            is_done = all((case_id, index) in self.store.trials for case_id in spec.case_keys)
            if not is_done and (self.runs_agent or attempt_name(job.key) in self.stored.files):
                yield job

    def stored_attempts(self, job: Job) -> list[Attempt]:
        """The job's attempts, if all of them are in the record and can be used. Otherwise none."""
        attempts = self._read_attempts(job)
        is_usable = len(attempts) == len(job.keys) and all(each.ending in self.stored.endings for each in attempts)
        return attempts if is_usable else []

    def outputs(self, attempt: Attempt) -> Outputs:
        """What a stored attempt produced. Its files are read only when a judge asks for them."""
        planned = self.plan.cases[attempt.case_id]
        key = planned.info.trial_key(attempt.index)
        return stored_outputs(self.store.folder.path, key, attempt, self.setup.collector.outputs, planned.case)

    def discard(self, job: Job) -> float | None:
        """Removes what an earlier try of the job left, so that the agent can run again. Gives what that try cost."""
        effects = self.store.journal.of_trial(job.key)
        # The built-in agent gets its paid answers back from the journal, and counts them again then.
        is_replayed = any(effect.scope.startswith(AGENT_SCOPE) and effect.kind == "model" for effect in effects)
        cost = None if is_replayed else known_sum(attempt.usage.cost_usd for attempt in self._read_attempts(job))
        self.store.add_other_cost(cost)
        for case_id in job.keys:
            self.store.discard(self.plan.cases[case_id].info, job.index, keep_attempt=False)
        return cost

    def _read_attempts(self, job: Job) -> list[Attempt]:
        return list(filter(None, (read_attempt(self.store.folder.path, key) for key in job.keys.values())))

    def _info(self, payload: Mapping[str, Any]) -> RunInfo:
        plan, now = self.plan, timestamp()
        return RunInfo(
            id=self.id,
            name=plan.name,
            state="running",
            created_at=now,
            updated_at=now,
            origin=plan.source.info.origin if plan.source else find_origin(plan.folder, payload),
            revision=plan.revision,
            trials_per_case=self.trials,
            skill=plan.skill,
            agent=plan.agent,
            judge_model=plan.judge_models.label(),
            reward=plan.reward,
            skilleval_version=__version__,
            thresholds=plan.thresholds,
            outputs=plan.setup.collector.outputs,
            rescored_from=reuse.original_id(plan.source) if plan.source else None,
        )


def _redactor(plan: Plan) -> Redactor:
    passed = set(plan.judge_models.secrets())
    for spec in plan.job_specs:
        passed.update(spec.request.env.items(), *(step.request.env.items() for step in spec.steps))
    for backend in plan.setup.backends:
        passed.update(secrets_of(backend))
    return Redactor.of([*os.environ.items(), *sorted(passed)])


def new_run_id(name: str) -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{safe_name(name).partition('~')[0][:30]}-{os.urandom(3).hex()}"


def checked_run_id(run_id: str) -> str:
    parts = filter(None, run_id.split("-"))
    if not run_id or len(run_id) > 150 or not all(safe_name(part) == part for part in parts):
        raise ConfigError(f'run_id: "{run_id}" cannot be a folder name. Use letters, digits, "-", "_" and ".".')
    return run_id
