"""One workspace's worth of work. It holds nothing that judges it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._collect.collector import Collector
from skilleval._core.chat import Model
from skilleval._parsing.skill import Skill
from skilleval._runner.sandbox import Sandbox
from skilleval._suite.hooks import Hooks
from skilleval._suite.steps import Step
from skilleval._suite.tool_rules import ToolRule
from skilleval.backends._base import Backend
from skilleval.backends._task import Settings
from skilleval.backends._tools.tool import Tool


@frozen(kw_only=True)
class Invocation:
    """What the agent is sent, and how it is to run."""

    prompt: str
    arguments: str | None
    timeout: float
    env: Mapping[str, str]
    settings: Settings


@frozen(kw_only=True)
class PlannedStep:
    step: Step
    backend: Backend
    command: str | None
    """The name that invokes the step's skill. None for a prompt, and in a baseline that lacks the skill."""
    invocation: Invocation
    """Its prompt is filled in when the step's turn comes."""


@frozen(kw_only=True)
class StagedSkill:
    skill: Skill
    files: Mapping[str, Path]
    homes: tuple[str, ...] = ()
    """Workspace folders that get a copy too, besides the one where the agent looks for skills."""


@frozen(kw_only=True)
class HookOutputs:
    env: Mapping[str, str] = field(factory=dict, repr=False)
    data: Mapping[str, Any] = field(factory=dict)

    def __or__(self, later: HookOutputs) -> HookOutputs:
        return HookOutputs(env={**self.env, **later.env}, data={**self.data, **later.data})


@frozen(kw_only=True, eq=False)
class Setup:
    """What every job of one run shares."""

    run_id: str = ""
    backend: Backend
    step_backends: tuple[Backend, ...] = ()
    collector: Collector
    skill: StagedSkill | None = None
    other_skills: tuple[StagedSkill, ...] = ()
    plugins: Mapping[str, Mapping[str, Path]] = field(factory=dict)
    """Folder name -> its files."""
    project_files: Mapping[str, Path] = field(factory=dict)
    folders: tuple[str, ...] = ()
    traces: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()
    tool_rules: tuple[ToolRule, ...] = ()
    hook_model: Model | None = None
    hooks: Hooks = field(factory=dict)
    hook_variables: Mapping[str, str] = field(factory=dict)
    hook_outputs: HookOutputs = HookOutputs()
    """What the hooks before the whole run gave."""
    sandbox: Sandbox | None = None
    answers: frozenset[Path] = frozenset()
    """Files and folders that the agent has no business reading."""

    @property
    def backends(self) -> tuple[Backend, ...]:
        """Those that run."""
        return self.step_backends or (self.backend,)


@frozen(kw_only=True)
class Job:
    setup: Setup
    keys: Mapping[str, str]
    """Case id -> the key of its trial in the record."""
    index: int = 1
    entry_counts: Mapping[str, int] | None = None
    """For a batch: how many of its entries each case has."""
    invocation: Invocation
    steps: tuple[PlannedStep, ...] = ()
    input: Mapping[str, Any]
    files: Mapping[str, Path | bytes]
    judged_paths: tuple[str, ...]
    """Files that a judge will look for."""
    source: Path | None = None
    """The case's own folder, for hooks."""
    stops_at_trigger: bool = False

    @property
    def case_id(self) -> str:
        return next(iter(self.keys))

    @property
    def key(self) -> str:
        """Where its transcript and its effects are kept."""
        return self.keys[self.case_id]
