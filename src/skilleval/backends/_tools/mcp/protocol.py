"""The server's side of the Model Context Protocol, as far as tools need it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from skilleval._core.tools import BoundTool

_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_STATELESS = ("2026-07-28",)
_META = "io.modelcontextprotocol/"
_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602
_UNSUPPORTED_VERSION = -32022


class _RpcError(Exception):
    """A JSON-RPC error to send to the client."""

    def __init__(self, code: int, message: str, **more: Any) -> None:
        self.error = {"code": code, "message": message, **more}


class Session:
    """One client's connection to one server. Its requests may be answered at the same time."""

    def __init__(self, name: str, tools: Mapping[str, BoundTool]) -> None:
        self._info = {"name": name, "version": "1"}
        self._tools = tools
        self._awaited: set[str | int] = set()

    async def answer(self, line: bytes) -> bytes:
        """The line to send back, which is empty when none is due."""
        reply: Any
        try:
            message = json.loads(line.decode("utf-8", "replace"))
        except (ValueError, RecursionError):
            reply = _response(None, error={"code": _PARSE_ERROR, "message": "The line is not JSON."})
        else:
            if isinstance(message, list) and message:
                replies = [await self._reply(request) for request in message]
                reply = list(filter(None, replies))
            else:
                reply = await self._reply(message)
        # Through UTF-8 and back, because a strict client drops a message with half a surrogate pair in it.
        return json.dumps(reply, ensure_ascii=False).encode("utf-8", "replace") + b"\n" if reply else b""

    async def _reply(self, message: Any) -> dict[str, Any] | None:
        fields = message if isinstance(message, dict) else {}
        number, method, params = fields.get("id"), fields.get("method"), fields.get("params") or {}
        if method is None and ("result" in fields or "error" in fields):
            return None
        if isinstance(method, str) and "id" not in fields:
            if method == "notifications/cancelled" and isinstance(params, dict):
                # The call runs on, so that the journal learns how it ended.
                self._awaited = {pending for pending in self._awaited if pending != params.get("requestId")}
            return None
        if not isinstance(number, str | int) or not isinstance(method, str) or not isinstance(params, dict):
            fault = {"code": _INVALID_REQUEST, "message": "The message is not a JSON-RPC request."}
            return _response(number if isinstance(number, str | int) else None, error=fault)
        self._awaited.add(number)
        try:
            response = _response(number, result=await self._versioned(method, params))
        except _RpcError as error:
            response = _response(number, error=error.error)
        is_awaited = number in self._awaited
        self._awaited.discard(number)
        return response if is_awaited else None

    async def _versioned(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        meta = params.get("_meta")
        version = meta.get(f"{_META}protocolVersion") if isinstance(meta, dict) else None
        if method != "server/discover" and version in (None, *_WITH_HANDSHAKE):
            return await self._result(method, params)
        if version not in (None, *_STATELESS):
            known = {"supported": [*_STATELESS, *_WITH_HANDSHAKE], "requested": version}
            raise _RpcError(_UNSUPPORTED_VERSION, "Unsupported protocol version", data=known)
        result = {"resultType": "complete", "_meta": {f"{_META}serverInfo": self._info}}
        caching = {} if method == "tools/call" else {"ttlMs": 0, "cacheScope": "private"}
        return result | caching | await self._result(method, params)

    async def _result(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                version = asked if asked in _WITH_HANDSHAKE else _WITH_HANDSHAKE[0]
                return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": self._info}
            case "server/discover":
                return {"supportedVersions": list(_STATELESS), "capabilities": {"tools": {}}}
            case "ping":
                return {}
            case "tools/list":
                return {
                    "tools": [
                        {"name": name, "description": tool.spec.description, "inputSchema": dict(tool.spec.parameters)}
                        for name, tool in self._tools.items()
                    ]
                }
            case "tools/call":
                return await self._call(params.get("name"), params.get("arguments") or {})
        raise _RpcError(_NO_SUCH_METHOD, f"Method not found: {method:.100}")

    async def _call(self, name: Any, arguments: Any) -> dict[str, Any]:
        if not isinstance(name, str) or name not in self._tools:
            raise _RpcError(_INVALID_PARAMS, f"Unknown tool: {name!s:.100}")
        if not isinstance(arguments, dict):
            raise _RpcError(_INVALID_PARAMS, "The arguments must be an object.")
        result = await self._tools[name].call(arguments)
        return {"content": [{"type": "text", "text": result.content}], "isError": result.is_error}


def _response(number: str | int | None, **outcome: Any) -> dict[str, Any]:
    return {"jsonrpc": "2.0", **({} if number is None else {"id": number}), **outcome}
