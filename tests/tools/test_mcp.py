import json
import stat
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream

import skilleval as se
from skilleval.backends._tools.mcp.server import serve_tools

pytestmark = pytest.mark.anyio
VERSION = "io.modelcontextprotocol/protocolVersion"


def echo(text: str):
    """Says it back."""
    return text


class Client:
    def __init__(self, process):
        self.process, self._lines = process, BufferedByteReceiveStream(process.stdout)

    async def send(self, message):
        await self.process.stdin.send((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")

    async def receive(self):
        return json.loads(await self._lines.receive_until(b"\n", 2**24))

    async def ask(self, method, **params):
        await self.send(request(1, method, **params))
        reply = await self.receive()
        return reply["result"] if "result" in reply else reply["error"]["code"]


def request(number, method, **params):
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def text(content, is_error=False):
    return {"content": [{"type": "text", "text": content}], "isError": is_error}


def task_of(trial, **fields):
    return se.Task(prompt="", workspace=trial.workspace, tools=trial.tools, **fields)


@asynccontextmanager
async def client_of(server):
    with anyio.fail_after(60):
        async with await anyio.open_process(server.argv, env={"LC_ALL": "C"}, cwd="/") as process:
            yield Client(process)


@pytest.mark.parametrize("link", ["socket", "long path", "port"])
async def test_each_server_has_its_own_tools(attempt, monkeypatch, link):
    if link == "port":
        monkeypatch.setattr("skilleval.backends._tools.mcp.server._HAS_SOCKET_FILES", False)
    trial = attempt(echo, se.Tool("mcp__my_jira__get__all", result="None."), under="x" * 120 * (link == "long path"))
    emitted, long = [], "é\n\u2028" * 100_000
    async with serve_tools(task_of(trial, emit=emitted.append)) as servers, client_of(servers[0]) as client:
        assert [(each.name, each.tools) for each in servers] == [("tools", ("echo",)), ("my_jira", ("get__all",))]
        assert (await client.ask("initialize", protocolVersion="2025-06-18"))["protocolVersion"] == "2025-06-18"
        await client.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        (listed,) = (await client.ask("tools/list"))["tools"]
        assert listed == {"name": "echo", "description": "Says it back.", "inputSchema": trial.tools[0].spec.parameters}
        assert await client.ask("tools/call", name="echo", arguments={"text": long}) == text(long)
        assert (await client.ask("tools/call", name="echo"))["isError"]
        assert await client.ask("tools/call", name="get__all") == -32602
    assert (emitted, trial.states) == ([], ["confirmed"])
    assert list(trial.workspace.parent.iterdir()) == [trial.workspace]


async def test_versions_and_bad_messages(attempt):
    async with serve_tools(task_of(attempt(echo))) as (server,), client_of(server) as client:
        assert (await client.ask("initialize", protocolVersion="1999"))["protocolVersion"] == "2025-11-25"
        assert (await client.ask("server/discover", _meta={VERSION: "2026-07-28"}))["supportedVersions"]
        called = await client.ask("tools/call", name="echo", arguments={"text": "a"}, _meta={VERSION: "2026-07-28"})
        assert (called["resultType"], called["content"]) == ("complete", text("a")["content"])
        assert await client.ask("tools/list", _meta={VERSION: "2099-01-01"}) == -32022
        assert await client.ask("resources/list") == -32601
        assert await client.ask("tools/call", name="echo", arguments=[1]) == -32602
        for line, code in [(b"{\xff", -32700), (b"[" * 100_000, -32700), (b"7", -32600), (b"[]", -32600)]:
            await client.send(line)
            assert (await client.receive())["error"]["code"] == code
        await client.send([request("a", "ping"), {"jsonrpc": "2.0", "method": "notifications/other"}])
        assert await client.receive() == [{"jsonrpc": "2.0", "id": "a", "result": {}}]


async def test_a_slow_call_blocks_nothing_and_ends_even_if_cancelled(attempt):
    started, released = anyio.Event(), anyio.Event()

    async def slow():
        started.set()
        await released.wait()

    trial = attempt(slow)
    async with serve_tools(task_of(trial)) as (server,), client_of(server) as client:
        await client.send(request(9, "tools/call", name="slow"))
        await started.wait()
        await client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 9}})
        assert await client.ask("ping") == {}
        released.set()
        assert await client.ask("tools/call", name="slow") == text("OK")
    assert trial.states == ["confirmed"]


async def test_the_bridge_exits_when_either_side_goes(attempt):
    with anyio.fail_after(60):
        async with serve_tools(task_of(attempt(echo))) as (server,):
            done = await anyio.run_process(server.argv, input=json.dumps(request(1, "ping")).encode() + b"\n")
            assert json.loads(done.stdout)["result"] == {}
            process = await anyio.open_process(server.argv)
            assert await Client(process).ask("ping") == {}
        async with process:
            assert await process.wait() == 0


async def test_a_client_without_the_token_is_turned_away(attempt, monkeypatch):
    monkeypatch.setattr("skilleval.backends._tools.mcp.server._HAS_SOCKET_FILES", False)
    trial = attempt(se.Tool("a"))
    async with serve_tools(task_of(trial)) as (server,):
        folder = Path(server.argv[-2]).parent
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        (folder / "address").write_text("wrong " + (folder / "address").read_text().split()[1])
        done = await anyio.run_process(
            server.argv, input=json.dumps(request(1, "tools/call", name="a")).encode() + b"\n"
        )
    assert (done.stdout, trial.states) == (b"", [])


async def test_faults_come_out_as_themselves(attempt, tmp_path):
    trial = attempt(se.Tool("a"))
    with pytest.raises(se.UnavailableError, match="Python inside the sandbox"):
        async with serve_tools(task_of(trial, sandbox=lambda argv: ["/bin/sh", "-c", "exit 1"])):
            pass
    (tmp_path / "journal").mkdir()
    with pytest.raises(IsADirectoryError):
        async with serve_tools(task_of(trial)) as (server,), client_of(server) as client:
            await client.send(request(1, "tools/call", name="a"))
            await anyio.sleep_forever()
