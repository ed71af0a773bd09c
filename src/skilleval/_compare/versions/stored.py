"""versions/<version>/: all that is kept of a run, so that its own folder can go."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from attrs import evolve, frozen

from skilleval._core.errors import SkillEvalError
from skilleval._io.files import display_path, sha256, source_files
from skilleval._io.json_data import json_bytes
from skilleval._parsing.skill import digest_of
from skilleval._record import manifest, wire
from skilleval._record.folder import Transaction
from skilleval._record.info import AgentInfo, RunInfo, SuiteInfo
from skilleval._record.inputs import installed_files
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Location, Trial, with_location

VERSION_FILE = "version.json"
SCORES_FILE = "scores.json"
BASELINE_FILE = "baseline.json"
SKILL = "skill"
INSTALLED = "installed"


@frozen
class BaselineInfo:
    """Where the trials are that a version was tested against."""

    version: str
    is_fresh: bool = False
    """True for the baseline of the comparison that was added as that version, and False for its own run."""

    def __str__(self) -> str:
        return f"the baseline of {self.version}" if self.is_fresh else self.version


@frozen(kw_only=True)
class VersionInfo:
    """version.json: what was measured, and what was decided when the version was added."""

    format: int = wire.FORMAT
    added_at: str
    note: str = ""
    decision: str
    verdict: Literal["better", "worse", "inconclusive"] | None = None
    delta: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    notes: tuple[str, ...] = ()
    score: float | None = None
    checks_passed: int
    checks: int
    errors: int
    cost_usd: float | None = None
    cost_is_partial: bool = False
    cost_is_estimate: bool = False
    agent: AgentInfo
    skill_digest: str | None = None
    run_id: str
    run_digest: str
    run_path: str | None = None
    """From the history's folder."""
    trials: int | None = None
    """None in a version of 0.1.0, as are the fields below."""
    cost_per_trial_usd: float | None = None
    rule: Literal["verdict", "rate", "never"] | None = None
    baseline: BaselineInfo | None = None
    installed: Mapping[str, str] | None = None
    """For a suite that tests a set of skills: each file's path -> its name in the run, which is its hash."""


@frozen(kw_only=True)
class VersionScores:
    """scores.json and baseline.json: a run without its outputs and transcripts."""

    format: int = wire.FORMAT
    run: RunInfo
    suite: SuiteInfo
    trials: tuple[Trial, ...]


def run_digest(run: Run) -> str:
    """The same for a run that was moved, and different for one that was resumed."""
    results = [(trial.case_id, trial.index, trial.status, trial.score) for trial in run.trials]
    return sha256(json_bytes([run.id, run.info.created_at, run.state, results]))[:32]


def path_from(history: Path, run: Run) -> str | None:
    try:
        return Path(os.path.relpath(run.path, history)).as_posix()
    except ValueError:  # another drive
        return None


def installed_of(run: Run) -> Mapping[str, str] | None:
    """The other skills' files where they are under test: with no single skill, or where judges ask which one fired."""
    is_tested = run.info.skill is None or any(case.skill_checks for case in record_of(run).cases.values())
    return (installed_files(run.path) or None) if is_tested else None


def write_version(writer: Transaction, prefix: str, run: Run, info: VersionInfo, baseline: Run | None) -> None:
    for name, source in _skill_of(run).items():
        writer.copy(f"{prefix}/{SKILL}/{name}", source)
    _copy_installed(writer, f"{prefix}/{INSTALLED}", run, info.installed or {})
    writer.write(f"{prefix}/{SCORES_FILE}", scores_bytes(run))
    if baseline is not None:
        writer.write(f"{prefix}/{BASELINE_FILE}", scores_bytes(baseline))
    writer.commit_bytes(f"{prefix}/{VERSION_FILE}", version_bytes(info))


def scores_bytes(run: Run) -> bytes:
    # A history is meant to be committed, and a traceback is full of local paths.
    trials = tuple(
        evolve(
            trial, traceback=None, scores={name: evolve(score, traceback=None) for name, score in trial.scores.items()}
        )
        for trial in run.trials
    )
    return json_bytes(wire.unstructure(VersionScores(run=run.info, suite=record_of(run).suite, trials=trials)))


def version_bytes(info: VersionInfo) -> bytes:
    return json_bytes(wire.unstructure(info), indent=2)


def read_info(folder: Path) -> VersionInfo | None:
    return wire.read(folder / VERSION_FILE, VersionInfo) if (folder / VERSION_FILE).is_file() else None


def kept_run(folder: Path, name: str = SCORES_FILE) -> Run:
    if not (folder / name).is_file():
        raise SkillEvalError(f"{display_path(folder / name)} is missing. Restore it from a copy.")
    scores = wire.read(folder / name, VersionScores)
    why = (
        f"The outputs of {folder.name} are gone: the folder of the run {scores.run.id} was deleted, moved or changed. "
        "Only the scores of this trial are kept. Put the folder back, or restore() the version and run it again."
    )
    locations = {case.id: Location(folder, case, scores.run.outputs, why) for case in scores.suite.cases}
    return Run(
        folder, scores.run, scores.suite, (with_location(trial, locations[trial.case_id]) for trial in scores.trials)
    )


def original_run(history: Path, info: VersionInfo) -> Run | None:
    """The run itself, with its outputs, while it is where it was and as it was."""
    with suppress(SkillEvalError, OSError):
        if info.run_path is not None:
            run = Run.load(os.path.normpath(history / info.run_path))
            return run if run_digest(run) == info.run_digest else None
    return None


def _copy_installed(writer: Transaction, prefix: str, run: Run, installed: Mapping[str, str]) -> None:
    for path, name in installed.items():
        source = run.path / "inputs" / name
        if not source.is_file() and f"inputs/{name}" not in manifest.read(run.path):
            continue  # It holds a secret, so the run keeps it in its private folder, and a history must not have it.
        if not source.is_file() or not name.startswith(writer.copy(f"{prefix}/{path}", source)):
            raise SkillEvalError(
                f"The run's copy of {path} is no longer the file that ran. run.verify() names the files to put back."
            )


def _skill_of(run: Run) -> dict[str, Path]:
    if not run.path.is_dir():
        raise SkillEvalError(f"{display_path(run.path)} is gone. If the run was moved, open it again with Run.load().")
    if run.info.skill is None:
        return {}
    files = dict(source_files(run.path / SKILL)) if (run.path / SKILL).is_dir() else {}
    if digest_of(files) != run.info.skill.digest:
        raise SkillEvalError(
            f"{display_path(run.path / SKILL)} is no longer the skill that ran. "
            "run.verify() names the files to put back."
        )
    return files
