"""The JSON Schema of `to_dict()`, made from the annotations of the public classes."""

import inspect
import types
import typing
from collections.abc import Mapping
from datetime import datetime
from importlib import import_module

import skilleval
from skilleval._core.data import Serializable, members_of, shape_of
from skilleval._io.type_schema import DIALECT, schema_of

MODULES = ("skilleval", "skilleval.results", "skilleval.events", "skilleval.improve", "skilleval.stats")


def public_classes():
    modules = map(import_module, MODULES)
    values = {name: getattr(module, name) for module in modules for name in module.__all__}
    return {name: value for name, value in sorted(values.items()) if inspect.isclass(value)}


def serializable_classes():
    return {name: kind for name, kind in public_classes().items() if issubclass(kind, Serializable)}


def annotation_of(kind, name):
    """Of a field or a property."""
    member = inspect.getattr_static(kind, name, None)
    getter = getattr(member, "fget", None) or getattr(member, "func", None)
    if getter:
        return typing.get_type_hints(getter)["return"]
    return typing.get_type_hints(kind)[name]


def object_schema(kind, omit=()):
    tag = shape_of(kind).type
    properties = {"type": {"const": tag}} if tag else {}
    for key, (name, inner_omit) in members_of(kind, omit).items():
        properties[key] = member_schema(annotation_of(kind, name), inner_omit)
    return {"type": "object", "properties": properties, "required": list(properties)}


def member_schema(kind, omit=()):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [member_schema(part, omit) for part in parts]}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": member_schema(parts[1])}
    if origin is list or (origin is tuple and parts[-1] is ...):
        return {"type": "array", "items": member_schema(parts[0])}
    if origin is None and kind.__module__.partition(".")[0] == "skilleval":
        is_named = serializable_classes().get(kind.__name__) is kind and not omit
        return {"$ref": f"#/$defs/{kind.__name__}"} if is_named else object_schema(kind, omit)
    if kind is datetime:
        return {"type": "string", "format": "date-time"}
    schema = schema_of(kind)
    assert schema != {"not": {}}, f"{kind} has no JSON form. Omit the member in its class's _shape."
    return schema


def data_schema():
    classes = serializable_classes()
    definitions = {name: object_schema(kind) for name, kind in classes.items()}
    definitions |= {name: member_schema(getattr(skilleval.events, name)) for name in ("Event", "Progress")}
    return {
        "$schema": DIALECT,
        "title": "skilleval to_dict()",
        "description": "Each class has a definition under its own name. A later release may add keys.",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name in classes],
        "$defs": definitions,
    }
