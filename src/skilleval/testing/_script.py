"""What a scripted model is asked, and what it can do in return."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from attrs import field, frozen, validators

from skilleval._core.errors import ConfigError
from skilleval._core.events import Message, ToolCall, ToolResult, Usage

_SMALL_USAGE = Usage(input_tokens=10, output_tokens=5)


@frozen
class Answer:
    """A model's reply in full. A plain str or a ToolCall is short for one."""

    text: str = ""
    tool_calls: Sequence[ToolCall] = field(default=(), kw_only=True)
    usage: Usage = field(default=_SMALL_USAGE, kw_only=True)
    stop: Literal["end", "length", "refusal"] = field(
        default="end", kw_only=True, validator=validators.in_(("end", "length", "refusal"))
    )
    delay: float = field(default=0, kw_only=True)
    """Seconds to wait before replying."""
    reasoning: str = field(default="", kw_only=True)
    """What the model thought first. With tool calls, the next request must bring it back."""


@frozen
class Fault:
    """An HTTP error or, with no status, a connection that is dropped."""

    status: int | None = None
    message: str = "scripted fault"
    headers: Mapping[str, str] = field(factory=dict, kw_only=True)
    delay: float = field(default=0, kw_only=True)


@frozen(kw_only=True)
class ModelRequest:
    """A request that the server received, in the same terms for every API."""

    path: str
    """Without the query."""
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: Mapping[str, Any] = field(repr=False)
    model: str | None
    system: str
    messages: Sequence[Message]
    """The text of each message that has any."""
    tools: Sequence[str]
    """The names of the tools on offer."""
    tool_results: Sequence[ToolResult]
    schema: Mapping[str, Any] | None
    """The JSON Schema that the reply was asked to fit."""
    turn: int
    """How many times the model has already answered in this conversation."""

    @property
    def text(self) -> str:
        """Everything the model was given to read: the system prompt, messages and tool results."""
        parts = [self.system, *(message.text for message in self.messages)]
        return "\n".join(filter(None, [*parts, *(result.content for result in self.tool_results)]))


Step: TypeAlias = str | ToolCall | Answer | Fault
Script: TypeAlias = Sequence[Step] | Callable[[ModelRequest], Step]


def expand_step(step: object) -> Answer | Fault:
    """A step in its full form: a str or a ToolCall becomes an Answer."""
    if isinstance(step, str):
        return Answer(step)
    if isinstance(step, ToolCall):
        return Answer(tool_calls=(step,))
    if isinstance(step, Answer | Fault):
        return step
    raise ConfigError(f"A step must be a str, events.ToolCall, Answer or Fault, not {step!r}.")


class Steps:
    """A fixed script, which each conversation goes through from the start."""

    def __init__(self, steps: Iterable[Step]) -> None:
        # A fault adds no turn to a conversation, so a turn is its faults and then its answer.
        self._turns: list[list[Answer | Fault]] = []
        for step in map(expand_step, steps):
            if not self._turns or isinstance(self._turns[-1][-1], Answer):
                self._turns.append([])
            self._turns[-1].append(step)
        self._tries: Counter[tuple[int, str]] = Counter()
        self._lock = threading.Lock()

    def __call__(self, request: ModelRequest) -> Step:
        if request.turn >= len(self._turns):
            return Fault(400, f"the script has no step for turn {request.turn + 1}")
        steps = self._turns[request.turn]
        if len(steps) == 1:
            return steps[0]
        retry_of = (request.turn, request.text)
        with self._lock:
            self._tries[retry_of] += 1
            return steps[min(self._tries[retry_of], len(steps)) - 1]
