"""Helpers for frozen values."""

# Annotations are evaluated here, so that those which attrs copies into an __init__ can be resolved.
from collections.abc import Iterable
from typing import Any

import attrs


def changed_fields(value: Any) -> dict[str, Any]:
    """The fields that are not at their default. Adding an option therefore changes no file and no hash."""

    def default(attribute: "attrs.Attribute[Any]") -> object:
        return attribute.default.factory() if hasattr(attribute.default, "factory") else attribute.default  # type: ignore[union-attr]

    fields = (field for field in attrs.fields(type(value)) if field.init)
    return {field.name: held for field in fields if (held := getattr(value, field.name)) != default(field)}


def as_strings(value: str | Iterable[str]) -> tuple[str, ...]:
    """A lone string is one item, not its letters."""
    return (value,) if isinstance(value, str) else tuple(value)
