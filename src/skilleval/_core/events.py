"""What an agent did, in the same terms for every backend."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from attrs import field, fields, frozen

from skilleval._core.data import Serializable, Shape

_Number = TypeVar("_Number", int, float)


@frozen
class Message(Serializable):
    """Text that the agent or its user said.

    Args:
        text: What was said.
        role: "assistant", "reasoning" or, in a conversation, "user".
        parent: If a sub-agent said it, the id of the tool call that started the sub-agent.
    """

    text: str
    role: str = field(default="assistant", kw_only=True)
    parent: str | None = field(default=None, kw_only=True)

    _shape = Shape(type="message")


@frozen
class ToolCall(Serializable):
    """The agent called a tool.

    Args:
        name: The name of the tool, such as "Bash" or "mcp__shop__order".
        input: The arguments of the call.
        id: The id that its `ToolResult` has too.
        parent: If a sub-agent made the call, the id of the tool call that started the sub-agent.
    """

    name: str
    input: Mapping[str, Any] = field(factory=dict)
    id: str | None = field(default=None, kw_only=True)
    parent: str | None = field(default=None, kw_only=True)

    _shape = Shape(type="tool_call")


@frozen
class ToolResult(Serializable):
    """What a tool returned.

    Args:
        content: The result, as text.
        id: The id of the call. With None, the result answers the latest call that has no result yet.
        is_error: Whether the call failed.
    """

    content: str = ""
    id: str | None = field(default=None, kw_only=True)
    is_error: bool = field(default=False, kw_only=True)

    _shape = Shape(type="tool_result")


@frozen
class SkillLoaded(Serializable):
    """A skill's instructions entered the agent's context.

    Args:
        name: The name of the skill.
    """

    name: str

    _shape = Shape(type="skill_loaded")


@frozen(kw_only=True)
class Usage(Serializable):
    """The tokens, money and turns that were used. An unknown amount is None, and a trial's events are added up.

    Args:
        input_tokens: The input tokens, without the cached ones.
        output_tokens: The output tokens.
        cost_usd: The cost, in US dollars.
        cache_read_tokens: The input tokens that were read from the cache.
        cache_write_tokens: The input tokens that were written to the cache.
        turns: The number of turns.
        cost_is_estimate: Whether some of `cost_usd` was worked out from list prices, by the `prices` extra.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    turns: int | None = None
    cost_is_estimate: bool = False

    _shape = Shape(type="usage")

    @property
    def total_tokens(self) -> int | None:
        """The sum of the known counts of input, output and cached tokens. None if no count is known."""
        return known_sum((self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens))


Event: TypeAlias = Message | ToolCall | ToolResult | SkillLoaded | Usage
Transcript: TypeAlias = tuple[Event, ...]
OnEmit: TypeAlias = Callable[[Event], None]

_AMOUNTS = tuple(attribute.name for attribute in fields(Usage) if attribute.name != "cost_is_estimate")
NO_USAGE = Usage()


def known_sum(amounts: Iterable[_Number | None]) -> _Number | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def total_usage(events: Iterable[Event]) -> Usage:
    usages = [event for event in events if isinstance(event, Usage) and event is not NO_USAGE]
    if len(usages) <= 1:
        return usages[0] if usages else NO_USAGE
    totals = {name: known_sum(getattr(usage, name) for usage in usages) for name in _AMOUNTS}
    return Usage(**totals, cost_is_estimate=any(usage.cost_is_estimate for usage in usages))


def amounts_of(usage: Usage) -> dict[str, Any]:
    """The fields that are numbers, by name."""
    return {name: getattr(usage, name) for name in _AMOUNTS}


def with_results(events: Iterable[Event]) -> list[tuple[ToolCall, ToolResult | None]]:
    """Each tool call, in order, beside the result that answered it."""
    calls: list[ToolCall] = []
    results: dict[int, ToolResult] = {}
    waiting: list[int] = []
    for event in events:
        if isinstance(event, ToolCall):
            waiting.append(len(calls))
            calls.append(event)
        elif isinstance(event, ToolResult):
            answered = next((n for n in reversed(waiting) if event.id in (None, calls[n].id)), None)
            if answered is not None:
                waiting.remove(answered)
                results[answered] = event
    return [(call, results.get(n)) for n, call in enumerate(calls)]


def shows_activity(events: Iterable[Event]) -> bool:
    """Whether the agent reported anything that it did. Its usage does not count, nor do the words of its user."""
    reports = (event for event in events if not isinstance(event, Usage))
    return any(not isinstance(event, Message) or event.role != "user" for event in reports)


def last_message(events: Sequence[Event]) -> str:
    """The last thing that the main agent said to the user."""
    for event in reversed(events):
        if isinstance(event, Message) and event.role == "assistant" and event.parent is None:
            return event.text
    return ""
