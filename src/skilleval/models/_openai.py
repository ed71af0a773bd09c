"""OpenAI's Chat Completions and Responses APIs, and the many servers that copy them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from typing import Any, Literal

from skilleval._core.chat import Image, Reply, Request, ToolSpec, Turn
from skilleval._core.errors import ConfigError, suggest
from skilleval._core.events import ToolCall, ToolResult, Usage
from skilleval.models._http import HttpModel, host_of
from skilleval.models._prices import Prices
from skilleval.models._requests import OTHER_LIMIT_NAME, Json, base64_of, non_empty, token_count
from skilleval.models._schemas import is_strict

_OPENAI = "api.openai.com"
_OPENROUTER = "openrouter.ai"
_APIS = ("chat", "responses")


class OpenAI(HttpModel):
    """A model at OpenAI or, with `base_url`, at Ollama, vLLM, llama.cpp, OpenRouter and the like.

    The key and URL default to OPENAI_API_KEY (at OpenRouter, OPENROUTER_API_KEY) and OPENAI_BASE_URL.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Literal["chat", "responses"] = "chat",
        prices: Prices | None = None,
        timeout: float | None = 600,
        max_retries: int = 4,
    ) -> None:
        if api not in _APIS:
            raise ConfigError(f"api: unknown API {api!r}. {suggest(str(api), _APIS)}")
        self._api = api
        is_configured = not base_url
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or f"https://{_OPENAI}/v1"
        self._host = host_of(base_url)
        variable = "OPENROUTER_API_KEY" if self._host == _OPENROUTER else "OPENAI_API_KEY"
        if api_key is None:
            # Whoever points OPENAI_BASE_URL at OpenRouter may keep its key in OPENAI_API_KEY.
            api_key = os.environ.get(variable) or (os.environ.get("OPENAI_API_KEY") if is_configured else None)
        super().__init__(
            model,
            provider="openrouter" if self._host == _OPENROUTER else "openai",
            base_url=base_url,
            api_key=api_key,
            key_variable=variable if self._host in (_OPENAI, _OPENROUTER) else None,
            prices=prices,
            timeout=timeout,
            max_retries=max_retries,
        )

    def _url(self) -> str:
        return f"{self.base_url}/{'chat/completions' if self._api == 'chat' else 'responses'}"

    def _headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.api_key}"} if self.api_key else {}

    def _body(self, request: Request, quirks: Set[str]) -> Json:
        if self._api == "responses":
            return _responses_body(self.model, request)
        # OpenAI's newer models reject the old name, and some other servers ignore the new one.
        uses_new_name = (self._host == _OPENAI) != (OTHER_LIMIT_NAME in quirks)
        return _chat_body(self.model, request, "max_completion_tokens" if uses_new_name else "max_tokens")

    def _reply(self, body: Json) -> Reply:
        return _chat_reply(body) if self._api == "chat" else _responses_reply(body)


def _chat_body(model: str, request: Request, limit_name: str) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    schema = request.schema
    return non_empty(
        model=model,
        messages=[*system, *(message for turn in request.turns for message in _chat_messages(turn))],
        tools=[{"type": "function", "function": _function(tool)} for tool in request.tools],
        response_format=None if schema is None else {"type": "json_schema", "json_schema": _format(schema)},
        temperature=request.temperature,
        **{limit_name: request.max_tokens},
    )


def _chat_messages(turn: Turn) -> Iterator[Json]:
    for result in turn.tool_results:
        yield {"role": "tool", "tool_call_id": result.id, "content": _result_text(result)}
    if turn.tool_calls:
        calls = [{"type": "function", "id": call.id, "function": _called(call)} for call in turn.tool_calls]
        yield {"role": turn.role, "content": turn.text or None, "tool_calls": calls}
    elif turn.images:
        images = [{"type": "image_url", "image_url": {"url": _data_url(image)}} for image in turn.images]
        text = [{"type": "text", "text": turn.text}] if turn.text else []
        yield {"role": turn.role, "content": [*images, *text]}
    elif turn.text or not turn.tool_results:
        yield {"role": turn.role, "content": turn.text}


def _chat_reply(body: Json) -> Reply:
    choice = body["choices"][0]
    message, reason = choice["message"], choice.get("finish_reason")
    if reason == "error":
        raise ValueError("OpenRouter's provider failed part of the way through")
    text = message.get("content") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    usage = _usage(body.get("usage"), "prompt_tokens", "completion_tokens")
    if message.get("refusal") or reason == "content_filter":
        return Reply(str(message.get("refusal") or text), usage=usage, stop="refusal")
    calls = tuple(_call(call["function"], call.get("id")) for call in message.get("tool_calls") or ())
    return Reply(text, tool_calls=calls, usage=usage, stop="length" if reason == "length" else "end")


def _responses_body(model: str, request: Request) -> Json:
    schema = request.schema
    return non_empty(
        model=model,
        instructions=request.system,
        input=[item for turn in request.turns for item in _responses_items(turn)],
        tools=[{"type": "function", **_function(tool), "strict": False} for tool in request.tools],
        text=None if schema is None else {"format": {"type": "json_schema", **_format(schema)}},
        temperature=request.temperature,
        max_output_tokens=request.max_tokens,
        store=False,
    )


def _responses_items(turn: Turn) -> Iterator[Json]:
    for result in turn.tool_results:
        yield {"type": "function_call_output", "call_id": result.id, "output": _result_text(result)}
    if turn.images:
        images = [{"type": "input_image", "image_url": _data_url(image), "detail": "auto"} for image in turn.images]
        text = [{"type": "input_text", "text": turn.text}] if turn.text else []
        yield {"type": "message", "role": turn.role, "content": [*images, *text]}
    elif turn.text or not (turn.tool_results or turn.tool_calls):
        yield {"type": "message", "role": turn.role, "content": turn.text}
    for call in turn.tool_calls:
        yield {"type": "function_call", "call_id": call.id, **_called(call)}


def _responses_reply(body: Json) -> Reply:
    items, status = body["output"], body.get("status")
    if status not in (None, "completed", "incomplete"):
        raise ValueError(f"the response is {status}")
    messages = [item for item in items if item["type"] == "message"]
    answers = [item for item in messages if item.get("phase") == "final_answer"] or messages
    parts = [part for item in answers for part in item["content"]]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
    usage = _usage(body.get("usage"), "input_tokens", "output_tokens")
    if refusal or (body.get("incomplete_details") or {}).get("reason") == "content_filter":
        return Reply(refusal or text, usage=usage, stop="refusal")
    calls = tuple(_call(item, item["call_id"]) for item in items if item["type"] == "function_call")
    return Reply(text, tool_calls=calls, usage=usage, stop="length" if status == "incomplete" else "end")


def _function(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _format(schema: Mapping[str, Any]) -> Json:
    return {"name": "reply", "schema": schema, "strict": is_strict(schema)}


def _data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def _result_text(result: ToolResult) -> str:
    # These APIs have no flag for a tool that failed.
    return f"Error: {result.content}" if result.is_error else result.content


def _called(call: ToolCall) -> Json:
    return {"name": call.name, "arguments": json.dumps(call.input, default=dict)}


def _call(function: Json, call_id: str | None) -> ToolCall:
    written = arguments = function.get("arguments") or {}
    if isinstance(written, str):
        with suppress(ValueError):
            arguments = json.loads(written)
    if not isinstance(arguments, dict):
        arguments = {"invalid_json": written}
    return ToolCall(function["name"], arguments, id=call_id or None)


def _usage(counts: Any, input_name: str, output_name: str) -> Usage:
    if not isinstance(counts, dict):
        return Usage()
    details = counts.get(f"{input_name}_details")
    read, written = token_count(details, "cached_tokens"), token_count(details, "cache_write_tokens")
    whole_input = token_count(counts, input_name)
    charged = counts.get("cost")
    return Usage(
        input_tokens=None if whole_input is None else max(whole_input - (read or 0) - (written or 0), 0),
        output_tokens=token_count(counts, output_name),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cost_usd=float(charged) if isinstance(charged, int | float) else None,
    )
