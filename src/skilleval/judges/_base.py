"""What the runner knows about any judge, and the decorator that tells it."""

# Annotations are evaluated here: attrs copies them into the __init__ of classes in other modules.
import functools
import inspect
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, cast, overload

from attrs import evolve, field, fields, frozen

from skilleval._core.chat import Model
from skilleval._core.errors import ConfigError
from skilleval._core.score import as_range
from skilleval.backends._base import AnyBackend
from skilleval.backends._task import IfSupported
from skilleval.judges._context import Context, Judge, Judgment

ModelUse: TypeAlias = Literal["none", "offered", "may", "needs", "asks", "agent"]
"""A Python function is "offered" the runner's model, unless it "asks" with `ctx.ask`. A golden "may" use one."""

_Function = TypeVar("_Function", bound=Judge)

_OPTION_TYPES: Mapping[str, Callable[[object], bool]] = {
    "score_range": lambda value: isinstance(value, tuple | list),
    "weight": lambda value: isinstance(value, int | float),
    "timeout": lambda value: isinstance(value, int | float),
    "when": lambda value: callable(value),
}
"""An attribute of one of these names is an option if it has the option's type. Otherwise it is the class's own."""


def _check_weight(judge: object, attribute: object, weight: float) -> None:
    if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
        raise ConfigError(f"weight: must be a number, 0 or more, not {weight!r}.")


class JudgeKeywords(TypedDict, total=False):
    """The options of every judge, for the judges that write their own constructor."""

    name: str
    score_range: Iterable[float] | None
    when: Callable[[Context], object] | None
    timeout: float | None
    weight: float
    scored: bool
    step: str | None
    version: str | int | None


@frozen(kw_only=True)
class BaseJudge(ABC):
    """The options that every judge has.

    Args:
        name: Its name in results and thresholds.
        score_range: The lowest and the highest rating.
        when: A function of the `Context`. The judge is skipped in a trial for which this returns false.
        timeout: Seconds that it may take.
        weight: How much it counts in the trial's score.
        step: The id of the one step whose reply and events it sees.
        version: Your own name for this version of it. For a function it replaces the hash of the code and data, so
            change it whenever they change.
        scored: With False, its result is only recorded.
    """

    name: str = ""
    score_range: tuple[float, float] | None = field(default=None, converter=as_range, repr=False)
    when: Callable[[Context], object] | None = field(default=None, repr=False)
    timeout: float | None = field(default=None, repr=False)
    weight: float = field(default=1, repr=False, validator=_check_weight)
    step: str | None = field(default=None, repr=False)
    version: str | int | None = field(default=None, repr=False)
    _scored: bool = field(default=True, repr=False, alias="scored")
    """Private, so that a user's subclass may have a `scored` of its own."""

    def __attrs_post_init__(self) -> None:
        # Not validators: a subclass that gives a field another default would lose them.
        if not isinstance(self.name, str):
            raise ConfigError(f"name: {self.name!r} is not text. Put it in quotes.")
        if self.when is not None and not callable(self.when):
            raise ConfigError(f"when: {self.when!r} is not a condition. Give a function of the Context.")
        if not isinstance(self._scored, bool):
            raise ConfigError(f"scored: must be True or False, not {self._scored!r}.")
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

    def _uses_workspace(self) -> bool:
        return False


@frozen(slots=False)
class FunctionJudge(BaseJudge):
    """A plain callable as a judge. It has the function's name, docstring and signature."""

    function: Judge

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        copied = [
            name
            for name in ("__module__", "__name__", "__qualname__", "__doc__", "__annotations__")
            if hasattr(self.function, name)
        ]
        vars(self).update({name: getattr(self.function, name) for name in copied}, __wrapped__=self.function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Judgment | Awaitable[Judgment]:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Pickle finds a function by its name, and @judge has given that name to a FunctionJudge.
        name: str = getattr(self.function, "__qualname__", "")
        named: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            named = getattr(named, part, None)
        if named is self:
            return name
        is_decorated = isinstance(named, FunctionJudge) and named.function is self.function
        return _with_options, (named if is_decorated else self.function, _options(self))

    def _model_use(self) -> ModelUse:
        return "offered"

    def _uses_workspace(self) -> bool:
        # A hint, by which dependencies are kept too. A call from a helper function gets all the other files.
        function = self.function.func if isinstance(self.function, functools.partial) else self.function
        code = getattr(inspect.unwrap(function), "__code__", None) or getattr(type(function).__call__, "__code__", None)
        return code is not None and "workspace" in code.co_names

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
    uses_workspace: bool
    call: Judge
    """What to call. For a function this is the function itself, so that the runner can see whether it is async."""


def requirements_of(judge: BaseJudge) -> Requirements:
    return Requirements(
        model_use=judge._model_use(),
        model=getattr(judge, "model", None),
        agent=getattr(judge, "backend", None),
        has_own_budget=not isinstance(getattr(judge, "max_budget_usd", None), IfSupported | None),
        reads=tuple(judge._reads()),
        uses_workspace=judge._uses_workspace(),
        call=judge.function if isinstance(judge, FunctionJudge) else judge,
    )


def options_of_judge(judge: BaseJudge) -> BaseJudge:
    """The judge's options, with those that a user's class declares as attributes. It is never hashed or called."""
    declared = {name: value for name, value in _declared_options(judge) if _OPTION_TYPES[name](value)}
    if not declared:
        return judge
    return FunctionJudge(judge, **_options(judge) | declared)


def _options(judge: BaseJudge) -> dict[str, Any]:
    return {option.alias or option.name: getattr(judge, option.name) for option in fields(BaseJudge)}


def is_scored(judge: BaseJudge) -> bool:
    """False for a judge that only records."""
    return judge._scored


def _declared_options(judge: BaseJudge) -> Iterator[tuple[str, Any]]:
    for option in fields(BaseJudge):
        if option.name not in _OPTION_TYPES or getattr(judge, option.name) != option.default:
            continue
        value: Any = inspect.getattr_static(type(judge), option.name, None)
        if isinstance(judge, FunctionJudge):
            yield option.name, getattr(judge.function, option.name, None)
        elif not inspect.ismemberdescriptor(value):
            # The constructor of a built-in judge hides the attributes of a user's subclass behind its own defaults.
            yield option.name, value.__get__(judge) if hasattr(value, "__get__") else value


def problems_of(judge: BaseJudge) -> list[str]:
    """What would keep the judge from working. It may read files and start a process."""
    try:
        options_of_judge(judge)
    except ConfigError as error:
        return [str(error)]
    return list(judge._problems())


def source_files_of(judges: Iterable[Judge]) -> list[Path]:
    """The user's files that these judges judge by, such as goldens. They are kept from the agent."""
    return [path for judge in judges for path in as_judge(judge)._sources()]


def as_judge(function: Judge) -> BaseJudge:
    if isinstance(function, BaseJudge):
        return function
    named: Any = function.func if isinstance(function, functools.partial) else function
    name = named.name if isinstance(named, BaseJudge) else getattr(named, "__name__", None)
    if isinstance(getattr(named, "__wrapped__", None), BaseJudge) and inspect.isfunction(named):
        # In 0.1.0 a wrapper could not take over a judge's name, and stored runs know it by its own.
        name = named.__code__.co_name
    name = name or getattr(named, "name", None) or type(named).__name__
    return FunctionJudge(function, name=str(name).strip("<>"))


def _with_options(function: Judge, options: dict[str, Any]) -> BaseJudge:
    return evolve(as_judge(function), **options)


@overload
def judge(function: _Function, /) -> _Function: ...
@overload
def judge(
    *,
    name: str | None = None,
    score_range: tuple[float, float] | None = None,
    when: Callable[[Context], object] | None = None,
    timeout: float | None = None,
    weight: float | None = None,
    step: str | None = None,
    version: str | int | None = None,
) -> Callable[[_Function], _Function]: ...
def judge(
    function: Judge | None = None,
    /,
    *,
    name: str | None = None,
    score_range: tuple[float, float] | None = None,
    when: Callable[[Context], object] | None = None,
    timeout: float | None = None,
    weight: float | None = None,
    step: str | None = None,
    version: str | int | None = None,
) -> Judge | Callable[[_Function], _Function]:
    """A decorator that sets the options of a judge.

    Args:
        function: The judge, when the decorator is used without options.
        name: Its name in results and thresholds. By default, the function's name.
        score_range: The lowest and the highest rating. A value outside this range is an error.
        when: A function of the `Context`. The judge is skipped in a trial for which this returns false.
        timeout: Seconds that it may take, 300 by default.
        weight: How much it counts in the trial's score. With 0, its result is only recorded and may be a count or a
            label. It then has no effect on a status, a score or a gate.
        step: The id of the one step whose reply and events it sees.
        version: If this is set, the judge counts as changed only when the version changes, and not when its code or
            data do.

    Returns:
        The judge with these options. You can still call it like the function.

    Raises:
        ConfigError: An option is not valid.
    """
    if function is not None and not callable(function):
        raise ConfigError(f"{function!r:.60} is not a function. Give options by keyword, as in judge(name=...).")
    options: dict[str, Any] = {"name": name, "score_range": score_range, "when": when, "timeout": timeout, "step": step}
    options |= {"version": version, "weight": weight, "scored": None if weight is None else weight != 0}

    def decorate(function: _Function) -> _Function:
        given = {name: value for name, value in options.items() if value is not None}
        return cast(_Function, _with_options(function, given))

    return decorate if function is None else decorate(function)
