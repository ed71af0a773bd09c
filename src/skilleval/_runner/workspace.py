"""The folder that an agent works in. Everything here blocks, and belongs on a thread."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path, PurePosixPath

from attrs import evolve, frozen

from skilleval._collect.output import folder_to_prepare
from skilleval._collect.walk import Snapshot
from skilleval._io.files import copy_file, remove_tree
from skilleval._runner.job import Job
from skilleval._suite.skill import Skill


@frozen
class Workspace:
    path: Path
    skill: Skill | None
    before: Snapshot
    ignored: tuple[str, ...]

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
    path.mkdir()
    for name, source in {**job.project_files, **job.files}.items():
        _place(source, path / name)
    skill = None
    ignored: tuple[str, ...] = ()
    if job.skill is not None:
        home = f"{job.backend.skills_dir}/{job.skill.skill.slug}"
        ignored = tuple(dict.fromkeys((home, *job.skill.homes)))
        for folder in ignored:
            for name, source in job.skill.files.items():
                copy_file(source, path / folder / name)
        skill = evolve(job.skill.skill, path=path / home)
    folders = {folder_to_prepare(output.path) for output in job.collector.outputs if output.path}
    for folder in folders | {*job.folders} | {str(PurePosixPath(each).parent) for each in job.judged_paths}:
        if not os.path.lexists(path / folder):
            (path / folder).mkdir(parents=True)
    return Workspace(path, skill, job.collector.snapshot(path, ignore=ignored), ignored)


def _place(source: Path | bytes, target: Path) -> None:
    if isinstance(source, bytes):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source)
    else:
        copy_file(source, target)
