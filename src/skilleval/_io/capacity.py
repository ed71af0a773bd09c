"""What the machine can run out of: file descriptors and disk space."""

from __future__ import annotations

import errno
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_FULL_BYTES = 8 * 2**10
_NEARLY_FULL_BYTES = 256 * 2**20
_NO_SPACE = re.compile(r"no space left on device|\bENOSPC\b", re.IGNORECASE)


def is_out_of_descriptors(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


def free_descriptors() -> int | None:
    """How many more files this process may open. None where there is no limit, or it cannot be told."""
    if sys.platform != "win32":
        with suppress(OSError, ImportError):
            import resource

            limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            if limit != resource.RLIM_INFINITY:
                return limit - len(list(Path("/dev/fd").iterdir()))
    return None


def has_filled_up(folder: Path, errors: Iterable[str]) -> bool:
    """Whether the folder's disk is full, or is nearly full and one of these error messages says that it was."""
    if sys.platform != "win32" and hasattr(os, "geteuid"):
        with suppress(OSError):
            disk = os.statvfs(folder)
            free = (disk.f_bfree if os.geteuid() == 0 else disk.f_bavail) * disk.f_frsize
            if disk.f_files and not disk.f_ffree:
                return True
            # A message alone is no proof: the agent's task may be about a full disk.
            if disk.f_blocks and free < _NEARLY_FULL_BYTES:
                return free < _FULL_BYTES or any(map(_NO_SPACE.search, errors))
    return False
