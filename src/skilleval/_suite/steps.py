"""One of several things that an agent is asked to do in the same workspace."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

from attrs import field, frozen

from skilleval._core.errors import ConfigError, Problem, raise_problems, suggest
from skilleval._core.values import as_strings
from skilleval._io.files import StrPath
from skilleval._io.schema import check_schema
from skilleval._suite.templates import check_template
from skilleval.backends._base import AnyBackend
from skilleval.backends._task import OVERRIDABLE

ON_FAILURE = ("fail", "continue")

Replier: TypeAlias = Callable[[str], Awaitable[str | None] | str | None]


def _as_replies(replies: str | Iterable[str] | Replier) -> tuple[str, ...] | Replier:
    return replies if callable(replies) else as_strings(replies)


@frozen
class Step:
    """One of several things to ask the agent. Each step is a new conversation in the trial's workspace.

    Args:
        id: Up to 64 letters, digits, "-" and "_". The templates of later steps see this one as `steps.<id>`.
        prompt: A template for what is sent. Give either this or `skill`.
        skill: A skill to invoke. It is installed beside the skill under test, also in a baseline.
        arguments: A template for the arguments of `skill`.
        returns: A JSON Schema for an object. It is added to the prompt, and the step fails if the agent's final reply
            does not fit it.
        for_each: The name of a list, such as "investigate.findings" or "input.tickets". The step runs once for each
            `item` in it, up to 200.
        replies: What the user says next, in order. It may also be a function that takes the agent's reply and returns
            the next message, or None to end.
        persona: The description of a user for a model to play, in place of `replies`.
        max_replies: The most messages from a function or a persona.
        on_failure: With "continue", later steps run although this one failed. The trial fails either way, or is an
            error if the step could not be measured.
        backend: Another backend for this step, or its name.
        overrides: Settings of the config that differ for this step, such as `{"timeout": 30}`. The timeout applies to
            each step, and to each item.

    Raises:
        ConfigError: An argument is not valid, or two arguments conflict.
    """

    id: str
    prompt: str | None = None
    skill: StrPath | None = field(default=None, kw_only=True)
    arguments: str | None = field(default=None, kw_only=True)
    returns: Mapping[str, Any] | None = field(default=None, kw_only=True)
    for_each: str | None = field(default=None, kw_only=True)
    replies: tuple[str, ...] | Replier = field(default=(), kw_only=True, converter=_as_replies)
    persona: str | None = field(default=None, kw_only=True)
    max_replies: int = field(default=10, kw_only=True)
    on_failure: Literal["fail", "continue"] = field(default="fail", kw_only=True)
    backend: AnyBackend | str | None = field(default=None, kw_only=True)
    overrides: Mapping[str, Any] = field(factory=dict, kw_only=True)

    def __attrs_post_init__(self) -> None:
        raise_problems(Problem(message, key=f"step {self.id}") for message in self._problems())

    def _problems(self) -> Iterator[str]:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,63}", str(self.id)) or self.id == "input":
            yield 'this cannot be an id. Use up to 64 letters, digits, "-" and "_", and not "input".'
        if (self.prompt is None) == (self.skill is None):
            yield "give it either a prompt or a skill."
        if self.arguments is not None and self.skill is None:
            yield "there is no skill to pass the arguments to. Put them in the prompt."
        if self.replies and self.persona:
            yield "give it replies or a persona, not both."
        if self.for_each is not None and is_conversation(self):
            yield "a for_each step cannot be a conversation. Make it two steps."
        if self.on_failure not in ON_FAILURE:
            yield f'on_failure cannot be "{self.on_failure}". {suggest(str(self.on_failure), ON_FAILURE)}'
        if not isinstance(self.max_replies, int) or self.max_replies < 1:
            yield "max_replies must be a whole number, 1 or more."
        for key in self.overrides.keys() - OVERRIDABLE:
            yield f'cannot override "{key}". {suggest(key, OVERRIDABLE)}'
        try:
            for template in (
                self.prompt,
                self.arguments,
                self.persona,
                *(() if callable(self.replies) else self.replies),
            ):
                check_template(template or "")
            if self.returns is not None:
                check_schema(self.returns)
                if self.returns.get("type", "object") != "object":
                    yield 'returns must describe an object, such as {"type": "object", "properties": {...}}.'
        except ConfigError as error:
            yield str(error)


def order_problems(steps: Iterable[Step]) -> Iterator[Problem]:
    earlier: list[str] = []
    for step in steps:
        if step.id.lower() in map(str.lower, earlier):
            yield Problem("another step has this id. Change one.", key=f"step {step.id}")
        if step.for_each is not None and (source := for_each_path(step)[0]) not in ("input", *earlier):
            fix = suggest(source, ["input", *earlier])
            yield Problem(f'for_each reads "{source}", but no earlier step has that id. {fix}', key=f"step {step.id}")
        earlier.append(step.id)


def for_each_path(step: Step) -> list[str]:
    return (step.for_each or "").strip("{} ").removeprefix("steps.").split(".")


def is_conversation(step: Step) -> bool:
    """Whether a scripted or model-played user answers the agent in this step."""
    return bool(step.replies or step.persona)
