"""The JSON Schema of the file, for editors and for the reader."""

from __future__ import annotations

from functools import cache
from typing import Any

from skilleval import judges
from skilleval._io.type_schema import DIALECT, schema_of
from skilleval.judges._base import BaseJudge
from skilleval.judges._check import ModuleCheck
from skilleval.judges._expectations import Expectations

VERSION = 1
SCHEMA_FILE = "skilleval.schema.json"

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_OBJECT = {"type": "object"}
_CONTENT = {"type": "object", "properties": {"text": _TEXT, "base64": _TEXT}, "minProperties": 1, "maxProperties": 1}
CONTENT = _CONTENT | {"additionalProperties": False}
_FILES = {"type": "object", "additionalProperties": CONTENT | {"type": ["string", "object"]}}
_NAMED_FILE = {
    "type": ["string", "object"],
    "properties": {"name": _TEXT, "text": _TEXT, "base64": _TEXT},
    "additionalProperties": False,
}
"""A path, or a file's content and perhaps its name."""


def judge_types() -> dict[str, type[BaseJudge]]:
    """The judges that a saved dataset can hold, by name."""
    kinds = [*(getattr(judges, name) for name in judges.__all__), Expectations, ModuleCheck]
    return {kind.__name__: kind for kind in sorted(kinds, key=lambda kind: kind.__name__)}


def _judge(name: str, kind: type[BaseJudge]) -> dict[str, Any]:
    schema = schema_of(kind)
    schema["properties"] |= {"type": {"const": name}, "when": _TEXT}
    schema["properties"]["scored"] = schema["properties"].pop("_scored")
    if "files" in schema["properties"]:
        schema["properties"]["files"] = _FILES
    if "expected" in schema["properties"]:
        schema["properties"]["expected"] = _NAMED_FILE
    if "context" in schema["properties"]:
        schema["properties"]["context"] = {"type": "array", "items": _NAMED_FILE}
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
    case = {
        "id": {"type": ["string", "number"]},
        "prompt": _TEXT,
        "input": _OBJECT,
        "files": _FILES,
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


@cache
def case_schema() -> dict[str, Any]:
    """The schema of one case, without that of its judges."""
    case: dict[str, Any] = file_schema()["$defs"]["case"]
    return case | {"properties": case["properties"] | {"judges": {"type": "array"}}}


@cache
def judge_schema(kind: str | None) -> dict[str, Any]:
    """The schema of one type of judge. For None, it only asks for a known type."""
    if kind is None:
        return {key: part for key, part in file_schema()["$defs"]["judge"].items() if key != "allOf"}
    return dict(_judge(kind, judge_types()[kind])["then"])
