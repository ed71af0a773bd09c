"""Looking through a folder that an agent has had its way with."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from skilleval._io.files import read_regular, sha256

_LARGEST_HASHED = 256 * 2**10


class FileState(NamedTuple):
    """Enough about a file to tell later whether it changed."""

    size: int
    modified_ns: int
    digest: str | None


Snapshot: TypeAlias = Mapping[str, FileState]


def walk(folder: Path, enter: Callable[[str], bool]) -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Everything that is not a folder, shallowest first. Links are listed and never followed.

    A folder that cannot be read is given with None.
    """
    waiting = deque([""])
    while waiting:
        prefix = waiting.popleft()
        try:
            with os.scandir(f"{folder}{os.sep}{prefix}") as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield prefix.rstrip("/") or ".", None
            continue
        for entry in entries:
            path = prefix + entry.name
            if not entry.is_dir(follow_symlinks=False):
                yield path, entry
            elif enter(path):
                waiting.append(path + "/")


def mark(entry: os.DirEntry[str]) -> FileState:
    status = entry.stat(follow_symlinks=False)
    digest = sha256(read_regular(entry.path)) if status.st_size <= _LARGEST_HASHED else None
    return FileState(status.st_size, status.st_mtime_ns, digest)


def has_changed(entry: os.DirEntry[str], before: FileState) -> bool:
    now = mark(entry)
    return now != before if now.digest is None else now.digest != before.digest
