"""Reading the file."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

import attrs

from skilleval._core.case import Case
from skilleval._core.errors import suggest
from skilleval._io.text import encode
from skilleval._parsing.document import Node
from skilleval._parsing.reading import locate
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.common import enclosing_skill, unique_cases
from skilleval._suite.formats.native.schema import VERSION, file_schema, judge_types
from skilleval.judges._base import BaseJudge
from skilleval.judges._check import Condition


def detect(document: Node) -> bool:
    return "skilleval" in document


def read(document: Node) -> Config | None:
    if document["skilleval"].plain() != VERSION:
        fix = f'Write "skilleval: {VERSION}" with an unquoted number, or upgrade skilleval to read a later version.'
        document["skilleval"].complain(f"this skilleval reads version {VERSION}. {fix}")
    elif _fits_schema(document):
        cases, drafts = (
            unique_cases((each, _case(each)) for each in document[key].items()) for key in ("cases", "drafts")
        )
        skill = enclosing_skill(document.path)
        dataset = document.build(Dataset, cases, drafts=drafts) or Dataset(drafts=drafts)
        name = "" if skill else document.path.stem
        return document.build(
            Config, name=name, skill=skill, dataset=dataset, root=skill or document.path.parent, hidden=(document.path,)
        )
    return None


def _fits_schema(document: Node) -> bool:
    from jsonschema import Draft202012Validator

    errors = list(Draft202012Validator(file_schema()).iter_errors(document.plain()))
    for error in errors:
        node = document
        for step in error.absolute_path:
            node = node.items()[step] if isinstance(step, int) else node[step]
        if error.validator == "additionalProperties" and isinstance(error.schema, dict):
            known = error.schema["properties"]
            for key in node.fields().keys() - known.keys():
                node[key].complain(f"unknown key. {suggest(key, known)}")
        elif error.validator == "enum" and isinstance(error.validator_value, list):
            choices = [each for each in error.validator_value if isinstance(each, str)]
            node.complain(f'"{error.instance!s:.60}" is not known here. {suggest(str(error.instance), choices)}')
        elif not node.is_set:
            node.complain("has no value. Give it one, or remove it.")
        else:
            quotes = " Put it in quotes." if error.validator_value == "string" else ""
            node.complain(f"{error.message[:300]}.{quotes}")
    return not errors


def _path(node: Node) -> Path:
    return locate(node.text() or "", [node.path.parent])


def _case(node: Node) -> Case | None:
    fields = node.mapping() | {"id": node["id"].text()}
    fields["files"] = {name: _source(each) for name, each in node["files"].fields().items()}
    fields["judges"] = [judge for each in node["judges"].items() if (judge := _judge(each))]
    fields["folder"] = _path(node["folder"]) if node["folder"].is_set else None
    return node.build(Case, **fields)


def _source(node: Node) -> Path | bytes:
    if not node.is_mapping:
        return _path(node)
    try:
        return base64.b64decode(node["base64"].text() or "") or encode(node["text"].text() or "")
    except ValueError:
        node["base64"].complain("this is not base64. Copy it again.")
        return b""


def _judge(node: Node) -> BaseJudge | None:
    kind = judge_types()[node["type"].text() or ""]
    fields: dict[str, Any] = {}
    for name, each in node.fields().items():
        annotation = "" if name == "type" else str(attrs.fields_dict(kind)[name].type)
        if name == "when":
            fields[name] = Condition(each.text() or "")
        elif name == "files":
            fields[name] = {path: _source(source) for path, source in each.fields().items()}
        elif "Path" in annotation and each.is_set:
            fields[name] = tuple(map(_path, each.items())) if each.is_list else _path(each)
        elif annotation:
            fields[name] = tuple(each.plain()) if each.is_list else each.plain()
    return node.build(kind, **fields)
