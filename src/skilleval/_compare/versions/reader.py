"""Reading the versions in a history's folder."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from skilleval._compare.versions import stored
from skilleval._compare.versions.imported import graded_folders, imported_run
from skilleval._compare.versions.measurements import Measurement, is_same_version
from skilleval._compare.versions.skills import Files
from skilleval._compare.versions.stored import BaselineInfo, VersionInfo
from skilleval._compare.versions.timeline import Timeline
from skilleval._compare.versions.writing import VERSIONS
from skilleval._core.errors import SkillEvalError
from skilleval._core.paths import safe_name
from skilleval._io.files import display_path, source_files
from skilleval._record.run import Run


class Reader:
    """The versions of one timeline. It reads each run once, so it is made for one call and then dropped."""

    def __init__(self, path: Path, timeline: Timeline) -> None:
        self.path, self.timeline = path, timeline
        self._runs: dict[BaselineInfo, Run | None] = {}

    @property
    def skill_name(self) -> str:
        return self.timeline.skill_name or self.path.name.removesuffix("-workspace")

    @cached_property
    def graded_folders(self) -> dict[str, Path]:
        return graded_folders(self.path)

    def folder(self, version: str) -> Path:
        return self.path / VERSIONS / version

    def info(self, version: str) -> VersionInfo | None:
        """None for a version that skilleval did not add."""
        return stored.read_info(self.folder(version)) if safe_name(version) == version else None

    def scores(self, version: str) -> Run | None:
        """A version's run, without outputs. None where history.json has only its rate."""
        return self._run(BaselineInfo(version))

    def baseline(self, version: str) -> Measurement | None:
        """The trials that a version was tested against. For one that does not say, those of its parent."""
        info, parent = self.info(version), self.timeline.entries[version].parent
        source = (info and info.baseline) or (BaselineInfo(parent) if parent else None)
        run = self._run(source) if source and source.version in self.timeline.entries else None
        return Measurement(source, run) if source and run else None

    def measurements(self, version: str) -> list[Measurement]:
        """Every stored run of this version's skill, oldest first. Its own is among them."""
        own, info = self.scores(version), self.info(version)
        if own is None or info is None:
            return [Measurement(BaselineInfo(version), own)] if own else []
        runs = ((source, self._run(source)) for source in self._sources(info.skill_digest))
        return [Measurement(source, run) for source, run in runs if run and is_same_version(own, run)]

    def skill(self, version: str) -> Files:
        """The files of the skill under test. Empty for a version that ran without one."""
        return {} if self._added(version).skill_digest is None else self._files(version, stored.SKILL)

    def installed(self, version: str) -> Files:
        """The files of the other skills that were under test, without those that hold a secret."""
        is_kept = self._added(version).installed and (self.folder(version) / stored.INSTALLED).is_dir()
        return self._files(version, stored.INSTALLED) if is_kept else {}

    def _added(self, version: str) -> VersionInfo:
        info = self.info(version)
        if info is None:
            raise SkillEvalError(f"There is no copy of {version}'s skill, since skilleval did not add that version.")
        return info

    def _files(self, version: str, name: str) -> Files:
        folder = self.folder(version) / name
        if not folder.is_dir():
            raise SkillEvalError(f"{display_path(folder)} is missing. Restore it from a copy.")
        return dict(source_files(folder))

    def _sources(self, skill_digest: str | None) -> Iterator[BaselineInfo]:
        """The runs that may have this skill, found without reading their scores."""
        for version, entry in self.timeline.entries.items():
            info = self.info(version)
            if info and info.baseline == BaselineInfo(version, is_fresh=True):
                parent = self.info(entry.parent) if entry.parent else None
                if parent and parent.skill_digest == skill_digest:
                    yield BaselineInfo(version, is_fresh=True)
            if info and info.skill_digest == skill_digest:
                yield BaselineInfo(version)

    def _run(self, source: BaselineInfo) -> Run | None:
        if source not in self._runs:
            if self.info(source.version) is not None:
                name = stored.BASELINE_FILE if source.is_fresh else stored.SCORES_FILE
                self._runs[source] = stored.kept_run(self.folder(source.version), name)
            else:
                folder = self.graded_folders.get(source.version)
                self._runs[source] = None if folder is None else imported_run(folder, self.skill_name)
        return self._runs[source]
