"""Opening files for an agent, only ever inside its workspace. Everything here blocks."""

from __future__ import annotations

import errno
import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Literal


def inside(workspace: Path, name: str) -> Path:
    """Where a path really leads, relative to the workspace. Raises OSError if that is outside it."""
    root = Path(os.path.realpath(workspace))
    try:
        real = Path(os.path.realpath(root / name))
    except ValueError:
        raise OSError(errno.EINVAL, "Not a valid path") from None
    if not real.is_relative_to(root):
        raise PermissionError(errno.EACCES, "Outside the workspace")
    return real.relative_to(root)


def open_inside(workspace: Path, name: str, mode: Literal["rb", "wb"]) -> IO[bytes]:
    """Opens a regular file. For writing, it makes the folders too."""
    flags = os.O_RDONLY if mode == "rb" else os.O_WRONLY | os.O_CREAT
    for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"):
        flags |= getattr(os, flag, 0)
    descriptor = _open(workspace, inside(workspace, name), flags)
    kind = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(kind):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Is a directory" if stat.S_ISDIR(kind) else "Not a regular file")
    if mode == "wb":
        os.ftruncate(descriptor, 0)
    return os.fdopen(descriptor, mode)


def _open(workspace: Path, path: Path, flags: int) -> int:
    if os.open not in os.supports_dir_fd:
        if flags & os.O_CREAT:
            (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        return os.open(workspace / path, flags, 0o666)
    # One folder at a time, so that a link made since the path was checked is not followed.
    with ExitStack() as opened:
        folder = os.open(workspace, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        opened.callback(os.close, folder)
        for part in path.parts[:-1]:
            if flags & os.O_CREAT:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            folder = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            opened.callback(os.close, folder)
        return os.open(path.name or ".", flags, 0o666, dir_fd=folder)
