"""The judge seam: a judge is a function of one Context."""

from __future__ import annotations

import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar, overload

from anyio.from_thread import BlockingPortal
from attrs import evolve, field, frozen

from skilleval._collect.outputs import Outputs
from skilleval._collect.views import copy_workspace
from skilleval._core.case import Case
from skilleval._core.chat import Model
from skilleval._core.errors import SkillEvalError, UnavailableError
from skilleval._core.events import Transcript
from skilleval._core.score import Score
from skilleval._core.wording import format_list
from skilleval._io.files import remove_tree
from skilleval._io.scratch import ScratchDir
from skilleval._io.sync import run_sync
from skilleval.backends._task import Task
from skilleval.models._typed_reply import ask_typed

_T = TypeVar("_T")

_Result: TypeAlias = bool | float | str | Enum | tuple[bool | float | str | Enum, str] | Score
Judgment: TypeAlias = _Result | Mapping[str, object]

_NO_MODEL = (
    "A judge called ctx.ask, and there is no judge model. Pass one, such as "
    'Runner(judge_model=models.Anthropic("claude-haiku-4-5")) or, in a unit test, testing.context(model=[answer]).'
)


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
    _portal: BlockingPortal | None = field(default=None, kw_only=True, repr=False, eq=False)

    @property
    def transcript(self) -> Transcript:
        return self.outputs.transcript

    @overload
    async def ask(self, prompt: str, answer_type: type[_T], *, system: str | None = None) -> _T: ...
    @overload
    async def ask(self, prompt: str, answer_type: Any, *, system: str | None = None) -> Any: ...
    async def ask(self, prompt: str, answer_type: Any, *, system: str | None = None) -> Any:
        """The judge model's answer to a prompt, as a value of your type. The call is journalled and costed.

        Args:
            prompt: All that the model sees. Put in it the outputs that it is to judge.
            answer_type: An attrs class, a dataclass, a pydantic model, or a plain type such as `bool`.
            system: A system prompt.

        Raises:
            SkillEvalError: The answer did not fit, also on a second try, so the judge's result is an error.
            UnavailableError: There is no judge model, or it refused the key. This stops the run.
        """
        if self.model is None:
            raise UnavailableError(_NO_MODEL)
        return await ask_typed(self.model, prompt, answer_type, system)

    @overload
    def ask_sync(self, prompt: str, answer_type: type[_T], *, system: str | None = None) -> _T: ...
    @overload
    def ask_sync(self, prompt: str, answer_type: Any, *, system: str | None = None) -> Any: ...
    def ask_sync(self, prompt: str, answer_type: Any, *, system: str | None = None) -> Any:
        """`ask`, for a judge that is not async."""
        work = partial(self.ask, prompt, answer_type, system=system)
        if self._portal is None:
            return run_sync(work)
        # The model's connections belong to the run's loop, so the call is made there.
        try:
            future = self._portal.start_task_soon(work)
        except RuntimeError:
            raise SkillEvalError(
                "ask_sync works only in a sync judge, and until that judge ends. In an async one, use await ctx.ask."
            ) from None
        return future.result()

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
    """Any callable of a Context, sync or async. A bool is a check; a number is a rating; a dict has several."""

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
