"""Reads an agent's token counts.

These are an unstable part of the protocol. Agents send them at the end of a turn, but since version 1.2 the `acp`
package drops them there. So they have a model of our own.
"""

from __future__ import annotations

from typing import Any

from acp import schema
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError
from pydantic.alias_generators import to_camel

from skilleval._core.events import Usage
from skilleval.backends._acp.known import KnownAgent


class TurnEnd(schema.PromptResponse):
    """The answer to a prompt, with its token counts as they were sent."""

    usage: Any = None


class TokenCounts(BaseModel):
    """Tokens as the agent counts them."""

    model_config = ConfigDict(alias_generator=to_camel)

    total_tokens: NonNegativeInt
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    thought_tokens: NonNegativeInt | None = None
    cached_read_tokens: NonNegativeInt | None = None
    cached_write_tokens: NonNegativeInt | None = None


def read_counts(data: object) -> TokenCounts | None:
    """None when the agent counted nothing, or the counts are not valid."""
    try:
        counts = TokenCounts.model_validate(data)
    except ValidationError:
        return None
    return counts if counts.total_tokens else None


def as_usage(counts: TokenCounts, agent: KnownAgent) -> Usage | None:
    """None when the input and the output are not both given."""
    if counts.input_tokens is None or counts.output_tokens is None:
        return None
    cached = (counts.cached_read_tokens or 0) + (counts.cached_write_tokens or 0)
    thoughts = counts.thought_tokens or 0
    # Agents differ in whether the input includes cached tokens, and the output thoughts. The total tells.
    counted_apart = counts.total_tokens - counts.input_tokens - counts.output_tokens
    input_has_cached = counted_apart in (0, thoughts) and counted_apart != cached
    output_has_thoughts = counted_apart != thoughts if input_has_cached else counted_apart == cached
    return Usage(
        input_tokens=max(counts.input_tokens - cached, 0) if input_has_cached else counts.input_tokens,
        output_tokens=counts.output_tokens + thoughts * (agent.leaves_thoughts_out_of_total or not output_has_thoughts),
        cache_read_tokens=counts.cached_read_tokens,
        cache_write_tokens=counts.cached_write_tokens,
    )
