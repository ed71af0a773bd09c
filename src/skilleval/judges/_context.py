"""The judge seam: a judge is a function of one Context."""

from __future__ import annotations

import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, TypeAlias

from attrs import evolve, field, frozen

from skilleval._collect.outputs import Outputs
from skilleval._collect.views import copy_workspace
from skilleval._core.case import Case
from skilleval._core.chat import Model
from skilleval._core.events import Transcript
from skilleval._core.score import Score
from skilleval._core.wording import format_list
from skilleval._io.files import remove_tree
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
    _sandbox: Callable[[Sequence[str], Path], Sequence[str]] | None = field(default=None, kw_only=True, repr=False)
    _left_out: list[str] = field(factory=list, kw_only=True, repr=False, eq=False)

    @property
    def transcript(self) -> Transcript:
        return self.outputs.transcript

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A copy of the workspace as the agent left it, with the inputs and without the skill.

        The judge may change it. It is removed at the end of the `with` block.

        Raises:
            SkillEvalError: A part of the workspace was not kept, so the judge's result is an error.
        """
        # A parent of its own, as a sandbox expects.
        parent = Path(tempfile.mkdtemp(dir=self._scratch.root)).resolve()
        try:
            self._left_out.extend(copy_workspace(self.outputs, parent / "workspace"))
            yield parent / "workspace"
        finally:
            remove_tree(parent)


class Judge(Protocol):
    """Any callable of a Context, sync or async. A bool is a pass/fail check; a number is a rating."""

    def __call__(self, ctx: Context, /) -> Judgment | Awaitable[Judgment]: ...


def doubted(score: Score, ctx: Context) -> Score:
    """The score, or an error in its place if it is a failure on a workspace that lacked its dependencies."""
    if not ctx._left_out or score.value is None:
        return score
    if score.value is True:
        return evolve(score, reason=f"Judged on a copy without {format_list(ctx._left_out)}. {score.reason}".strip())
    error = (
        f"The copy of the workspace lacks {format_list(ctx._left_out)}, which may be why the judge gave {score.value}. "
        f"Run the agent again with this judge in the config, and a Collector's max_bytes that is enough. {score.reason}"
    )
    return evolve(score, value=None, error=error.strip())
