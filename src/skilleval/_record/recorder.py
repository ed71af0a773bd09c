"""Writing the record of a run, under its lock. Everything here blocks."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from skilleval._collect.inputs import PRIVATE
from skilleval._core.effects import judge_scope
from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._io.files import remove_tree, replace_file, sync_folder
from skilleval._io.json_data import json_bytes, timestamp
from skilleval._record import manifest, wire
from skilleval._record.attempts import attempt_name
from skilleval._record.folder import RunFolder, Transaction
from skilleval._record.info import CaseInfo, Fingerprint, RunInfo, SuiteInfo
from skilleval._record.inputs import archive_name, private_path, stored_path
from skilleval._record.journal import Effects, Journal, journal_path, stored_effects
from skilleval._record.named_scores import by_judge
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run, result_name
from skilleval._record.run_record import record_of
from skilleval._record.shared.notes import UPLOAD_NOTES
from skilleval._record.trial import Location, Trial, with_location

TRIAL_FOLDERS = ("cases", "transcripts", "steps", "attachments")
_LOCK_WAIT = 0.5
"""Seconds. `is_being_written` holds a free lock for an instant, which must not turn a runner away."""


def private_folder(runs_dir: Path, run_id: str) -> Path:
    """Where a run's lock and journal are kept, out of git's sight."""
    try:
        (runs_dir / PRIVATE / run_id).mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (ignore := runs_dir / PRIVATE / ".gitignore").exists():
            replace_file(ignore, b"*\n")
    except OSError as error:
        raise ConfigError(f"runs_dir: cannot write to {runs_dir} ({error}). Choose another folder.") from None
    return runs_dir / PRIVATE / run_id


def is_being_written(folder: Path) -> bool:
    """Whether a live process holds the run's lock. The system frees the lock of one that is killed."""
    try:
        with private_path(folder, "lock").open("rb") as lock:
            if sys.platform == "win32":
                lock.read(1)  # filelock locks this byte
            else:
                import fcntl

                # Shared, so that two readers do not take each other for a writer.
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        # Another user's lock cannot be looked at. The run then is what its run.json says.
        return True
    return False


class Recorder:
    """Writes the record of one run. It holds the run's lock from construction until `release`."""

    info: RunInfo
    suite: SuiteInfo

    def __init__(self, runs_dir: Path, run_id: str, redactor: Redactor) -> None:
        from filelock import FileLock, Timeout

        self.folder = RunFolder(runs_dir / run_id, redactor)
        self.private = private_folder(runs_dir, run_id)
        self.trials: dict[tuple[str, int], Trial] = {}
        self._info_lock = threading.Lock()
        self._lock = FileLock(self.private / "lock", thread_local=False)
        try:
            self._lock.acquire(timeout=_LOCK_WAIT)
        except Timeout:
            raise SkillEvalError(
                f'The run "{run_id}" is being written by another runner. Wait for it, or use another run_id.'
            ) from None

    @cached_property
    def journal(self) -> Journal:
        return Journal(journal_path(self.folder.path), self.folder.redactor, stored_effects(self.folder.path))

    def existing(self) -> Run | None:
        return Run.load(self.folder.path) if (self.folder.path / "run.json").is_file() else None

    def create(self, info: RunInfo, suite: SuiteInfo, fill: Callable[[Transaction], None]) -> None:
        """Builds the folder out of sight and renames it, so that a run that exists always opens. `fill` adds files."""
        path = self.folder.path
        if path.exists() and any(path.iterdir()):
            raise ConfigError(f"{path} exists and is not a run. Use another run_id.")
        draft = RunFolder(self.private / "draft", self.folder.redactor)
        remove_tree(draft.path)
        writer = draft.transaction()
        fill(writer)
        writer.write("suite.json", json_bytes(writer.redactor.record(wire.unstructure(suite))))
        writer.commit("run.json", wire.unstructure(info))
        self._put_in_place(draft.path)
        self.folder.entries, self.suite = draft.entries, suite
        # As stored, which is redacted. It is sent to a shared store while the run is under way.
        self.info = wire.read(path / "run.json", RunInfo)

    def create_from(self, copy_to: Callable[[Path], None]) -> None:
        """Makes the folder as a copy of a run from elsewhere."""
        remove_tree(self.private / "draft")
        copy_to(self.private / "draft")
        self._put_in_place(self.private / "draft")

    def _put_in_place(self, draft: Path) -> None:
        path = self.folder.path
        (self.private / UPLOAD_NOTES).unlink(missing_ok=True)
        if (stale := journal_path(path)).exists():
            # A run of this id was removed or moved. Its receipts must not answer for this one.
            stale.rename(stale.with_stem(f"journal-{os.urandom(4).hex()}"))
            sync_folder(stale.parent)
        if path.exists():
            path.rmdir()
        draft.rename(path)
        sync_folder(path.parent)

    def resume(self, run: Run, trials_per_case: int) -> None:
        self.folder.entries = manifest.adopt(run.path, was_killed=run.info.state == "running")
        self.info, self.suite = run.info, record_of(run).suite
        self.trials = {(trial.case_id, trial.index): trial for trial in run.trials}
        self._set_info(
            **dict.fromkeys(("pass_rate", "exit_code", "cost_usd")),
            resumed_from=[*run.info.resumed_from, run.info.updated_at],
            state="running",
            stop_reason=None,
            trials_per_case=trials_per_case,
        )

    def save(self, case: CaseInfo, trial: Trial) -> Trial:
        """Marks the trial as done. Gives it as stored, which is with secrets redacted."""
        for name in by_judge(trial.scores):
            self.add_other_cost(self.journal.write_off(case.trial_key(trial.index), judge_scope(name)))
        data = self.folder.redactor.record(wire.unstructure(trial))
        self.folder.transaction().commit_bytes(result_name(case.trial_key(trial.index)), json_bytes(data))
        stored = with_location(wire.structure(data, Trial), Location(self.folder.path, case, self.info.outputs))
        self.trials[trial.case_id, trial.index] = stored
        return stored

    def discard(self, case: CaseInfo, index: int, *, keep_attempt: bool) -> None:
        """Clears the way for judging a trial again or, without `keep_attempt`, for running it again."""
        key = case.trial_key(index)
        self.trials.pop((case.id, index), None)
        # The two marks of finished work go first, in case this is cut short.
        for name in (result_name(key), *([] if keep_attempt else [attempt_name(key)])):
            (self.folder.path / name).unlink(missing_ok=True)
            self.folder.entries.pop(name, None)
        if keep_attempt:
            return
        stored_path(self.folder.path, archive_name(key)).unlink(missing_ok=True)
        self.folder.entries.pop(archive_name(key), None)
        for path in filter(Path.is_dir, (self.folder.path / top / key for top in TRIAL_FOLDERS)):
            for file in path.rglob("*"):
                self.folder.entries.pop(file.relative_to(self.folder.path).as_posix(), None)
            remove_tree(path)

    def add_other_cost(self, cost_usd: float | None) -> None:
        """Keeps count of spending that no trial shows."""
        if cost_usd:
            with self._info_lock:
                self._set_info(other_cost_usd=(self.info.other_cost_usd or 0) + cost_usd)

    def add_note(self, *notes: str) -> None:
        """Adds to the run's notes those that it does not have yet."""
        with self._info_lock:
            merged = list(dict.fromkeys((*self.info.notes, *map(self.folder.redactor.text, notes))))
            if len(merged) > len(self.info.notes):
                self._set_info(notes=merged)

    def set_trials_per_case(self, trials_per_case: int) -> None:
        with self._info_lock:
            self._set_info(trials_per_case=trials_per_case)

    def set_identities(self, agents: Sequence[Fingerprint], changing_data: Mapping[str, Sequence[str]]) -> None:
        with self._info_lock:
            if (tuple(agents), changing_data) != (self.info.agents, self.info.changing_data):
                self._set_info(agents=list(map(wire.unstructure, agents)), changing_data=changing_data)

    def write_effects(self) -> None:
        self.folder.commit("effects.json", wire.unstructure(Effects(effects=self.journal.effects)))

    def close(self, stop_reason: str | None) -> None:
        is_whole = len(self.trials) == len(self.suite.cases) * self.info.trials_per_case and not stop_reason
        self.write_effects()
        self._changed_info(state="finished" if is_whole else "unfinished", stop_reason=stop_reason)
        run = self.as_run()
        content = self._changed_info(pass_rate=run.pass_rate, exit_code=run.gate.exit_code, cost_usd=run.cost_usd)
        # The manifest goes first, so that a run which says that it was closed always has a true one.
        manifest.write(self.folder.path, self.folder.entries | {"run.json": manifest.entry_of(content)})
        self.folder.transaction().commit_bytes("run.json", content)

    def release(self) -> None:
        self._lock.release()

    def as_run(self) -> Run:
        return Run(self.folder.path, self.info, self.suite, self.trials.values())

    def _set_info(self, **changes: object) -> None:
        self.folder.transaction().commit_bytes("run.json", self._changed_info(**changes))

    def _changed_info(self, **changes: object) -> bytes:
        data = self.folder.redactor.record(wire.unstructure(self.info) | changes | {"updated_at": timestamp()})
        self.info = wire.structure(data, RunInfo)
        return json_bytes(data, indent=2)
