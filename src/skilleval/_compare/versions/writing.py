"""Changing a history one process at a time, so that a kill at any moment loses nothing that was added."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skilleval._compare.versions.evals import write_evals
from skilleval._compare.versions.stored import VersionInfo, write_version
from skilleval._compare.versions.timeline import Timeline, read_timeline
from skilleval._core.errors import SkillEvalError
from skilleval._core.paths import safe_name
from skilleval._io.files import display_path, remove_tree, replace_file, sync_folder
from skilleval._record.folder import RunFolder
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run

VERSIONS = "versions"
RUNS = "runs"

_PRIVATE = ".writing"
_CLAIM = "claim"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    private = folder / _PRIVATE
    try:
        private.mkdir(parents=True, exist_ok=True)
        with FileLock(private / "lock"):
            if not (private / ".gitignore").exists():
                replace_file(private / ".gitignore", b"*\n")
            _clear_draft(folder)
            try:
                yield
            finally:
                _clear_draft(folder)
    except OSError as error:
        raise SkillEvalError(f"Cannot write the history in {display_path(folder)}: {error}") from None


def commit(folder: Path, timeline: Timeline, version: str, run: Run, info: VersionInfo, baseline: Run | None) -> None:
    """Builds the version out of sight and moves it in. It counts once history.json lists it."""
    draft = RunFolder(folder / _PRIVATE / "draft", Redactor())
    (draft.path / RUNS).mkdir(parents=True)
    writer = draft.transaction()
    write_version(writer, VERSIONS, run, info, baseline)
    write_evals(writer, RUNS, run)
    writer.commit_bytes(_CLAIM, version.encode())
    # In this order, so that a reader never takes our runs/<version> for one of skill-creator's.
    for top in (VERSIONS, RUNS):
        (folder / top).mkdir(exist_ok=True)
        (draft.path / top).rename(folder / top / version)
        sync_folder(folder / top)
    timeline.save(folder)


def _clear_draft(folder: Path) -> None:
    """Takes back what a writer had moved in, unless it got as far as history.json."""
    draft = folder / _PRIVATE / "draft"
    if (draft / _CLAIM).is_file():
        version = (draft / _CLAIM).read_text("utf-8")
        timeline = read_timeline(folder) or Timeline()
        if version == safe_name(version) and version not in timeline.entries:
            for top in (RUNS, VERSIONS):
                if not (draft / top).exists():
                    remove_tree(folder / top / version)
        (draft / _CLAIM).unlink()
    remove_tree(draft)
