"""The files of one task. The agent sees instruction.md and environment/. Every answer is in tests/."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w
from attrs import evolve

from skilleval._collect.keys import annotated_files
from skilleval._collect.workspace_changes import lay_over
from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import remove_tree, source_files
from skilleval._io.json_data import json_bytes, to_jsonable
from skilleval._io.text import encode
from skilleval._platforms.harbor import library, limits
from skilleval._platforms.harbor.verifier import SUITE_FILE, read_suite
from skilleval._runner.execute.workspace import prepare_workspace
from skilleval._runner.job import Job, JobSpec
from skilleval._runner.plan.judge_models import default_model
from skilleval._runner.plan.plan import Plan, PlannedCase
from skilleval._suite.config import Config
from skilleval._suite.formats.native.write import to_data
from skilleval.judges import InlineCheck
from skilleval.judges._base import BaseJudge
from skilleval.models._names import provider_of

_WORKDIR = "/app"
_SKILLS = "/skills"
_VENV = "/opt/skilleval"
_SECONDS_FOR_A_JUDGE = 600
"""For one that has no timeout of its own."""
_SECONDS_TO_START = 120

_TEST_SCRIPT = f"""\
#!/bin/sh
exec {_VENV}/bin/python -I /tests/verify.py {_WORKDIR} /logs
"""
_VERIFY_SCRIPT = '''\
"""Applies the judges in suite.json, with the copy of skilleval that is beside this file."""

import shutil
import sys
import tempfile
from pathlib import Path

tests = Path(__file__).resolve().parent
with tempfile.TemporaryDirectory() as library:
    shutil.unpack_archive(tests / "skilleval.zip", library)
    sys.path.insert(0, library)
    from skilleval._platforms.harbor.verifier import verify

    sys.exit(verify(tests, workspace=Path(sys.argv[1]), logs=Path(sys.argv[2])))
'''


class TaskWriter:
    """Writes the tasks of one plan."""

    def __init__(self, config: Config, plan: Plan, image: str, notes: Sequence[str]) -> None:
        self._config, self._plan, self._image, self._notes = config, plan, image, notes
        self._skills = [staged for staged in (*plan.setup.other_skills, plan.setup.skill) if staged]
        self._library, self._requirements = library.archive(), library.requirements()

    def write(self, case: PlannedCase, spec: JobSpec, folder: Path) -> None:
        for name in ("environment", "tests"):
            (folder / name).mkdir(parents=True)
        (folder / "instruction.md").write_bytes(encode(spec.request.prompt))
        (folder / "task.toml").write_bytes(encode(tomli_w.dumps(self._settings(case, spec))))
        self._write_environment(spec, folder / "environment")
        self._write_tests(case, spec, folder / "tests")

    def _settings(self, case: PlannedCase, spec: JobSpec) -> dict[str, Any]:
        judges = [bound.judge for bound in limits.scored_judges(case).values()]
        seconds = _SECONDS_TO_START + sum(judge.timeout or _SECONDS_FOR_A_JUDGE for judge in judges)
        providers = [provider_of(name) for name in limits.model_names(self._config, case)]
        keys = {name: limits.from_host(name) for provider in providers for name in limits.MODEL_VARIABLES[provider]}
        origin = {"suite": self._plan.name, "case_id": case.info.id, "revision": self._plan.revision}
        environment = {"workdir": _WORKDIR, "env": limits.variables(self._config, case.case)}
        return {
            "schema_version": "1.4",
            "metadata": {"tags": case.info.tags, "skilleval": origin | {"notes": self._notes}},
            "agent": {"timeout_sec": float(spec.request.timeout)},
            "verifier": {"timeout_sec": float(seconds), "env": keys},
            "environment": environment | ({"skills_dir": _SKILLS} if self._skills else {}),
        }

    def _write_environment(self, spec: JobSpec, folder: Path) -> None:
        setup = evolve(self._plan.setup, skill=None, other_skills=())
        workspace = prepare_workspace(Job(setup, spec, 1), folder).path
        # Git keeps no empty folder, so the Dockerfile makes those.
        empty = [path for path in sorted(workspace.rglob("*")) if path.is_dir() and not any(path.iterdir())]
        folders = [f"{_WORKDIR}/{path.relative_to(workspace).as_posix()}" for path in empty]
        lines = [
            f"FROM {self._image}",
            "# What the verifier needs, kept apart from the agent's Python.",
            f"COPY requirements.txt {_VENV}/",
            f"RUN python3 -m venv --without-pip --system-site-packages {_VENV} \\",
            f" && python3 -m pip --python {_VENV}/bin/python install --no-cache-dir -q -r {_VENV}/requirements.txt",
            f"WORKDIR {_WORKDIR}",
        ]
        if spec.files or setup.project_files:
            workspace.rename(folder / "workspace")
            lines.append(f"COPY workspace/ {_WORKDIR}/")
        remove_tree(workspace.parent)
        if folders:
            lines.append(f"RUN {json.dumps(['mkdir', '-p', *folders])}")
        if self._skills:
            lines.append(f"COPY skills/ {_SKILLS}/")
        files: dict[str, Path | bytes] = {
            "Dockerfile": encode("\n".join([*lines, ""])),
            "requirements.txt": encode("\n".join([*self._requirements, ""])),
        }
        for staged in self._skills:
            files |= _under(f"skills/{staged.skill.slug}", staged.files)
        lay_over(folder, files)

    def _write_tests(self, planned: PlannedCase, spec: JobSpec, folder: Path) -> None:
        config, case = self._config, planned.case
        # The verifier needs its own copy of the inputs, to tell which the agent has changed.
        files = _under("inputs", spec.files) | _under("project", self._plan.setup.project_files)
        files |= _under("cases", _annotated(case))
        numbers = count(1)

        def carry(source: Path) -> str:
            """Keeps a file's name, by which a golden is compared."""
            name = f"files/{next(numbers)}/{source.name}"
            if source.exists():
                files.update(_under(name, dict(source_files(source))) if source.is_dir() else {name: source})
            return name

        judges = [_portable(bound.judge, name) for name, bound in limits.scored_judges(planned).items()]
        own = {
            "id": case.id,
            "prompt": case.prompt if config.arguments is None else spec.request.prompt,
            "input": case.input,
            "annotations": case.annotations,
            "reference": case.reference,
            "tags": case.tags,
            "folder": f"cases/{case.folder.name}" if case.folder else None,
            "judges": to_data(judges, carry),
        }
        settings = {
            "cases": [{key: value for key, value in own.items() if value is not None}],
            "prompt": config.prompt,
            "input": config.input,
            "outputs": to_data(config.outputs, carry),
            "folders": config.folders,
            "traces": config.traces,
            "judge_model": default_model(None, config.judge_model) if limits.model_names(config, planned) else None,
        }
        suite = {
            "config": settings,
            "reward": to_data(config.reward, carry),
            "skills": [staged.skill.slug for staged in self._skills],
            "needs_trajectory": bool(limits.model_names(config, planned)) or any(map(_asks_about_outputs, judges)),
        }
        files |= {SUITE_FILE: json_bytes(to_jsonable(suite), indent=2), "skilleval.zip": self._library}
        lay_over(folder, files | {"test.sh": encode(_TEST_SCRIPT), "verify.py": encode(_VERIFY_SCRIPT)})
        (folder / "test.sh").chmod(0o755)
        _check_annotations(case, read_suite(folder).config.dataset[0])


def _annotated(case: Case) -> dict[str, Path | bytes]:
    """The files that annotations name, by their paths from the parent of the case's folder."""
    if case.folder is None:
        return {}
    # The folder must exist for a path such as "../golden.txt" to work.
    files: dict[str, Path | bytes] = {f"{case.folder.name}/.keep": b""}
    for key, file in annotated_files(case):
        name = posixpath.normpath(posixpath.join(case.folder.name, case.annotations[key]))
        if not name.startswith(("/", "../")):
            files[name] = file
    return files


def _check_annotations(case: Case, carried: Case) -> None:
    if carried.annotations != case.annotations:
        fix = "Use only text, numbers, bools, None, lists, and dicts with text keys."
        raise ConfigError(Problem(f"JSON cannot hold its annotations. {fix}", key=f"case {case.id}"))
    for key, _ in annotated_files(case):
        if Path(case.annotations[key]).is_absolute() or key not in dict(annotated_files(carried)):
            fix = "Give a plain path from the case's folder."
            raise ConfigError(
                Problem(f'the file in the annotation "{key}" cannot be carried. {fix}', key=f"case {case.id}")
            )


def _under(folder: str, files: Mapping[str, Path | bytes]) -> dict[str, Path | bytes]:
    return {f"{folder}/{name}": source for name, source in files.items()}


def _portable(judge: BaseJudge, name: str) -> BaseJudge:
    """The judge under the name that the run gives it, such as "contains#2", and without the project's folder."""
    return evolve(judge, name=name, root=None) if isinstance(judge, InlineCheck) else evolve(judge, name=name)


def _asks_about_outputs(judge: BaseJudge) -> bool:
    """A condition cannot tell an unseen reply from an empty one."""
    return "outputs" in getattr(judge.when, "expression", "")
