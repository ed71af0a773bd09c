"""Looking through a folder that an agent has worked in."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from skilleval._io.files import read_regular, sha256

_LARGEST_HASHED = 256 * 2**10
_CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"})
_DEPENDENCIES = frozenset({".git", "node_modules", ".venv", ".tox", ".nox", "site-packages"})
_MARKS_OF_AN_ENVIRONMENT = frozenset({"pyvenv.cfg", "conda-meta"})


class FileState(NamedTuple):
    """The state of one file in a `Collector.snapshot`, which shows later whether the file changed.

    Attributes:
        size: Its size in bytes.
        modified_ns: When it was last changed, in nanoseconds since the epoch.
        digest: A hash of its content, or None if the file was not hashed.
    """

    size: int
    modified_ns: int
    digest: str | None


Snapshot: TypeAlias = Mapping[str, FileState]


def walk(folder: Path, enter: Callable[[str, Collection[str]], bool]) -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Everything that is not a folder, shallowest first. Links are listed and never followed.

    `enter` is asked about each folder, with the names in it. A folder that cannot be read is given with None.
    """
    waiting = deque([""])
    while waiting:
        path = waiting.popleft()
        try:
            with os.scandir(f"{folder}{os.sep}{path}") as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            if not path or enter(path, ()):
                yield path or ".", None
            continue
        if path and not enter(path, entries):
            continue
        for name in sorted(entries):
            inner = f"{path}/{name}" if path else name
            if entries[name].is_dir(follow_symlinks=False):
                waiting.append(inner)
            else:
                yield inner, entries[name]


def is_cache(path: str) -> bool:
    return path.rpartition("/")[2] in _CACHES


def is_work(path: str, names: Collection[str] = ()) -> bool:
    """False for a cache, and for installed dependencies. A virtual environment is known by the names in it."""
    is_dependency = path.rpartition("/")[2] in _DEPENDENCIES or not _MARKS_OF_AN_ENVIRONMENT.isdisjoint(names)
    return not is_dependency and not is_cache(path)


def state_of(entry: os.DirEntry[str]) -> FileState:
    status = entry.stat(follow_symlinks=False)
    digest = sha256(read_regular(entry.path)) if status.st_size <= _LARGEST_HASHED else None
    return FileState(status.st_size, status.st_mtime_ns, digest)


def has_changed(entry: os.DirEntry[str], before: FileState) -> bool:
    now = state_of(entry)
    return now != before if now.digest is None else now.digest != before.digest
