"""The interface of a judge: a function of one Context."""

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

from skilleval._collect.outputs import Outputs, attempt_in
from skilleval._collect.views import copy_workspace
from skilleval._containers.image import Image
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
    """The argument of a judge: everything that it may look at. For a unit test, make one with `testing.context`.

    Attributes:
        case: The case, with its annotations.
        outputs: What the agent produced: its files, reply, tool calls and usage.
        prompt: What the agent was sent.
        model: The judge model, or None. Use it for requests with images or tools, and otherwise use `ask`. Its calls
            are written to the run's journal, and their cost is counted.
    """

    case: Case
    outputs: Outputs
    prompt: str = field(default="", kw_only=True)
    model: Model | None = field(default=None, kw_only=True)
    _agent: Callable[[Task], Awaitable[str]] | None = field(default=None, kw_only=True, repr=False)
    _scratch: ScratchDir = field(default=ScratchDir(), alias="site", kw_only=True, repr=False)
    _sandbox: Callable[[Sequence[str], Path], Sequence[str]] | None = field(default=None, kw_only=True, repr=False)
    _image: Image | None = field(default=None, kw_only=True, repr=False)
    _left_out: list[str] = field(factory=list, kw_only=True, repr=False, eq=False)
    _portal: BlockingPortal | None = field(default=None, kw_only=True, repr=False, eq=False)

    @property
    def transcript(self) -> Transcript:
        """The agent's events, in order."""
        return self.outputs.transcript

    @overload
    async def ask(self, prompt: str, answer_type: type[_T], *, system: str | None = None) -> _T: ...
    @overload
    async def ask(self, prompt: str, answer_type: Any, *, system: str | None = None) -> Any: ...
    async def ask(self, prompt: str, answer_type: Any, *, system: str | None = None) -> Any:
        """Asks the judge model, and returns its answer as a value of your type.

        The cost is in `Run.judge_usage`, and counts towards `max_cost_usd`. A resumed run does not pay for the call
        again, nor does a rescore or `reuse=True` with the same judge. The model and the fields of the type are part of
        the judge's identity.

        Args:
            prompt: The question. The model sees no output of the agent unless you put it here.
            answer_type: An attrs class, a dataclass, a pydantic model, or a plain type such as `bool`, an enum or
                `list[str]`. The model sees its schema, with its docstring and `Annotated` texts.
            system: A system prompt.

        Returns:
            The answer. If it does not fit the type, or the class's validators refuse it, the model is told why and is
                asked once more.

        Raises:
            SkillEvalError: The second answer did not fit either, so the judge's result is an error.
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
        """A context manager that gives a temporary copy of the workspace, as the agent left it.

        The copy is made from the run's record, so it also works on a rescore. It has the inputs, what hooks made, and
        the agent's files, edits, deletions and links, whether or not they are declared outputs. Files keep their times.
        Caches and the skill are there only if they were committed to git. A container's own files in the
        workspace are there if they fit in the record. If they did not, a result other than True becomes an error.

        Yields:
            The folder. You may change it, and it is removed at the end of the `with` block. A program that you start
                there is not in the sandbox.

        Raises:
            SkillEvalError: A part of the workspace was not kept, so the judge's result is an error.
        """
        changes = attempt_in(self.outputs).workspace
        if changes and changes.lacks_image_files:
            self._left_out.extend(changes.from_image)
        with self._stored_workspace() as folder:
            yield folder

    @contextmanager
    def _stored_workspace(self) -> Iterator[Path]:
        """As `workspace`, for a judge that adds the files of the trial's image itself."""
        # A parent of its own, as a sandbox expects.
        parent = Path(tempfile.mkdtemp(dir=self._scratch.root)).resolve()
        try:
            self._left_out.extend(copy_workspace(self.outputs, parent / "workspace"))
            yield parent / "workspace"
        finally:
            remove_tree(parent)


class Judge(Protocol):
    """The type of a judge: any sync or async callable that takes one `Context`.

    A judge returns one of these:

    - A bool, which is a check. False fails the trial.
    - A number, which is a rating. It changes the trial's score, and never fails the trial.
    - A tuple of one of those and a reason.
    - A `Score`, which can also say that the judge does not apply or could not decide.
    - A dict of these, with up to 500 keys. Each becomes a score named `<judge>.<key>`.

    Anything else is an error for that judge alone, such as `[True, False]`, an empty dict or a number above 1e100. So
    is an exception, including a failed `assert`. Only `UnavailableError` stops the run.

    In a dict, a value that is not valid is an error for that key alone, and a name that another judge has is an error
    for the judge. The judge may raise, or return False or its lowest rating in place of the dict, or the agent may not
    finish. That result then counts for each key that the judge gave for the same case or, if there is none, for any
    case. A `max_error_rate` on the judge's own name covers all its keys.

    An object with `__call__` is a judge too. Its attributes `name`, `score_range`, `weight`, `timeout` and `when` are
    its options. For a function, set these with the `judge` decorator.

    Example:
        ```python
        import skilleval as se


        def is_short(ctx: se.Context) -> tuple[bool, str]:
            words = len(ctx.outputs.reply.split())
            return words < 10, f"{words} words"


        config = se.Config(dataset=[se.Case("cup", "Brew a cup")], judges=[is_short])
        print(se.Runner(config, backend=lambda task: "Steep for 3 min.").run_sync())
        ```
    """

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
