"""The JSON Schema of a type annotation: for the published file formats, and for the parameters of a tool."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

DIALECT = "https://json-schema.org/draft/2020-12/schema"

_SCALARS: dict[object, str] = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def schema_of(
    kind: Any, *, for_tool: bool = False, special: Callable[[Any], dict[str, Any] | None] | None = None
) -> dict[str, Any]:
    """The schema of a type's JSON form.

    Args:
        kind: The annotation. For a type with no JSON form, such as a function, the schema matches nothing.
        for_tool: True for a tool's parameter, which gets the JSON data unconverted. These schemas are part of
            stored hashes, so their exact form must not change.
        special: Is asked first about the type and each of its parts. It gives None for the usual schema.

    Raises:
        TypeError: With `for_tool`, for a type that is not plain JSON data, such as a Path or a tuple.
    """

    def inner(part: Any) -> dict[str, Any]:
        return schema_of(part, for_tool=for_tool, special=special)

    if special and (own := special(kind)) is not None:
        return own
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if kind in (Any, object):
        return {}
    if origin is Annotated:
        description = " ".join(note for note in parts[1:] if isinstance(note, str))
        return inner(parts[0]) | ({"description": description} if description else {})
    if origin in (typing.Required, typing.NotRequired):
        return inner(parts[0])
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [schema for schema in map(inner, parts) if schema != {"not": {}}]}
    if origin is Literal and all(type(value) in _SCALARS for value in parts):
        names = {_SCALARS[type(value)] for value in parts}
        return ({"type": names.pop()} if for_tool and len(names) == 1 else {}) | {"enum": list(parts)}
    if origin in (list, Sequence):
        return {"type": "array", "items": inner(parts[0]) if parts else {}}
    if origin in (dict, Mapping):
        values = inner(parts[1]) if parts else {}
        return {"type": "object", "additionalProperties": True if for_tool and not values else values}
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind, include_extras=True)
        properties = {name: inner(hint) for name, hint in hints.items()}
        return {"type": "object", "properties": properties, "required": _required_keys(kind, hints)}
    if kind in _SCALARS:
        return {"type": _SCALARS[kind]}
    if for_tool:
        raise TypeError(getattr(kind, "__name__", kind))
    return _converted_schema(kind)


def _required_keys(typed_dict: Any, hints: Mapping[str, Any]) -> list[str]:
    # __required_keys__ misses Required and NotRequired when the annotations are strings.
    marks = {name: typing.get_origin(hint) for name, hint in hints.items()}
    return [
        name
        for name, mark in marks.items()
        if mark is typing.Required or (mark is not typing.NotRequired and name in typed_dict.__required_keys__)
    ]


def _converted_schema(kind: Any) -> dict[str, Any]:
    """The schema of a type that is converted to and from JSON: a path, a tuple or an attrs class."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is Path:
        return {"type": "string"}
    if origin is tuple and parts[-1] is ...:
        return {"type": "array", "items": schema_of(parts[0])}
    if origin is tuple:
        items = [schema_of(part) for part in parts]
        return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
    if origin is None and attrs.has(kind):
        hints = typing.get_type_hints(kind)
        fields = [field for field in attrs.fields(kind) if field.init]
        return {
            "type": "object",
            "properties": {field.name: schema_of(hints[field.name]) for field in fields},
            "required": [field.name for field in fields if field.default is attrs.NOTHING],
            "additionalProperties": False,
        }
    return {"not": {}}
