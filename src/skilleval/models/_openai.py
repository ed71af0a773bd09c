"""OpenAI's Chat Completions and Responses APIs, and the many servers that copy them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from typing import Any, Literal, cast
from urllib.parse import urlsplit

from skilleval._core.chat import Image, Reply, Request, ToolSpec, Turn
from skilleval._core.errors import ConfigError, suggest
from skilleval._core.events import ToolCall, ToolResult, Usage
from skilleval.models._http import HttpModel, endpoint, host_of
from skilleval.models._images import CLAUDE_LIMITS, GEMINI_LIMITS, OPENAI_LIMITS, ImageLimits
from skilleval.models._prices import Prices
from skilleval.models._reasoning import in_original_order, kept_message, with_reasoning, without_nulls
from skilleval.models._requests import NO_CHAT_API, OTHER_LIMIT_NAME, Json, base64_of, non_empty, token_count
from skilleval.models._schemas import is_strict

_OPENAI = "api.openai.com"
_OPENROUTER = "openrouter.ai"
_GEMINI = "generativelanguage.googleapis.com"
# Other hosts at Azure, such as a virtual machine that runs vLLM, take the usual key.
_AZURE_OPENAI = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")
_APIS = ("chat", "responses")
_REASONING_MODEL = re.compile(r"(ft:)?(gpt-([5-9]|[1-9]\d\b)|o\d|codex)(?!.*(search-api|audio))")
# Where servers put reasoning in a chat message: DeepSeek and vLLM, Ollama, OpenRouter, LiteLLM (two) and Gemini.
_REASONING_FIELDS = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "reasoning_items",
    "extra_content",
)
_SIGNATURE_FIELDS = ("extra_content", "provider_specific_fields")


class _UnlessNeeded(str):
    """The default "chat", which gives way where a model needs the other API. One that the user wrote does not."""

    __slots__ = ()


_DEFAULT_API = cast("Literal['chat']", _UnlessNeeded("chat"))


class OpenAI(HttpModel):
    """A model at OpenAI, or at a compatible server such as Azure OpenAI, OpenRouter, Ollama, vLLM or llama.cpp.

    Call it with a `Request`. Connections stay open inside `async with`, and while calls overlap. It works in any event
    loop and can be pickled; the pickle holds its key.

    Args:
        model: The name of the model. At Azure, it is the name of the deployment.
        base_url: The server. The default is `OPENAI_BASE_URL`, or else OpenAI's. For Azure, give the resource's bare
            address, or a URL that ends in `/openai/v1` or in `/openai/deployments/DEPLOYMENT?api-version=VERSION`, with
            or without `/chat/completions`.
        api_key: The default is `OPENAI_API_KEY`, or the provider's own variable at OpenRouter, Azure and Gemini. With
            "", no key is sent. At Azure, an Entra token works too.
        api: "chat" for Chat Completions, or "responses". If you leave it out, Chat Completions is used, except for
            GPT-5 and later and the o-series at OpenAI, and where the server asks for Responses.
        headers: Headers for each request, as for `Anthropic`.
        prices: The prices of tokens, as for `Anthropic`.
        timeout: The seconds to wait for the server, for each attempt.
        max_retries: The number of further attempts after a temporary fault, as for `Anthropic`.

    Raises:
        ConfigError: An argument is not valid.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api: Literal["chat", "responses"] = _DEFAULT_API,
        headers: Mapping[str, str] | None = None,
        prices: Prices | None = None,
        timeout: float | None = 600,
        max_retries: int = 4,
    ) -> None:
        if api not in _APIS:
            raise ConfigError(f"api: unknown API {api!r}. {suggest(str(api), _APIS)}")
        self._api = None if api is _DEFAULT_API else api
        is_configured = not base_url
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or f"https://{_OPENAI}/v1"
        self._host = host_of(base_url)
        variable = "OPENROUTER_API_KEY" if self._host == _OPENROUTER else "OPENAI_API_KEY"
        self._is_azure = bool(_AZURE_OPENAI.search(self._host)) or "api-version=" in base_url
        if api_key is None and (self._is_azure or self._host == _GEMINI):
            api_key = os.environ.get("AZURE_OPENAI_API_KEY" if self._is_azure else "GEMINI_API_KEY") or None
        if api_key is None:
            # Whoever points OPENAI_BASE_URL at OpenRouter may keep its key in OPENAI_API_KEY.
            api_key = os.environ.get(variable) or (os.environ.get("OPENAI_API_KEY") if is_configured else None)
        super().__init__(
            model,
            provider="openrouter" if self._host == _OPENROUTER else "openai",
            base_url=base_url,
            api_key=api_key,
            key_variable=variable if self._host in (_OPENAI, _OPENROUTER) else None,
            headers=headers,
            prices=prices,
            timeout=timeout,
            max_retries=max_retries,
        )
        if self._host == _GEMINI:
            self._service, self._key_variable = "gemini", "GEMINI_API_KEY"

    def _uses_responses(self, quirks: Set[str]) -> bool:
        if self._api is not None:
            return self._api == "responses"
        return NO_CHAT_API in quirks or (self._host == _OPENAI and bool(_REASONING_MODEL.match(self.model)))

    def _image_limits(self) -> ImageLimits:
        # A gateway passes images on to the model's own provider.
        if "claude" in self.model.lower():
            return CLAUDE_LIMITS
        return GEMINI_LIMITS if "gemini" in self.model.lower() else OPENAI_LIMITS

    def _url(self, quirks: Set[str]) -> str:
        uses_responses = self._uses_responses(quirks)
        base_url = _azure_base(self.base_url, uses_responses) if self._is_azure else self.base_url
        return endpoint(base_url, "/responses" if uses_responses else "/chat/completions")

    def _headers(self) -> dict[str, str]:
        # Azure takes a key in a header of its own, and an Entra token, which is a JWT, in the usual one.
        if self._is_azure and self.api_key and not self.api_key.startswith("eyJ"):
            return {"api-key": self.api_key}
        return {"authorization": f"Bearer {self.api_key}"} if self.api_key else {}

    def _body(self, request: Request, quirks: Set[str]) -> Json:
        if self._uses_responses(quirks):
            return _responses_body(self.model, request)
        # OpenAI's newer models reject the old name, and some other servers ignore the new one.
        uses_new_name = (self._host == _OPENAI) != (OTHER_LIMIT_NAME in quirks)
        return _chat_body(self.model, request, "max_completion_tokens" if uses_new_name else "max_tokens")

    def _reply(self, body: Json, quirks: Set[str]) -> Reply:
        return _responses_reply(body) if self._uses_responses(quirks) else _chat_reply(body)


def _azure_base(url: str, uses_responses: bool) -> str:
    """The base of an API, also from a resource's bare address or the whole URL of a request."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    if not path and not parts.query:
        path = "/openai/v1"
    if uses_responses:
        # Azure serves this API beside its deployments, and not under each.
        path = re.sub(r"(?<=/openai)/deployments/[^/]+", "", path)
    return parts._replace(path=path).geturl()


def at_ollama(model: str) -> OpenAI:
    """A model at the Ollama on this computer."""
    found = OpenAI(model, base_url="http://localhost:11434/v1", api_key="")
    found._service = "ollama"
    return found


def at_gemini(model: str) -> OpenAI:
    """A model at Google's OpenAI-compatible endpoint. It is never given OPENAI_API_KEY."""
    key = os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY") or ""
    return OpenAI(model, base_url=f"https://{_GEMINI}/v1beta/openai", api_key=key)


def is_gateway(model: object) -> bool:
    """Whether this is a server of the user's choice, which may serve any provider's models."""
    return isinstance(model, OpenAI) and model._service == "openai" and model._host != _OPENAI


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
    kept = kept_message(turn, "chat") or {"fields": {}, "calls": []}
    if turn.tool_calls:
        calls = [{"type": "function", "id": call.id, "function": _called(call)} for call in turn.tool_calls]
        for call, signature in zip(calls, kept["calls"], strict=False):
            call.update(signature)
        yield {"role": turn.role, "content": turn.text or None, "tool_calls": calls, **kept["fields"]}
    elif turn.images:
        images = [{"type": "image_url", "image_url": {"url": _data_url(image)}} for image in turn.images]
        text = [{"type": "text", "text": turn.text}] if turn.text else []
        yield {"role": turn.role, "content": [*images, *text]}
    elif turn.text or not turn.tool_results:
        yield {"role": turn.role, "content": turn.text, **kept["fields"]}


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
    reply = Reply(text, tool_calls=calls, usage=usage, stop="length" if reason == "length" else "end")
    fields = _present(message, _REASONING_FIELDS)
    signatures = [_present(call, _SIGNATURE_FIELDS) for call in message.get("tool_calls") or ()]
    return (
        with_reasoning(reply, "chat", {"fields": fields, "calls": signatures}) if fields or any(signatures) else reply
    )


def _present(holder: Json, names: tuple[str, ...]) -> Json:
    # An empty text counts: DeepSeek needs the field back even then.
    return {name: holder[name] for name in names if holder.get(name) not in (None, [], {})}


def _responses_body(model: str, request: Request) -> Json:
    schema = request.schema
    return non_empty(
        model=model,
        instructions=request.system,
        input=[item for turn in request.turns for item in _responses_turn(turn)],
        tools=[{"type": "function", **_function(tool), "strict": False} for tool in request.tools],
        text=None if schema is None else {"format": {"type": "json_schema", **_format(schema)}},
        temperature=request.temperature,
        max_output_tokens=request.max_tokens,
        store=False,
    )


def _responses_turn(turn: Turn) -> list[Json]:
    items = list(_responses_items(turn))
    items = in_original_order(turn, "responses", items, text_type="message", call_type="function_call")
    # The API refuses reasoning that nothing follows.
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    return items or list(_responses_items(turn))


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
    reply = Reply(text, tool_calls=calls, usage=usage, stop="length" if status == "incomplete" else "end")
    has_reasoning = any(item["type"] == "reasoning" or item.get("phase") for item in items)
    if not has_reasoning:
        return reply
    for message in messages:
        message["content"] = [without_nulls(part) for part in message["content"]]
    return with_reasoning(reply, "responses", items)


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
    return Usage(
        input_tokens=None if whole_input is None else max(whole_input - (read or 0) - (written or 0), 0),
        output_tokens=token_count(counts, output_name),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cost_usd=_charge(counts),
    )


def _charge(counts: Json) -> float | None:
    """What OpenRouter says a request cost. With the user's own provider key, "cost" is only OpenRouter's fee."""
    amounts = [counts.get("cost")]
    if counts.get("is_byok"):
        amounts.append((counts.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [amount for amount in amounts if isinstance(amount, int | float)]
    return float(sum(known)) if len(known) == len(amounts) else None
