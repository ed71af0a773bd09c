"""A run that is being written."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from attrs import evolve

from skilleval import __version__
from skilleval._collect.outputs import Outputs
from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.effects import AGENT_SCOPE
from skilleval._core.errors import ConfigError, UnavailableError
from skilleval._core.events import known_sum
from skilleval._core.paths import safe_name
from skilleval._io.files import copy_file, display_path
from skilleval._io.json_data import json_bytes, timestamp
from skilleval._io.remote import RemoteFolder
from skilleval._parsing.skill import digest_of
from skilleval._record import wire
from skilleval._record.attempt_index import INDEX_FILE, AttemptId, AttemptIndex
from skilleval._record.attempts import attempt_name, read_attempt, stored_outputs
from skilleval._record.costs import ESTIMATED_RETRY, UNPRICED_RETRY
from skilleval._record.folder import Transaction
from skilleval._record.info import RunInfo, original_id
from skilleval._record.inputs import SHARED_FILE, SharedInputs, changed_error, private_path, store_inputs, stored_path
from skilleval._record.named_scores import by_judge
from skilleval._record.recorder import Recorder
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run
from skilleval._record.trial import Trial
from skilleval._runner.job import Job, JobSpec, Setup
from skilleval._runner.plan.harbor import tested_skill_files
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.plan import Plan
from skilleval._runner.schedule import stored_work
from skilleval._runner.schedule.changing_data import record_changing_data
from skilleval._runner.schedule.origin import find_origin
from skilleval._runner.schedule.reuse.copying import copy_picks
from skilleval._runner.schedule.reuse.indexing import attempt_ids, planned_index, resumed_index, write_index
from skilleval._runner.schedule.reuse.picking import Picked, Wants
from skilleval.backends._base import secrets_of


class OpenRun:
    """A run that is being written: its plan, its locked record and the jobs that remain. Its methods block."""

    recorder: Recorder
    index: AttemptIndex | None
    """What the run says of its agent's side. None where 0.1.0 did some of the work."""
    _copies: Mapping[Path | bytes, Path]

    def __init__(
        self,
        plan: Plan,
        run_id: str,
        trials: int,
        *,
        retry_errors: bool = False,
        compared_with: Run | None = None,
        max_rounds: int | None = None,
    ) -> None:
        self.plan, self.id, self.trials = plan, run_id, trials
        self.max_rounds = max_rounds
        """For an arm of a comparison that may stop early: the rounds that its test allows for."""
        self.compared_with = compared_with
        """The stored run that is its baseline. It reuses none of that run's attempts."""
        self.setup = plan.setup
        """The plan's setup, with what has become known since the run started."""
        self.stored = stored_work.StoredWork()
        self._retry_errors = retry_errors

    def open(self, runs_dir: Path, payload: Mapping[str, Any], shared: RemoteFolder | None) -> None:
        """Locks the record, and makes it or resumes it. `shared` is where it will be uploaded."""
        plan = self.plan
        if plan.source is not None:
            self.stored = stored_work.rescore(plan.source, plan, runs_dir)
        self.recorder = Recorder(runs_dir, self.id, _redactor(plan, shared))
        try:
            existing, self.index = self.recorder.existing(), planned_index(plan)
            if existing is None:
                self.recorder.create(self._info(payload), plan.suite, self._fill)
            else:
                self.stored = stored_work.resume(
                    self.recorder, existing, plan, self.trials, retry_errors=self._retry_errors
                )
                self._store_inputs(self.recorder.folder.transaction())
                self.index = resumed_index(self.recorder, self.index)
            self.recorder.add_note(*plan.warnings, *plan.notes)
            _ = self.recorder.journal  # read here, off the loop
        except BaseException:
            self.recorder.release()
            raise
        self._copies = {
            source: stored_path(self.recorder.folder.path, f"inputs/{name}")
            for source, name in plan.inputs.names.items()
        }
        self.setup = self._recorded_setup(record_folders(runs_dir, shared))

    def close(self, stop_reason: str | None, notes: Sequence[str] = ()) -> None:
        try:
            self.recorder.add_note(*notes)
            record_changing_data(self.plan, self.recorder)
            if self.index is not None:
                write_index(self.recorder, self.index, self.plan)
            self.recorder.close(stop_reason)
        finally:
            self.recorder.release()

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
            job = Job(self.setup, self._recorded_spec(spec), index)
            is_done = all((case_id, index) in self.recorder.trials for case_id in spec.case_keys)
            if not is_done and (self.runs_agent or attempt_name(job.key) in self.stored.files):
                yield job

    def has_finished_round(self, index: int) -> bool:
        trials = [self.recorder.trials.get((case_id, index)) for case_id in self.plan.cases]
        return all(trial is not None and trial.ending != "unavailable" for trial in trials)

    def has_work_after(self, index: int) -> bool:
        """Whether a later round has a result, or has made a call that was paid for or had side effects."""
        return any(
            (case_id, later) in self.recorder.trials or self.recorder.journal.of_trial(planned.info.trial_key(later))
            for later in range(index + 1, self.trials + 1)
            for case_id, planned in self.plan.cases.items()
        )

    def end_after(self, index: int) -> None:
        """Makes this round the last, and drops the attempts that were brought in for later ones."""
        for later in range(index + 1, self.trials + 1):
            for job in self.jobs(later):
                self.discard(job)
        self.recorder.set_trials_per_case(index)
        self.trials = index

    def stored_attempts(self, job: Job) -> list[Attempt]:
        """The job's attempts, if all of them are in the record and can be used. Otherwise none."""
        attempts = self._read_attempts(job)
        is_usable = len(attempts) == len(job.keys) and all(
            attempt.ending in self.stored.endings for attempt in attempts
        )
        return attempts if is_usable else []

    def wants(self) -> Wants:
        """The jobs that have no result yet."""
        journal, fresh, begun = self.recorder.journal, list[Job](), list[Job]()
        for index in range(1, self.trials + 1):
            for job in self.jobs(index):
                has_attempt = any(attempt_name(key) in self.recorder.folder.entries for key in job.keys.values())
                (begun if has_attempt or journal.of_trial(job.key) else fresh).append(job)
        return Wants(self.plan, self.index, fresh, [(job, self.stored_attempts(job)) for job in begun], self.stored)

    def attempt_ids(self) -> set[AttemptId]:
        """The attempts that it has, and those of its stored baseline."""
        return attempt_ids(self.recorder.as_run()) | (attempt_ids(self.compared_with) if self.compared_with else set())

    def take(self, picked: Picked) -> None:
        """Copies the attempts that were picked for it into its record."""
        self.recorder.add_note(*picked.notes)
        copy_picks(self.recorder, self.plan, picked.picks)
        if picked.picks:
            scores = {(case_id, pick.job.index): kept for pick in picked.picks for case_id, kept in pick.scores.items()}
            endings = self.stored.endings or MEASURED
            self.stored = evolve(self.stored, endings=endings, scores={**self.stored.scores, **scores})

    def is_free(self, job: Job) -> bool:
        """Whether the job has its attempts, and a score from every judge that they need."""
        kept = {case_id: self.stored.scores.get((case_id, job.index)) for case_id in job.spec.case_keys}
        return self.runs_agent and all(
            scores is not None and by_judge(scores).keys() >= self.plan.cases[case_id].judges.keys()
            for case_id, scores in kept.items()
        )

    def outputs(self, attempt: Attempt) -> Outputs:
        """What a stored attempt produced. Its files are read only when a judge asks for them."""
        planned = self.plan.cases[attempt.case_id]
        return stored_outputs(
            self.recorder.folder.path, planned.info, attempt, self.setup.collector.outputs, planned.case
        )

    def save(self, trial: Trial) -> Trial:
        """Marks a trial as done, unless what it was judged by is no longer what was planned."""
        planned, hasher = self.plan.cases[trial.case_id], Hasher()
        for path, digest in planned.sources.items():
            if hasher.content(path) != digest:
                raise UnavailableError(f"{display_path(path)} changed during the run. Undo that, or start a new run.")
        return self.recorder.save(planned.info, trial)

    def discard(self, job: Job) -> float | None:
        """Removes what an earlier try of the job left, so that the agent can run again. Gives what that try cost."""
        effects = self.recorder.journal.of_trial(job.key)
        # The built-in agent gets its paid answers back from the journal, and counts them again then.
        is_replayed = any(effect.scope.startswith(AGENT_SCOPE) and effect.kind == "model" for effect in effects)
        attempts = [] if is_replayed else [attempt for attempt in self._read_attempts(job) if not attempt.reused_from]
        cost = known_sum(attempt.usage.cost_usd for attempt in attempts)
        if any(attempt.cost_is_partial for attempt in attempts):
            self.recorder.add_note(UNPRICED_RETRY)
        if any(attempt.usage.cost_is_estimate for attempt in attempts):
            self.recorder.add_note(ESTIMATED_RETRY)
        self.recorder.add_other_cost(cost)
        for case_id in job.keys:
            self.recorder.discard(self.plan.cases[case_id].info, job.index, keep_attempt=False)
        return cost

    def _fill(self, writer: Transaction) -> None:
        """Gives a new record its copies of the skill, the inputs and any other run's attempts."""
        for name, path in self.stored.files.items():
            writer.copy(name, path)
        for name, path in self.stored.private_files.items():
            copy_file(path, private_path(self.recorder.folder.path, name))
        plan = self.plan
        skill_files = plan.setup.skill.files if plan.setup.skill else tested_skill_files(plan.job_specs)
        if skill_files and plan.skill is not None:
            for name, path in skill_files.items():
                writer.copy(f"skill/{name}", path)
            if digest_of({name: writer.path / "skill" / name for name in skill_files}) != plan.skill.digest:
                raise changed_error(plan.folder)
        self._store_inputs(writer)
        if self.index is not None:
            writer.write(INDEX_FILE, json_bytes(writer.redactor.record(wire.unstructure(self.index))))

    def _store_inputs(self, writer: Transaction) -> None:
        inputs = self.plan.inputs
        store_inputs(writer, self.recorder.folder.path, {name: source for source, name in inputs.names.items()})
        if inputs.shared:
            writer.commit_bytes(SHARED_FILE, json_bytes(wire.unstructure(SharedInputs(files=inputs.shared))))

    def _recorded_setup(self, records: frozenset[Path]) -> Setup:
        """The plan's setup with the record's copies, so that an edit to an original cannot reach a trial."""
        setup, skill_folder = self.plan.setup, self.recorder.folder.path / "skill"
        return evolve(
            setup,
            run_id=self.id,
            answers=setup.answers | records,
            skill=setup.skill and evolve(setup.skill, files={name: skill_folder / name for name in setup.skill.files}),
            other_skills=tuple(evolve(other, files=self._recorded(other.files)) for other in setup.other_skills),
            plugins={name: self._recorded(files) for name, files in setup.plugins.items()},
            project_files=self._recorded(setup.project_files),
        )

    def _recorded_spec(self, spec: JobSpec) -> JobSpec:
        harbor = spec.harbor
        if harbor and harbor.are_skills_tested:
            (key,) = spec.case_keys.values()
            folder = self.recorder.folder.path / "skill" / key
            harbor = evolve(harbor, skill_files={name: folder / name for name in harbor.skill_files})
        return evolve(spec, files=self._recorded(spec.files), harbor=harbor)

    def _recorded(self, files: Mapping[str, Path | bytes]) -> dict[str, Path]:
        return {path: self._copies[source] for path, source in files.items()}

    def _read_attempts(self, job: Job) -> list[Attempt]:
        return list(filter(None, (read_attempt(self.recorder.folder.path, key) for key in job.keys.values())))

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
            max_rounds=plan.source.info.max_rounds if plan.source else self.max_rounds,
            skill=plan.skill,
            agent=plan.agent,
            judge_model=plan.judge_models.label(),
            reward=plan.reward,
            skilleval_version=__version__,
            thresholds=plan.thresholds,
            agents=plan.agents,
            outputs=plan.setup.collector.outputs,
            held_back=plan.source.info.held_back if plan.source else plan.held_back,
            rescored_from=original_id(plan.source.info) if plan.source else None,
        )


def _redactor(plan: Plan, shared: RemoteFolder | None) -> Redactor:
    passed = set(plan.judge_models.secrets())
    if shared is not None:
        passed.add(("store", shared.url))
    for spec in plan.job_specs:
        passed.update(spec.request.env.items(), *(step.request.env.items() for step in spec.steps))
        passed.update(spec.harbor.verifier.env.items() if spec.harbor else ())
    for backend in plan.setup.backends:
        passed.update(secrets_of(backend))
    return Redactor.of([*os.environ.items(), *sorted(passed)])


def record_folders(runs_dir: Path, store: RemoteFolder | None) -> frozenset[Path]:
    """The folders of this machine that hold runs, and with them the answers that no agent may see."""
    return frozenset(folder.resolve() for folder in (runs_dir, store and store.local_path) if isinstance(folder, Path))


def new_run_id(name: str) -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{safe_name(name).partition('~')[0][:30]}-{os.urandom(3).hex()}"


def checked_run_id(run_id: str) -> str:
    first, *others = run_id.split("-")
    # After the first part, a dot at the edge or a word that Windows reserves, such as "aux", does no harm.
    parts = [first, *(part if safe_name(part) == part else f"_{part}_" for part in others)]
    is_safe = all(safe_name(part) == part for part in parts if part) and not run_id.endswith(".")
    if not run_id or len(run_id) > 150 or not is_safe:
        raise ConfigError(f'run_id: "{run_id}" cannot be a folder name. Use letters, digits, "-", "_" and ".".')
    return run_id
