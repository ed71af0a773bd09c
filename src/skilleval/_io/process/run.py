"""Running a program so that its output is bounded and nothing it starts outlives it."""

from __future__ import annotations

import os
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import Process

from skilleval._core.errors import first_error
from skilleval._core.logs import Log
from skilleval._io.capacity import is_out_of_descriptors
from skilleval._io.process.reaper import (
    OWNER_VARIABLE,
    kill_owned,
    marks_can_be_hidden,
    new_owner,
    owned_session,
    remember_family,
)
from skilleval._io.sync import in_thread
from skilleval._io.time_limit import report_wait

MAX_LINE_BYTES = 8 * 2**20

_FITS_ANY_PIPE = 4096
_LONGEST_WAIT_TO_START = 60
_PAUSE = 0.1
_SECONDS_BETWEEN_LOOKS = 0.5
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class Stdin:
    """The program's standard input. Writing to it after the program has ended does nothing."""

    def __init__(self, process: Process) -> None:
        assert process.stdin is not None
        self._stream = process.stdin
        self._lock = anyio.Lock(fast_acquire=True)

    async def send(self, data: bytes) -> None:
        with suppress(*_CLOSED):
            async with self._lock:
                await self._stream.send(data)

    async def close(self) -> None:
        with suppress(*_CLOSED):
            async with self._lock:
                await self._stream.aclose()


OnLine = Callable[[bytes, Stdin], Awaitable[None]]


async def run_process(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdout: Log,
    stderr: Log,
    stdin: bytes = b"",
    keep_stdin_open: bool = False,
    on_start: Callable[[Stdin], None] | None = None,
    on_line: OnLine | None = None,
    leave_children: bool = False,
) -> int:
    """Runs a program to its end and gives its exit code. Bound the time with a cancel scope.

    `on_start` gets its stdin, for a caller that speaks first.
    `on_line` gets each line of stdout; a line past MAX_LINE_BYTES arrives cut to that length. An
    exception from it kills the program and is raised here. With `leave_children`, what a program that
    ended by itself left running lives on until its owner (the trial or the run) ends.
    """
    owner = new_owner(env.get(OWNER_VARIABLE))
    process = await _start(argv, cwd, {**env, OWNER_VARIABLE: owner})
    assert process.stdout is not None and process.stderr is not None
    writer = Stdin(process)
    reaped = False

    async def feed() -> None:
        if stdin:
            await writer.send(stdin)
        if not keep_stdin_open:
            await writer.close()

    with owned_session(owner, process.pid):
        try:
            async with anyio.create_task_group() as pipes:
                if on_start is not None:
                    on_start(writer)
                if len(stdin) <= _FITS_ANY_PIPE:
                    await feed()
                else:
                    pipes.start_soon(feed)
                pipes.start_soon(_drain, process.stdout, stdout, on_line, writer)
                pipes.start_soon(_drain, process.stderr, stderr, None, writer)
                exit_code = await _exit_code(process, owner)
                if not leave_children:
                    await in_thread(kill_owned, owner, process.pid)
                elif marks_can_be_hidden():
                    await in_thread(remember_family, owner, process.pid)
                reaped = True
                # A child that is still alive holds the pipes open indefinitely.
                pipes.cancel_scope.deadline = anyio.current_time() + (0.2 if leave_children else 5)
        except BaseExceptionGroup as group:
            raise first_error(group) from None
        finally:
            with anyio.move_on_after(1.5, shield=True):
                if not reaped:
                    await in_thread(kill_owned, owner, process.pid)
                await process.aclose()
    return exit_code


async def _start(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Process:
    """With no file descriptors left, it waits for other programs to end."""
    give_up_at = anyio.current_time() + _LONGEST_WAIT_TO_START
    while True:
        try:
            # A cancel in the middle of starting would lose the process.
            with anyio.CancelScope(shield=True):
                return await anyio.open_process(argv, cwd=cwd, env=env, start_new_session=os.name == "posix")
        except OSError as error:
            if not is_out_of_descriptors(error) or anyio.current_time() > give_up_at:
                raise
        report_wait(_PAUSE, "There were too many open files to start a program.")
        await anyio.sleep(_PAUSE)


async def _exit_code(process: Process, owner: str) -> int:
    next_look = anyio.current_time() + _SECONDS_BETWEEN_LOOKS
    # In some versions wait() also waits for the pipes to close, which a surviving child prevents.
    while process.returncode is None:
        with anyio.move_on_after(0.1):
            await process.wait()
        if marks_can_be_hidden() and anyio.current_time() > next_look:
            await in_thread(remember_family, owner, process.pid)
            next_look = anyio.current_time() + _SECONDS_BETWEEN_LOOKS
    return process.returncode


async def _drain(stream: AsyncIterable[bytes], log: Log, on_line: OnLine | None, stdin: Stdin) -> None:
    line = bytearray()
    async for chunk in stream:
        log.write(chunk)
        if on_line is None:
            continue
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            line += ending[: MAX_LINE_BYTES - len(line)]
            await on_line(bytes(line), stdin)
            line.clear()
        line += rest[: MAX_LINE_BYTES - len(line)]
    if line and on_line is not None:
        await on_line(bytes(line), stdin)
