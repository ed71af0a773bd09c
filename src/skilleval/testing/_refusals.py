"""The requests that a scripted model refuses, because the real service does."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from skilleval._io.media import image_type
from skilleval._io.pictures import dimensions
from skilleval.testing._script import Fault, ModelRequest
from skilleval.testing._wire import signature_of

_NEEDS_RESPONSES_FOR_TOOLS = re.compile(r"gpt-5\.[5-9]")


def lost_reasoning(request: ModelRequest, reasoning_by_call: Mapping[str, str]) -> Fault | None:
    """The fault for a request that answers a tool call, but lacks or changes the reasoning that came with it."""
    given = [reasoning_by_call[str(result.id)] for result in request.tool_results if result.id in reasoning_by_call]
    body = json.dumps(request.body) if given else ""
    # Gemini checks only the signature, and other servers of Chat Completions only the text.
    is_chat = request.path.endswith("/chat/completions")
    is_gemini = "contents" in request.body or (is_chat and "gemini" in (request.model or ""))
    for reasoning in given:
        lacks_text = not is_gemini and json.dumps(reasoning) not in body
        lacks_signature = (is_gemini or not is_chat) and signature_of(reasoning) not in body
        if lacks_text or lacks_signature:
            return Fault(400, "the reasoning behind a tool call must be passed back unchanged, with its signature")
    return None


def broken_rule(request: ModelRequest) -> Fault | None:
    """The fault for the first of its provider's rules that a request breaks."""
    if request.path.endswith("/messages"):
        return next(_anthropic_faults(request), None)
    if request.path.endswith("/chat/completions"):
        return next(_chat_faults(request), None)
    if request.path.endswith("/responses"):
        return next(_responses_faults(request), None)
    return None


def _anthropic_faults(request: ModelRequest) -> Iterator[Fault]:
    messages = request.body["messages"]
    blocks = [block for message in messages if isinstance(message["content"], list) for block in message["content"]]
    if len(json.dumps(request.body)) > 32_000_000:
        yield Fault(413, "the request is larger than 32 MB")
    if "max_tokens" not in request.body:
        yield Fault(400, "max_tokens is required")
    if not all(message["content"] for message in messages[:-1]) or any(block.get("text") == "" for block in blocks):
        yield Fault(400, "a message or a text block is empty")
    images = [block["source"] for block in blocks if block["type"] == "image" and "data" in block["source"]]
    longest_side = 2000 if len(images) > 20 else 8000
    for image in images:
        content = base64.b64decode(image["data"])
        if image_type(content) != image["media_type"]:
            yield Fault(400, f"an image is not of the type {image['media_type']}")
        if len(image["data"]) > 5 * 2**20 or max(dimensions(content)) > longest_side:
            yield Fault(400, f"an image is over 5 MB or {longest_side} pixels")
    yield from _unpaired(request, {block["id"] for block in blocks if block["type"] == "tool_use"})


def _chat_faults(request: ModelRequest) -> Iterator[Fault]:
    is_reasoning = request.body.get("reasoning_effort") != "none"
    if request.tools and is_reasoning and _NEEDS_RESPONSES_FOR_TOOLS.match(request.model or ""):
        yield Fault(400, f"{request.model} takes function tools only at /v1/responses")
    if any(len(name) > 64 for name in request.tools):
        yield Fault(400, "a function's name is longer than 64 characters")
    messages = request.body["messages"]
    yield from _unpaired(request, {call["id"] for message in messages for call in message.get("tool_calls") or ()})


def _responses_faults(request: ModelRequest) -> Iterator[Fault]:
    items = [] if isinstance(request.body["input"], str) else request.body["input"]
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        if item.get("type") == "reasoning" and following.get("role") == "user":
            yield Fault(400, "a reasoning item lacks the item that followed it")
    yield from _unpaired(request, {item.get("call_id") for item in items if item.get("type", "").endswith("_call")})


def _unpaired(request: ModelRequest, call_ids: set[Any]) -> Iterator[Fault]:
    if call_ids != {result.id for result in request.tool_results}:
        yield Fault(400, "each tool call needs a result, and each result a call")
