"""Writing the file."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from skilleval._core.errors import ConfigError
from skilleval._core.harbor import task_of
from skilleval._core.values import changed_fields
from skilleval._core.wording import format_list
from skilleval._io.files import display_path, replace_file
from skilleval._io.json_data import json_bytes, to_jsonable
from skilleval._io.memory_files import content_of
from skilleval._io.text import decode, encode, text_or_bytes
from skilleval._io.yaml_text import yaml_text
from skilleval._parsing.document import Findings
from skilleval._parsing.reading import parse
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.native.read import read
from skilleval._suite.formats.native.schema import SCHEMA_FILE, VERSION, file_schema, judge_types
from skilleval.judges._base import BaseJudge, as_judge
from skilleval.judges._check import Condition


def save_dataset(dataset: Dataset, path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise ConfigError(
            f"{display_path(path)} must end in .yaml or .json. For a table, use to_records() or to_dataframe()."
        )
    if path.exists() and not overwrite:
        raise ConfigError(f"{display_path(path)} exists. Choose another name, or pass overwrite=True.")
    file_data = partial(_file_data, path.parent)
    if tasks := [case.id for case in (*dataset, *dataset.drafts) if task_of(case)]:
        raise ConfigError(f"A Harbor task is a folder, which a file cannot hold. Leave out {format_list(tasks)}.")
    data = {"skilleval": VERSION, "cases": to_data(list(dataset), file_data)}
    if dataset.drafts:
        data["drafts"] = to_data(dataset.drafts, file_data)
    if path.suffix.lower() == ".json":
        content = json_bytes(to_jsonable({"$schema": SCHEMA_FILE, **data}), indent=2)
    else:
        content = encode(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{yaml_text(data)}")
    _check_round_trip(dataset, content, path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)
        replace_file(path.with_name(SCHEMA_FILE), json_bytes(file_schema(), indent=2))
    except OSError as error:
        raise ConfigError(f"{display_path(path)} cannot be written: {error.strerror}. Choose another place.") from None


def _check_round_trip(dataset: Dataset, content: bytes, path: Path) -> None:
    findings = Findings()
    config = read(parse(decode(content), path, findings))
    findings.settle()
    assert config is not None
    pairs = zip((*dataset, *dataset.drafts), (*config.dataset, *config.dataset.drafts), strict=True)
    if changed := [before.id for before, after in pairs if before != after]:
        raise ConfigError(
            f"Nothing was saved, because case {format_list(changed)} would not load back the same. "
            "In input, annotations "
            "and overrides, use only what JSON has: text, numbers, bools, None, lists, and dicts with text keys."
        )


def _file_data(folder: Path, file: Path) -> Any:
    if file.name in content_of(file):
        return {"name": file.name, **to_data(content_of(file)[file.name], str)}
    return Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix()


def to_data(value: Any, file_data: Callable[[Path], Any]) -> Any:
    """Cases, judges and the like as the format has them. `file_data` gives what stands for each path."""
    if isinstance(value, Path):
        return file_data(value)
    if isinstance(value, bytes):
        text = text_or_bytes(value)
        return {"text": text} if isinstance(text, str) else {"base64": base64.b64encode(value).decode()}
    if isinstance(value, Condition):
        return value.expression
    if isinstance(value, Mapping):
        return {key: to_data(item, file_data) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_data(item, file_data) for item in value]
    if callable(value) and type(value) not in judge_types().values():
        raise ConfigError(
            f'"{as_judge(value).name}" is a Python object, which a file cannot hold. Put it in the Config\'s judges, '
            "or write it as a judges.InlineCheck; and give a judge's model by name."
        )
    if attrs.has(type(value)) and type(value).__module__.startswith("skilleval."):
        known = attrs.fields_dict(type(value))
        fields = {known[name].alias: to_data(setting, file_data) for name, setting in changed_fields(value).items()}
        return {"type": type(value).__name__, **fields} if isinstance(value, BaseJudge) else fields
    return value
