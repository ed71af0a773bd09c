"""Serves a task's tools to an agent program, as stdio MCP servers that bridge to this process."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import anyio.abc
from attrs import frozen

from skilleval._core.errors import UnavailableError, first_error
from skilleval._core.logs import Log
from skilleval._core.tools import BoundTool
from skilleval._io.process.run import run_process
from skilleval._io.scratch import temporary_folder
from skilleval._io.sync import in_thread
from skilleval.backends._task import Task, container_of
from skilleval.backends._tools.mcp.protocol import Session
from skilleval.backends._tools.mcp.relay import Relay

if TYPE_CHECKING:
    from anyio.abc import SocketListener, SocketStream, TaskGroup

MAX_MESSAGE_BYTES = 16 * 2**20

_HAS_SOCKET_FILES = os.name == "posix"
_DISCONNECTED = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound)
# No site packages and no PYTHON* variables: it starts sooner, and in any environment.
_ISOLATED = ("-I", "-S")

OnConnect = Callable[[str], None]
_Servers = Mapping[str, Mapping[str, BoundTool]]
_Command = Callable[[str], Sequence[str]]
"""From a server's name to the command line that reaches it."""


@frozen
class McpServer:
    """How a program starts one server. It needs no environment of its own."""

    name: str
    argv: Sequence[str]
    tools: Sequence[str]
    """Their short names. Judges see each as "mcp__<name>__<tool>"."""


@asynccontextmanager
async def serve_tools(task: Task, on_connect: OnConnect = lambda name: None) -> AsyncIterator[Sequence[McpServer]]:
    """Serves a task's tools until the block ends, and gives the servers. Calls through them emit no events.

    `on_connect` gets a server's name each time that the agent connects to it.
    """
    servers: dict[str, dict[str, BoundTool]] = {}
    for tool in task.tools:
        _, server, name = tool.spec.name.split("__", 2)
        servers.setdefault(server, {})[name] = tool
    if not servers:
        yield ()
        return
    serve = _through_socket if container_of(task) is None else _through_relay
    try:
        async with serve(task, servers, on_connect) as command:
            yield [McpServer(name, command(name), tuple(tools)) for name, tools in servers.items()]
    except BaseExceptionGroup as errors:
        error = first_error(errors)
        raise error from error.__cause__


@asynccontextmanager
async def _through_relay(task: Task, servers: _Servers, on_connect: OnConnect) -> AsyncIterator[_Command]:
    def open_session(name: str) -> Session | None:
        if name not in servers:
            return None
        on_connect(name)
        return Session(name, servers[name])

    container = container_of(task)
    assert container is not None
    relay = Relay(container, open_session)
    async with anyio.create_task_group() as group:
        await relay.start(group)
        yield relay.command
        group.cancel_scope.cancel()


@asynccontextmanager
async def _through_socket(task: Task, servers: _Servers, on_connect: OnConnect) -> AsyncIterator[_Command]:
    python, token = await _python(task), secrets.token_hex(16)
    # Only its owner can enter the folder, which holds the socket and the token.
    async with temporary_folder(task.workspace.absolute().parent) as folder, await _listen(folder) as listener:
        address: Any = listener.extra(anyio.abc.SocketAttribute.raw_socket).getsockname()
        bridge = await in_thread(_place_bridge, folder, token, address[1] if isinstance(address, tuple) else 0)
        async with anyio.create_task_group() as group:
            group.start_soon(_accept, listener, token, servers, on_connect, group)
            yield lambda name: (python, *_ISOLATED, bridge, name)
            group.cancel_scope.cancel()


async def _python(task: Task) -> str:
    """A Python for the bridge. Not the virtual environment's, which may be in the project that a sandbox hides."""
    ours = await in_thread(os.path.realpath, sys.executable)
    if task.sandbox is None:
        return str(ours)
    for python in (ours, "/usr/bin/python3", "/usr/local/bin/python3"):
        argv = task.confined([python, *_ISOLATED, "-c", ""])
        if await run_process(argv, cwd=task.workspace, env=task.env, stdout=Log(), stderr=Log()) == 0:
            return str(python)
    raise UnavailableError(f"Mock tools need a Python inside the sandbox. Let it see {ours}, or install python3.")


async def _listen(folder: Path) -> SocketListener:
    """Listens on a socket file, which works in a sandbox with no network, or else on a loopback port."""
    if _HAS_SOCKET_FILES:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            # The second is a short name for the first, on Linux.
            for path in (folder / "socket", f"/proc/self/fd/{descriptor}/socket"):
                with suppress(OSError):
                    return await anyio.create_unix_listener(path)
        finally:
            os.close(descriptor)
    listener: SocketListener = (await anyio.create_tcp_listener(local_host="127.0.0.1")).listeners[0]  # type: ignore[assignment]
    return listener


def _place_bridge(folder: Path, token: str, port: int) -> str:
    (folder / "address").write_text(f"{token} {port}", encoding="ascii")
    (folder / "bridge.py").write_bytes((files(__package__) / "bridge.py").read_bytes())
    return str(folder / "bridge.py")


async def _accept(
    listener: SocketListener, token: str, servers: _Servers, on_connect: OnConnect, group: TaskGroup
) -> None:
    while True:
        group.start_soon(_serve_client, await listener.accept(), token, servers, on_connect)


async def _serve_client(stream: SocketStream, token: str, servers: _Servers, on_connect: OnConnect) -> None:
    from anyio.streams.buffered import BufferedByteReceiveStream

    lines, sending = BufferedByteReceiveStream(stream), anyio.Lock()

    async def answer(session: Session, line: bytes) -> None:
        if reply := await session.answer(line):
            with suppress(*_DISCONNECTED):
                async with sending:
                    await stream.send(reply)

    # Calls that are in progress when the client disconnects run to their end.
    async with stream, anyio.create_task_group() as calls:
        with suppress(*_DISCONNECTED):
            given, _, name = (await lines.receive_until(b"\n", 256)).partition(b" ")
            server = name.decode(errors="replace")
            if not secrets.compare_digest(given, token.encode()) or server not in servers:
                return
            on_connect(server)
            session = Session(server, servers[server])
            while True:
                if (line := await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)).strip():
                    calls.start_soon(answer, session, line)
