"""Starting a program with three pipes.

On Linux the loop waits on the descriptors themselves. asyncio's way takes a thread and three transports for each
process, which costs more than a small program does. Elsewhere anyio does the work.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import anyio

if TYPE_CHECKING:
    from anyio.abc import Process

Child: TypeAlias = "Process | _LinuxChild"

_CHUNK = 2**16


async def start(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Child:
    if _has_pidfd():
        return _LinuxChild(argv, cwd, env)
    # A cancel in the middle of starting would lose the process.
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(argv, cwd=cwd, env=env, start_new_session=os.name == "posix")
    return process  # noqa: RET504


def _has_pidfd() -> bool:
    """Old kernels and some containers have none."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            os.close(os.pidfd_open(os.getpid()))
            return True
    return False


class _Pipe:
    def __init__(self, file: IO[bytes] | None) -> None:
        assert file is not None
        self._file = file
        os.set_blocking(file.fileno(), False)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while True:
            await anyio.wait_readable(self._file.fileno())
            with suppress(BlockingIOError):
                if not (chunk := os.read(self._file.fileno(), _CHUNK)):
                    return
                yield chunk

    async def send(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            if self._file.closed:
                raise anyio.ClosedResourceError
            try:
                left = left[os.write(self._file.fileno(), left) :]
            except BlockingIOError:
                await anyio.wait_writable(self._file.fileno())

    async def aclose(self) -> None:
        self._file.close()


class _LinuxChild:
    """The part of anyio's Process that we use."""

    def __init__(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, start_new_session=True
        )
        self.pid = process.pid
        self.stdin, self.stdout, self.stderr = map(_Pipe, (process.stdin, process.stdout, process.stderr))

    @property
    def returncode(self) -> int | None:
        return self._process.returncode

    async def wait(self) -> None:
        if self._process.poll() is None:
            descriptor = os.pidfd_open(self.pid)
            try:
                await anyio.wait_readable(descriptor)
            finally:
                os.close(descriptor)
            self._process.wait()

    async def aclose(self) -> None:
        for pipe in (self.stdin, self.stdout, self.stderr):
            await pipe.aclose()
        await self.wait()
