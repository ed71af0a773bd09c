"""Connects an agent in a container to our MCP servers, through named pipes there and the engine's `exec`.

A socket file does not cross a mount into a virtual machine, as on macOS, and the container may have no network and no
Python. This needs only `sh`, `dd`, `mkdir` and `mkfifo`.

Connections are numbered. A bridge takes the first free number, and we always have a relay waiting on that one.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from anyio.abc import TaskGroup

from skilleval._containers.running import PRIVATE_FOLDER, RunningContainer
from skilleval._io.process.run import Stdin
from skilleval.backends._tools.mcp.protocol import Session

# Whichever side comes first makes the pipes. Opening one then waits for the other side.
_PIPES = "mkfifo -m 666 $n.requests $n.answers 2>/dev/null"
# Not cat: BusyBox's uses sendfile, which locks a pipe while it waits for input.
_COPY = "dd bs=65536 2>/dev/null"
_BRIDGE = f"""cd "$1" || exit; n=0
while [ -d $n ] || ! mkdir $n 2>/dev/null; do [ -d $n ] || exit; n=$((n + 1)); done
{_PIPES}; {_COPY} < $n.answers &
exec > $n.requests; echo "$2"; exec {_COPY}
"""
_RELAY = f"{_PIPES}; exec 3<&0; {_COPY} <&3 > $n.answers & exec {_COPY} < $n.requests"


class Relay:
    """The connections of one task. `open_session` gets a server's name, and gives None if there is no such server."""

    def __init__(self, container: RunningContainer, open_session: Callable[[str], Session | None]) -> None:
        self._container, self._open_session = container, open_session
        self._folder = f"{PRIVATE_FOLDER}/mcp-{os.urandom(8).hex()}"

    def command(self, server: str) -> tuple[str, ...]:
        """What the agent starts to reach a server."""
        return "/bin/sh", f"{self._folder}/bridge", self._folder, server

    async def start(self, group: TaskGroup) -> None:
        """Serves in the group, until that is cancelled."""
        await self._container.shell(f"mkdir -m 777 {self._folder}; cat > {self._folder}/bridge <<'END'\n{_BRIDGE}END\n")
        group.start_soon(self._serve, 0, group)

    async def _serve(self, number: int, group: TaskGroup) -> None:
        session: Session | None = None
        is_connected = False

        async def on_line(line: bytes, stdin: Stdin) -> None:
            nonlocal session, is_connected
            if not is_connected:
                is_connected, session = True, self._open_session(line.decode(errors="replace"))
                group.start_soon(self._serve, number + 1, group)
            elif session and line.strip():
                group.start_soon(_answer, session, line, stdin)

        await self._container.run_helper(f"cd {self._folder}; n={number}; {_RELAY}", on_line)


async def _answer(session: Session, line: bytes, stdin: Stdin) -> None:
    if reply := await session.answer(line):
        await stdin.send(reply)
