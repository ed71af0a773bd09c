"""Fitting a JSON Schema to the subset that each provider can enforce."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from skilleval.models._requests import Json

_NAMED_PARTS = ("properties", "$defs", "definitions")
_LISTED_PARTS = ("anyOf", "oneOf", "allOf")
_ANTHROPIC_KEEPS = ("type", "enum", "const", "$ref", "required", "title", "description")
_ANTHROPIC_FORMATS = (
    *("date-time", "time", "date", "duration", "email"),
    *("hostname", "uri", "ipv4", "ipv6", "uuid"),
)


def is_strict(schema: Mapping[str, Any]) -> bool:
    """Whether OpenAI can enforce a schema: an object, in which every object is closed and requires all its keys."""
    return schema.get("type") == "object" and all(
        part.get("additionalProperties") is False and set(part.get("required", ())) == set(part.get("properties", ()))
        for part in _objects(schema)
    )


def can_be_closed(schema: Mapping[str, Any]) -> bool:
    """False if it has an object whose keys are free, which closing would leave empty."""
    return all(part.get("properties") and not part.get("additionalProperties") for part in _objects(schema))


def for_anthropic(schema: Any) -> Any:
    """Closes each object, and moves the constraints that Anthropic rejects into descriptions."""
    if not isinstance(schema, Mapping):
        return schema
    fitted: Json = {}
    moved: Json = {}
    for key, value in schema.items():
        if key in _NAMED_PARTS:
            fitted[key] = {name: for_anthropic(part) for name, part in value.items()}
        elif key in _LISTED_PARTS:
            fitted["anyOf" if key == "oneOf" else key] = [for_anthropic(part) for part in value]
        elif key == "items":
            fitted[key] = for_anthropic(value)
        elif (
            key in _ANTHROPIC_KEEPS
            or (key == "format" and value in _ANTHROPIC_FORMATS)
            or (key == "minItems" and value in (0, 1))
        ):
            fitted[key] = value
        elif key not in ("additionalProperties", "$schema"):
            moved[key] = value
    if _is_object(schema):
        fitted["additionalProperties"] = False
    if moved:
        fitted["description"] = f"{fitted.get('description', '')} {json.dumps(moved, default=dict)}".strip()
    return fitted


def _is_object(schema: Mapping[str, Any]) -> bool:
    kind = schema.get("type", ())
    return "properties" in schema or "object" in ([kind] if isinstance(kind, str) else kind)


def _objects(schema: Any) -> Iterator[Mapping[str, Any]]:
    if not isinstance(schema, Mapping):
        return
    if _is_object(schema):
        yield schema
    named = (part for key in _NAMED_PARTS for part in schema.get(key, {}).values())
    listed = (part for key in _LISTED_PARTS for part in schema.get(key, ()))
    for part in (*named, *listed, schema.get("items")):
        yield from _objects(part)
