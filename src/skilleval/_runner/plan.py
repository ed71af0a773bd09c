"""Checks everything that can be checked for free, and settles exactly what will run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import fields_dict, frozen

from skilleval._collect.collector import Collector
from skilleval._collect.keys import annotated_files
from skilleval._core.case import Case, as_strings
from skilleval._core.errors import ConfigError, Problem, raise_problems
from skilleval._core.paths import safe_names
from skilleval._core.score import TRIGGER
from skilleval._core.task import Settings
from skilleval._io.files import shown, source_files
from skilleval._io.text import listed, plain
from skilleval._record.info import CaseInfo, SkillInfo, SuiteInfo
from skilleval._record.thresholds import ALL_TRIALS
from skilleval._runner.identity import Hasher
from skilleval._runner.job import Invocation, StagedSkill
from skilleval._suite.config import Config
from skilleval._suite.skill import Skill, digest_of, skill_files
from skilleval._suite.templates import case_fields, render
from skilleval.backends._base import Backend
from skilleval.judges._base import BaseJudge, as_judge

_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
# Where and how a run happens is no part of its revision; the dataset, judges and skill are hashed apart.
_NOT_SETTINGS = ("name", "skill", "dataset", "judges", "backend", "concurrency", "root", "hidden", "blockers")


@frozen(kw_only=True)
class PlannedCase:
    case: Case
    info: CaseInfo
    invocation: Invocation
    files: Mapping[str, Path | bytes]
    judges: Mapping[str, BaseJudge]
    should_trigger: bool | None
    """None when the trigger check does not apply."""


@frozen(kw_only=True)
class Plan:
    config: Config
    backend: Backend
    collector: Collector
    skill: StagedSkill | None
    skill_info: SkillInfo | None
    cases: tuple[PlannedCase, ...]
    suite: SuiteInfo
    revision: str
    warnings: tuple[str, ...]


def make_plan(config: Config, backend: Backend, collector: Collector, *, without_skill: bool = False) -> Plan:
    """Raises a ConfigError that lists every problem. It blocks, and belongs on a thread."""
    return _Planner(config, backend, without_skill).plan(collector)


class _Planner:
    def __init__(self, config: Config, backend: Backend, without_skill: bool) -> None:
        self._config, self._backend, self._without_skill = config, backend, without_skill
        self._hasher = Hasher()
        self._problems: list[Problem] = list(config.blockers)
        self._shared = [as_judge(each) for each in config.judges]
        self._checked: set[int] = set()
        self._folders: dict[Path, dict[str, Path]] = {}
        self._skill: Skill | None = None
        try:
            self._skill = config.load_skill()
        except ConfigError as error:
            self._problems += error.problems

    def plan(self, collector: Collector) -> Plan:
        config = self._config
        keys = safe_names(case.id for case in config.dataset)
        cases = tuple(self._case(case, keys[case.id]) for case in config.dataset)
        if self._without_skill:
            # With no skill there is no trigger to check, and so no reason to pay for these.
            cases = tuple(each for each in cases if each.judges)
        raise_problems(self._problems)
        skill = None if self._without_skill or self._skill is None else self._staged(self._skill, cases)
        skill_info = SkillInfo(name=skill.skill.name, digest=digest_of(skill.files)) if skill else None
        defaults = Config(root=config.root)
        settings = {
            name: self._hasher.digest(value)
            for name in fields_dict(Config)
            if name not in _NOT_SETTINGS
            and (value := collector.outputs if name == "outputs" else getattr(config, name)) != getattr(defaults, name)
        }
        identities = [(each.info.id, each.info.digest, each.info.judges) for each in cases]
        return Plan(
            config=config,
            backend=self._backend,
            collector=collector,
            skill=skill,
            skill_info=skill_info,
            cases=cases,
            suite=SuiteInfo(settings=settings, cases=tuple(each.info for each in cases)),
            revision=self._hasher.digest((settings, identities, skill_info and skill_info.digest)),
            warnings=() if self._without_skill else tuple(self._warnings(cases)),
        )

    def _case(self, case: Case, key: str) -> PlannedCase:
        judges = self._judges(case)
        files = self._files(case)
        should_trigger = None if self._without_skill or self._config.skill is None else case.should_trigger
        answers = (case.annotations, case.reference, [file for _, file in annotated_files(case)])
        judged_by = {name: self._hasher.digest((judge, answers)) for name, judge in judges.items()}
        if should_trigger is not None:
            judged_by = {TRIGGER: str(should_trigger).lower(), **judged_by}
        info = CaseInfo(
            id=case.id,
            key=key,
            digest=self._hasher.digest((case.prompt, case.input, case.files, case.overrides)),
            judges=judged_by,
            prompt=case.prompt,
            input=plain(case.input),
            annotations=plain(case.annotations),
            should_trigger=should_trigger,
            tags=case.tags,
        )
        invocation = self._invocation(case)
        return PlannedCase(
            case=case,
            info=info,
            invocation=invocation,
            files=files,
            judges=judges,
            should_trigger=should_trigger,
        )

    def _judges(self, case: Case) -> dict[str, BaseJudge]:
        named: dict[str, BaseJudge] = {}
        own = [as_judge(each) for each in case.judges]
        for position, judge in enumerate((*self._shared, *own)):
            name, repeat = judge.name, 1
            while name in named:
                repeat += 1
                name = f"{judge.name}#{repeat}"
            named[name] = judge
            is_shared = position < len(self._shared)
            if is_shared and position in self._checked:
                continue
            self._checked.add(position if is_shared else -1)
            place = f"judge {name}" if is_shared else f"case {case.id}: judge {name}"
            reserved = ["that name is reserved. Choose another."] if name in (TRIGGER, ALL_TRIALS) else []
            self._problems += [Problem(each, key=place) for each in (*reserved, *judge._problems())]
        return named

    def _files(self, case: Case) -> dict[str, Path | bytes]:
        files: dict[str, Path | bytes] = {}
        for name, source in case.files.items():
            if isinstance(source, bytes) or os.path.isfile(source):  # noqa: PTH113
                files[name] = source
            elif os.path.isdir(source):  # noqa: PTH112
                if source not in self._folders:
                    self._folders[source] = dict(source_files(source))
                files |= {f"{name}/{inner}": file for inner, file in self._folders[source].items()}
            else:
                self._complain(case, f"the fixture {shown(source)} does not exist. Create it, or correct the path.")
        return files

    def _invocation(self, case: Case) -> Invocation:
        config = self._config
        chosen = {name: case.overrides.get(name, getattr(config, name)) for name in fields_dict(Settings)}
        chosen.update(allow=as_strings(chosen["allow"]), deny=as_strings(chosen["deny"]))
        settings = Settings(**chosen)
        for name in sorted(settings.in_use() - set(self._backend.supports)):
            fix = "Remove it, or use a backend that can."
            self._problems.append(Problem(f"the {self._backend.name} backend cannot honour this. {fix}", key=name))
        prompt, arguments = case.prompt, None
        try:
            if config.prompt is not None:
                prompt = render(config.prompt, case_fields(case))
            elif config.arguments is not None:
                arguments = render(config.arguments, case_fields(case))
                prompt, arguments = self._explicit(arguments, case)
            if not prompt.strip():
                raise ConfigError("there is nothing to send. Give the case a prompt.")
        except ConfigError as error:
            self._complain(case, str(error))
        return Invocation(
            prompt=prompt,
            arguments=arguments,
            timeout=case.overrides.get("timeout", config.timeout),
            env=resolved_env({**config.env, **case.overrides.get("env", {})}),
            settings=settings,
        )

    def _explicit(self, arguments: str, case: Case) -> tuple[str, str | None]:
        if self._without_skill or self._skill is None:
            inputs = ", ".join(case.files) or "this folder"
            return arguments or case.prompt or f"Do the task that is described in {inputs}.", None
        return f"/{self._skill.slug} {arguments}".rstrip(), arguments

    def _staged(self, skill: Skill, cases: Iterable[PlannedCase]) -> StagedSkill:
        hidden = {*self._config.hidden}
        for each in cases:
            hidden.update(source for judge in each.judges.values() for source in judge._sources())
            hidden.update([each.case.folder] if each.case.folder else [])
        real = {path.resolve() for path in hidden}
        home = skill.path.resolve()
        # A judge may take the skill's own text as context.
        real -= {home, home / "SKILL.md", *home.parents}
        return StagedSkill(skill=skill, files=skill_files(skill.path, real))

    def _warnings(self, cases: tuple[PlannedCase, ...]) -> Iterable[str]:
        if unjudged := [each.case.id for each in cases if not each.info.judges]:
            yield f"Nothing judges {listed(unjudged)}, so those trials will be errors."
        names = {ALL_TRIALS, "pairwise", *(name for each in cases for name in each.info.judges)}
        for name in self._config.thresholds.keys() - names:
            yield f'There is a threshold for "{name}", but no judge of that name, so the gate cannot be green.'

    def _complain(self, case: Case, message: str) -> None:
        self._problems.append(Problem(message, key=f"case {case.id}"))


def resolved_env(env: Mapping[str, object]) -> dict[str, str]:
    resolved = {}
    for name, value in env.items():
        reference = _REFERENCE.fullmatch(str(value))
        text = os.environ.get(reference[1] or reference[2]) if reference else str(value)
        if text is not None:
            resolved[name] = text
    return resolved
