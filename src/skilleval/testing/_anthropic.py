"""The Anthropic Messages API."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from skilleval._core.events import ToolResult
from skilleval.testing._script import Answer, Fault, ModelRequest
from skilleval.testing._wire import Json, count_turns, named_event, new_id, signature_of, text_messages, text_of

_STOP_REASONS = {"length": "max_tokens", "refusal": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def serves(path: str) -> bool:
    return path.endswith("/messages")


def read(path: str, headers: Mapping[str, str], body: Json) -> ModelRequest:
    messages = body["messages"]
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    output_format = (body.get("output_config") or {}).get("format") or body.get("output_format") or {}
    return ModelRequest(
        path=path,
        headers=headers,
        body=body,
        model=body.get("model"),
        system=text_of(body.get("system")),
        messages=text_messages(messages),
        tools=tuple(tool.get("name") or tool["type"] for tool in body.get("tools") or ()),
        tool_results=tuple(
            ToolResult(text_of(block.get("content")), id=block["tool_use_id"], is_error=bool(block.get("is_error")))
            for block in blocks
            if block["type"] == "tool_result"
        ),
        schema=output_format.get("schema"),
        turn=count_turns(message["role"] == "assistant" for message in messages),
    )


def response(request: ModelRequest, answer: Answer) -> Json:
    content: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
    if answer.reasoning:
        content.insert(
            0, {"type": "thinking", "thinking": answer.reasoning, "signature": signature_of(answer.reasoning)}
        )
    content += [
        {"type": "tool_use", "id": call.id or new_id("toolu_"), "name": call.name, "input": dict(call.input)}
        for call in answer.tool_calls
    ]
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": _STOP_REASONS.get(answer.stop, "tool_use" if answer.tool_calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.usage.input_tokens or 0,
            "output_tokens": answer.usage.output_tokens or 0,
            "cache_read_input_tokens": answer.usage.cache_read_tokens or 0,
            "cache_creation_input_tokens": answer.usage.cache_write_tokens or 0,
        },
    }


def stream(request: ModelRequest, answer: Answer) -> Iterator[str]:
    message = response(request, answer)
    # As in the real API, the true count of output tokens comes only at the end.
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield named_event("message_start", message=message | opening)
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        elif block["type"] == "thinking":
            empty = block | {"thinking": "", "signature": ""}
            delta = {"type": "thinking_delta", "thinking": block["thinking"]}
        else:
            empty = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield named_event("content_block_start", index=index, content_block=empty)
        yield named_event("content_block_delta", index=index, delta=delta)
        if block["type"] == "thinking":
            signed = {"type": "signature_delta", "signature": block["signature"]}
            yield named_event("content_block_delta", index=index, delta=signed)
        yield named_event("content_block_stop", index=index)
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield named_event("message_delta", delta=ending, usage=message["usage"])
    yield named_event("message_stop")


def error(fault: Fault) -> Json:
    status = fault.status or 0
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": fault.message}}
