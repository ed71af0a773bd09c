"""The OpenAI Chat Completions API."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping

from skilleval._core.events import ToolResult
from skilleval.testing._script import Answer, ModelRequest
from skilleval.testing._wire import (
    Json,
    all_input_tokens,
    cache_details,
    count_turns,
    new_id,
    openai_error,
    signature_of,
    text_messages,
    text_of,
)

error = openai_error


def serves(path: str) -> bool:
    return path.endswith("/chat/completions")


def read(path: str, headers: Mapping[str, str], body: Json) -> ModelRequest:
    messages = body["messages"]
    texts = text_messages(messages)
    return ModelRequest(
        path=path,
        headers=headers,
        body=body,
        model=body.get("model"),
        system="\n".join(message.text for message in texts if message.role in ("system", "developer")),
        messages=tuple(message for message in texts if message.role in ("user", "assistant")),
        tools=tuple(tool[tool["type"]]["name"] for tool in body.get("tools") or ()),
        tool_results=tuple(
            ToolResult(text_of(message["content"]), id=message["tool_call_id"])
            for message in messages
            if message["role"] == "tool"
        ),
        schema=(body.get("response_format") or {}).get("json_schema", {}).get("schema"),
        turn=count_turns(message["role"] == "assistant" for message in messages),
    )


def response(request: ModelRequest, answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None, "refusal": None}
    if answer.stop == "refusal":
        message |= {"content": None, "refusal": answer.text or "Refused."}
    if answer.tool_calls:
        message["tool_calls"] = [
            {
                "id": call.id or new_id("call_"),
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(dict(call.input))},
            }
            for call in answer.tool_calls
        ]
    if answer.reasoning:
        # As DeepSeek gives it, and signed as Gemini does.
        message["reasoning_content"] = answer.reasoning
        signed = message["tool_calls"][0] if answer.tool_calls else message
        signed["extra_content"] = {"google": {"thought_signature": signature_of(answer.reasoning)}}
    finish = "length" if answer.stop == "length" else "tool_calls" if answer.tool_calls else "stop"
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": all_input_tokens(answer.usage),
            "prompt_tokens_details": cache_details(answer.usage),
            "completion_tokens": answer.usage.output_tokens or 0,
            "total_tokens": answer.usage.total_tokens or 0,
        },
    }


def stream(request: ModelRequest, answer: Answer) -> Iterator[str]:
    completion = response(request, answer)
    (choice,) = completion["choices"]

    def chunk(choices: list[Json], usage: Json | None = None) -> str:
        fields = {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return f"data: {json.dumps(completion | fields)}\n\n"

    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        call["index"] = index
    yield chunk([{"index": 0, "delta": choice["message"], "finish_reason": None}])
    yield chunk([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if (request.body.get("stream_options") or {}).get("include_usage"):
        yield chunk([], completion["usage"])
    yield "data: [DONE]\n\n"
