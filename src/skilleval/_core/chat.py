"""The interface of a model: an async callable from a Request to a Reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from attrs import field, frozen

from skilleval._core.events import NO_USAGE, ToolCall, ToolResult, Usage


@frozen
class Image:
    """A picture to show to a model.

    Args:
        data: The bytes of the image file.
        media_type: Its type, such as "image/png".
    """

    data: bytes = field(repr=False)
    media_type: str


@frozen
class Turn:
    """One message of a chat. An assistant's turn may call tools, and the next user turn then has their results.

    Args:
        role: Who speaks.
        text: What is said.
        images: Pictures to show with it.
        tool_calls: The calls that an assistant's turn makes.
        tool_results: The results that a user's turn brings back.
        provider_data: For an assistant's turn, the `provider_data` of the `Reply` that it repeats. If the server
            refuses it, for example after a secret in it was redacted, the request is sent again without it.
    """

    role: Literal["user", "assistant"]
    text: str = ""
    images: Sequence[Image] = field(default=(), kw_only=True)
    tool_calls: Sequence[ToolCall] = field(default=(), kw_only=True)
    tool_results: Sequence[ToolResult] = field(default=(), kw_only=True)
    provider_data: Mapping[str, Any] | None = field(default=None, kw_only=True, repr=False, eq=False)


@frozen
class ToolSpec:
    """A tool that is offered to a model.

    Args:
        name: The name by which the model calls it.
        description: What the model is told about it.
        parameters: The JSON Schema of its input.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]


@frozen
class Request:
    """A chat request to a model.

    Args:
        turns: The conversation so far.
        system: The system prompt.
        schema: A JSON Schema that the reply's text should fit. Validate the reply: providers enforce only part of JSON
            Schema, and a schema that the provider rejects is given to the model in words.
        tools: The tools that the model may call.
        max_tokens: The most tokens in the reply.
        temperature: The sampling temperature.
    """

    turns: Sequence[Turn]
    system: str | None = field(default=None, kw_only=True)
    schema: Mapping[str, Any] | None = field(default=None, kw_only=True)
    tools: Sequence[ToolSpec] = field(default=(), kw_only=True)
    max_tokens: int | None = field(default=None, kw_only=True)
    temperature: float | None = field(default=None, kw_only=True)


@frozen
class Reply:
    """A model's answer. A refused or truncated answer is still a `Reply`, because it was paid for.

    Attributes:
        text: What the model said.
        tool_calls: The calls that it made. Arguments that are not a JSON object arrive as `{"invalid_json": text}`.
        usage: The tokens and the cost.
        stop: Why the answer ended: it was complete, it reached the token limit, or the model refused.
        provider_data: JSON data that the provider needs back on later turns, such as signed reasoning. The built-in
            agent and the judges send it back, also after a resume. In a loop of your own, put it and `tool_calls` in
            the assistant's `Turn`.
    """

    text: str
    tool_calls: Sequence[ToolCall] = field(default=(), kw_only=True)
    usage: Usage = field(default=NO_USAGE, kw_only=True)
    stop: Literal["end", "length", "refusal"] = field(default="end", kw_only=True)
    provider_data: Mapping[str, Any] | None = field(default=None, kw_only=True, repr=False, eq=False)


class Model(Protocol):
    """The protocol of a model: an async callable that takes a `Request` and returns a `Reply`.

    A model raises `UnavailableError` to stop the run, and `TransientError` for a temporary fault that its own retries
    did not solve. If it has a `name`, the run records it. If it is an async context manager, the run enters it before
    anything is spent. That is the place to check a key, load weights or open connections.
    """

    async def __call__(self, request: Request, /) -> Reply: ...


def as_turn(reply: Reply) -> Turn:
    """A reply as the assistant's turn in the next request."""
    return Turn("assistant", reply.text, tool_calls=reply.tool_calls, provider_data=reply.provider_data)


def model_name(model: object) -> str:
    return str(getattr(model, "name", None) or getattr(model, "__name__", type(model).__name__))
