"""The Gemini API's generateContent."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from skilleval._core.events import Message, ToolResult
from skilleval.testing._script import Answer, Fault, ModelRequest
from skilleval.testing._wire import Json, all_input_tokens, count_turns, new_id, signature_of, text_of

_PATH = re.compile(r"/models/([^/:]+):(generateContent|streamGenerateContent)$")
_FINISH_REASONS = {"length": "MAX_TOKENS", "refusal": "SAFETY"}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


def serves(path: str) -> bool:
    return bool(_PATH.search(path))


def read(path: str, headers: Mapping[str, str], body: Json) -> ModelRequest:
    contents, options = body["contents"], body.get("generationConfig") or {}
    responses = [
        part["functionResponse"] for content in contents for part in content["parts"] if "functionResponse" in part
    ]
    return ModelRequest(
        path=path,
        headers=headers,
        body=body,
        model=_PATH.findall(path)[0][0],
        system=text_of((body.get("systemInstruction") or {}).get("parts")),
        messages=tuple(message for message in map(_message, contents) if message.text),
        tools=tuple(
            function["name"] for tool in body.get("tools") or () for function in tool.get("functionDeclarations", ())
        ),
        tool_results=tuple(map(_tool_result, responses)),
        schema=options.get("responseJsonSchema") or options.get("responseSchema"),
        turn=count_turns(content.get("role") == "model" for content in contents),
    )


def _message(content: Json) -> Message:
    return Message(text_of(content["parts"]), role="assistant" if content.get("role") == "model" else "user")


def _tool_result(part: Json) -> ToolResult:
    response = part["response"]
    content = response.get("error", response.get("output", response))
    text = content if isinstance(content, str) else json.dumps(content)
    return ToolResult(text, id=part.get("id"), is_error="error" in response)


def response(request: ModelRequest, answer: Answer) -> Json:
    parts: list[Json] = [{"text": answer.text}] if answer.text or not answer.tool_calls else []
    parts += [
        {"functionCall": {"id": call.id or new_id("call_"), "name": call.name, "args": dict(call.input)}}
        for call in answer.tool_calls
    ]
    if answer.reasoning:
        signed = next((part for part in parts if "functionCall" in part), parts[0])
        signed["thoughtSignature"] = signature_of(answer.reasoning)
    finish = _FINISH_REASONS.get(answer.stop, "STOP")
    return {
        "responseId": new_id(""),
        "modelVersion": request.model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "usageMetadata": {
            "promptTokenCount": all_input_tokens(answer.usage),
            "cachedContentTokenCount": answer.usage.cache_read_tokens or 0,
            "candidatesTokenCount": answer.usage.output_tokens or 0,
            "totalTokenCount": answer.usage.total_tokens or 0,
        },
    }


def stream(request: ModelRequest, answer: Answer) -> Iterator[str]:
    yield f"data: {json.dumps(response(request, answer))}\n\n"


def error(fault: Fault) -> Json:
    status = _STATUSES.get(fault.status or 0, "UNKNOWN")
    return {"error": {"code": fault.status, "message": fault.message, "status": status}}
