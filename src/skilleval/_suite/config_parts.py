"""The parts of a Config, so that the code below the Runner is given only the fields that it uses."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from attrs import fields, frozen

from skilleval._core.errors import Problem
from skilleval._io.files import StrPath
from skilleval._suite.config import Config
from skilleval._suite.skill_folders import expand_skill_folders
from skilleval._suite.steps import Step
from skilleval.backends._task import Settings

_Part = TypeVar("_Part")


@frozen(kw_only=True)
class Provenance:
    """Where a config came from."""

    root: Path
    source: Path | None
    hidden: tuple[Path, ...]
    blockers: tuple[Problem, ...]


@frozen(kw_only=True)
class WorkspaceSpec:
    """What goes into every workspace, besides a case's own files."""

    root: Path
    skill: StrPath | None
    other_skills: tuple[StrPath, ...]
    plugins: tuple[StrPath, ...]
    resources: tuple[str, ...]
    steps: tuple[Step, ...]
    """Each may name a skill of its own."""


@frozen(kw_only=True)
class RequestSpec:
    """What the agent is sent for any case, and how it is to run."""

    prompt: str | None
    arguments: str | None
    steps: tuple[Step, ...]
    mode: str
    input: Mapping[str, Any]
    timeout: float
    env: Mapping[str, str]
    settings: Settings
    skill_label: str | None
    """The name to invoke, where the skill is only a word for a command."""


def provenance_of(config: Config) -> Provenance:
    return _part(Provenance, config)


def workspace_spec_of(config: Config) -> WorkspaceSpec:
    """It blocks, as it looks into any folder of skills."""
    other_skills = expand_skill_folders(config.other_skills, config.skill, config.root)
    return _part(WorkspaceSpec, config, other_skills=other_skills)


def request_spec_of(config: Config, skill_label: str | None = None) -> RequestSpec:
    return _part(RequestSpec, config, settings=_part(Settings, config), skill_label=skill_label)


def _part(kind: type[_Part], config: Config, **given: object) -> _Part:
    names = [field.name for field in fields(kind) if field.name not in given]  # type: ignore[arg-type]
    return kind(**{name: getattr(config, name) for name in names}, **given)
