"""The folder that an agent works in. Everything here blocks."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from attrs import define, field

from skilleval._collect.collector import Collector
from skilleval._collect.output import folder_to_prepare
from skilleval._collect.walk import Snapshot
from skilleval._io.files import copy_file, remove_tree
from skilleval._runner.job import Job


@define
class Workspace:
    """The folder of one job, and how it looked before the agent started."""

    path: Path
    ignored: tuple[str, ...]
    plugins: tuple[Path, ...]
    before: Snapshot = field(factory=dict)
    staged: Snapshot = field(factory=dict)
    """The inputs as they were put there, before any hook ran."""

    def mark(self, collector: Collector) -> None:
        """What changes from here on is the agent's work."""
        self.before = collector.snapshot(self.path, ignore=self.ignored)

    def remove(self) -> None:
        remove_tree(self.path.parent)


def prepare_workspace(job: Job, root: Path | None) -> Workspace:
    # A parent of its own: the backend keeps scratch files there, and `ls ..` shows no other trial.
    path = Path(tempfile.mkdtemp(dir=root), "workspace")
    try:
        return _fill(job, path)
    except BaseException:
        remove_tree(path.parent)
        raise


def _fill(job: Job, path: Path) -> Workspace:
    setup = job.setup
    path.mkdir()
    _place({**setup.project_files, **job.spec.files}, path)
    skill_folders = {
        name: staged
        for staged in filter(None, (*setup.other_skills, setup.skill))
        for name in (
            *(f"{backend.skills_dir}/{staged.skill.slug}" for backend in setup.backends),
            *staged.project_folders,
        )
    }
    for name, staged in skill_folders.items():
        _place(staged.files, path / name)
    plugins = {path.parent / "plugins" / name: files for name, files in setup.plugins.items()}
    for folder, files in plugins.items():
        folder.mkdir(parents=True)
        _place(files, folder)
    workspace = Workspace(path, tuple(skill_folders), tuple(plugins))
    # Before the empty folders are made, as there is nothing to see in those.
    workspace.mark(setup.collector)
    workspace.staged = workspace.before
    folders = {folder_to_prepare(output.path) for output in setup.collector.outputs if output.path}
    for name in folders | {*setup.folders} | {str(PurePosixPath(judged).parent) for judged in job.spec.judged_paths}:
        with suppress(FileExistsError):
            (path / name).mkdir(parents=True)
    return workspace


def _place(files: Mapping[str, Path | bytes], folder: Path) -> None:
    for name, source in files.items():
        target = folder / name
        if isinstance(source, bytes):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source)
        else:
            copy_file(source, target)
