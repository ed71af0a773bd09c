"""Config: the skill or prompt to evaluate, with its cases, judges and settings."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from attrs import evolve, field, fields_dict, frozen

from skilleval._collect.collector import as_outputs
from skilleval._collect.output import Output
from skilleval._containers.container import Container
from skilleval._core.case import Case, as_judges
from skilleval._core.errors import ConfigError, Problem, raise_problems, suggest
from skilleval._core.paths import absolute, as_paths, relative_path
from skilleval._core.values import as_strings
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath
from skilleval._parsing.skill import Skill
from skilleval._record.reward import Reward, as_reward
from skilleval._record.thresholds import Threshold, as_thresholds
from skilleval._suite.dataset import Dataset
from skilleval._suite.hooks import Hooks, as_hooks
from skilleval._suite.skill_search import find_skill
from skilleval._suite.steps import Step, order_problems
from skilleval._suite.templates import check_template
from skilleval._suite.tool_rules import ToolRule
from skilleval.backends._base import AnyBackend
from skilleval.backends._task import CASE_OVERRIDABLE
from skilleval.backends._tools.tool import Tool, as_tools
from skilleval.judges import Rubric
from skilleval.judges._context import Judge

_T = TypeVar("_T")

MODES = ("case", "batch")
TRACES = ("stdout", "stderr", "events")

# Marks the fields that are not hashed as settings: they say where or how a run happens, or have hashes of their own.
_NO_SETTING = {"setting": False}


def _as_dataset(cases: Dataset | Iterable[Case] | StrPath) -> Dataset:
    if isinstance(cases, str | os.PathLike):
        return Dataset.load(cases)
    return cases if isinstance(cases, Dataset) else Dataset(cases)


def _as_judges(judges: Judge | Iterable[Judge]) -> tuple[Judge, ...]:
    return as_judges(judges)


def _as_steps(steps: Iterable[Step]) -> tuple[Step, ...]:
    return _all_of(Step, steps, "steps")


def _as_rules(rules: Iterable[ToolRule]) -> tuple[ToolRule, ...]:
    return _all_of(ToolRule, rules, "tool_rules")


def _all_of(kind: type[_T], values: Iterable[_T], key: str) -> tuple[_T, ...]:
    listed = (values,) if isinstance(values, kind) else tuple(values)
    wrong = (item for item in listed if not isinstance(item, kind))
    raise_problems(Problem(f"{item!r:.60} is not a skilleval.{kind.__name__}.", key=key) for item in wrong)
    return listed


class ConfigKeywords(TypedDict, total=False):
    """The keywords of `Config`, so that a type checker can check those of `Config.evolve`."""

    name: str
    skill: StrPath | Skill | None
    prompt: str | None
    arguments: str | None
    steps: Iterable[Step]
    mode: Literal["case", "batch"]
    dataset: Dataset | Iterable[Case] | StrPath
    input: Mapping[str, Any]
    outputs: Iterable[Output | str]
    judges: Judge | Iterable[Judge]
    thresholds: Mapping[str, Threshold | Mapping[str, float]]
    reward: Reward | Mapping[str, Any] | None
    pairwise: Rubric | None
    timeout: float
    env: Mapping[str, str]
    model: str | None
    subagent_model: str | None
    effort: str | None
    system_prompt: str | None
    max_turns: int | None
    max_budget_usd: float | None
    allow: str | Iterable[str]
    deny: str | Iterable[str]
    permission_mode: str | None
    agent_settings: Mapping[str, Any] | None
    tools: Iterable[Tool | Callable[..., Any]]
    tool_rules: Iterable[ToolRule]
    hooks: Mapping[str, Any]
    other_skills: StrPath | Iterable[StrPath]
    plugins: StrPath | Iterable[StrPath]
    resources: str | Iterable[str]
    folders: str | Iterable[str]
    traces: str | Iterable[str]
    matrix: Mapping[str, Any]
    generation: Mapping[str, Any]
    mlflow: Mapping[str, Any] | None
    judge_model: str | None
    hook_model: str | None
    backend: AnyBackend | str | None
    concurrency: int | None
    root: StrPath
    source: Path | None
    hidden: tuple[Path, ...]
    blockers: tuple[Problem, ...]


@frozen(kw_only=True, repr=False)
class Config:
    """What to evaluate: a skill or a prompt, its cases, what to collect and how to judge it.

    A config is frozen, and `evolve` gives a changed copy. Unless `prompt`, `arguments` or `steps` is set, the agent is
    sent each case's own prompt. The fields from `model` to `agent_settings` are the agent's settings. If the backend
    cannot apply one that you set, the run is refused.

    Args:
        name: Part of each run's id. By default, the skill's name.
        skill: The skill under test: its folder, a `Skill`, or a name to look for under `root`.
        prompt: A template to send when there is no skill. It is filled from each case's `input` and `prompt`.
        arguments: A template. When it is set, the agent is sent "/<skill> <arguments>".
        steps: Several things to ask in turn, in place of one prompt.
        mode: "case" starts the agent once for each trial. With "batch", one invocation handles every case.
        dataset: A `Dataset`, a list of cases, or a path to load them from.
        input: Fields that are added to every case's `input`. They replace fields of the same name.
        outputs: The files and tool calls to collect. With no path declared, every new or changed file is collected.
        judges: The judges that apply to every case.
        thresholds: Limits for the gate, such as `{"clarity": {"min_mean": 3}}`. Each key is the name of a judge, or
            "trials" for the whole run.
        reward: How to calculate a trial's score, in place of the mean. A `Reward`, or a mapping of its fields.
        pairwise: The rubric by which a model chooses between two runs, in `Runner.compare` and `Runner.pairwise`.
        timeout: Seconds for each invocation of the agent.
        env: Environment variables for the agent. The value "$NAME" is taken from your environment, and is left out if
            NAME is not set.
        model: The agent's model.
        subagent_model: The model of the agent's sub-agents.
        effort: The model's reasoning effort, such as "low" or "high".
        system_prompt: Text to add to the agent's system prompt.
        max_turns: The most turns in one invocation.
        max_budget_usd: The most that one invocation may cost.
        allow: Permission rules for what the agent may do, such as "Bash(git *)".
        deny: Permission rules for what the agent may not do.
        permission_mode: The agent program's permission mode.
        agent_settings: Further settings, in the agent program's own format.
        tools: Extra tools for the agent, such as mocks of real ones.
        tool_rules: Rules that deny tool calls or answer the agent's questions.
        hooks: A mapping from a phase, such as "before_each", to a `Hook`, a command, a function or a list of them.
        other_skills: Skills, or folders of skills, to install beside the skill under test. A baseline has them too.
        plugins: Claude Code plugins to install. The skill's own plugin is found without this.
        resources: Files and folders under `root` to copy into every workspace, without eval files and answers. "." is
            the whole project.
        folders: Empty folders to make in every workspace, besides those of the declared outputs.
        traces: Which of "stdout", "stderr" and "events" to record. Without "events", tool calls are kept, but messages
            and tool output are not.
        matrix: `factors` (a mapping from name to levels) and `replications`, for `Runner.matrix`.
        generation: `strategy`, `context` and `seeds`, for `improve.generate`.
        mlflow: Arguments for `export.mlflow`, which is then called after each run.
        judge_model: The name of the judge model to use when the runner is given none.
        hook_model: The name of the model that applies tool rules written in prose, and that plays a step's `persona`.
            By default, the judge model.
        backend: The backend, or its name, to use when the runner is given none.
        concurrency: How many trials run at once, when the runner does not say.
        root: The project's folder, where relative paths start. By default, the current folder.
        source: The file that the config was loaded from.
        hidden: Files that must never reach a workspace, such as the eval file itself.
        blockers: What the eval file asks for and skilleval cannot do. They do not stop a load, but they stop a run.

    Raises:
        ConfigError: A field is not valid, or two fields conflict, such as `skill` and `prompt`.

    Example:
        ```python
        import skilleval as se

        config = se.Config(
            prompt="Translate into French: {prompt}",
            dataset=[se.Case("tea", "A cup of tea")],
            judges=[se.judges.Contains("thé")],
        )
        print(config.evolve(timeout=60))
        ```
    """

    name: str = field(default="", metadata=_NO_SETTING)
    skill: str | os.PathLike[str] | Skill | None = field(default=None, metadata=_NO_SETTING)
    prompt: str | None = None
    arguments: str | None = None
    steps: tuple[Step, ...] = field(default=(), converter=_as_steps)
    mode: Literal["case", "batch"] = "case"
    dataset: Dataset = field(factory=Dataset, converter=_as_dataset, metadata=_NO_SETTING)
    input: Mapping[str, Any] = field(factory=dict)
    outputs: tuple[Output, ...] = field(default=(), converter=as_outputs)
    judges: tuple[Judge, ...] = field(default=(), converter=_as_judges, metadata=_NO_SETTING)
    thresholds: Mapping[str, Threshold] = field(factory=dict, converter=as_thresholds)
    reward: Reward | None = field(default=None, converter=as_reward)
    pairwise: Rubric | None = field(default=None, metadata=_NO_SETTING)
    timeout: float = 600
    env: Mapping[str, str] = field(factory=dict)

    model: str | None = None
    subagent_model: str | None = None
    effort: str | None = None
    system_prompt: str | None = None
    max_turns: int | None = None
    max_budget_usd: float | None = None
    allow: tuple[str, ...] = field(default=(), converter=as_strings)
    deny: tuple[str, ...] = field(default=(), converter=as_strings)
    permission_mode: str | None = None
    agent_settings: Mapping[str, Any] | None = None

    tools: tuple[Tool, ...] = field(default=(), converter=as_tools)
    tool_rules: tuple[ToolRule, ...] = field(default=(), converter=_as_rules)
    hooks: Hooks = field(factory=dict, converter=as_hooks)
    other_skills: tuple[StrPath, ...] = field(default=(), converter=as_paths, metadata=_NO_SETTING)
    plugins: tuple[StrPath, ...] = field(default=(), converter=as_paths, metadata=_NO_SETTING)
    resources: tuple[str, ...] = field(default=(), converter=as_strings)
    folders: tuple[str, ...] = field(default=(), converter=as_strings)
    traces: tuple[str, ...] = field(default=TRACES, converter=as_strings)
    matrix: Mapping[str, Any] = field(factory=dict, metadata=_NO_SETTING)
    generation: Mapping[str, Any] = field(factory=dict, metadata=_NO_SETTING)
    mlflow: Mapping[str, Any] | None = field(default=None, metadata=_NO_SETTING)

    judge_model: str | None = field(default=None, metadata=_NO_SETTING)
    hook_model: str | None = None
    backend: AnyBackend | str | None = field(default=None, metadata=_NO_SETTING)
    concurrency: int | None = field(default=None, metadata=_NO_SETTING)
    root: Path = field(factory=Path.cwd, converter=absolute, metadata=_NO_SETTING)
    source: Path | None = field(default=None, metadata=_NO_SETTING)
    hidden: tuple[Path, ...] = field(default=(), metadata=_NO_SETTING)
    blockers: tuple[Problem, ...] = field(default=(), metadata=_NO_SETTING)

    def __attrs_post_init__(self) -> None:
        raise_problems(self._problems())
        if not self.other_skills:
            object.__setattr__(self, "other_skills", self.dataset._origin.other_skills)
        dataset = self.dataset._from(judges=self.judges, skill=self.skill, root=self.root, other_skills=())
        object.__setattr__(self, "dataset", dataset)
        if not self.name:
            object.__setattr__(self, "name", self.resolve_skill() or "eval")

    @classmethod
    def load(cls, path: StrPath) -> Config:
        """Reads a suite from disk. The format is detected from the content, and none of the file's code is run.

        A Harbor task is a folder with `instruction.md`, `task.toml`, `environment/` and `tests/test.sh`. Its skills are
        in `environment/skills/`. These keys are applied: `timeout_sec`, `user`, `env`, `build_timeout_sec`, `cpus`,
        `memory_mb`, `docker_image`, `workdir`, `skills_dir`, and no network or a public one. `[metadata]` becomes
        annotations and tags.

        Args:
            path: An eval file, a folder of cases, a Harbor task, a folder of tasks, or a skill's folder.
                For a skill, it looks in `evals/`, the folder itself and `eval/`. If there are several suites, it loads
                one, preferring `cases.yaml` and then `evals.json`, and warns about the others.

        Returns:
            The config, with its cases in `dataset`.

        Raises:
            ConfigError: There is no suite, or the suite has faults. Each problem has its file, line, key and fix.
        """
        from skilleval._suite.formats import load_config

        return load_config(path)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], trusted: bool = False) -> Config:
        """Makes a suite from data, such as the JSON that someone uploaded.

        Args:
            data: `cases` and `drafts` in skilleval's own format, with the config's fields beside them. A skill is a
                mapping of its files. A fixture or a golden is {"text": ...} or {"base64": ...}.
            trusted: Whether the data may do all that your own code may. If not, only listed fields and judges are
                allowed, within limits on size. Those cannot read the host's files or environment, run code in it,
                choose a program or a model, or loosen permissions. The agent itself still needs a sandbox.

        Returns:
            The config.

        Raises:
            ConfigError: The data is wrong or not allowed. Each problem has its key, such as "cases[2].prompt".
        """
        from skilleval._suite.formats.memory.config import read_config

        return read_config(data, trusted=trusted)

    def evolve(self, **changes: Unpack[ConfigKeywords]) -> Config:
        """Makes a copy with some fields changed.

        Args:
            **changes: Any arguments of `Config`.

        Returns:
            The new config.

        Raises:
            ConfigError: A field is unknown, or its value is not valid.
        """
        known = fields_dict(Config)
        raise_problems(Problem(f"unknown field. {suggest(key, known)}", key=key) for key in changes if key not in known)
        return evolve(self, **changes)

    def is_prompt_mode(self) -> bool:
        """Whether the config sends a `prompt` template, and so tests no skill."""
        return self.prompt is not None

    def resolve_skill(self) -> str | None:
        """The name of the skill under test, or None if there is none. The skill's files need not exist."""
        if self.skill is None or isinstance(self.skill, Skill):
            return self.skill.name if self.skill else None
        path = Path(os.path.normpath(self.root / self.skill))
        return path.parent.name if path.name.upper() == "SKILL.MD" else path.name

    def load_skill(self) -> Skill | None:
        """Finds the skill under test and reads it as it is now.

        Returns:
            The skill, or None if the config has none.

        Raises:
            ConfigError: The skill cannot be found.
        """
        return None if self.skill is None else find_skill(self.skill, self.root)

    def _problems(self) -> Iterator[Problem]:
        if self.skill is not None and self.prompt is not None:
            yield Problem("skill and prompt are mutually exclusive. Keep one of them.")
        if self.arguments is not None and self.skill is None:
            yield Problem("there is no skill to pass them to. Set skill, or use prompt.", key="arguments")
        if self.steps and (self.mode == "batch" or self.prompt is not None or self.arguments is not None):
            yield Problem("each step has its own prompt or arguments, and there is no batch mode.", key="steps")
        yield from order_problems(self.steps)
        if self.mode not in MODES:
            yield Problem(f'"{self.mode}" is not a mode. {suggest(str(self.mode), MODES)}', key="mode")
        if not isinstance(self.timeout, int | float) or not self.timeout >= 0:
            yield Problem(f"{self.timeout!r} is not a time. Give a number of seconds.", key="timeout")
        for key, template in (("prompt", self.prompt), ("arguments", self.arguments)):
            try:
                check_template(template or "")
            except ConfigError as error:
                yield Problem(str(error), key=key)
        for name in self.traces:
            if name not in TRACES:
                yield Problem(f'"{name}" is not a trace. {suggest(name, TRACES)}', key="traces")
        for name in {*self.resources, *self.folders} - {"."}:
            try:
                relative_path(name)
            except ValueError as error:
                yield Problem(str(error), key="resources" if name in self.resources else "folders")
        for case in self.dataset:
            for key in case.overrides.keys() - CASE_OVERRIDABLE:
                yield Problem(f'cannot override "{key}". {suggest(key, CASE_OVERRIDABLE)}', key=f"case {case.id}")
            if "sandbox" in case.overrides and not isinstance(case.overrides["sandbox"], Container):
                yield Problem("its sandbox must be a skilleval.Container, given in Python.", key=f"case {case.id}")

    def __repr__(self) -> str:
        target = f"skill {self.resolve_skill()}" if self.skill else "prompt" if self.prompt else "no skill"
        cases, judges = pluralize(len(self.dataset), "case"), pluralize(len(self.judges), "judge")
        return f"<Config {self.name}: {target}, {cases}, {judges}>"
