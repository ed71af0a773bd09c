"""The JSON Schema of an annotation, so that published schemas cannot drift from the classes."""

from __future__ import annotations

import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import attrs

DIALECT = "https://json-schema.org/draft/2020-12/schema"

_SCALARS: dict[object, str] = {
    str: "string",
    Path: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}


def schema_of(kind: Any) -> dict[str, Any]:
    """What JSON cannot hold, such as a function, fits nothing."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return {}
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [each for part in parts if (each := schema_of(part)) != {"not": {}}]}
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (Mapping, dict):
        return {"type": "object", "additionalProperties": schema_of(parts[1])}
    if origin is tuple and parts[-1] is not ...:
        return {
            "type": "array",
            "prefixItems": [*map(schema_of, parts)],
            "minItems": len(parts),
            "maxItems": len(parts),
        }
    if origin in (tuple, list, Sequence):
        return {"type": "array", "items": schema_of(parts[0])}
    if origin is None and attrs.has(kind):
        hints = typing.get_type_hints(kind)
        fields = [each for each in attrs.fields(kind) if each.init]
        return {
            "type": "object",
            "properties": {each.name: schema_of(hints[each.name]) for each in fields},
            "required": [each.name for each in fields if each.default is attrs.NOTHING],
            "additionalProperties": False,
        }
    return {"type": _SCALARS[kind]} if origin is None and kind in _SCALARS else {"not": {}}
