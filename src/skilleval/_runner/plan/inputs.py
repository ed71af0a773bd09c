"""Names every file that a plan puts into workspaces, by its content."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import frozen

from skilleval._io.files import sha256
from skilleval._io.json_data import json_bytes
from skilleval._record import wire
from skilleval._record.inputs import INSTALLED, InstalledFiles, input_name
from skilleval._runner.job import JobSpec, Setup
from skilleval._runner.plan.hashing import Hasher


@frozen(kw_only=True)
class PlannedInputs:
    """The content that was planned. Each name is the one that the file will have under inputs/ in the record."""

    names: Mapping[Path | bytes, str]
    shared: Mapping[str, str]
    """Workspace path -> name, for what every workspace gets."""
    by_case: Mapping[str, Mapping[str, str]]


def plan_inputs(hasher: Hasher, setup: Setup, specs: Sequence[JobSpec]) -> PlannedInputs:
    names: dict[Path | bytes, str] = {}

    def named(files: Mapping[str, Path | bytes]) -> dict[str, str]:
        for source in files.values():
            if source not in names:
                names[source] = _name(hasher, source)
        return {path: names[source] for path, source in files.items()}

    folders = [(f"plugins/{name}", files) for name, files in setup.plugins.items()]
    folders += [(other.skill.slug, other.files) for other in setup.other_skills]
    installed = {f"{folder}/{path}": name for folder, files in folders for path, name in named(files).items()}
    if installed:
        names[json_bytes(wire.unstructure(InstalledFiles(files=installed)))] = INSTALLED
    shared, by_case = named(setup.project_files), dict[str, Mapping[str, str]]()
    for spec in specs:
        if spec.entry_counts is None:
            by_case |= dict.fromkeys(spec.case_keys, named(spec.files))
        else:
            shared |= named(spec.files)
            by_case |= {case_id: {} for case_id in spec.case_keys}
    return PlannedInputs(names=names, shared=shared, by_case=by_case)


def _name(hasher: Hasher, source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return input_name(sha256(source), is_executable=False)
    return input_name(hasher.content(source), is_executable=bool(os.stat(source).st_mode & stat.S_IXUSR))  # noqa: PTH116
