"""Files that were given as content. They lie in a private temporary folder for as long as an object refers to them."""

from __future__ import annotations

import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from skilleval._core.paths import MEMORY_PREFIX, KeptPath, memory_folder_of
from skilleval._io.files import remove_tree, sha256
from skilleval._io.process.reaper import new_owner
from skilleval._io.scratch import watched_folder

_MOST_NAME_BYTES = 255
_MOST_PATH_BYTES = 700
"""macOS allows 1,024, and the folder of a workspace or a run comes first."""

_lock = threading.RLock()
_roots: weakref.WeakValueDictionary[int, _Root] = weakref.WeakValueDictionary()
"""By process id, since a fork must not write into a folder that its parent may remove."""
_by_content: weakref.WeakValueDictionary[object, _Folder] = weakref.WeakValueDictionary()
_by_path: weakref.WeakValueDictionary[Path, _Folder] = weakref.WeakValueDictionary()


class _Root:
    """The parent of all such folders of one process. On Linux it is removed even if the process is killed."""

    def __init__(self) -> None:
        self.path, watchdog = watched_folder(new_owner(), keep=False, prefix=MEMORY_PREFIX)
        weakref.finalize(self, _remove, os.getpid(), self.path, watchdog)


class _Folder:
    """One set of files on disk. It is pickled as its content."""

    def __init__(self, root: _Root, files: Mapping[str, bytes]) -> None:
        self.root, self.files = root, dict(files)
        self.path = Path(tempfile.mkdtemp(dir=root.path))
        weakref.finalize(self, _remove, os.getpid(), self.path)
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            if content.startswith(b"#!"):
                file.chmod(0o755)


class MemoryPath(KeptPath):
    """A path that keeps its folder on disk. A path that is made from it, as with `/`, does not."""

    _folder: _Folder | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        if self._folder is None:
            return Path, (str(self),)
        return write_files, (self._folder.files, self.relative_to(self._folder.path).as_posix())


def write_files(files: Mapping[str, bytes], name: str) -> Path:
    """Puts `files` on disk, and gives the path of the file or folder `name` among them.

    The same content gives the same path while it is in use, so objects that hold equal content are equal.
    """
    key = os.getpid(), frozenset((path, sha256(content)) for path, content in files.items())
    with _lock:
        folder = _by_content.get(key)
        if folder is None:
            root = _roots[os.getpid()] = _roots.get(os.getpid()) or _Root()
            folder = _by_content[key] = _Folder(root, files)
            _by_path[folder.path] = folder
    return kept(folder.path / name)


def kept(path: Path) -> Path:
    """The same path. If it is among files from memory, it keeps them on disk."""
    top = memory_folder_of(path)
    folder = _by_path.get(top) if top else None
    if folder is None:
        return path
    keeper = MemoryPath(path)
    keeper._folder = folder
    return keeper


def content_of(path: Path) -> dict[str, bytes]:
    """The files that were given for this file or folder, by their names from its parent on. Empty for any other."""
    top = memory_folder_of(path)
    folder = _by_path.get(top) if top else None
    if folder is None:
        return {}
    files = {folder.path / name: content for name, content in folder.files.items()}
    return {file.relative_to(path.parent).as_posix(): files[file] for file in files if file.is_relative_to(path)}


def name_faults(names: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each name that cannot be written beside the others, and why. `names` maps each to its relative path."""
    seen: dict[str, str] = {}
    for name, path in names.items():
        try:
            size, longest = len(path.encode()), max(len(part.encode()) for part in path.split("/"))
        except UnicodeEncodeError:
            yield name, "this name is not valid Unicode. Rename the file."
            continue
        if longest > _MOST_NAME_BYTES or size > _MOST_PATH_BYTES:
            yield name, f"too long. Use at most {_MOST_NAME_BYTES} bytes for a name, and {_MOST_PATH_BYTES} for a path."
        elif seen.setdefault(path.casefold(), name) != name:
            yield name, f'on some systems this is the same file as "{seen[path.casefold()]}". Rename one.'
    for path, name in seen.items():
        parts = path.split("/")
        for parent in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
            if parent in seen:
                yield name, f'"{seen[parent]}" is a file, so it cannot hold this one. Rename one.'


def _remove(owner: int, folder: Path, watchdog: subprocess.Popen[bytes] | None = None) -> None:
    if os.getpid() != owner:
        return
    remove_tree(folder)
    if watchdog is not None:
        with watchdog:
            watchdog.kill()
