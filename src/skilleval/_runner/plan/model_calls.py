"""Finds out from a judge's code whether it calls `ctx.ask`. It runs none of that code."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any

from attrs import frozen

from skilleval._core.errors import SkillEvalError
from skilleval._runner.plan.code_access import accesses, names_in
from skilleval._runner.plan.data_reader import is_users_module
from skilleval._runner.plan.hashing import is_library_class
from skilleval.judges._base import BaseJudge, FunctionJudge
from skilleval.models._typed_reply import answer_schema, is_answer_class

_METHODS = frozenset({"ask", "ask_sync"})
_MOST_VISITS = 2000


@frozen
class ModelCalls:
    """What a judge's code shows of its use of `ctx.ask`."""

    is_certain: bool = False
    """It calls the method on its context, and never looks whether there is a model."""
    is_possible: bool = False
    """It calls a method of that name on something."""
    classes: tuple[type, ...] = ()
    """The classes that it may ask for."""

    def schemas(self) -> dict[str, object]:
        found: dict[str, object] = {}
        for kind in self.classes:
            with suppress(SkillEvalError):
                found[kind.__qualname__] = repr(answer_schema(kind))
        return found


def model_calls(judge: BaseJudge) -> ModelCalls:
    """Looks at the judge, its condition, and the user's functions and classes that they name."""
    call: Any = judge.function if isinstance(judge, FunctionJudge) else judge
    if is_library_class(type(call)) and judge.when is None and not isinstance(call, FunctionJudge):
        return ModelCalls()
    reached = _reachable([call, judge.when], _package(getattr(call, "func", call)))
    functions = [value for value in reached if isinstance(value, FunctionType)]
    if all(_METHODS.isdisjoint(names_in(function.__code__)) for function in functions):
        return ModelCalls()
    contexts = {"ctx"}
    with suppress(TypeError, ValueError):
        contexts.update(list(inspect.signature(call).parameters)[:1])
    attributes = {
        use.steps[0].key
        for function in functions
        for use in accesses(function.__code__)
        if use.steps and use.variable in contexts and _is_parameter(use.variable, function)
    }
    is_certain = not _METHODS.isdisjoint(attributes) and "model" not in attributes
    return ModelCalls(is_certain, True, tuple(filter(is_answer_class, reached)))


def _is_parameter(name: str, function: FunctionType) -> bool:
    code = function.__code__
    return name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _reachable(roots: list[object], own_package: str) -> list[Any]:
    """The user's functions and classes that these values lead to."""
    waiting, seen, found = list(roots), dict[int, object](), []
    while waiting and len(seen) < _MOST_VISITS:
        value = waiting.pop(0)
        if id(value) in seen:
            continue
        seen[id(value)] = value
        with suppress(Exception):  # a proxy or a mock can raise anything when it is looked at
            is_users = is_users_module(_module(value), [own_package])
            found += [value] if is_users and isinstance(value, FunctionType | type) else []
            waiting += _parts(value, is_users=is_users)
    return found


def _parts(value: Any, *, is_users: bool) -> Iterator[object]:
    if isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif typing.get_origin(value):
        yield from typing.get_args(value)
    elif not is_users:
        yield inspect.getattr_static(value, "__wrapped__", None)
        yield value.__func__ if isinstance(value, staticmethod | classmethod) else None
    elif isinstance(value, FunctionType):
        yield from _named_by(value)
    elif isinstance(value, type):
        yield from (*value.__bases__, *vars(value).values())
    elif not isinstance(value, ModuleType):
        slots = (name for name, member in inspect.getmembers_static(type(value)) if inspect.ismemberdescriptor(member))
        yield from (type(value), *getattr(value, "__dict__", {}).values())
        yield from (getattr(value, name, None) for name in slots)


def _named_by(function: FunctionType) -> Iterator[object]:
    names = sorted(names_in(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            values.append(cell.cell_contents)
    for value in (*values, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        yield from map(vars(value).get, names) if isinstance(value, ModuleType) else [value]


def _module(value: object) -> str:
    if isinstance(value, FunctionType):
        # Not __module__, which a decorator copies from the function that it wraps.
        return str(value.__globals__.get("__name__", ""))
    return (value if isinstance(value, type) else type(value)).__module__


def _package(value: object) -> str:
    return _module(getattr(value, "__func__", value)).partition(".")[0]
