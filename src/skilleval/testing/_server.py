"""A model server on the loopback interface that follows a script."""

from __future__ import annotations

import json
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from attrs import evolve

from skilleval._core.errors import SkillEvalError, describe
from skilleval.testing import _anthropic, _gemini, _openai_chat, _openai_responses
from skilleval.testing._dialects import translated
from skilleval.testing._refusals import broken_rule, lost_reasoning
from skilleval.testing._script import Answer, Fault, ModelRequest, Script, Step, Steps, expand_step
from skilleval.testing._wire import Json, Wire, new_id

_WIRES: tuple[Wire, ...] = (_anthropic, _openai_chat, _openai_responses, _gemini)


class ScriptedModel:
    """A model server on 127.0.0.1 that follows a script, for the length of a `with` block.

    It speaks Anthropic Messages, OpenAI Chat Completions, OpenAI Responses without `previous_response_id`, and Gemini
    `generateContent`, with or without streaming. It accepts any key. Each connection has its own thread, so hundreds of
    requests can wait at once. In the Responses API, a tool in a namespace is called "namespace.tool", and a free-form
    tool takes `{"input": text}`.

    With `strict`, it refuses these requests, as the real services do:

    - Anthropic and OpenAI: a tool call with no result, or a result with no call.
    - Messages: no `max_tokens`, an empty message, a body over 32 MB, or an image of the wrong type, over 5 MB or over
      8,000 px (2,000 px when there are more than 20 images).
    - Chat Completions: tools for `gpt-5.5` to `gpt-5.9` while they reason, or a tool name over 64 characters.
    - Responses: a reasoning item that nothing follows.

    Args:
        script: A step, a list of steps, or a function from a `ModelRequest` to a step. A step is a `str`, a `ToolCall`,
            an `Answer` or a `Fault`. The function may block. If it raises, the client gets HTTP 400, and the `with`
            block raises when it ends.
        strict: Whether to refuse the requests that are listed above. They are recorded, but do not reach the script.

    Attributes:
        requests: Every request so far, in the order of arrival.
    """

    def __init__(self, script: Script | Step, *, strict: bool = False) -> None:
        self._strict = strict
        if isinstance(script, Step):
            script = [script]
        self._script = script if callable(script) else Steps(script)
        self._server: _Server | None = None
        self.requests: list[ModelRequest] = []

    @property
    def url(self) -> str:
        """The server's address, without "/v1"."""
        if self._server is None:
            raise SkillEvalError("The server is not running. Use `with ScriptedModel(...) as model:`.")
        return f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self) -> Self:
        if self._server is not None:
            raise SkillEvalError("The server is already running. Make another ScriptedModel.")
        self._server = _Server(self._script, self.requests, self._strict)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        server, self._server = self._server, None
        assert server is not None
        server.stop()
        if server.script_errors:
            raise server.script_errors[0]


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script: Callable[[ModelRequest], Step], requests: list[ModelRequest], strict: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._script = script
        self._requests = requests
        self._strict = strict
        self._reasoning_by_call: dict[str, str] = {}
        self._connections: set[socket.socket] = set()
        self.script_errors: list[BaseException] = []
        self.stopping = threading.Event()

    def step_for(self, request: ModelRequest) -> Answer | Fault:
        self._requests.append(request)
        try:
            if fault := lost_reasoning(request, self._reasoning_by_call) or (self._strict and broken_rule(request)):
                return fault
            step = expand_step(self._script(request))
            return self._remembered(translated(step, request)) if isinstance(step, Answer) else step
        except BaseException as error:  # pytest.fail() raises one that is no Exception.
            self.script_errors.append(error)
            return Fault(400, f"the script raised {describe(error)}")

    def _remembered(self, answer: Answer) -> Answer:
        """Notes which calls came with reasoning. Each gets an id to be known by."""
        if not answer.reasoning:
            return answer
        calls = [evolve(call, id=call.id or new_id("call_")) for call in answer.tool_calls]
        self._reasoning_by_call.update({str(call.id): answer.reasoning for call in calls})
        return evolve(answer, tool_calls=calls)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def stop(self) -> None:
        self.stopping.set()
        self.shutdown()
        for connection in self._connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client that timed out or was killed is an ordinary thing to test.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._send_json(404, _anthropic.error(Fault(404, f"nothing is served at {self.path}")))

    def do_POST(self) -> None:
        content = self._read_content()
        path = self.path.partition("?")[0]
        wire = next((wire for wire in _WIRES if wire.serves(path)), None)
        if wire is None:
            self.do_GET()
            return
        try:
            request = wire.read(path, {k.lower(): v for k, v in self.headers.items()}, json.loads(content))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self._send_json(400, wire.error(Fault(400, f"unreadable request: {describe(error)}")))
            return
        self._respond(wire, request, self.server.step_for(request))

    def _respond(self, wire: Wire, request: ModelRequest, step: Answer | Fault) -> None:
        if self.server.stopping.wait(step.delay):
            self.close_connection = True
        elif isinstance(step, Fault):
            if step.status is None:
                self.close_connection = True
            else:
                self._send_json(step.status, wire.error(step), step.headers)
        elif request.body.get("stream") or request.path.endswith(":streamGenerateContent"):
            self._send(200, "".join(wire.stream(request, step)), {"Content-Type": "text/event-stream"})
        else:
            self._send_json(200, wire.response(request, step))

    def _read_content(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _send_json(self, status: int, body: Json, headers: Mapping[str, str] | None = None) -> None:
        self._send(status, json.dumps(body), {"Content-Type": "application/json", **(headers or {})})

    def _send(self, status: int, text: str, headers: Mapping[str, str]) -> None:
        content = text.encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
