"""Turns cases into jobs, and finds what would keep them from running."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import display_path, source_files
from skilleval._runner.invocations import batch_case, batch_entries, conditions_for, invocation_for, with_input
from skilleval._runner.job import Invocation, Job, PlannedStep, Setup
from skilleval._runner.step_prompts import rehearse
from skilleval._suite.config import Config
from skilleval._suite.templates import case_fields
from skilleval.backends._base import Backend
from skilleval.backends._task import settings_in_use


class JobBuilder:
    """`commands` has, for each step, the name that invokes its skill."""

    def __init__(self, config: Config, setup: Setup, commands: Sequence[str | None]) -> None:
        self._config, self._setup, self._commands = config, setup, commands
        self._folders: dict[Path, dict[str, Path]] = {}
        self.problems: list[Problem] = []
        needs = {"tools": setup.tools, "tool_rules": setup.tool_rules, "plugins": setup.plugins}
        for backend in setup.backends:
            self._refuse(backend, [name for name, each in (needs | {"sandbox": setup.sandbox}).items() if each])

    def job(
        self, cases: Sequence[Case], keys: Mapping[str, str], judged_paths: Iterable[str], *, only_trigger: bool = False
    ) -> Job | None:
        config, setup = self._config, self._setup
        is_batch = config.mode == "batch"
        place = "batch" if is_batch else f"case {cases[0].id}"
        try:
            given = [with_input(each, config.input) for each in cases]
            case = batch_case(given) if is_batch else given[0]
            files = self._files(case, place)
            steps = self._steps(case)
            invocation = self._invocation(case, steps)
        except ConfigError as error:
            self.problems.append(Problem(str(error), key=place))
            return None
        for backend, each in [(step.backend, step.invocation) for step in steps] or [(setup.backend, invocation)]:
            self._refuse(backend, sorted(settings_in_use(each.settings)))
            self.problems += map(Problem, backend.problems(each.settings))
            self.problems += (Problem(fault, key=place) for fault in backend._case_problems(case_fields(case)))
        return Job(
            setup=setup,
            keys=keys,
            entry_counts={each.id: len(batch_entries(each)) for each in given} if is_batch else None,
            invocation=invocation,
            steps=steps,
            input=case_fields(case) if steps else case.input,
            files=files,
            judged_paths=tuple(dict.fromkeys(judged_paths)),
            source=case.folder,
            stops_at_trigger=only_trigger and not steps and not is_batch and setup.skill is not None,
        )

    def _invocation(self, case: Case, steps: Sequence[PlannedStep]) -> Invocation:
        if steps:
            return evolve(steps[0].invocation, prompt=rehearse(steps, case_fields(case)))
        skill = self._setup.skill
        return invocation_for(self._config, case, self._setup.backend, skill.skill.slug if skill else None)

    def _steps(self, case: Case) -> tuple[PlannedStep, ...]:
        planned = []
        for step, backend, command in zip(self._config.steps, self._setup.step_backends, self._commands, strict=True):
            env = {**case.overrides.get("env", {}), **step.overrides.get("env", {})}
            invocation = conditions_for(self._config, {**case.overrides, **step.overrides, "env": env}, backend)
            planned.append(PlannedStep(step=step, backend=backend, command=command, invocation=invocation))
        return tuple(planned)

    def _refuse(self, backend: Backend, used: Iterable[str]) -> None:
        self.problems += (Problem(backend._refusal(name), key=name) for name in used if name not in backend.supports)

    def _files(self, case: Case, place: str) -> dict[str, Path | bytes]:
        files: dict[str, Path | bytes] = {}
        for name, source in case.files.items():
            if isinstance(source, bytes) or os.path.isfile(source):  # noqa: PTH113
                files[name] = source
            elif os.path.isdir(source):  # noqa: PTH112
                if source not in self._folders:
                    self._folders[source] = dict(source_files(source))
                files |= {f"{name}/{inner}": file for inner, file in self._folders[source].items()}
            else:
                fault = f"the fixture {display_path(source)} does not exist. Create it, or correct the path."
                self.problems.append(Problem(fault, key=place))
        return files
