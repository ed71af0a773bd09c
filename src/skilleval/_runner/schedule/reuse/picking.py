"""Chooses the earlier attempts that the runs of one call reuse. Everything here blocks.

The choice goes by the indexes, which hold no scores: the newest run first, and its trials in their order.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from attrs import define, evolve, field, frozen

from skilleval._collect.new_files import NEW_FILES
from skilleval._collect.walk import is_work
from skilleval._core.attempt import Attempt
from skilleval._core.events import NO_USAGE
from skilleval._core.paths import is_under
from skilleval._core.score import Score
from skilleval._core.wording import format_list
from skilleval._record.attempt_index import AttemptId, AttemptIndex, IndexedAttempt, IndexedJob
from skilleval._record.identity import changed_paths, fingerprint_change
from skilleval._record.named_scores import judge_of
from skilleval._record.run_record import record_of
from skilleval._record.trial import was_judged
from skilleval._runner.job import Job
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.plan import Plan
from skilleval._runner.schedule.reuse.earlier_runs import CheckedRun, EarlierRuns
from skilleval._runner.schedule.reuse.indexing import judges_digest
from skilleval._runner.schedule.stored_work import PAID_USES, StoredWork, standing_scores


@frozen
class Wants:
    """The jobs of one run that have no result yet."""

    plan: Plan
    index: AttemptIndex | None
    fresh: Sequence[Job]
    """Those that the agent has not begun. Only these can reuse an attempt."""
    begun: Sequence[tuple[Job, Sequence[Attempt]]] = ()
    """The others, each with its stored attempts if they can be used."""
    stored: StoredWork = field(factory=StoredWork)


@frozen
class Pick:
    """An earlier attempt, or those of one batch, for a job."""

    job: Job
    source: CheckedRun
    index: int
    """The trial's number in the source."""
    scores: Mapping[str, Mapping[str, Score]]
    """Case id -> the scores that still stand."""


@define
class Picked:
    """What one run reuses, and notes on what it could not."""

    picks: list[Pick] = field(factory=list)
    notes: list[str] = field(factory=list)


class _Copy(NamedTuple):
    """An attempt as one run holds it."""

    run_name: str
    job: IndexedJob
    attempt: IndexedAttempt


def pick_attempts(
    all_wants: Sequence[Wants], earlier: EarlierRuns, max_age: timedelta | None, taken: Collection[AttemptId]
) -> list[Picked]:
    """What each run reuses. No attempt is given out twice, and none of those in `taken`."""
    if not max_age:
        return [Picked() for _ in all_wants]
    given_out, readings = set(taken), dict[str, str]()
    pickers = [_Picker(wants, earlier, max_age, given_out, readings) for wants in all_wants]
    # Round by round, so that two runs of the same thing get old and new attempts alike.
    turns = [(picker, job) for picker in pickers for job in picker.wants.fresh]
    for picker, job in sorted(turns, key=lambda turn: turn[1].index):
        picker.pick(job)
    return [picker.result() for picker in pickers]


class _Picker:
    """Picks for one run. It shares `taken` and `readings` with the other runs of the call."""

    def __init__(
        self, wants: Wants, earlier: EarlierRuns, max_age: timedelta, taken: set[AttemptId], readings: dict[str, str]
    ) -> None:
        self.wants, self._earlier, self._max_age = wants, earlier, max_age
        self._taken, self._readings = taken, readings
        self._now, self._picked = datetime.now(UTC), Picked()
        self._queues: dict[str, deque[list[_Copy]]] = {}
        """A job's first case -> the attempts that it can have, in order, each with all its copies."""
        self._obstacles: dict[str, dict[str, str]] = {}
        """A job's first case -> why earlier runs give it nothing -> the newest run for which that is so."""
        self._unfilled: dict[str, None] = {}
        index = wants.index
        if wants.fresh and index is not None and index.fingerprint is not None and wants.plan.source is None:
            self._find_attempts(index)

    def pick(self, job: Job) -> None:
        queue = self._queues.get(job.case_id)
        while queue:
            copies = queue.popleft()
            if copies[0].attempt.id not in self._taken and self._pick_from(copies, job):
                return
        self._unfilled[job.case_id] = None

    def result(self) -> Picked:
        obstacles = {why: name for case in self._unfilled for why, name in self._obstacles.get(case, {}).items()}
        self._picked.notes += [f'Not reused from "{name}": {why}' for why, name in obstacles.items()]
        return self._picked

    def _find_attempts(self, planned: AttemptIndex) -> None:
        jobs = {job.digest: job for job in planned.jobs}
        found: dict[str, dict[AttemptId, list[_Copy]]] = {job.case_id: {} for job in planned.jobs}
        for name, index in self._earlier.indexes.items():
            if index.setup.get("skill") != planned.setup.get("skill"):
                continue
            # A run that was never closed lists neither its attempts nor its judges.
            same_jobs = (job for job in index.jobs if job.digest in jobs)
            matches = [(job, jobs[job.digest]) for job in same_jobs if job.attempts or not job.judges]
            difference = _difference(index, planned) if matches else None
            for job, wanted in matches:
                recent = [attempt for attempt in job.attempts if self._is_recent(attempt)]
                why = difference or self._lack(job, wanted)
                for attempt in () if why else recent:
                    found[wanted.case_id].setdefault(attempt.id, []).append(_Copy(name, job, attempt))
                if not why and not job.judges:
                    why = "it is still running, or was killed. Give its run_id to resume it."
                if not why and len(recent) < len(job.attempts):
                    why = "attempts there are past the age limit."
                # Only the newest such run is named, since the older ones differ in more and more ways.
                if why and index.name == planned.name:
                    self._obstacles.setdefault(wanted.case_id, {why: name})
        self._queues = {case_id: deque(copies.values()) for case_id, copies in found.items()}

    def _is_recent(self, attempt: IndexedAttempt) -> bool:
        try:
            return abs(self._now - datetime.fromisoformat(attempt.started_at)) <= self._max_age
        except (ValueError, TypeError):
            return False

    def _lack(self, stored: IndexedJob, wanted: IndexedJob) -> str | None:
        """What the judges now need that was not kept.

        It goes by what was asked for. To go by what each attempt left would favour those that left nothing.
        """
        if wanted.keeps_workspace and not stored.keeps_workspace:
            return "it did not keep the whole workspace, which a judge now needs."
        declared = [output.path for output in self.wants.plan.setup.collector.outputs if output.path]
        missing = [
            "the files outside the outputs" if path == NEW_FILES else path
            for path in wanted.judged_paths
            if not any(is_under(path, place) for place in (*declared, *stored.judged_paths))
            and (declared or not all(map(is_work, path.split("/"))))
        ]
        return f"it did not collect {format_list(missing)}, which a judge now reads." if missing else None

    def _pick_from(self, copies: Sequence[_Copy], job: Job) -> bool:
        """Takes the attempt from a run that is whole, and by choice from one that had the same judges."""
        judges = judges_digest(Hasher(), self.wants.plan, list(job.spec.case_keys))
        for copy in sorted(copies, key=lambda copy: copy.job.judges != judges):
            index = self._earlier.indexes[copy.run_name]
            rules = index.setup.get("tool_rules", "")
            # A model may read rules in prose differently each time, and all trials of a call follow one reading.
            if index.rules and self._readings.get(rules, index.rules) != index.rules:
                continue
            source = self._earlier.checked(copy.run_name)
            if source is None:
                self._picked.notes.append(f'Not reused from "{copy.run_name}": {self._earlier.faults[copy.run_name]}')
                continue
            if index.rules:
                self._readings[rules] = index.rules
            self._taken.add(copy.attempt.id)
            scores = {case: dict(self._scores(source, case, copy.attempt.index)) for case in job.spec.case_keys}
            self._picked.picks.append(Pick(job, source, copy.attempt.index, scores))
            return True
        return False

    def _scores(self, source: CheckedRun, case_id: str, index: int) -> Iterator[tuple[str, Score]]:
        plan, trial = self.wants.plan, source.trials.get((case_id, index))
        if trial is None:
            return
        planned = plan.cases[case_id]
        if not was_judged(trial):
            # No judge is asked about such an attempt.
            yield from dict.fromkeys(planned.judges, Score(None)).items()
            return
        # A function can read these, and they are no part of its hash.
        stored = record_of(source.run).cases[case_id]
        is_same_case = (stored.tags, stored.should_trigger) == (planned.info.tags, planned.info.should_trigger)
        for name, score in standing_scores(source.run, trial, plan).items():
            if is_same_case or planned.judges[judge_of(name, score)].needs.model_use in PAID_USES:
                yield name, evolve(score, usage=NO_USAGE)


def _difference(stored: AttemptIndex, planned: AttemptIndex) -> str | None:
    """How the side of the agent that all cases share differs, as the end of a sentence."""
    if stored.fingerprint is None or planned.fingerprint is None:
        return "its agent changed while it ran, or optimize chose an edit by its scores."
    paths = changed_paths(stored.setup, planned.setup) or fingerprint_change(stored.fingerprint, planned.fingerprint)
    return f"it differs in {format_list(paths)}." if paths else None
