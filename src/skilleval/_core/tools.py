"""The tools that a config gives to an agent, and the interface for rules on the agent's own tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from attrs import field, frozen

from skilleval._core.chat import ToolSpec
from skilleval._core.events import ToolResult


@frozen
class BoundTool:
    """One of the config's tools, ready for a backend to call in one trial.

    Attributes:
        spec: The tool's name, description and parameters. The name is the one that judges see: `mcp__<server>__<tool>`.
        call: An async function from the tool's input to a `ToolResult`. It emits no event, but the call is written to
            the run's journal.
    """

    spec: ToolSpec
    call: Callable[[Mapping[str, Any]], Awaitable[ToolResult]] = field(repr=False)


class Guard(Protocol):
    """The config's tool rules, as a backend gets them in `task.guard`."""

    async def refusal(self, name: str, input: Mapping[str, Any]) -> str | None:
        """Decides on a tool call before it runs.

        Args:
            name: The tool's name.
            input: The arguments of the call.

        Returns:
            The reason why the call is denied, or None to leave the decision to the usual permissions.
        """

    async def answer(self, question: str, options: Sequence[str]) -> str:
        """Answers a question that the agent asks the user.

        Args:
            question: The question.
            options: The answers that the agent offers.

        Returns:
            The user's answer.
        """
