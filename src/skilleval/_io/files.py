"""Reading, writing and walking files safely."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

CLUTTER = frozenset({".git", "__pycache__", ".DS_Store"})


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_sha256(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_regular(path: StrPath, limit: int = -1) -> bytes:
    """Reads a file that an agent could have swapped for a link, a pipe or a device."""
    flags = os.O_RDONLY
    for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"):
        flags |= getattr(os, name, 0)
    with os.fdopen(os.open(path, flags), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{path} is not a regular file")
        return file.read(status.st_size if limit < 0 else min(limit, status.st_size))


def sync_folder(folder: StrPath) -> None:
    """Makes the names in a folder survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_synced(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: Path, data: bytes) -> None:
    """Writes durably, so that a reader sees the old content or the new and never a part."""
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        write_synced(partial, data)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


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


def copy_file(source: Path, target: Path) -> None:
    """Copies a file so that the copy is writable and, if the source was, executable."""
    try:
        shutil.copyfile(source, target)
    except FileNotFoundError:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    status = source.stat()
    # With the old time kept, even an edit within the same clock tick shows as a change.
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    if status.st_mode & stat.S_IXUSR:
        target.chmod(0o755)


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
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)


def shown(path: Path) -> str:
    """A path as short as it can be for a message."""
    with suppress(ValueError, OSError):
        return str(path.relative_to(Path.cwd()))
    return str(path)


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
