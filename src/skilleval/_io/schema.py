"""JSON Schema, with readable messages and no fetching of remote references."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

from skilleval._core.errors import ConfigError
from skilleval._core.logs import start_of

_MOST_SHOWN = 5


def check_schema(schema: Mapping[str, Any]) -> None:
    """Raises ConfigError unless `schema` is a valid JSON Schema."""
    from jsonschema import SchemaError, validators

    if not isinstance(schema, Mapping):
        raise ConfigError(f'{schema!r:.60} is not a JSON Schema. Give a mapping, such as {{"type": "object"}}.')
    try:
        validators.validator_for(schema).check_schema(dict(schema))
    except SchemaError as error:
        raise ConfigError(f"the JSON Schema is not valid at {error.json_path}: {error.message}") from None


def violations(data: Any, schema: Mapping[str, Any]) -> str:
    """How `data` breaks the schema. Empty when it fits."""
    from jsonschema import validators
    from referencing import Registry

    validator = validators.validator_for(schema)(schema, registry=Registry())
    errors = islice(validator.iter_errors(data), _MOST_SHOWN)
    return "; ".join(f"{error.json_path}: {start_of(error.message, 300)}" for error in errors)
