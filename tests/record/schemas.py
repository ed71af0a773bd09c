"""The JSON Schemas of stored files and `to_dict()`. `python -m tests.record.schemas` writes them to docs/schemas/."""

import json
from pathlib import Path

import jsonschema

from skilleval._compare.versions.stored import VersionInfo, VersionScores
from skilleval._core.attempt import Attempt
from skilleval._core.events import Usage
from skilleval._io.type_schema import DIALECT, schema_of
from skilleval._record.attempt_index import AttemptIndex
from skilleval._record.info import RunInfo, SuiteInfo
from skilleval._record.inputs import InstalledFiles
from skilleval._record.journal import Effect, Effects
from skilleval._record.manifest import Manifest
from skilleval._record.trial import Trial
from skilleval._record.wire import EVENT_TYPES, FORMAT
from skilleval._runner.schedule.stored_work import KeptScores
from skilleval._runner.schedule.suite_hooks import StoredRules
from tests.record.data_schema import data_schema

FOLDER = Path(__file__).parents[2] / "docs/schemas"


def having(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def list_of(**properties):
    return {"type": "array", "items": having(**properties)}


def opened(schema):
    """A later release may add keys without raising the format's version."""
    if isinstance(schema, dict):
        return {key: opened(each) for key, each in schema.items() if (key, each) != ("additionalProperties", False)}
    return [opened(each) for each in schema] if isinstance(schema, list) else schema


def schemas():
    number, names = schema_of(int), schema_of(list[str])
    classes = {"run": RunInfo, "suite": SuiteInfo, "manifest": Manifest, "effects": Effects, "result": Trial}
    classes |= {"attempt": Attempt, "usage": Usage, "tool_rules": StoredRules}
    classes |= {"attempts": AttemptIndex, "scores": KeptScores, "installed": InstalledFiles}
    classes |= {"history-version": VersionInfo, "history-scores": VersionScores}
    found = {name: schema_of(each) for name, each in classes.items()}
    found["event"] = {
        "oneOf": [{"allOf": [having(type={"const": tag}), schema_of(each)]} for tag, each in EVENT_TYPES.items()]
    }
    found["journal"] = having(format=number, effect=schema_of(Effect))
    speaker = {"from": {"enum": ["user", "agent"]}}
    diff = {"anyOf": [{"type": "null"}, having(added=names, removed=names, changed=names)]}
    found["consultation"] = having(
        format=number,
        status={"enum": ["open", "converged", "capped", "timed_out", "broken"]},
        current_version=schema_of(int | None),
        turns=list_of(turn=number, message=schema_of(str), version=schema_of(int | None), **speaker),
        versions=list_of(version=number, result={"type": "object"}, diff=diff),
    )
    return {
        name: {"$schema": DIALECT, "title": f"skilleval {name}, format {FORMAT}", **opened(each)}
        for name, each in found.items()
    }


def published():
    return schemas() | {"to_dict": data_schema()}


def checked(result):
    """`result.to_dict()`, which must be strict JSON data and fit the published schema."""
    data = result.to_dict()
    text = json.dumps(data, allow_nan=False, ensure_ascii=False).encode()
    assert repr(json.loads(text)) == repr(data)
    definitions = json.loads((FOLDER / "to_dict.json").read_bytes())["$defs"]
    schema = {"$ref": f"#/$defs/{type(result).__name__}", "$defs": definitions}
    jsonschema.Draft202012Validator(schema).validate(data)
    assert set(data) == set(definitions[type(result).__name__]["required"])
    return data


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in published().items():
        (FOLDER / f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
