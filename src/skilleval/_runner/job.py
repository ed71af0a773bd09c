"""One workspace's worth of work. It holds nothing that the agent may not see."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import frozen

from skilleval._collect.collector import Collector
from skilleval._core.task import Settings
from skilleval._suite.skill import Skill
from skilleval.backends._base import Backend


@frozen(kw_only=True)
class Invocation:
    """What the agent is sent, and how it is to run."""

    prompt: str
    arguments: str | None
    timeout: float
    env: Mapping[str, str]
    settings: Settings


@frozen(kw_only=True)
class StagedSkill:
    skill: Skill
    files: Mapping[str, Path]
    homes: tuple[str, ...] = ()
    """Workspace folders that get a copy too, besides the one where the agent looks for skills."""


@frozen(kw_only=True)
class Job:
    keys: Mapping[str, str]
    """Case id -> the key of its trial in the record."""
    index: int = 1
    entry_counts: Mapping[str, int] | None = None
    """For a batch: how many of its entries each case has."""
    backend: Backend
    collector: Collector
    skill: StagedSkill | None
    invocation: Invocation
    input: Mapping[str, Any]
    files: Mapping[str, Path | bytes]
    project_files: Mapping[str, Path]
    folders: tuple[str, ...]
    traces: tuple[str, ...]
    judged_paths: tuple[str, ...]
    """Files that a judge will look for."""
