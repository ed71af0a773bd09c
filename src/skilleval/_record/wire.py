"""The one converter between our values and stored JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import cattrs

from skilleval._core.errors import SkillEvalError
from skilleval._core.events import Event, Message, SkillLoaded, ToolCall, ToolResult, Usage
from skilleval._io.json_data import to_jsonable

_T = TypeVar("_T")

FORMAT = 1
"""The version of every stored format. Raise it, and add a migration, when a stored shape changes."""

EVENT_TYPES: Mapping[str, type[Event]] = {
    "message": Message,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "skill_loaded": SkillLoaded,
    "usage": Usage,
}
_EVENT_TAGS = {kind: tag for tag, kind in EVENT_TYPES.items()}


def _exactly(*kinds: type) -> Any:
    """cattrs would turn None into "None" and "no" into True."""

    def check(value: Any, annotation: Any) -> Any:
        if not isinstance(value, kinds):
            raise TypeError(f"{value!r:.40} is not of type {annotation}")
        return value

    return check


def _one_of(value: Any, literal: Any) -> Any:
    """cattrs would raise an error of no particular class, which a reader could not tell from a bug."""
    if value not in get_args(literal):
        raise ValueError(f"{value!r:.40} is not one of {get_args(literal)}")
    return value


_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook_func(lambda kind: getattr(kind, "__origin__", None) is Literal, _one_of)
_converter.register_structure_hook(str, _exactly(str))
_converter.register_structure_hook(bool, _exactly(bool))
_converter.register_structure_hook(float, _exactly(int, float))
_converter.register_structure_hook_func(lambda kind: kind == bool | float, _exactly(int, float))
_converter.register_structure_hook_func(lambda kind: kind == bool | float | None, _exactly(int, float, type(None)))
_converter.register_unstructure_hook_func(lambda kind: kind == Mapping[str, Any], to_jsonable)


def unstructure(value: object) -> Any:
    return _converter.unstructure(value)


def structure(data: Any, kind: type[_T]) -> _T:
    return _converter.structure(data, kind)


def event_to_json(event: Event) -> dict[str, Any]:
    return {"type": _EVENT_TAGS[type(event)], **unstructure(event)}


def event_from_json(data: Mapping[str, Any]) -> Event:
    event: Event = _converter.structure(data, EVENT_TYPES[data["type"]])
    return event


def check_format(data: Mapping[str, Any], path: Path | str) -> None:
    if (version := data.get("format", FORMAT)) > FORMAT:
        raise SkillEvalError(
            f"{path} is in format {version}, and this skilleval reads up to format {FORMAT}. "
            "Upgrade skilleval to open it."
        )


def read(path: Path, kind: type[_T]) -> _T:
    return parse(path.read_bytes(), kind, path)


def parse(content: bytes, kind: type[_T], path: Path | str) -> _T:
    """`path` says in an error where the content is from."""
    try:
        data = json.loads(content)
        check_format(data, path)
        return structure(data, kind)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise SkillEvalError(f"{path} is damaged ({error!r}). Restore it from a copy.") from None
