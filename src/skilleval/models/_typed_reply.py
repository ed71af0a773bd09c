"""Asking a model for a value of a Python type: an attrs class, a dataclass, a pydantic model or plain data."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import json
import types
import typing
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from skilleval._core.chat import Model, Request, Turn
from skilleval._core.errors import SkillEvalError, describe
from skilleval._io.type_schema import schema_of
from skilleval.models._json_reply import ask_json, closed_object

ANSWER_KEY = "answer"
"""Providers enforce only objects, so any other answer is asked for under this key."""

_PLAIN = (
    *(str, int, float, bool, type(None), Any, list, dict, Sequence, Mapping),
    *(types.UnionType, typing.Union, typing.Annotated, typing.Required, typing.NotRequired),
)
_PLAIN_TYPES = "Use str, int, float, bool, Literal, an enum, list, dict, or an attrs class or a dataclass of these."


async def ask_typed(model: Model, prompt: str, kind: Any, system: str | None) -> Any:
    """The model's answer as a `kind`. One that does not fit is sent back once with the fault."""
    if not isinstance(prompt, str) or not prompt.strip():
        raise SkillEvalError(f"ask needs a prompt as text, not {prompt!r:.60}.")
    schema = answer_schema(kind)
    is_wrapped = "properties" not in schema and not _is_pydantic(kind)
    schema = closed_object(**{ANSWER_KEY: schema}) if is_wrapped else schema
    # Not every model reads a request's schema, so the prompt has it too.
    text = f"{prompt}\n\nAnswer with only JSON that fits this schema:\n{json.dumps(schema, ensure_ascii=False)}"
    request = Request([Turn("user", text)], system=system, schema=schema)
    return await ask_json(model, request, lambda data: _build(data[ANSWER_KEY] if is_wrapped else data, kind))


def is_answer_class(kind: object) -> bool:
    return isinstance(kind, type) and (attrs.has(kind) or dataclasses.is_dataclass(kind) or _is_pydantic(kind))


def answer_schema(kind: Any) -> dict[str, Any]:
    """The JSON Schema of a type. Raises SkillEvalError for one that has none."""
    try:
        return kind.model_json_schema() if _is_pydantic(kind) else _schema(kind, ())
    except (TypeError, NameError, RuntimeError) as error:
        name = getattr(kind, "__name__", None) or f"{kind!r:.60}"
        raise SkillEvalError(f"A model cannot be asked for {name}: {error}") from None


def _is_pydantic(kind: object) -> bool:
    return isinstance(kind, type) and hasattr(kind, "model_json_schema") and hasattr(kind, "model_validate_json")


def _schema(kind: Any, outer: tuple[type, ...]) -> dict[str, Any]:
    return schema_of(kind, special=partial(_special_schema, outer=outer))


def _special_schema(kind: Any, outer: tuple[type, ...]) -> dict[str, Any] | None:
    """The schema of a class or an enum. `outer` are the classes that it is a field of."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple and parts[-1:] == (...,):
        return {"type": "array", "items": _schema(parts[0], outer)}
    if origin is typing.Literal or (isinstance(kind, type) and issubclass(kind, enum.Enum)):
        values = [value.value if isinstance(value, enum.Enum) else value for value in parts or kind]
        return ({"type": "string"} if all(isinstance(value, str) for value in values) else {}) | {"enum": values}
    if is_answer_class(kind) and not _is_pydantic(kind):
        return _class_schema(kind, outer)
    if _is_pydantic(kind):
        raise TypeError(f"the pydantic model {kind.__name__} must be the whole answer, or a field of another one.")
    if (origin or kind) not in _PLAIN and not typing.is_typeddict(kind):
        raise TypeError(f"{kind!r:.60} has no JSON form. {_PLAIN_TYPES}")
    return None


def _class_schema(kind: type, outer: tuple[type, ...]) -> dict[str, Any]:
    if kind in outer:
        raise TypeError(f"{kind.__name__} contains itself. Use a pydantic model for that.")
    hints = typing.get_type_hints(kind, include_extras=True)
    parameters = inspect.signature(kind).parameters
    properties, required = {}, []
    for field in attrs.fields(kind) if attrs.has(kind) else dataclasses.fields(kind):
        if field.init:
            hint = hints.get(field.name) or field.type or Any
            properties[field.name] = _schema(hint, (*outer, kind))
            parameter = parameters[getattr(field, "alias", field.name)]
            required += [field.name] if parameter.default is parameter.empty else []
    schema = closed_object(**properties) | {"required": required}
    # A dataclass with no docstring gets its signature as one.
    has_doc = kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}(")
    return schema | ({"description": inspect.getdoc(kind)} if has_doc else {})


def _build(data: Any, kind: Any) -> Any:
    """JSON data as a `kind`. Raises ValueError if the class's own checks refuse it."""
    from cattrs.preconf.json import make_converter

    try:
        if _is_pydantic(kind):
            return kind.model_validate_json(json.dumps(data))
        return make_converter().structure(data, kind)
    except Exception as error:
        raise ValueError(describe(error)) from None
