"""Python values as they are written to JSON files."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Set
from datetime import UTC, datetime
from typing import Any


def to_jsonable(value: Any) -> Any:
    """Any value as JSON data. What JSON cannot hold becomes its text."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): to_jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    if isinstance(value, Set):
        return sorted((to_jsonable(item) for item in value), key=str)
    return str(value)


def json_bytes(data: Any, *, indent: int | None = None) -> bytes:
    """JSON as UTF-8, ending in a newline. A lone surrogate is written as its JSON escape."""
    return (json.dumps(data, ensure_ascii=False, indent=indent) + "\n").encode("utf-8", "backslashreplace")


def timestamp() -> str:
    """The current time in UTC, in ISO 8601 format."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
