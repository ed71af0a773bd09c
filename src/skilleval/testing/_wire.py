"""What a module that speaks one API provides, and the helpers they share."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Protocol, TypeAlias

from skilleval._core.events import Message, Usage
from skilleval.testing._script import Answer, Fault, ModelRequest

Json: TypeAlias = dict[str, Any]


class Wire(Protocol):
    """One API's format: reading its requests, and writing its responses, streams and errors."""

    def serves(self, path: str) -> bool: ...

    def read(self, path: str, headers: Mapping[str, str], body: Json) -> ModelRequest: ...

    def response(self, request: ModelRequest, answer: Answer) -> Json: ...

    def stream(self, request: ModelRequest, answer: Answer) -> Iterator[str]: ...

    def error(self, fault: Fault) -> Json: ...


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def signature_of(reasoning: str) -> str:
    return base64.b64encode(hashlib.sha256(json.dumps(reasoning).encode()).digest()).decode()


def text_of(content: Any) -> str:
    """The text in a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if "text" in part)


def text_messages(items: Iterable[Json]) -> tuple[Message, ...]:
    """A Message for each item that has a role and some text."""
    messages = (Message(text_of(item.get("content")), role=item["role"]) for item in items if "role" in item)
    return tuple(message for message in messages if message.text)


def count_turns(from_model: Iterable[bool]) -> int:
    """Items from the model that follow one another make one turn."""
    return sum(is_model for is_model, _ in groupby(from_model))


def all_input_tokens(usage: Usage) -> int:
    return (usage.input_tokens or 0) + (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)


def cache_details(usage: Usage) -> Json:
    return {
        "cached_tokens": usage.cache_read_tokens or 0,
        "cache_write_tokens": usage.cache_write_tokens or 0,
    }


def named_event(name: str, /, **fields: Any) -> str:
    return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n"


def openai_error(fault: Fault) -> Json:
    kind = "server_error" if (fault.status or 0) >= 500 else "invalid_request_error"
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(fault.status or 0)
    return {"error": {"message": fault.message, "type": kind, "param": None, "code": code}}
