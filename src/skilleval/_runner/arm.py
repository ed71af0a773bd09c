"""One run in the making: its plan, its record, and the work that is left."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.effects import AGENT_SCOPE
from skilleval._core.errors import ConfigError
from skilleval._core.events import known_sum
from skilleval._core.paths import safe_name
from skilleval._core.score import Score
from skilleval._io.text import timestamp
from skilleval._record.attempts import read_attempt
from skilleval._record.info import AgentInfo, RunInfo
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.store import Store
from skilleval._record.trial import key_of
from skilleval._runner.conversation import PLAYED_USER
from skilleval._runner.job import Job
from skilleval._runner.meter import judge_scope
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
    """Whatever touches the record blocks, and belongs on a thread."""

    store: Store
    runs_agent = True

    def __init__(self, plan: Plan, run_id: str, trials: int, *, retry_errors: bool = False) -> None:
        self.plan, self.run_id, self.trials = plan, run_id, trials
        self.setup = evolve(plan.setup, run_id=run_id)
        self.stop_reason: str | None = None
        """Why this run goes no further, while others of the same call may."""
        self.waiting: list[str] = []
        """The cases with a trial that is held up by an uncertain call."""
        self._retry_errors = retry_errors
        self._standing: dict[tuple[str, int], Mapping[str, Score]] = {}
        self.may_have_attempts = False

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
        self.setup = evolve(self.setup, answers=self.setup.answers | {runs_dir.resolve()})
        if (skill := self.setup.skill) is not None:
            # Every trial gets the recorded copy, whatever happens to the original meanwhile.
            copies = {name: self.store.folder.path / "skill" / name for name in skill.files}
            self.setup = evolve(self.setup, skill=evolve(skill, files=copies))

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

    def stored_attempts(self, work: Work) -> list[Attempt] | None:
        """The agent's finished work, where it was only the judging that was cut off."""
        attempts = self._attempts(work)
        usable = (*MEASURED, *(() if self._retry_errors else ("error",)))
        return (
            attempts if len(attempts) == len(work.cases) and all(each.ending in usable for each in attempts) else None
        )

    def known_scores(self, planned: PlannedCase, index: int) -> Mapping[str, Score]:
        return self._standing.pop((planned.info.id, index), {})

    def discard(self, work: Work) -> float | None:
        """Clears the way for running the agent again. Gives what the discarded work cost."""
        key, journal = work.cases[0].info.trial_key(work.index), self.store.journal
        # The built-in agent gets its paid answers back from the journal, and counts them again then.
        is_replayed = any(each.scope.startswith(AGENT_SCOPE) and each.kind == "model" for each in journal.of_trial(key))
        cost = None if is_replayed else known_sum(each.usage.cost_usd for each in self._attempts(work))
        self.store.add_other_cost(cost)
        for each in work.cases:
            self.store.discard(each.info, work.index, keep_attempt=False)
        return cost

    def job(self, work: Work) -> Job:
        job = work.cases[0].job
        assert job is not None
        keys = {each.info.id: each.info.trial_key(work.index) for each in work.cases}
        return evolve(job, setup=self.setup, keys=keys, index=work.index)

    def _attempts(self, work: Work) -> list[Attempt]:
        found = (read_attempt(self.store.folder.path, each.info.trial_key(work.index)) for each in work.cases)
        return list(filter(None, found))

    def _resume(self, stored: Run) -> None:
        refuse_changes(stored, self.plan, self.agent, self.trials)
        self.store.resume(stored, self.trials)
        self.may_have_attempts = True
        for trial in stored.trials:
            broken = [name for name, score in trial.scores.items() if score.error is not None]
            # A refused key says nothing about the case.
            if trial.ending == "unavailable" or (self._retry_errors and (broken or trial.ending not in MEASURED)):
                if trial.ending == "error":
                    self.store.journal.supersede(key_of(trial), PLAYED_USER)
                wasted = [name for name in broken if self.store.journal.supersede(key_of(trial), judge_scope(name))]
                self.store.add_other_cost(known_sum(trial.scores[name].usage.cost_usd for name in wasted))
                if trial.ending == "finished":
                    standing = {name: score for name, score in trial.scores.items() if name not in broken}
                    self._standing[trial.case_id, trial.index] = standing
                self.store.discard(record_of(stored).cases[trial.case_id], trial.index, keep_attempt=True)

    def _copied_files(self) -> Mapping[str, Path]:
        skill = self.setup.skill
        return {f"skill/{name}": path for name, path in skill.files.items()} if skill else {}

    @property
    def agent(self) -> AgentInfo:
        backend = self.setup.backends[0]
        return AgentInfo(name=backend.name, version=backend.version, model=backend.model or self.plan.config.model)

    def _info(self, payload: Mapping[str, Any]) -> RunInfo:
        plan, now = self.plan, timestamp()
        return RunInfo(
            id=self.run_id,
            name=plan.config.name,
            state="running",
            created_at=now,
            updated_at=now,
            origin=find_origin(skill.skill.path if (skill := plan.setup.skill) else plan.config.root, payload),
            revision=plan.revision,
            trials_per_case=self.trials,
            skill=plan.skill_info,
            agent=self.agent,
            judge_model=", ".join(plan.panel.names()) or None,
            reward=plan.config.reward,
            skilleval_version=version("skilleval"),
            thresholds=plan.config.thresholds,
            outputs=plan.setup.collector.outputs,
        )

    def _redactor(self) -> Redactor:
        jobs = [each.job for each in self.plan.cases if each.job]
        invocations = (each for job in jobs for each in (job.invocation, *(step.invocation for step in job.steps)))
        passed = {pair for each in invocations for pair in each.env.items()}
        passed.update(self.plan.panel.secrets())
        passed.update(*(each._secrets() for each in self.setup.backends))
        return Redactor.of([*os.environ.items(), *sorted(passed)])


def new_run_id(name: str) -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{safe_name(name).partition('~')[0][:30]}-{os.urandom(3).hex()}"


def checked_run_id(run_id: str) -> str:
    if len(run_id) > 150 or not all(safe_name(part) == part for part in filter(None, run_id.split("-"))) or not run_id:
        raise ConfigError(f'run_id: "{run_id}" cannot be a folder name. Use letters, digits, "-", "_" and ".".')
    return run_id
