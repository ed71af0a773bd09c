"""A job, and what it is made of. These values can be pickled, and hold none of the judges."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from attrs import field, frozen

from skilleval._collect.collector import Collector
from skilleval._containers.image import Image
from skilleval._core.chat import Model
from skilleval._core.harbor import Script
from skilleval._core.paths import trial_key
from skilleval._parsing.skill import Skill
from skilleval._suite.hooks import Hooks
from skilleval._suite.steps import Step
from skilleval._suite.tool_rules import ToolRule
from skilleval.backends._base import Backend
from skilleval.backends._task import Settings
from skilleval.backends._tools.tool import Tool

Sandbox: TypeAlias = Callable[[Sequence[str], Path], Sequence[str]]
"""A function from a command line and the trial's workspace to the command line that runs it confined."""


@frozen(kw_only=True)
class AgentRequest:
    """What the agent is sent, and how it is to run."""

    prompt: str = ""
    arguments: str | None = None
    timeout: float = 0
    env: Mapping[str, str] = field(factory=dict)
    settings: Settings = field(factory=Settings)


@frozen(kw_only=True)
class PlannedStep:
    """One of the config's steps, as it applies to one case."""

    step: Step
    command: str | None
    """The name that invokes the step's skill. None for a prompt, and in a baseline that lacks the skill."""
    request: AgentRequest
    """Its prompt is filled in when the step's turn comes."""


@frozen(kw_only=True)
class StagedSkill:
    """A skill, and those of its files that the agent gets."""

    skill: Skill
    files: Mapping[str, Path]
    project_folders: tuple[str, ...] = ()
    """Where the project keeps the skill. These get a copy too, besides the folder where the agent looks."""


@frozen(kw_only=True)
class HomePlugin:
    """The plugin that the skill under test belongs to, as an agent with plugins gets it."""

    name: str
    """The namespace of its skills."""
    folder: str
    """Its key in `Setup.plugins`."""
    skill_folder: str
    """Where in the plugin the skill under test goes."""
    is_listed: bool
    """Whether the config's `plugins` has it. Only then are its MCP servers started."""


@frozen(kw_only=True)
class Surroundings:
    """The parts of a `Setup` that come with the skill under test, though the config does not name them."""

    plugin: HomePlugin | None = None
    siblings: frozenset[str] = frozenset()
    """For an agent without plugins: the slugs of the `other_skills` that come from the skill's plugin."""
    linked: frozenset[str] = frozenset()
    """The `project_files` that are there because SKILL.md links to them."""


@frozen(kw_only=True)
class HookOutputs:
    """What hooks hand on: variables for the agent, and data for the judges."""

    env: Mapping[str, str] = field(factory=dict, repr=False)
    data: Mapping[str, Any] = field(factory=dict)

    def __or__(self, later: HookOutputs) -> HookOutputs:
        return HookOutputs(env={**self.env, **later.env}, data={**self.data, **later.data})


@frozen(kw_only=True, eq=False)
class Setup:
    """What all the jobs of one run share."""

    collector: Collector
    backends: tuple[Backend, ...] = ()
    """One for each step or, with no steps, just one. A run that only judges stored attempts has none."""
    skill: StagedSkill | None = None
    other_skills: tuple[StagedSkill, ...] = ()
    plugins: Mapping[str, Mapping[str, Path]] = field(factory=dict)
    """Folder name -> its files."""
    project_files: Mapping[str, Path] = field(factory=dict)
    surroundings: Surroundings = Surroundings()
    folders: tuple[str, ...] = ()
    traces: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()
    tool_rules: tuple[ToolRule, ...] = ()
    hook_model: Model | None = None
    hooks: Hooks = field(factory=dict)
    sandbox: Sandbox | None = None
    answers: frozenset[Path] = frozenset()
    """The files and folders that the agent must not read."""
    withheld_skill: Skill | None = None
    """In a baseline: the skill that the agent is to go without."""
    withheld_names: tuple[str, ...] = ()
    """In a baseline: the name of the skill under test, if no skill of that name is installed."""

    # These are known only once the run has started.
    run_id: str = ""
    hook_variables: Mapping[str, str] = field(factory=dict)
    hook_outputs: HookOutputs = HookOutputs()

    @property
    def command(self) -> str | None:
        """The name that invokes the skill under test."""
        return skill_command(self.skill, self.surroundings.plugin)


def skill_command(staged: StagedSkill | None, plugin: HomePlugin | None) -> str | None:
    """The name that invokes a skill, such as "tea" or "kitchen:tea"."""
    if staged is None:
        return None
    return f"{plugin.name}:{plugin.skill_folder.rpartition('/')[2]}" if plugin else staged.skill.slug


@frozen(kw_only=True)
class PlannedScript:
    """A script of a Harbor task, as it was when the run was planned."""

    script: Script
    digest: str
    env: Mapping[str, str] = field(repr=False)
    """With this machine's values filled in."""


@frozen(kw_only=True)
class HarborJob:
    """What a job needs for a Harbor task. No backend is given it."""

    verifier: PlannedScript
    verifier_timeout: float
    solution: PlannedScript | None
    """Set only for the oracle."""
    skill_files: Mapping[str, Path]
    """The task's own skills, by their names under its skills folder. A baseline has none."""
    skills: Mapping[str, str]
    """The name of each of those skills' folders -> the skill's own name."""
    are_skills_tested: bool
    """False where the config has a skill of its own under test."""


@frozen(kw_only=True)
class JobSpec:
    """What the agent is given for one case, or for a batch of them. It is the same for every trial."""

    case_keys: Mapping[str, str]
    """Case id -> that id as a file name."""
    request: AgentRequest = AgentRequest()
    steps: tuple[PlannedStep, ...] = ()
    input: Mapping[str, Any] = field(factory=dict)
    files: Mapping[str, Path | bytes] = field(factory=dict)
    skills: Mapping[str, str] = field(factory=dict)
    """For each skill that is installed: the name of its folder -> its own name."""
    judged_paths: tuple[str, ...] = ()
    """The files that a judge will look for."""
    entry_counts: Mapping[str, int] | None = None
    """For a batch: how many of its entries each case has."""
    case_folder: Path | None = None
    """The case's own folder, for hooks."""
    stops_at_trigger: bool = False
    keeps_workspace: bool = False
    """Whether a judge is known to need the whole workspace, with its dependencies."""
    image: Image | None = None
    """Set if the job runs in a container."""
    harbor: HarborJob | None = None
    refusal: str | None = None
    """Why the job cannot run, though others can. Its trials are errors, and cost nothing."""


@frozen
class Job:
    """One visit of the agent to a workspace: one trial, or one trial of every case in a batch."""

    setup: Setup
    spec: JobSpec
    index: int
    """The trial's number, from 1."""

    @property
    def keys(self) -> dict[str, str]:
        """Case id -> the name of its trial's files in the record."""
        return {case_id: trial_key(key, self.index) for case_id, key in self.spec.case_keys.items()}

    @property
    def case_id(self) -> str:
        """The first case, under which a batch keeps its transcript and its journal."""
        return next(iter(self.spec.case_keys))

    @property
    def key(self) -> str:
        return trial_key(self.spec.case_keys[self.case_id], self.index)
