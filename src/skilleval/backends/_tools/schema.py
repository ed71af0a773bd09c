"""What an agent is told of a tool: its description and its input schema."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from skilleval._core.errors import ConfigError, Problem, describe
from skilleval._io.type_schema import schema_of

_FIX = "Use str, int, float, bool, list, dict, Literal or a TypedDict, or give input_schema=."


def description_of(function: Callable[..., Any]) -> str:
    """A function's docstring, looking through any partials."""
    return inspect.getdoc(_innermost(function)) or ""


def bound_in(function: Callable[..., Any]) -> Mapping[str, Any]:
    """What a partial has bound, such as a client or a key, which is not the agent's to see or change."""
    return function.keywords if isinstance(function, functools.partial) else {}


def input_schema_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The JSON Schema of a function's keyword arguments, from its annotations."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise ConfigError(Problem("its signature cannot be read. Give input_schema=.", key="function")) from None
    bound = bound_in(function)
    properties, required, is_open = {}, [], False
    for parameter in parameters:
        if parameter.kind is parameter.VAR_KEYWORD:
            is_open = True
        elif parameter.kind is parameter.POSITIONAL_ONLY and parameter.default is parameter.empty:
            raise ConfigError(
                Problem(f'"{parameter.name}" must be a parameter that can be given by name.', key="function")
            )
        elif (
            parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and parameter.name not in bound
        ):
            properties[parameter.name] = _parameter_schema(parameter, function)
            required += [parameter.name] if parameter.default is parameter.empty else []
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": is_open}


def dangling_references(schema: Mapping[str, Any]) -> Iterator[str]:
    """Each "$ref" that leads nowhere. A schema check does not find these."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    root = DRAFT202012.create_resource(schema)
    waiting = [(root, Registry[Any]().resolver_with_root(root))]
    for resource, resolver in waiting:
        if isinstance(resource.contents, Mapping) and "$ref" in resource.contents:
            try:
                resolver.lookup(resource.contents["$ref"])
            except Unresolvable:
                yield resource.contents["$ref"]
        inner = (child for child in resource.subresources() if isinstance(child.contents, Mapping))
        waiting += [(child, resolver.in_subresource(child)) for child in inner]


def _innermost(function: Any) -> Any:
    return _innermost(function.func) if isinstance(function, functools.partial) else function


def _parameter_schema(parameter: inspect.Parameter, function: Callable[..., Any]) -> dict[str, Any]:
    if parameter.annotation is parameter.empty:
        return {}
    inner = inspect.unwrap(_innermost(function))
    names = getattr(inner, "__globals__", None) or getattr(type(inner).__call__, "__globals__", {})
    # One at a time, so that a return type which only a type checker can see does no harm.
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        schema = schema_of(typing.get_type_hints(holder, names, include_extras=True)["it"], for_tool=True)
    except (NameError, AttributeError, TypeError, SyntaxError, RecursionError) as error:
        message = f'the type of "{parameter.name}" has no JSON form ({describe(error)}). {_FIX}'
        raise ConfigError(Problem(message, key="function")) from None
    # `limit: int = None` is a common way to write an optional parameter, so null is accepted.
    return {"anyOf": [schema, {"type": "null"}]} if parameter.default is None and "type" in schema else schema
