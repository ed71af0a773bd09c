"""versions/<version>/: all that is kept of a run, so that its own folder can go."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from attrs import evolve, frozen

from skilleval._core.errors import SkillEvalError
from skilleval._io.files import display_path, sha256, source_files
from skilleval._io.json_data import json_bytes
from skilleval._parsing.skill import digest_of
from skilleval._record import wire
from skilleval._record.folder import Transaction
from skilleval._record.info import AgentInfo, RunInfo, SuiteInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Location, Trial, with_location

VERSION_FILE = "version.json"
SCORES_FILE = "scores.json"
SKILL = "skill"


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


@frozen(kw_only=True)
class VersionScores:
    """scores.json: the run without its outputs and transcripts."""

    format: int = wire.FORMAT
    run: RunInfo
    suite: SuiteInfo
    trials: tuple[Trial, ...]


def run_digest(run: Run) -> str:
    """The same for a run that was moved, and different for one that was resumed."""
    results = [(each.case_id, each.index, each.status, each.score) for each in run.trials]
    return sha256(json_bytes([run.id, run.info.created_at, run.state, results]))[:32]


def path_from(history: Path, run: Run) -> str | None:
    try:
        return Path(os.path.relpath(run.path, history)).as_posix()
    except ValueError:  # another drive
        return None


def write_version(writer: Transaction, prefix: str, run: Run, info: VersionInfo) -> None:
    for name, source in _skill_of(run).items():
        writer.copy(f"{prefix}/{SKILL}/{name}", source)
    # A history is meant to be committed, and a traceback is full of local paths.
    trials = tuple(
        evolve(trial, scores={name: evolve(score, traceback=None) for name, score in trial.scores.items()})
        for trial in run.trials
    )
    scores = VersionScores(run=run.info, suite=record_of(run).suite, trials=trials)
    writer.write(f"{prefix}/{SCORES_FILE}", json_bytes(wire.unstructure(scores)))
    writer.commit_bytes(f"{prefix}/{VERSION_FILE}", version_bytes(info))


def version_bytes(info: VersionInfo) -> bytes:
    return json_bytes(wire.unstructure(info), indent=2)


def read_info(folder: Path) -> VersionInfo | None:
    return wire.read(folder / VERSION_FILE, VersionInfo) if (folder / VERSION_FILE).is_file() else None


def kept_run(folder: Path) -> Run:
    if not (folder / SCORES_FILE).is_file():
        raise SkillEvalError(f"{display_path(folder / SCORES_FILE)} is missing. Restore it from a copy.")
    scores = wire.read(folder / SCORES_FILE, VersionScores)
    locations = {case.id: Location(folder, case, scores.run.outputs) for case in scores.suite.cases}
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
