"""Turns a job into pickles and files that mean the same on another machine. Everything here blocks."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from attrs import asdict, evolve, frozen
from ray import cloudpickle

from skilleval._core.errors import UnavailableError, describe
from skilleval._io.files import sha256, source_files
from skilleval._runner.job import Job, JobSpec, PlannedStep, Setup, StagedSkill
from skilleval._suite.hooks import TRIAL_PHASES
from skilleval.backends._tools.tool import Tool

_CASE_FOLDERS = "case-folders"
_CloudPickler: Any = cloudpickle.Pickler


@frozen
class PackedSetup:
    """What all the jobs of one run have in common. Its paths are relative to the worker's folder."""

    setup: Setup
    steps: tuple[PlannedStep, ...]

    def located(self, folder: Path) -> PackedSetup:
        setup = _moved(self.setup, folder.joinpath)
        return evolve(self, setup=evolve(setup, answers=setup.answers | {folder / _CASE_FOLDERS}))


@frozen
class PackedJob:
    """The rest of a job, and the files that it needs, by their names in the worker's folder."""

    pickled: bytes
    files: Mapping[str, Path | bytes]


class SharedWriter:
    """Pickles one run after another into a single stream.

    So an object that two runs or a hook and a tool have in common is one object on the worker too.
    """

    def __init__(self) -> None:
        self._stream = io.BytesIO()
        self._pickler = _Pickler(self._stream)
        self._fault: str | None = None
        self._count = 0

    def write(self, job: Job) -> tuple[bytes, dict[str, Path]]:
        """The next part of the stream, and the files that go with it."""
        names: dict[Path, str] = {}
        hooks = {phase: of_phase for phase, of_phase in job.setup.hooks.items() if phase in TRIAL_PHASES}
        setup = _moved(
            evolve(job.setup, hooks=hooks),
            lambda path: Path(names.setdefault(path, f"shared/{self._count}/{len(names)}")),
        )
        if self._fault is None:
            try:
                self._pickler.dump(PackedSetup(setup, job.spec.steps))
            except Exception as error:
                # Half an object is in the stream, so nothing can follow.
                self._fault = _unpicklable(_culprit(setup, job), error)
        if self._fault is not None:
            raise UnavailableError(self._fault)
        self._count += 1
        part = self._stream.getvalue()
        _refill(self._stream, b"")
        return part, {name: path for path, name in names.items()}


class SharedReader:
    def __init__(self) -> None:
        self._stream = io.BytesIO()
        self._unpickler = pickle.Unpickler(self._stream)

    def read(self, part: bytes) -> PackedSetup:
        _refill(self._stream, part)
        try:
            shared: PackedSetup = self._unpickler.load()
        except ImportError as error:
            raise UnavailableError(
                f"{describe(error)}. Install it on every node, or send it with "
                'ray.init(runtime_env={"py_modules": [...]}).'
            ) from error
        return shared


def pack_job(job: Job) -> PackedJob:
    # The same file gets the same name in every job, so a worker that has it is not sent it again.
    names = {name: f"fixtures/{_label(source)}" for name, source in job.spec.files.items()}
    files = {names[name]: source for name, source in job.spec.files.items()}
    source = None
    if job.spec.case_folder is not None and any(phase in job.setup.hooks for phase in TRIAL_PHASES):
        source = f"{_CASE_FOLDERS}/{_label(job.spec.case_folder)}/{job.spec.case_folder.name}"
        files |= {f"{source}/{name}": path for name, path in source_files(job.spec.case_folder)}
    steps = [step.request for step in job.spec.steps]
    fields = asdict(job.spec, recurse=False) | {"steps": steps, "files": names, "case_folder": source}
    try:
        return PackedJob(_pickled((job.index, fields)), files)
    except Exception as error:
        raise UnavailableError(_unpicklable(f"The input of case {job.case_id}", error)) from error


def unpack_job(pickled: bytes, shared: PackedSetup, folder: Path) -> Job:
    index, fields = pickle.loads(pickled)
    fields["steps"] = tuple(
        evolve(step, request=request) for step, request in zip(shared.steps, fields["steps"], strict=True)
    )
    fields["files"] = {name: folder / relative for name, relative in fields["files"].items()}
    fields["case_folder"] = fields["case_folder"] and folder / fields["case_folder"]
    return Job(shared.setup, JobSpec(**fields), index)


class _Pickler(_CloudPickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        """A tool's files go inside the pickle, since a backend may hold tools of its own."""
        if type(obj) is not Tool.Result:
            return super().reducer_override(obj)
        files = {
            name: source if isinstance(source, bytes) else source.read_bytes() for name, source in obj.files.items()
        }
        fields: dict[str, Any] = asdict(obj, recurse=False) | {"files": files}
        return partial(Tool.Result, **fields), ()


def _pickled(value: object) -> bytes:
    _Pickler(stream := io.BytesIO()).dump(value)
    return stream.getvalue()


def _refill(stream: io.BytesIO, content: bytes) -> None:
    stream.seek(0)
    stream.truncate()
    stream.write(content)
    stream.seek(0)


def _label(source: Path | bytes) -> str:
    # The plan holds its bytes until the run ends, so their id is not reused.
    return f"{id(source):x}" if isinstance(source, bytes) else sha256(os.fsencode(source))[:32]


def _moved(setup: Setup, move: Callable[[Path], Path]) -> Setup:
    def files(given: Mapping[str, Path]) -> dict[str, Path]:
        return {name: move(path) for name, path in given.items()}

    def skill(staged: StagedSkill) -> StagedSkill:
        return evolve(staged, files=files(staged.files))

    return evolve(
        setup,
        skill=setup.skill and skill(setup.skill),
        other_skills=tuple(map(skill, setup.other_skills)),
        plugins={name: files(folder) for name, folder in setup.plugins.items()},
        project_files=files(setup.project_files),
    )


def _culprit(setup: Setup, job: Job) -> str:
    parts: dict[str, object] = {
        **{f"The {backend.name} backend": backend for backend in setup.backends},
        **{f"The tool {tool.name}": tool for tool in setup.tools},
        **{f"A {phase} hook": hooks for phase, hooks in setup.hooks.items()},
        **{f"The step {spec.step.id}": spec.step for spec in job.spec.steps},
        "The hook model": setup.hook_model,
        "The sandbox": setup.sandbox,
        "The collector": setup.collector,
    }
    for name, part in parts.items():
        try:
            _pickled(part)
        except Exception:
            return name
    return "The run"


def _unpicklable(what: str, error: Exception) -> str:
    fix = "" if isinstance(error, OSError) else " Make locks, open files and clients where they are used."
    return f"{what} cannot be sent to a worker ({describe(error)}).{fix}"
