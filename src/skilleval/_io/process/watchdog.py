"""Clears up after a host that was killed. A script, which must start fast and so imports nothing of ours.

Arguments: the host's process id, the mark of its processes as NAME=prefix, and perhaps a folder to remove.
"""

import os
import select
import shutil
import signal
import sys
from contextlib import suppress


def _marked(mark: bytes) -> set[int]:
    """The processes with the mark in their environment, with their descendants and their sessions."""
    found, relatives = set(), {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
            state, parent, _, session = stat.read().rpartition(b")")[2].split()[:4]
            if state != b"Z":
                relatives[pid] = {int(parent), int(session)}
                with open(f"/proc/{pid}/environ", "rb") as environment:  # noqa: PTH123
                    if b"\0" + mark in b"\0" + environment.read():
                        found.add(pid)
    while more := {pid for pid, near in relatives.items() if pid not in found and near & found}:
        found |= more
    return found


def main(host: str, mark: str, folder: str = "") -> None:
    # A fork of the host may keep the pipe open, so its death is also seen by getting a new parent.
    while os.getppid() == int(host) and not select.select([0], [], [], 0.5)[0]:
        pass
    for _ in range(50):
        if not (found := _marked(mark.encode())):
            break
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
    if folder:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
