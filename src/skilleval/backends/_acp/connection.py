"""JSON-RPC with an agent's process.

The messages are the `acp` package's. Its own connection is not used: that runs only on asyncio, and drops a line
that it cannot read, where we must say that events may be missing.
"""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

import anyio
from acp import RequestError, schema
from acp.meta import CLIENT_METHODS
from pydantic import BaseModel, ValidationError

from skilleval._core.errors import SkillEvalError, UnavailableError, first_error
from skilleval._core.logs import start_of
from skilleval._io.process.run import Stdin, run_process
from skilleval.backends._programs.base import describe_exit
from skilleval.backends._task import Task

_Model = TypeVar("_Model", bound=BaseModel)

_SECONDS_TO_EXIT = 1.0
_UPDATE, _PERMISSION = CLIENT_METHODS["session_update"], CLIENT_METHODS["session_request_permission"]


class Listener(Protocol):
    """Gets what the agent sends of its own accord, in order."""

    async def on_update(self, params: Any) -> None:
        """`params` is None for an update that is not valid JSON."""

    async def on_permission(self, request: schema.RequestPermissionRequest) -> schema.RequestPermissionResponse: ...


class Connection:
    """Sends one request at a time to an agent, and passes its other messages to a listener."""

    def __init__(self, program: str, listener: Listener) -> None:
        self._program, self._listener = program, listener
        self._stdin: Stdin | None = None
        self._started, self._answered, self._exited = anyio.Event(), anyio.Event(), anyio.Event()
        self._request_id = 0
        self._response: dict[str, Any] | None = None
        self._exit = ""

    async def request(self, method: str, params: BaseModel | Mapping[str, Any], result: type[_Model]) -> _Model:
        """The agent's answer.

        Raises:
            RequestError: The agent answered with an error.
            SkillEvalError: It exited first, or its answer does not follow the protocol.
        """
        self._request_id += 1
        self._answered, self._response = anyio.Event(), None
        if not self._exited.is_set():
            await self._send({"id": self._request_id, "method": method, "params": _as_json(params)})
            await self._answered.wait()
        if self._response is None:
            raise SkillEvalError(f'{self._program} ended before it answered "{method}" ({self._exit}).')
        if self._response.get("error") is not None:
            error = self._parsed(schema.Error, self._response["error"], f'its error for "{method}"')
            raise RequestError(error.code, error.message, error.data)
        return self._parsed(result, self._response.get("result") or {}, f'its answer to "{method}"')

    async def run(self, task: Task, argv: Sequence[str], env: Mapping[str, str]) -> None:
        """Runs the agent's process to its end."""

        def on_start(stdin: Stdin) -> None:
            self._stdin = stdin
            self._started.set()

        logs = task.logs
        try:
            logs.exit_code = await run_process(
                task.confined(argv),
                cwd=task.workspace,
                env=env,
                keep_stdin_open=True,
                stdout=logs.stdout,
                stderr=logs.stderr,
                on_start=on_start,
                on_line=self._on_line,
            )
        except (FileNotFoundError, PermissionError) as error:
            raise UnavailableError(f"{self._program} could not be started: {error}") from error
        self._exit = describe_exit(logs)
        self._exited.set()
        self._answered.set()

    async def close(self) -> None:
        """Gives the agent a moment to exit by itself, and to send any last updates."""
        time_left = anyio.current_effective_deadline() - anyio.current_time()
        with anyio.move_on_after(min(_SECONDS_TO_EXIT, time_left / 2)):
            if self._stdin is not None:
                await self._stdin.close()
            await self._exited.wait()

    async def _send(self, message: Mapping[str, Any]) -> None:
        await self._started.wait()
        assert self._stdin is not None
        await self._stdin.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def _on_line(self, line: bytes, stdin: Stdin) -> None:
        # Some agents print a banner or a log. That is kept with their output.
        if not line.lstrip().startswith(b"{"):
            return
        text = line.decode("utf-8", "replace")
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            if _UPDATE not in text[:200].replace("\\/", "/"):
                # It may be a request or an answer, and then one side would wait forever.
                raise self._fault(f"a line is too long, or is not JSON: {start_of(text, 200)}") from None
            message = {"method": _UPDATE}
        method = message.get("method")
        if method == _UPDATE:
            await self._listener.on_update(message.get("params"))
        elif method is not None and "id" in message:
            await self._send({"id": message["id"], **await self._answer(method, message.get("params"))})
        elif method is None and "jsonrpc" in message:
            # An error with no id says that our request could not be read.
            if message.get("id") != self._request_id and not (message.get("id") is None and message.get("error")):
                raise self._fault(f"it answered a request that was not made: {start_of(text, 200)}")
            self._response = message
            self._answered.set()

    async def _answer(self, method: str, params: Any) -> dict[str, Any]:
        if method != _PERMISSION:
            # We offer no files and no terminal, so the agent uses its own, inside any sandbox.
            return {"error": RequestError.method_not_found(method).to_error_obj()}
        request = self._parsed(schema.RequestPermissionRequest, params, "its request for permission")
        return {"result": _as_json(await self._listener.on_permission(request))}

    def _parsed(self, kind: type[_Model], data: Any, what: str) -> _Model:
        try:
            return kind.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            raise self._fault(f"in {what}, {'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    def _fault(self, detail: str) -> SkillEvalError:
        return SkillEvalError(f"{self._program} does not follow the Agent Client Protocol: {detail}")


@asynccontextmanager
async def connect(
    program: str, listener: Listener, task: Task, argv: Sequence[str], env: Mapping[str, str]
) -> AsyncIterator[Connection]:
    """Starts the agent. When the block ends, it is stopped with every process that it started."""
    connection = Connection(program, listener)
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(connection.run, task, argv, env)
            yield connection
            group.cancel_scope.cancel()
    except BaseExceptionGroup as errors:
        error = first_error(errors)
        raise error from error.__cause__


def _as_json(value: BaseModel | Mapping[str, Any]) -> Any:
    return value.model_dump(by_alias=True, exclude_none=True) if isinstance(value, BaseModel) else value
