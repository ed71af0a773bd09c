"""The judge seam: a judge is a function of one Context."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Protocol, TypeAlias

from attrs import frozen

from skilleval._core.events import Transcript
from skilleval._core.score import Score

if TYPE_CHECKING:
    from skilleval._collect.outputs import Outputs
    from skilleval._core.case import Case

Judgment: TypeAlias = bool | float | tuple[bool | float, str] | Score


@frozen
class Context:
    """Everything a judge may look at."""

    case: Case
    outputs: Outputs

    @property
    def transcript(self) -> Transcript:
        return self.outputs.transcript


class Judge(Protocol):
    """Any callable of a Context, sync or async. A bool is a pass/fail check; a number is a rating."""

    def __call__(self, ctx: Context, /) -> Judgment | Awaitable[Judgment]: ...
