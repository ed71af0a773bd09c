"""The JSON Schema of the file, for editors and for the reader."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

from skilleval._io.type_schema import DIALECT, schema_of
from skilleval.judges._base import BaseJudge, FunctionJudge

VERSION = 1
SCHEMA_FILE = "skilleval.schema.json"

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_OBJECT = {"type": "object"}


def judge_types() -> dict[str, type[BaseJudge]]:
    def below(kind: type[BaseJudge]) -> Iterator[type[BaseJudge]]:
        for each in kind.__subclasses__():
            yield each
            yield from below(each)

    # attrs replaces a class to give it slots, and the first one may linger.
    return {
        each.__name__: each
        for each in sorted(below(BaseJudge), key=lambda kind: kind.__name__)  # type: ignore[type-abstract]
        if each.__module__.startswith("skilleval.")
        and getattr(sys.modules[each.__module__], each.__name__, None) is each
        and not each.__abstractmethods__
        and each is not FunctionJudge
    }


def _judge(name: str, kind: type[BaseJudge]) -> dict[str, Any]:
    schema = schema_of(kind)
    schema["properties"] |= {"type": {"const": name}, "when": _TEXT}
    return {"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": schema}


@cache
def file_schema() -> dict[str, Any]:
    kinds = judge_types()
    judge = {
        "type": "object",
        "properties": {"type": {"enum": list(kinds)}},
        "required": ["type"],
        "allOf": [_judge(name, kind) for name, kind in kinds.items()],
    }
    content = {"type": "object", "properties": {"text": _TEXT, "base64": _TEXT}, "minProperties": 1, "maxProperties": 1}
    case = {
        "id": {"type": ["string", "number"]},
        "prompt": _TEXT,
        "input": _OBJECT,
        "files": {
            "type": "object",
            "additionalProperties": {"anyOf": [_TEXT, content | {"additionalProperties": False}]},
        },
        "annotations": _OBJECT,
        "expectations": _TEXTS,
        "reference": _TEXT,
        "judges": {"type": "array", "items": {"$ref": "#/$defs/judge"}},
        "should_trigger": {"type": ["boolean", "null"]},
        "tags": _TEXTS,
        "overrides": _OBJECT,
        "folder": _TEXT,
    }
    cases = {"type": "array", "items": {"$ref": "#/$defs/case"}}
    return {
        "$schema": DIALECT,
        "title": "skilleval cases",
        "type": "object",
        "properties": {"$schema": _TEXT, "skilleval": {"const": VERSION}, "cases": cases, "drafts": cases},
        "required": ["skilleval"],
        "additionalProperties": False,
        "$defs": {
            "case": {"type": "object", "properties": case, "required": ["id"], "additionalProperties": False},
            "judge": judge,
        },
    }
