"""The earlier runs that attempts and prices are taken from. Everything here blocks."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol

from attrs import define, field, frozen

from skilleval._core.errors import SkillEvalError
from skilleval._core.wording import format_list
from skilleval._io.remote import RemoteFolder
from skilleval._record import manifest, wire
from skilleval._record.attempt_index import INDEX_FILE, AttemptIndex, read_index
from skilleval._record.inputs import private_path
from skilleval._record.run import Run
from skilleval._record.shared.download import StoredRun, run_names
from skilleval._record.trial import Trial


class RunSource(Protocol):
    """A place where runs are kept."""

    unreadable: list[str]
    """The runs whose index is damaged, once `indexes` has been read."""

    def indexes(self) -> Iterator[tuple[str, AttemptIndex]]:
        """The name and the index of each run. This reads nothing but each run's attempts.json."""

    def fetch(self, name: str) -> Path:
        """The run's folder on this machine. It is asked for only when an attempt is to be taken from the run."""


@define
class RunsInFolder:
    """The runs in a `runs_dir`."""

    folder: Path
    unreadable: list[str] = field(factory=list, init=False)

    def indexes(self) -> Iterator[tuple[str, AttemptIndex]]:
        for name in os.listdir(self.folder) if self.folder.is_dir() else ():  # noqa: PTH208
            try:
                if index := read_index(self.folder / name):
                    yield name, index
            except (SkillEvalError, OSError):
                self.unreadable.append(name)

    def fetch(self, name: str) -> Path:
        return self.folder / name


class RunsInFolderAndStore:
    """The runs in a `runs_dir`, and by their URLs those that only the store has."""

    def __init__(self, local: RunsInFolder, store: RemoteFolder, downloads: Path) -> None:
        self._local, self._store, self._downloads = local, store, downloads
        self._stored: dict[str, StoredRun] = {}
        self.unreadable = local.unreadable

    def indexes(self) -> Iterator[tuple[str, AttemptIndex]]:
        local = dict(self._local.indexes())
        yield from local.items()
        runs = [StoredRun(self._store, name) for name in run_names(self._store.children())]
        for run, content in zip(runs, self._store.map(lambda run: run.read(INDEX_FILE), runs), strict=True):
            try:
                index = None if content is None else wire.parse(content, AttemptIndex, INDEX_FILE)
            except SkillEvalError:
                self.unreadable.append(str(run))
                continue
            here = local.get(run.name.partition("~")[0])
            if index is not None and not (here and here.created_at == index.created_at):
                self._stored[str(run)] = run
                yield str(run), index

    def fetch(self, name: str) -> Path:
        if name not in self._stored:
            return self._local.fetch(name)
        folder = self._downloads / self._stored[name].name
        self._stored[name].download(folder)
        return folder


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

    @property
    def notes(self) -> list[str]:
        """On the runs that could not even be considered."""
        unreadable = self._source.unreadable
        return [f"Not reused from {format_list(unreadable)}: {INDEX_FILE} cannot be read."] if unreadable else []

    def checked(self, name: str) -> CheckedRun | None:
        """None if any file is not as it was written, so that removing the bad trials cannot leave just the good."""
        if name not in self._checked:
            try:
                self._checked[name] = _check(self._source.fetch(name), self.indexes[name])
            except (SkillEvalError, OSError) as error:
                self._checked[name], self.faults[name] = None, str(error)
        return self._checked[name]


@contextmanager
def earlier_runs(runs_dir: Path, store: RemoteFolder | None, without: Collection[str] = ()) -> Iterator[EarlierRuns]:
    """What is fetched from the store is removed at the end of the block, which is before any agent starts."""
    if store is None:
        yield EarlierRuns(RunsInFolder(runs_dir), without)
        return
    with tempfile.TemporaryDirectory(prefix="skilleval-runs-", ignore_cleanup_errors=True) as downloads:
        yield EarlierRuns(RunsInFolderAndStore(RunsInFolder(runs_dir), store, Path(downloads)), without)


def _check(folder: Path, index: AttemptIndex) -> CheckedRun:
    run, listed = Run.load(folder), manifest.read(folder)
    if run.info.state == "running":
        raise SkillEvalError("It is still running, or was killed. Resume it first.")
    if INDEX_FILE not in listed or any(".." in name.replace("\\", "/").split("/") for name in listed):
        raise SkillEvalError(f"Its {manifest.NAME} is missing or damaged.")
    manifest.check(folder, run.info, top_files=("run.json", "suite.json", INDEX_FILE, manifest.RULES_FILE))
    if read_index(folder) != index:
        raise SkillEvalError("It changed while it was being read.")
    if not all(private_path(folder, f"workspaces/{name}").is_file() for name in index.private):
        raise SkillEvalError("It was moved without the workspaces that it keeps in .broker.")
    files: dict[str, list[str]] = {}
    for name in listed:
        files.setdefault(name.partition("/")[2].partition("/")[0], []).append(name)
    return CheckedRun(run, {(trial.case_id, trial.index): trial for trial in run.trials}, files)
