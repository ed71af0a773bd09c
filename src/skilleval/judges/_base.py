"""What the runner knows about any judge, and the decorator that tells it."""

from __future__ import annotations

import functools
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, Literal, TypeAlias, overload

from attrs import evolve, field, frozen

from skilleval._core.chat import Model
from skilleval._core.errors import ConfigError
from skilleval._core.score import as_range
from skilleval.backends._base import AnyBackend
from skilleval.backends._task import IfSupported
from skilleval.judges._context import Context, Judge, Judgment

ModelUse: TypeAlias = Literal["none", "offered", "may", "needs", "agent"]
"""A Python function is "offered" the runner's model. A golden "may" use one, if any is set."""


def _check_weight(judge: object, attribute: object, weight: float) -> None:
    if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
        raise ConfigError(f"weight: {weight!r} will not do. Give a number, 0 or more.")


@frozen(kw_only=True)
class BaseJudge(ABC):
    """The options that every judge has."""

    name: str = ""
    score_range: tuple[float, float] | None = field(default=None, converter=as_range, repr=False)
    when: Callable[[Context], object] | None = field(default=None, repr=False)
    timeout: float | None = field(default=None, repr=False)
    weight: float = field(default=1, repr=False, validator=_check_weight)
    """How much it counts in the trial's score, against the other judges."""
    step: str | None = field(default=None, repr=False)
    """The id of the one step whose reply and trace it sees."""

    def __attrs_post_init__(self) -> None:
        # Not validators: a subclass that gives a field another default would lose them.
        if not isinstance(self.name, str):
            raise ConfigError(f"name: {self.name!r} is not text. Put it in quotes.")
        if self.when is not None and not callable(self.when):
            raise ConfigError(f"when: {self.when!r} is not a condition. Give a function of the Context.")
        seconds = self.timeout
        if seconds is not None and (not isinstance(seconds, int | float) or not seconds >= 0):
            raise ConfigError(f"timeout: {seconds!r} is not a time. Give a number of seconds.")

    @abstractmethod
    def __call__(self, ctx: Context, /) -> Judgment | Awaitable[Judgment]: ...

    def _problems(self) -> Iterable[str]:
        """What would keep it from working, found before anything is spent."""
        return ()

    def _model_use(self) -> ModelUse:
        return "none"

    def _reads(self) -> Iterable[str]:
        """The workspace files that it looks at. They are collected, declared or not."""
        path = getattr(self, "path", None)
        return [path] if path else []

    def _sources(self) -> Iterable[Path]:
        """The user's files that it judges by. They are kept from the agent."""
        return ()


@frozen
class FunctionJudge(BaseJudge):
    """A plain callable as a judge."""

    function: Judge

    def __call__(self, ctx: Context, /) -> Judgment | Awaitable[Judgment]:
        return self.function(ctx)

    def _model_use(self) -> ModelUse:
        return "offered"

    def _problems(self) -> Iterable[str]:
        if isinstance(self.function, type):
            yield f"this is a class. Give an instance of it: {self.function.__name__}(...)."
            return
        try:
            inspect.signature(self.function).bind(None)
        except TypeError:
            yield "a judge is called with one argument, the Context."
        except ValueError:
            return


@frozen(kw_only=True)
class Requirements:
    """What a judge needs from the runner."""

    model_use: ModelUse
    model: Model | str | None
    """Its own model, which is used in place of the runner's."""
    agent: AnyBackend | None
    """Its own agent, if it judges with one."""
    has_own_budget: bool
    """Whether the user set a budget that its agent must keep to."""
    reads: tuple[str, ...]
    """The workspace paths that must be collected for it."""
    call: Judge
    """What to call. For a function this is the function itself, so that the runner can see whether it is async."""


def requirements_of(judge: BaseJudge) -> Requirements:
    return Requirements(
        model_use=judge._model_use(),
        model=getattr(judge, "model", None),
        agent=getattr(judge, "backend", None),
        has_own_budget=not isinstance(getattr(judge, "max_budget_usd", None), IfSupported | None),
        reads=tuple(judge._reads()),
        call=judge.function if isinstance(judge, FunctionJudge) else judge,
    )


def problems_of(judge: BaseJudge) -> list[str]:
    """What would keep the judge from working. It may read files and start a process."""
    return list(judge._problems())


def source_files_of(judges: Iterable[Judge]) -> list[Path]:
    """The user's files that these judges judge by, such as goldens. They are kept from the agent."""
    return [path for judge in judges for path in as_judge(judge)._sources()]


def as_judge(function: Judge) -> BaseJudge:
    if isinstance(function, BaseJudge):
        return function
    named: Any = function.func if isinstance(function, functools.partial) else function
    name = getattr(named, "__name__", None) or getattr(named, "name", None) or type(named).__name__
    return FunctionJudge(function, name=str(name).strip("<>"))


@overload
def judge(function: Judge, /) -> Judge: ...
@overload
def judge(
    *,
    name: str | None = None,
    score_range: tuple[float, float] | None = None,
    when: Callable[[Context], object] | None = None,
    timeout: float | None = None,
    step: str | None = None,
) -> Callable[[Judge], Judge]: ...
def judge(
    function: Judge | None = None,
    /,
    *,
    name: str | None = None,
    score_range: tuple[float, float] | None = None,
    when: Callable[[Context], object] | None = None,
    timeout: float | None = None,
    step: str | None = None,
) -> Judge | Callable[[Judge], Judge]:
    """Gives a judge a name, a scale, a condition, a time limit in seconds, or one step to look at.

    A value off the `score_range` is an error. Where `when` is false, the judge is skipped.
    """
    if function is not None and not callable(function):
        raise ConfigError(f"{function!r:.60} is not a function. Give options by keyword, as in judge(name=...).")
    options: dict[str, Any] = {"name": name, "score_range": score_range, "when": when, "timeout": timeout, "step": step}

    def decorate(function: Judge) -> Judge:
        return evolve(as_judge(function), **{key: each for key, each in options.items() if each is not None})

    return decorate if function is None else decorate(function)
