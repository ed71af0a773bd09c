"""Keeping what the collector did not take from a workspace, and making that workspace again. It all blocks."""

from __future__ import annotations

import io
import os
import stat
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

from skilleval._collect.omissions import omissions
from skilleval._collect.walk import Snapshot, is_cache, is_work, walk
from skilleval._core.attempt import WorkspaceChanges
from skilleval._io.files import copy_file, read_regular, remove_tree

USUAL_ROOM = 10 * 2**20
"""Bytes to keep for each trial, when no judge is known to need the workspace."""

_SMALL_DEPENDENCY = 2**20


def find_changes(
    root: Path,
    *,
    inputs: Snapshot,
    known: Collection[str],
    from_image: Collection[str],
    ignored: Collection[str],
    room: int | None,
) -> tuple[WorkspaceChanges, bytes]:
    """How the workspace differs from its inputs, and a zip archive of the files that are kept nowhere else.

    Args:
        root: The workspace.
        inputs: The files that were put there.
        known: The files whose content is in the record already, as inputs or as outputs.
        from_image: Those of `known` that only a container's image has. They are kept as dependencies are.
        ignored: The folders of skills.
        room: How many bytes to keep, dependencies included. With None, USUAL_ROOM, and only small dependencies.
    """
    archive = _Archive(known, USUAL_ROOM if room is None else room)
    dependencies: list[str] = []
    passed_over: list[str] = []

    def enter(path: str, names: Collection[str]) -> bool:
        if path in ignored or is_cache(path):
            passed_over.append(path)
            return False
        if not is_work(path, names):
            dependencies.append(path)
            return False
        archive.empty_folders += [] if names else [path]
        return True

    for path, entry in walk(root, enter):
        if not is_cache(path):
            archive.add(root, path, entry)
    work_files = tuple(archive.files)
    # Without a skill or a cache that was committed, git would show the copy as changed.
    dependencies += _tracked(root, passed_over) if ".git" in dependencies else []
    most = _SMALL_DEPENDENCY if room is None else room
    left_out = [path for path in dependencies if not archive.add_whole(root, path, most)]
    image_files = sorted(archive.times.keys() & from_image)
    has_image_files = archive.add_all(root, image_files, most)
    times = {path: time for path, time in archive.times.items() if path not in archive.files}
    changes = WorkspaceChanges(
        archived=work_files,
        has_archive=bool(archive.files),
        deleted=tuple(path for path in inputs if path not in archive.seen and not os.path.lexists(root / path)),
        executable=tuple(archive.executable),
        times={path: time for path, time in times.items() if path not in inputs or inputs[path].modified_ns != time},
        links=archive.links,
        empty_folders=tuple(archive.empty_folders),
        omitted=omissions(archive.omitted, archive.unread_folders),
        left_out=tuple(left_out),
        from_image=tuple(dict.fromkeys(path.partition("/")[0] for path in image_files)),
        lacks_image_files=not has_image_files,
    )
    return changes, archive.as_zip()


def _tracked(root: Path, folders: Collection[str]) -> list[str]:
    """Read from git's index, and not by running git, since the agent's repository can tell git to run programs."""
    try:
        index = read_regular(root / ".git" / "index")
    except OSError:
        return []
    return [folder for folder in folders if os.fsencode(f"{folder}/") in index]


class _Archive:
    """The files that are being gathered from one workspace."""

    def __init__(self, known: Collection[str], room: int) -> None:
        self._known, self._room, self._limit = known, room, room
        self.seen: set[str] = set()
        self.files: dict[str, bytes] = {}
        self.times: dict[str, int] = {}
        self.links: dict[str, str] = {}
        self.executable: list[str] = []
        self.empty_folders: list[str] = []
        self.omitted: dict[str, list[str]] = {}
        self.unread_folders: list[str] = []

    def add(self, root: Path, path: str, entry: os.DirEntry[str] | None) -> None:
        self.seen.add(path)
        try:
            if entry is None:
                self.unread_folders.append(path)
                raise OSError
            status = entry.stat(follow_symlinks=False)
            if stat.S_ISLNK(status.st_mode):
                self.links[path] = _link_target(root, path)
            elif stat.S_ISREG(status.st_mode):
                self.times[path] = status.st_mtime_ns
                self.executable += [path] if status.st_mode & stat.S_IXUSR else []
                if path not in self._known:
                    self._add_content(path, entry, status.st_size)
        except (OSError, UnicodeEncodeError):
            self.omitted.setdefault("they cannot be read", []).append(path)

    def add_whole(self, root: Path, folder: str, most: int) -> bool:
        """Adds a folder of dependencies, if all of it fits. Half of one would only mislead."""
        room = min(most, self._room)
        part = _Archive(self._known, room)

        def enter(path: str, names: Collection[str]) -> bool:
            part.empty_folders += [] if names else [f"{folder}/{path}"]
            return not is_cache(path)

        for path, entry in walk(root / folder, enter):
            part.add(root, f"{folder}/{path}", entry)
            if part.omitted:
                return False
        self._room -= room - part._room
        self.times |= part.times
        self.files |= part.files
        self.links |= part.links
        self.executable += part.executable
        self.empty_folders += part.empty_folders
        return True

    def add_all(self, root: Path, paths: Collection[str], most: int) -> bool:
        """Adds the content of files that have been seen, if all of it fits."""
        try:
            size = sum((root / path).lstat().st_size for path in paths)
            if size > min(most, self._room):
                return False
            # A zip archive holds only names that are UTF-8.
            self.files |= {path.encode().decode(): read_regular(root / path) for path in paths}
        except (OSError, UnicodeEncodeError):
            return False
        self._room -= size
        return True

    def as_zip(self) -> bytes:
        if not self.files:
            return b""
        # Not compressed, so that the record can search it for secrets.
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for path in list(self.files):
                entry = zipfile.ZipInfo(path)
                # The entry's own date is only good to two seconds, and make needs better.
                entry.comment = str(self.times[path]).encode()
                archive.writestr(entry, self.files.pop(path))
        return stream.getvalue()

    def _add_content(self, path: str, entry: os.DirEntry[str], size: int) -> None:
        if size > self._room:
            self.omitted.setdefault(f"the workspace's other files are over {self._limit:,} bytes", []).append(path)
            return
        path.encode()  # a zip archive holds only names that are UTF-8
        self.files[path] = read_regular(entry.path)
        self._room -= size


def _link_target(root: Path, path: str) -> str:
    """A link to another part of the workspace becomes relative, so that it works in a copy."""
    target = (root / path).readlink()
    return os.path.relpath(target, (root / path).parent) if target.is_relative_to(root) else str(target)


def rebuild(folder: Path, files: Mapping[str, Path | bytes], changes: WorkspaceChanges, archive: Path | None) -> None:
    """Fills an empty folder from the stored inputs and outputs in `files`, and the other changes."""
    gone = {*changes.deleted, *changes.links}
    lay_over(folder, {path: source for path, source in files.items() if path not in gone}, keep_times=True)
    times = dict(changes.times)
    if archive is not None:
        with zipfile.ZipFile(archive) as opened:
            for entry in opened.infolist():
                lay_over(folder, {entry.filename: opened.read(entry)})
                times[entry.filename] = int(entry.comment)
    for path, time in times.items():
        if (folder / path).is_file():
            os.utime(folder / path, ns=(time, time))
    for path in changes.empty_folders:
        _clear_way(folder, path).mkdir(exist_ok=True)
    for path in changes.executable:
        if (folder / path).is_file():
            (folder / path).chmod(0o755)
    for path, target in changes.links.items():
        _clear_way(folder, path).symlink_to(target)


def lay_over(folder: Path, files: Mapping[str, Path | bytes], *, keep_times: bool = False) -> None:
    """Writes files into a folder, in place of whatever has their names. It never writes through a link."""
    for path, source in files.items():
        target = _clear_way(folder, path)
        if isinstance(source, bytes):
            target.write_bytes(source)
        else:
            copy_file(source, target)
            if not keep_times:
                os.utime(target)


def _clear_way(folder: Path, path: str) -> Path:
    """Makes the real folders that lead to `path`, and removes what stands at it."""
    *parents, name = path.split("/")
    if ".." in parents or not all(parents) or name == "..":
        raise OSError(f"{path} is not inside the workspace")
    for part in parents:
        folder /= part
        if folder.is_symlink() or folder.is_file():
            folder.unlink()
        folder.mkdir(exist_ok=True)
    target = folder / name
    if target.is_symlink() or target.is_file():
        target.unlink()
    elif target.exists():
        remove_tree(target)
    return target
