"""One run in the making: its plan, its record, and the work that is left."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from skilleval._core.attempt import Attempt
from skilleval._core.errors import ConfigError
from skilleval._core.paths import safe_name
from skilleval._core.score import Score
from skilleval._io.text import timestamp
from skilleval._record.attempts import read_attempt
from skilleval._record.info import AgentInfo, RunInfo
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run
from skilleval._record.store import Store
from skilleval._runner.job import Job
from skilleval._runner.origin import find_origin
from skilleval._runner.plan import Plan, PlannedCase
from skilleval._runner.resume import refuse_changes


@frozen
class Work:
    """The trials that one job yields."""

    arm: Arm
    cases: tuple[PlannedCase, ...]
    index: int


class Arm:
    """`open`, `stored_attempts` and `close` block, and belong on a thread."""

    store: Store

    def __init__(self, plan: Plan, run_id: str, trials: int) -> None:
        self.plan, self.run_id, self.trials = plan, run_id, trials
        self._skill = plan.skill
        self._is_resumed = False

    def open(self, runs_dir: Path, payload: Mapping[str, Any]) -> None:
        self.store = Store(runs_dir, self.run_id, self._redactor())
        try:
            if (stored := self.store.existing()) is None:
                self.store.create(self._info(payload), self.plan.suite, self._copied_files())
            else:
                self._resume(stored)
            _ = self.store.journal  # read here, off the loop
        except BaseException:
            self.store.release()
            raise
        if self._skill is not None:
            # Every trial gets the recorded copy, whatever happens to the original meanwhile.
            copies = {name: self.store.folder.path / "skill" / name for name in self._skill.files}
            self._skill = evolve(self._skill, files=copies)

    def close(self, stop_reason: str | None) -> None:
        try:
            self.store.close(stop_reason)
        finally:
            self.store.release()

    @property
    def planned(self) -> int:
        return len(self.plan.cases) * self.trials

    def work(self, index: int) -> Iterator[Work]:
        cases = self.plan.cases if index <= self.trials else ()
        for group in [cases] if self.plan.config.mode == "batch" else ((each,) for each in cases):
            if any((each.info.id, index) not in self.store.trials for each in group):
                yield Work(self, group, index)

    @property
    def may_have_attempts(self) -> bool:
        return self._is_resumed

    def stored_attempts(self, work: Work) -> list[Attempt] | None:
        """The agent's finished work, where it was only the judging that was cut off."""
        found = [read_attempt(self.store.folder.path, each.info.trial_key(work.index)) for each in work.cases]
        attempts = [each for each in found if each is not None and each.ending != "unavailable"]
        if len(attempts) == len(found):
            return attempts
        self.discard(work)
        return None

    def known_scores(self, planned: PlannedCase, index: int) -> Mapping[str, Score]:
        return {}

    def discard(self, work: Work) -> None:
        for each in work.cases:
            self.store.discard(each.info, work.index, keep_attempt=False)

    def job(self, work: Work) -> Job:
        job = work.cases[0].job
        assert job is not None
        keys = {each.info.id: each.info.trial_key(work.index) for each in work.cases}
        skill = job.skill and self._skill and evolve(job.skill, files=self._skill.files)
        return evolve(job, keys=keys, index=work.index, skill=skill)

    def _resume(self, stored: Run) -> None:
        refuse_changes(stored, self.plan, self._agent(), self.trials)
        self.store.resume(stored, self.trials)
        self._is_resumed = True
        for trial in stored.trials:
            # A refused key says nothing about the case, and cost nothing.
            if trial.ending == "unavailable":
                self.store.discard(stored._cases[trial.case_id], trial.index, keep_attempt=False)

    def _copied_files(self) -> Mapping[str, Path]:
        return {f"skill/{name}": path for name, path in self._skill.files.items()} if self._skill else {}

    def _agent(self) -> AgentInfo:
        backend = self.plan.backend
        return AgentInfo(name=backend.name, version=backend.version, model=backend.model or self.plan.config.model)

    def _info(self, payload: Mapping[str, Any]) -> RunInfo:
        plan, now = self.plan, timestamp()
        return RunInfo(
            id=self.run_id,
            name=plan.config.name,
            state="running",
            created_at=now,
            updated_at=now,
            origin=find_origin(plan.skill.skill.path if plan.skill else plan.config.root, payload),
            revision=plan.revision,
            trials_per_case=self.trials,
            skill=plan.skill_info,
            agent=self._agent(),
            judge_model=", ".join(plan.panel.names()) or None,
            reward=plan.config.reward,
            skilleval_version=version("skilleval"),
            thresholds=plan.config.thresholds,
            outputs=plan.collector.outputs,
        )

    def _redactor(self) -> Redactor:
        passed = {pair for each in self.plan.cases if each.job for pair in each.job.invocation.env.items()}
        passed.update(self.plan.backend.env.items(), self.plan.panel.secrets())
        return Redactor.of([*os.environ.items(), *sorted(passed)])


def new_run_id(name: str) -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{safe_name(name).partition('~')[0][:30]}-{os.urandom(3).hex()}"


def checked_run_id(run_id: str) -> str:
    if len(run_id) > 150 or not all(safe_name(part) == part for part in filter(None, run_id.split("-"))) or not run_id:
        raise ConfigError(f'run_id: "{run_id}" cannot be a folder name. Use letters, digits, "-", "_" and ".".')
    return run_id
