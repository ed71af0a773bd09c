"""The earlier runs that attempts and prices are taken from. Everything here blocks."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from attrs import frozen

from skilleval._core.errors import SkillEvalError
from skilleval._record import manifest
from skilleval._record.attempt_index import INDEX_FILE, AttemptIndex, read_index
from skilleval._record.inputs import private_path
from skilleval._record.run import Run
from skilleval._record.trial import Trial


class RunSource(Protocol):
    """A place where runs are kept."""

    def indexes(self) -> Iterator[tuple[str, AttemptIndex]]:
        """The name and the index of each run. This reads nothing but each run's attempts.json."""

    def fetch(self, name: str) -> Path:
        """The run's folder on this machine. It is asked for only when an attempt is to be taken from the run."""


@frozen
class RunsInFolder:
    """The runs in a `runs_dir`."""

    folder: Path

    def indexes(self) -> Iterator[tuple[str, AttemptIndex]]:
        for name in os.listdir(self.folder) if self.folder.is_dir() else ():  # noqa: PTH208
            with suppress(SkillEvalError, OSError):
                if index := read_index(self.folder / name):
                    yield name, index

    def fetch(self, name: str) -> Path:
        return self.folder / name


@frozen(eq=False)
class CheckedRun:
    """An earlier run whose files are as it wrote them."""

    run: Run
    trials: Mapping[tuple[str, int], Trial]
    files: Mapping[str, list[str]]
    """The second part of a file's name, such as a trial's key -> the names of those files."""


class EarlierRuns:
    """What a source holds, read once for one call. `without` names the runs that the call itself is writing."""

    def __init__(self, source: RunSource, without: Collection[str] = ()) -> None:
        self._source, self._without = source, without
        self._checked: dict[str, CheckedRun | None] = {}
        self.faults: dict[str, str] = {}
        """For each run that `checked` passed over, the reason."""

    @cached_property
    def indexes(self) -> dict[str, AttemptIndex]:
        """By the run's name, the newest first."""
        found = [(name, index) for name, index in self._source.indexes() if name not in self._without]
        return dict(sorted(found, key=lambda pair: (pair[1].created_at, pair[0]), reverse=True))

    def checked(self, name: str) -> CheckedRun | None:
        """None if any file is not as it was written, so that removing the bad trials cannot leave just the good."""
        if name not in self._checked:
            try:
                self._checked[name] = _check(self._source.fetch(name), self.indexes[name])
            except (SkillEvalError, OSError) as error:
                self._checked[name], self.faults[name] = None, str(error)
        return self._checked[name]


def _check(folder: Path, index: AttemptIndex) -> CheckedRun:
    run, listed = Run.load(folder), manifest.read(folder)
    if run.info.state == "running":
        raise SkillEvalError("It is still running, or was killed. Resume it first.")
    if INDEX_FILE not in listed or any(".." in name.replace("\\", "/").split("/") for name in listed):
        raise SkillEvalError(f"Its {manifest.NAME} is missing or damaged.")
    manifest.check(folder, run.info, top_files=("run.json", "suite.json", INDEX_FILE, manifest.RULES_FILE))
    if not all(private_path(folder, f"workspaces/{name}").is_file() for name in index.private):
        raise SkillEvalError("It was moved without the workspaces that it keeps in .broker.")
    files: dict[str, list[str]] = {}
    for name in listed:
        files.setdefault(name.partition("/")[2].partition("/")[0], []).append(name)
    return CheckedRun(run, {(trial.case_id, trial.index): trial for trial in run.trials}, files)
