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
_FEW_IDS = 1000
_CHUNK = 2**16


def new_owner(parent: str | None = None) -> str:
    return f"{parent or ''}{os.urandom(8).hex()}/"


def kill_owned(owner: str, leader: int | None = None) -> None:
    """Kills every process marked with `owner`, their descendants, and the group that `leader` led."""
    import psutil

    # A process may fork between being found and being killed.
    for _ in range(_MOST_SWEEPS):
        candidates = _candidates(leader)
        found = _with_descendants({pid for pid in candidates if _is_marked(pid, owner)}, candidates)
        for pid in found:
            with suppress(psutil.Error):
                psutil.Process(pid).kill()
        if not found:
            break
    if leader is not None and sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _is_marked(pid: int, owner: str) -> bool:
    import psutil

    with suppress(psutil.Error, OSError):
        if sys.platform == "linux":
            return f"\0{OWNER_VARIABLE}={owner}".encode() in b"\0" + _about(pid, "environ")
        return psutil.Process(pid).environ().get(OWNER_VARIABLE, "").startswith(owner)
    return False


def _with_descendants(found: set[int], candidates: list[int]) -> set[int]:
    import psutil

    if sys.platform != "linux":
        for pid in list(found):
            with suppress(psutil.Error):
                found |= {each.pid for each in psutil.Process(pid).children(recursive=True)}
        return found
    parents = {}
    for pid in candidates if found else ():
        with suppress(OSError, IndexError):
            parents[pid] = int(_about(pid, "stat").rpartition(b")")[2].split()[1])
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return found


def _about(pid: int | str, name: str) -> bytes:
    # On a cancel every trial looks at every other's processes, and psutil is too slow for that.
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        data = b""
        # These files give all that fits, so a short read is the last.
        while len(part := os.read(descriptor, _CHUNK)) == _CHUNK:
            data += part
        return data + part
    finally:
        os.close(descriptor)


def _candidates(leader: int | None) -> list[int]:
    import psutil

    if leader is not None and sys.platform == "linux":
        # Linux hands out ids in order, so until they wrap only the later ones can be descendants.
        with suppress(OSError, ValueError):
            latest = int(_about("", "loadavg").split()[-1])
            if leader <= latest < leader + _FEW_IDS:
                return list(filter(_is_in_another_session, range(leader, latest + 1)))
            if leader <= latest:
                return [pid for pid in psutil.pids() if leader <= pid <= latest]
    return psutil.pids()


def _is_in_another_session(pid: int) -> bool:
    """Far cheaper than a look in /proc, and it rules out most ids: those that are gone, and our own threads."""
    try:
        return os.getsid(pid) != os.getsid(0)
    except ProcessLookupError:
        return False
