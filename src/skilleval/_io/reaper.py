"""Finds and kills the processes that we started, wherever they went.

A child can leave its process group and its parent, but it carries its environment along. So each process
is started with an owner mark in it, "<run>/<trial>/<process>/", and is found by any prefix of the mark.
"""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

OWNER_VARIABLE = "SKILLEVAL_OWNER"

_MOST_SWEEPS = 20


def new_owner(parent: str | None = None) -> str:
    return f"{parent or ''}{os.urandom(8).hex()}/"


def kill_owned(owner: str, leader: int | None = None) -> None:
    """Kills every process marked with `owner`, their descendants, and the group that `leader` led."""
    import psutil

    # A process may fork between being found and being killed.
    for _ in range(_MOST_SWEEPS):
        found = []
        for pid in _candidates(leader):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.environ().get(OWNER_VARIABLE, "").startswith(owner):
                    found += [process, *process.children(recursive=True)]
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        if not found:
            break
    if leader is not None and sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _candidates(leader: int | None) -> list[int]:
    import psutil

    pids = psutil.pids()
    if leader is not None and sys.platform == "linux":
        # Linux hands out ids in order, so until they wrap only the later ones can be descendants.
        with suppress(OSError, ValueError), open("/proc/loadavg", "rb") as load:  # noqa: PTH123
            latest = int(load.read().split()[-1])
            if latest >= leader:
                return [pid for pid in pids if leader <= pid <= latest]
    return pids
