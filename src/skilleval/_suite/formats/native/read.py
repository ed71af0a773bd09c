"""Reading the file."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import attrs

from skilleval._core.case import Case
from skilleval._core.errors import suggest
from skilleval._core.paths import KeptPath
from skilleval._io.memory_files import name_faults, write_files
from skilleval._parsing.document import Node
from skilleval._parsing.python_data import file_content
from skilleval._parsing.reading import local_path, locate
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.common import enclosing_skill, unique_cases
from skilleval._suite.formats.native.schema import VERSION, case_schema, file_schema, judge_schema, judge_types
from skilleval.judges._check import Condition
from skilleval.judges._context import Judge


def detect(document: Node) -> bool:
    return "skilleval" in document


def read(document: Node) -> Config | None:
    if document["skilleval"].plain() != VERSION:
        fix = f'Write "skilleval: {VERSION}" with an unquoted number, or upgrade skilleval to read a later version.'
        document["skilleval"].complain(f"this skilleval reads version {VERSION}. {fix}")
    elif fits(document, file_schema()):
        cases, drafts = (
            unique_cases((item, read_case(item)) for item in document[key].items()) for key in ("cases", "drafts")
        )
        skill = enclosing_skill(document.path)
        dataset = document.build(Dataset, cases, drafts=drafts) or Dataset(drafts=drafts)
        name = "" if skill else document.path.stem
        return document.build(
            Config, name=name, skill=skill, dataset=dataset, root=skill or document.path.parent, hidden=(document.path,)
        )
    return None


def fits(document: Node, schema: Mapping[str, Any]) -> bool:
    """Whether a node fits the schema. Each fault is recorded at its own key."""
    from jsonschema import Draft202012Validator

    is_valid = True
    for error in Draft202012Validator(schema).iter_errors(document.plain()):
        node = document
        for step in error.absolute_path:
            node = node.items()[step] if isinstance(step, int) else node[step]
        if isinstance(error.instance, os.PathLike) or callable(error.instance):
            continue  # From trusted Python data. Whatever takes the object checks it.
        is_valid = False
        if error.validator == "additionalProperties" and isinstance(error.schema, dict):
            known = error.schema["properties"]
            for key in node.fields().keys() - known.keys():
                node[key].complain(f"unknown key. {suggest(key, known)}")
        elif error.validator == "enum" and isinstance(error.validator_value, list):
            choices = [kind for kind in error.validator_value if isinstance(kind, str)]
            node.complain(f'"{error.instance!s:.60}" is not known here. {suggest(str(error.instance), choices)}')
        elif not node.is_set:
            node.complain("has no value. Give it one, or remove it.")
        else:
            quotes = " Put it in quotes." if error.validator_value == "string" else ""
            node.complain(f"{error.message[:300]}.{quotes}")
    return is_valid


def is_object(node: Node) -> bool:
    """Whether the node holds a Python object that JSON has no form for, such as a function."""
    return not isinstance(node.value.data, dict | list | str | int | float | None)


def _path(node: Node) -> Path:
    return node.plain() if isinstance(node.plain(), KeptPath) else locate(node.text() or "", [node.path.parent])


def read_case(node: Node) -> Case | None:
    """The case that a node describes. If its own fields are wrong, its judges are still checked."""
    if isinstance(node.value.data, Case):
        return node.value.data
    is_valid = fits(node, case_schema())
    judges = [read_judge(item) for item in node["judges"].items()] if node["judges"].is_list else []
    if not is_valid:
        return None
    fields = node.mapping() | {"id": node["id"].text(), "judges": list(filter(None, judges))}
    fields["files"] = {name: _source(file) for name, file in node["files"].fields().items()}
    fields["folder"] = _path(node["folder"]) if node["folder"].is_set else None
    return node.build(Case, **fields)


def _source(node: Node) -> Path | bytes:
    return file_content(node) if node.is_mapping else _path(node)


def _file(node: Node, usual_name: str) -> Path:
    """A file that a judge reads, by its path or by its content."""
    if not node.is_mapping:
        return _path(node)
    if ("text" in node) == ("base64" in node):
        node.complain('give the content as either "text" or "base64".')
    name = node["name"].text() or usual_name
    if name.strip(".") == "" or re.search(r"[/\\:\0]", name) or any(name_faults({name: name})):
        node["name"].complain('this is not the name of a file. Give one with no folder, such as "expected.json".')
        name = "file"
    return write_files({name: file_content(node)}, name)


def read_judge(node: Node) -> Judge | None:
    """The judge that a node describes."""
    if callable(node.value.data):
        return cast("Judge", node.value.data)
    kinds, type_name = judge_types(), node["type"].value.data
    is_known = isinstance(type_name, str) and type_name in kinds
    if not fits(node, judge_schema(type_name if is_known else None)) or not is_known:
        return None
    kind = kinds[type_name]
    annotations = {field.alias: str(field.type) for field in attrs.fields(kind)}
    fields: dict[str, Any] = {}
    for name, value in node.fields().items():
        annotation = "" if name == "type" else annotations[name]
        if name == "when" and not is_object(value):
            fields[name] = Condition(value.text() or "")
        elif name == "files":
            fields[name] = {path: _source(source) for path, source in value.fields().items()}
        elif name == "expected":
            # The name says how to compare, so by default it is that of the agent's file.
            fields[name] = _file(value, local_path(node["path"].text() or "").name or "expected")
        elif "Path" in annotation and value.is_set:
            fields[name] = tuple(_file(item, "context") for item in value.items()) if value.is_list else _path(value)
        elif annotation:
            fields[name] = tuple(value.plain()) if value.is_list else value.plain()
    return node.build(kind, **fields)
