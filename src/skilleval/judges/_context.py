"""The judge seam: a judge is a function of one Context."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias

from attrs import field, frozen

from skilleval._collect.outputs import Outputs
from skilleval._core.case import Case
from skilleval._core.chat import Model
from skilleval._core.events import Transcript
from skilleval._core.score import Score
from skilleval._io.scratch import ScratchDir
from skilleval.backends._task import Task

Judgment: TypeAlias = bool | float | tuple[bool | float, str] | Score


@frozen
class Context:
    """Everything a judge may look at."""

    case: Case
    outputs: Outputs
    prompt: str = field(default="", kw_only=True)
    """What the agent was sent."""
    model: Model | None = field(default=None, kw_only=True)
    """The judge model, if there is one. What is asked through it is journalled, and its usage is counted."""
    _agent: Callable[[Task], Awaitable[str]] | None = field(default=None, kw_only=True, repr=False)
    _scratch: ScratchDir = field(default=ScratchDir(), alias="site", kw_only=True, repr=False)

    @property
    def transcript(self) -> Transcript:
        return self.outputs.transcript


class Judge(Protocol):
    """Any callable of a Context, sync or async. A bool is a pass/fail check; a number is a rating."""

    def __call__(self, ctx: Context, /) -> Judgment | Awaitable[Judgment]: ...
