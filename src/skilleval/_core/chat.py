"""The model seam: a model is an async callable from a Request to a Reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from attrs import field, frozen

from skilleval._core.events import NO_USAGE, ToolCall, ToolResult, Usage


@frozen
class Image:
    """A picture shown to a model."""

    data: bytes = field(repr=False)
    media_type: str


@frozen
class Turn:
    """One message. An assistant's turn may call tools; the next user turn carries their results."""

    role: Literal["user", "assistant"]
    text: str = ""
    images: Sequence[Image] = field(default=(), kw_only=True)
    tool_calls: Sequence[ToolCall] = field(default=(), kw_only=True)
    tool_results: Sequence[ToolResult] = field(default=(), kw_only=True)
    provider_data: Mapping[str, Any] | None = field(default=None, kw_only=True, repr=False, eq=False)
    """For an assistant's turn, the `provider_data` of the Reply that it repeats."""


@frozen
class ToolSpec:
    """A tool offered to a model. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@frozen
class Request:
    """A chat request. With a `schema`, the reply's text should be JSON that fits it."""

    turns: Sequence[Turn]
    system: str | None = field(default=None, kw_only=True)
    schema: Mapping[str, Any] | None = field(default=None, kw_only=True)
    tools: Sequence[ToolSpec] = field(default=(), kw_only=True)
    max_tokens: int | None = field(default=None, kw_only=True)
    temperature: float | None = field(default=None, kw_only=True)


@frozen
class Reply:
    """A model's answer. A refused or truncated one is still a Reply, because it was paid for."""

    text: str
    tool_calls: Sequence[ToolCall] = field(default=(), kw_only=True)
    usage: Usage = field(default=NO_USAGE, kw_only=True)
    stop: Literal["end", "length", "refusal"] = field(default="end", kw_only=True)
    provider_data: Mapping[str, Any] | None = field(default=None, kw_only=True, repr=False, eq=False)
    """JSON data that the provider needs back on later turns, such as signed reasoning. Pass it on unchanged."""


class Model(Protocol):
    """Answers chat requests.

    It raises UnavailableError for a refused key, and TransientError once its own retries are spent.
    A model may also have a `name`, and be an async context manager: a run enters it before anything
    is spent, so that is the place to check a key, load weights or open connections.
    """

    async def __call__(self, request: Request, /) -> Reply: ...


def as_turn(reply: Reply) -> Turn:
    """A reply as the assistant's turn in the next request."""
    return Turn("assistant", reply.text, tool_calls=reply.tool_calls, provider_data=reply.provider_data)


def model_name(model: object) -> str:
    return str(getattr(model, "name", None) or getattr(model, "__name__", type(model).__name__))
