"""The OpenAI Responses API, without stored conversations."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

from skilleval._core.events import ToolCall, ToolResult
from skilleval.testing._script import Answer, ModelRequest
from skilleval.testing._wire import (
    Json,
    all_input_tokens,
    cache_details,
    count_turns,
    named_event,
    new_id,
    openai_error,
    signature_of,
    text_messages,
    text_of,
)

error = openai_error
_EMPTY: Mapping[str, Json] = {
    "message": {"content": []},
    "reasoning": {"summary": []},
    "function_call": {"arguments": ""},
    "custom_tool_call": {"input": ""},
}


def serves(path: str) -> bool:
    return path.endswith("/responses")


def read(path: str, headers: Mapping[str, str], body: Json) -> ModelRequest:
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    texts = text_messages(items)
    system = [
        body.get("instructions"),
        *(message.text for message in texts if message.role in ("system", "developer")),
    ]
    return ModelRequest(
        path=path,
        headers=headers,
        body=body,
        model=body.get("model"),
        system="\n".join(filter(None, system)),
        messages=tuple(message for message in texts if message.role in ("user", "assistant")),
        tools=tuple(name for name, _ in _tools(body)),
        tool_results=tuple(
            ToolResult(text_of(item["output"]), id=item["call_id"])
            for item in items
            if item.get("type", "").endswith("_call_output")
        ),
        schema=((body.get("text") or {}).get("format") or {}).get("schema"),
        turn=count_turns(item.get("role") == "assistant" or item.get("type", "").endswith("_call") for item in items),
    )


def _tools(body: Mapping[str, Any]) -> Iterator[tuple[str, Json]]:
    """A tool in a namespace is called "namespace.tool". Codex also offers tools in an input item."""
    items = () if isinstance(body["input"], str) else body["input"]
    for tool in (tool for holder in (body, *items) for tool in holder.get("tools") or ()):
        if tool.get("type") == "namespace":
            yield from (
                (f"{tool['name']}.{member['name']}".removeprefix("functions."), member) for member in tool["tools"]
            )
        else:
            yield tool.get("name") or tool["type"], tool


def _call(call: ToolCall, request: ModelRequest) -> Json:
    namespace, _, name = call.name.rpartition(".")
    item = {"id": new_id("fc_"), "call_id": call.id or new_id("call_"), "name": name, "status": "completed"}
    item |= {"namespace": namespace} if namespace else {}
    if dict(_tools(request.body)).get(call.name, {}).get("type") == "custom":
        return item | {"type": "custom_tool_call", "input": call.input.get("input", "")}
    return item | {"type": "function_call", "arguments": json.dumps(dict(call.input))}


def response(request: ModelRequest, answer: Answer) -> Json:
    part: Json = {"type": "output_text", "text": answer.text, "annotations": []}
    if answer.stop == "refusal":
        part = {"type": "refusal", "refusal": answer.text or "Refused."}
    status = "incomplete" if answer.stop == "length" else "completed"
    message: Json = {
        "type": "message",
        "id": new_id("msg_"),
        "role": "assistant",
        "status": status,
        "content": [part],
    }
    calls = [_call(call, request) for call in answer.tool_calls]
    output = [message, *calls] if answer.text or not calls else calls
    if answer.reasoning:
        message["phase"] = "commentary" if calls else "final_answer"
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        signature = signature_of(answer.reasoning)
        output.insert(0, {"type": "reasoning", "id": new_id("rs_"), "summary": summary, "encrypted_content": signature})
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if answer.stop == "length" else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": all_input_tokens(answer.usage),
            "input_tokens_details": cache_details(answer.usage),
            "output_tokens": answer.usage.output_tokens or 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.usage.total_tokens or 0,
        },
    }


def stream(request: ModelRequest, answer: Answer) -> Iterator[str]:
    for number, (name, fields) in enumerate(_events(response(request, answer))):
        yield named_event(f"response.{name}", sequence_number=number, **fields)


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    opening: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": response | opening}
    for index, item in enumerate(response["output"]):
        empty = _EMPTY[item["type"]]
        yield "output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            (part,) = item["content"]
            key = "refusal" if part["type"] == "refusal" else "text"
            place["content_index"] = 0
            yield "content_part.added", place | {"part": part | {key: ""}}
            yield f"{part['type']}.delta", place | {"delta": part[key], "logprobs": []}
            yield f"{part['type']}.done", place | {key: part[key], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        elif item["type"] == "function_call":
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            yield "function_call_arguments.done", place | {key: item[key] for key in ("name", "arguments")}
        yield "output_item.done", {"output_index": index, "item": item}
    yield response["status"], {"response": response}
