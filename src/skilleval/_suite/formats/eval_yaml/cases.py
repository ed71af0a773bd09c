"""A folder of cases, one sub-folder each."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import display_path
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.reading import exists, read_document

_SUFFIXES = (".yaml", ".yml", ".json")


def is_case_collection(folder: Path) -> bool:
    return any(_named(_files_in(case_folder), "input") for case_folder in _case_folders(folder))


def read_cases(folder: Path, findings: Findings, extra_files: Sequence[str] = (), *, batch: bool = False) -> list[Case]:
    cases = []
    for case_folder in _case_folders(folder):
        try:
            cases.append(_case(case_folder, findings, extra_files, batch))
        except ConfigError as error:
            findings.problems += (
                one if one.file else Problem(str(one), display_path(case_folder)) for one in error.problems
            )
    return cases


def _case_folders(folder: Path) -> list[Path]:
    return sorted(
        case_folder
        for case_folder in folder.iterdir()
        if case_folder.is_dir() and not case_folder.name.startswith((".", "__"))
    )


def _files_in(folder: Path) -> dict[str, Path]:
    """By their names in lower case, since a file saved on Windows may have any."""
    with os.scandir(folder) as entries:
        return {name.lower(): folder / name for name in sorted(entry.name for entry in entries if entry.is_file())}


def _named(files: Mapping[str, Path], stem: str) -> Path | None:
    return next((files[stem + suffix] for suffix in _SUFFIXES if stem + suffix in files), None)


def _case(folder: Path, findings: Findings, extra_files: Sequence[str], batch: bool) -> Case:
    def document(path: Path | None) -> Node | None:
        return read_document(path, findings) if path else None

    present = _files_in(folder)
    input_file = _named(present, "input")
    given, annotations = document(input_file), document(_named(present, "annotations"))
    values: dict[str, Any] = {}
    if given is not None and given.is_list:
        values = {"entries": given.plain()}
    elif given is not None and given.is_set:
        values = given.mapping() if given.is_mapping else {"prompt": given.text()}
    files = {path.name.lower(): path for path in (input_file, _named(present, "answers")) if path}
    files |= {name: folder / name for name in extra_files if exists(folder / name)}
    prompt = values.get("prompt")
    return Case(
        folder.name,
        prompt if isinstance(prompt, str) else "",
        input=values,
        files={} if batch else files,
        annotations=annotations.mapping() if annotations else {},
        folder=folder,
    )
