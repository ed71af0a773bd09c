"""The tools that a config gives to an agent, and the interface for rules on the agent's own tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from attrs import field, frozen

from skilleval._core.chat import ToolSpec
from skilleval._core.events import ToolResult


@frozen
class BoundTool:
    """A tool that is ready for one trial. Calling it emits no event; the call is journalled."""

    spec: ToolSpec
    """Its name is the one that judges see: "mcp__<server>__<tool>"."""
    call: Callable[[Mapping[str, Any]], Awaitable[ToolResult]] = field(repr=False)


class Guard(Protocol):
    """Decides on the agent's tool calls before they run, and answers its questions."""

    async def refusal(self, name: str, input: Mapping[str, Any]) -> str | None:
        """Why the call is denied, or None to leave it to the usual permissions."""

    async def answer(self, question: str, options: Sequence[str]) -> str:
        """The user's answer to a question that the agent asks."""
