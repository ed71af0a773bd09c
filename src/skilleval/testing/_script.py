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
    """A step of a script in which the model replies. A plain `str` or a `ToolCall` is short for one.

    Args:
        text: What the model says.
        tool_calls: The tools that it calls.
        usage: The tokens to report. The default is 10 in and 5 out.
        stop: Why the answer ends.
        delay: The seconds to wait before replying.
        reasoning: What the model thought first. It is sent signed, in the API's own form. A request that answers the
            tool calls without bringing it back gets HTTP 400.
    """

    text: str = ""
    tool_calls: Sequence[ToolCall] = field(default=(), kw_only=True)
    usage: Usage = field(default=_SMALL_USAGE, kw_only=True)
    stop: Literal["end", "length", "refusal"] = field(
        default="end", kw_only=True, validator=validators.in_(("end", "length", "refusal"))
    )
    delay: float = field(default=0, kw_only=True)
    reasoning: str = field(default="", kw_only=True)


@frozen
class Fault:
    """A step of a script in which the server gives an HTTP error, in the API's own form.

    Args:
        status: The HTTP status. With None, the connection is dropped.
        message: The text of the error.
        headers: Headers to send, such as `Retry-After`.
        delay: The seconds to wait first.
    """

    status: int | None = None
    message: str = "scripted fault"
    headers: Mapping[str, str] = field(factory=dict, kw_only=True)
    delay: float = field(default=0, kw_only=True)


@frozen(kw_only=True)
class ModelRequest:
    """A request that a `ScriptedModel` received, in the same terms for every API.

    Attributes:
        path: The path of the URL, without the query.
        headers: The headers, by lower-case name.
        body: The JSON body, as it was sent.
        model: The model that was asked for.
        system: The system prompt.
        messages: Each message that has text.
        tools: The names of the tools that were offered.
        tool_results: The results of earlier tool calls.
        schema: The JSON Schema that the reply was asked to fit, if any.
        turn: How many times the model has already answered in this conversation.
    """

    path: str
    headers: Mapping[str, str] = field(repr=False)
    body: Mapping[str, Any] = field(repr=False)
    model: str | None
    system: str
    messages: Sequence[Message]
    tools: Sequence[str]
    tool_results: Sequence[ToolResult]
    schema: Mapping[str, Any] | None
    turn: int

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
