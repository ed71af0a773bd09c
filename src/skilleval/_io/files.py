"""Reading, writing and walking files safely.

What runs for every trial uses descriptors and strings. A file object makes three more system calls, each of which
hands the interpreter to another thread, and together with Path objects that was a third of a trial's cost.
"""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from skilleval._core.paths import memory_folder_of

StrPath = str | os.PathLike[str]

CLUTTER = frozenset({".git", "__pycache__", ".DS_Store"})

_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_NO_TRICKS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_SMALL = 2**18


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_sha256(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_regular(path: StrPath, limit: int = -1) -> bytes:
    """Reads a file that an agent could have swapped for a link, a pipe or a device."""
    descriptor = os.open(path, _READ | _NO_TRICKS)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{path} is not a regular file")
        return _read(descriptor, status.st_size if limit < 0 else min(limit, status.st_size))
    finally:
        os.close(descriptor)


def _read(descriptor: int, size: int) -> bytes:
    data = os.read(descriptor, size)
    while len(data) < size and (more := os.read(descriptor, size - len(data))):
        data += more
    return data


def _write(path: StrPath, data: bytes | bytearray, *, sync: bool) -> None:
    descriptor = os.open(path, _WRITE, 0o666)
    try:
        left = memoryview(data)
        while left:
            left = left[os.write(descriptor, left) :]
        if sync:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(folder: StrPath) -> None:
    """Makes the names in a folder survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_synced(path: StrPath, data: bytes | bytearray) -> None:
    _write(path, data, sync=True)


def replace_file(path: StrPath, data: bytes | bytearray, sync: Callable[[str], None] = sync_folder) -> None:
    """Writes durably, so that a reader sees the old content or the new and never a part."""
    folder = os.path.dirname(path) or "."
    partial = os.path.join(folder, f".{os.urandom(6).hex()}.partial")
    try:
        write_synced(partial, data)
        os.replace(partial, path)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(partial)
        raise
    sync(folder)


def source_files(
    folder: Path, skip: Callable[[Path], bool] = lambda path: False, _above: frozenset[Path] = frozenset()
) -> Iterator[tuple[str, Path]]:
    """The regular files in one of the user's folders, by relative name. Their links are followed."""
    real = folder.resolve()
    if real in _above:
        return
    for path in sorted(folder.iterdir()):
        if path.name in CLUTTER or skip(path):
            continue
        if path.is_dir():
            for name, file in source_files(path, skip, _above | {real}):
                yield f"{path.name}/{name}", file
        elif path.is_file():
            yield path.name, path


def copy_file(source: StrPath, target: StrPath) -> None:
    """Copies a file so that the copy is writable and, if the source was, executable."""
    status = os.stat(source)
    try:
        _copy_content(source, target, status)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        _copy_content(source, target, status)
    # With the old time kept, even an edit within the same clock tick shows as a change.
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    if status.st_mode & stat.S_IXUSR:
        os.chmod(target, 0o755)


def _copy_content(source: StrPath, target: StrPath, status: os.stat_result) -> None:
    if status.st_size > _SMALL or not stat.S_ISREG(status.st_mode):
        shutil.copyfile(source, target)
        return
    descriptor = os.open(source, _READ)
    try:
        _write(target, _read(descriptor, status.st_size), sync=False)
    finally:
        os.close(descriptor)


def remove_tree(folder: Path) -> None:
    """Removes a folder, even if an agent made parts of it read-only."""
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        with suppress(OSError, RecursionError):
            folder.chmod(0o700)
            for parent, folders, files in os.walk(folder):
                # Only Windows refuses to remove a read-only file.
                for name in folders if os.name == "posix" else folders + files:
                    if not Path(parent, name).is_symlink():
                        Path(parent, name).chmod(0o700)
            shutil.rmtree(folder, ignore_errors=True)


def repository_root(start: Path) -> Path | None:
    if memory_folder_of(start):
        return None
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)


def display_path(path: Path) -> str:
    """A path as short as it can be for a message. A file that was given as content has only its own name."""
    with suppress(ValueError, OSError):
        return str(path.relative_to(memory_folder_of(path) or Path.cwd()))
    return str(path)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
