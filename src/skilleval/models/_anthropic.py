"""Anthropic's Messages API."""

from __future__ import annotations

import os
from collections.abc import Mapping, Set

from skilleval._core.chat import Reply, Request, Turn
from skilleval._core.events import ToolCall, Usage
from skilleval.models._http import HttpModel, endpoint, host_of
from skilleval.models._images import CLAUDE_LIMITS, ImageLimits
from skilleval.models._prices import Prices
from skilleval.models._reasoning import in_original_order, with_reasoning
from skilleval.models._requests import LOW_LIMIT, Json, base64_of, non_empty, token_count, with_schema_in_prompt
from skilleval.models._schemas import can_be_closed, for_anthropic

_HOST = "api.anthropic.com"
# The API demands a limit, and thinking counts against it.
_DEFAULT_MAX_TOKENS = 16_000
_LOW_MAX_TOKENS = 8192
_API = "anthropic"


class Anthropic(HttpModel):
    """A Claude model, at Anthropic or at any server with the Messages API.

    Call it with a `Request`. Connections stay open inside `async with`, and while calls overlap. It works in any event
    loop and can be pickled; the pickle holds its key.

    The API needs a limit on the reply, and thinking counts against it. For a request with no `max_tokens`, the limit is
    16,000 tokens, or 8,192 if the model refuses that.

    Args:
        model: The name of the model, such as "claude-haiku-4-5".
        base_url: The server. The default is `ANTHROPIC_BASE_URL`, or else Anthropic's. `HTTPS_PROXY` and `NO_PROXY`
            apply, except on loopback.
        api_key: The default is `ANTHROPIC_API_KEY`, or else `ANTHROPIC_AUTH_TOKEN`. With "", no key is sent. The key
            never appears in a `repr` or an error.
        headers: Headers for each request. They replace skilleval's own of the same name. Values of 8 or more characters
            are redacted like keys, except plain words in a label such as `X-Team`, `X-Project`, `X-Environment` or
            `X-Title`.
        prices: The prices of tokens. Without them, the cost is the one that the server reports, or else an estimate
            from list prices, or else None.
        timeout: The seconds to wait for the server, for each attempt.
        max_retries: The number of further attempts after a temporary fault. The wait is the server's `Retry-After`, or
            else starts near 0.5 s and doubles. All requests of this model wait together. The header `x-should-retry`
            overrides the status.

    Raises:
        ConfigError: An argument is not valid.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        prices: Prices | None = None,
        timeout: float | None = 600,
        max_retries: int = 4,
    ) -> None:
        base_url = base_url or os.environ.get("ANTHROPIC_BASE_URL") or f"https://{_HOST}"
        self._is_official = host_of(base_url) == _HOST
        if api_key is None:
            api_key = os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")
        super().__init__(
            model,
            provider="anthropic",
            base_url=base_url,
            api_key=api_key,
            key_variable="ANTHROPIC_API_KEY" if self._is_official else None,
            headers=headers,
            prices=prices,
            timeout=timeout,
            max_retries=max_retries,
        )

    def _image_limits(self) -> ImageLimits:
        return CLAUDE_LIMITS

    def _url(self, quirks: Set[str]) -> str:
        return endpoint(self.base_url, "/v1/messages", without="/v1")

    def _headers(self) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if self.api_key:
            headers["authorization"] = f"Bearer {self.api_key}"
            # Some gateways read only this older header.
            if not self._is_official:
                headers["x-api-key"] = self.api_key
        return headers

    def _body(self, request: Request, quirks: Set[str]) -> Json:
        if request.schema is not None and not can_be_closed(request.schema):
            request = with_schema_in_prompt(request)
        output = None
        if request.schema is not None:
            output = {"format": {"type": "json_schema", "schema": for_anthropic(request.schema)}}
        messages = [{"role": turn.role, "content": _blocks(turn)} for turn in request.turns]
        return non_empty(
            model=self.model,
            max_tokens=request.max_tokens or (_LOW_MAX_TOKENS if LOW_LIMIT in quirks else _DEFAULT_MAX_TOKENS),
            system=request.system,
            # The API refuses an empty message, which a model's own silent turn would be.
            messages=[message for message in messages if message["content"]],
            tools=[
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ],
            output_config=output,
            temperature=request.temperature,
        )

    def _reply(self, body: Json, quirks: Set[str]) -> Reply:
        blocks, counts, reason = body["content"], body.get("usage"), body.get("stop_reason")
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        usage = Usage(
            input_tokens=token_count(counts, "input_tokens"),
            output_tokens=token_count(counts, "output_tokens"),
            cache_read_tokens=token_count(counts, "cache_read_input_tokens"),
            cache_write_tokens=token_count(counts, "cache_creation_input_tokens"),
        )
        if reason == "refusal":
            explanation = (body.get("stop_details") or {}).get("explanation")
            return Reply(text or explanation or "", usage=usage, stop="refusal")
        if reason == "schema_enforcement_failed":
            # Anthropic says to discard such a reply.
            return Reply("", usage=usage, stop="refusal")
        calls = tuple(
            ToolCall(block["name"], block["input"], id=block["id"]) for block in blocks if block["type"] == "tool_use"
        )
        is_cut = reason in ("max_tokens", "model_context_window_exceeded")
        reply = Reply(text, tool_calls=calls, usage=usage, stop="length" if is_cut else "end")
        if not any(block["type"] in ("thinking", "redacted_thinking") for block in blocks):
            return reply
        # The API refuses an empty text block, even one of its own.
        return with_reasoning(
            reply, _API, [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        )


def _blocks(turn: Turn) -> list[Json]:
    # Tool results must come first in their message.
    blocks: list[Json] = [
        non_empty(type="tool_result", tool_use_id=result.id, content=result.content, is_error=result.is_error)
        for result in turn.tool_results
    ]
    blocks += [
        {
            "type": "image",
            "source": {"type": "base64", "media_type": image.media_type, "data": base64_of(image)},
        }
        for image in turn.images
    ]
    if turn.text.strip():
        blocks.append({"type": "text", "text": turn.text})
    blocks += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.input} for call in turn.tool_calls]
    return in_original_order(turn, _API, blocks, text_type="text", call_type="tool_use")
