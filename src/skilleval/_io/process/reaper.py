"""Finds and kills the processes that we started, wherever they went.

A child can leave its process group and its parent, but it carries its environment along. So each process
is started with an owner mark in it, "<run>/<trial>/<process>/", and is found by any prefix of the mark.

macOS hides the environment of its own programs, such as /bin/sleep. There, a process is also found by its session,
and by having been seen among the descendants of a program.
"""

from __future__ import annotations

import os
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from psutil import Process

OWNER_VARIABLE = "SKILLEVAL_OWNER"

_MAX_SWEEPS = 20
_MAX_PIDS_TO_PROBE = 1000

# Session id -> owner mark, for the programs that are running. It only saves time: without it, cancelling many
# trials makes each of them read the environment of all the others' processes.
_session_owners: dict[int, str] = {}
# Owner mark -> the processes that were seen to be its own. A Process is never mistaken for a later one with its id.
_remembered: dict[str, set[Process]] = {}


def new_owner(parent: str | None = None) -> str:
    """A new owner mark, nested under `parent` if there is one."""
    return f"{parent or ''}{os.urandom(8).hex()}/"


@contextmanager
def owned_session(owner: str, leader: int) -> Iterator[None]:
    """Records that the session led by `leader` is `owner`'s, so that searches for other owners can skip it."""
    _session_owners[leader] = owner
    try:
        yield
    finally:
        _session_owners.pop(leader, None)


def marks_can_be_hidden() -> bool:
    return sys.platform not in ("linux", "win32")


def remember_family(owner: str, leader: int) -> None:
    """Notes the processes that `leader` has started, so that they are found once their parents have gone."""
    import psutil

    known = {process for process in _remembered.get(owner, ()) if process.is_running()}
    if family := _with_relatives(known, {leader}, psutil.pids()):
        _remembered[owner] = family


def kill_owned(owner: str, leader: int | None = None) -> None:
    """Kills every process marked with `owner`, their descendants, and the process group of `leader`."""
    import psutil

    marks = [mark for mark in list(_remembered) if mark.startswith(owner)]
    known = {process for mark in marks for process in _remembered.pop(mark, ())}
    # A process may fork between being found and being killed.
    for _ in range(_MAX_SWEEPS):
        pids = [pid for pid in _candidate_pids(leader) if _may_belong_to(owner, pid)]
        owned = _find_owned(owner, pids)
        if marks_can_be_hidden():
            owned |= {process for process in known if process.is_running()}
            owned = _with_relatives(owned, {leader} if leader else set(), pids)
        if not owned:
            break
        for process in owned:
            with suppress(psutil.Error):
                process.kill()
    if leader is not None and sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _find_owned(owner: str, pids: list[int]) -> set[Process]:
    """The processes among `pids` that are marked with `owner`, and all of their descendants."""
    import psutil

    processes, marked = [], set()
    for pid in pids:
        # On macOS, psutil 7.2 raises SystemError for some processes whose environment it may not read.
        with suppress(psutil.Error, OSError, SystemError):
            process = psutil.Process(pid)
            processes.append(process)
            if process.environ().get(OWNER_VARIABLE, "").startswith(owner):
                marked.add(process)
    return marked | _descendants(marked, processes) if marked else set()


def _with_relatives(processes: set[Process], sessions: set[int], pids: list[int]) -> set[Process]:
    """The living ones among `processes`, the members of their sessions and of `sessions`, and all descendants."""
    import psutil

    session_of = {}
    for pid in pids:
        with suppress(OSError):
            session_of[pid] = os.getsid(pid)
    sessions = sessions | {session_of[process.pid] for process in processes if process.pid in session_of}
    sessions -= {os.getsid(0)}
    found, living = set(processes), set()
    for pid, session in session_of.items():
        with suppress(psutil.Error):
            found.update([psutil.Process(pid)] if session in sessions else [])
    for process in found | _descendants(found, []):
        with suppress(psutil.Error):
            living.update([process] if process.status() != psutil.STATUS_ZOMBIE else [])
    return living


def _descendants(ancestors: set[Process], candidates: list[Process]) -> set[Process]:
    import psutil

    found: set[Process] = set()
    if sys.platform != "linux":
        for ancestor in ancestors:
            with suppress(psutil.Error):
                found.update(ancestor.children(recursive=True))
        return found
    # children() reads every process on the machine, which is slow when many trials are cancelled at once.
    children = defaultdict(list)
    for process in candidates:
        with suppress(psutil.Error):
            children[process.ppid()].append(process)
    parents = list(ancestors)
    while parents:
        next_generation = children.pop(parents.pop().pid, [])
        found.update(next_generation)
        parents += next_generation
    return found


def _candidate_pids(leader: int | None) -> list[int]:
    """The process ids that could belong to `leader` or its descendants. Reading every environment would be slow."""
    import psutil

    if leader is not None and sys.platform == "linux":
        # Linux assigns ids in order, so until they wrap only the later ones can be descendants.
        with suppress(OSError, ValueError):
            # psutil has no call for the latest id.
            latest = int(Path("/proc/loadavg").read_bytes().split()[-1])
            if leader <= latest < leader + _MAX_PIDS_TO_PROBE:
                return list(filter(_is_in_another_session, range(leader, latest + 1)))
            if leader <= latest:
                return [pid for pid in psutil.pids() if leader <= pid <= latest]
    return psutil.pids()


def _may_belong_to(owner: str, pid: int) -> bool:
    """False for a process in the session of a program that has another owner."""
    if sys.platform != "win32":
        with suppress(OSError):
            return _session_owners.get(os.getsid(pid), owner).startswith(owner)
    return True


def _is_in_another_session(pid: int) -> bool:
    """A cheap test that rules out most ids: those of processes that have ended, and of our own threads."""
    try:
        return os.getsid(pid) != os.getsid(0)
    except ProcessLookupError:
        return False
