"""What a run says about itself: run.json and suite.json."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen

from skilleval._collect.output import Output
from skilleval._core.case import Case
from skilleval._core.data import Serializable, Shape
from skilleval._core.paths import trial_key
from skilleval._core.score import TRIGGER
from skilleval._core.skill_use import SkillCheck
from skilleval._record.reward import Reward
from skilleval._record.thresholds import Threshold
from skilleval._record.wire import FORMAT


@frozen(kw_only=True)
class SkillInfo(Serializable):
    """The skill that a run tested.

    Attributes:
        name: The skill's name.
        digest: A hash of the skill's files.
    """

    name: str
    digest: str


@frozen(kw_only=True)
class AgentInfo(Serializable):
    """The agent that did a run's work.

    Attributes:
        name: The backend's name.
        version: The version of the agent program, if it is known.
        model: The model, if it is known.
    """

    name: str
    version: str | None = None
    model: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.version, self.model and f"({self.model})")))


@frozen
class Fingerprint(Serializable):
    """Hashes of the code and the plain data of an agent or a judge.

    Attributes:
        parts: The path to a function or a value, such as "judge/RUBRIC" -> its hash.
        changing: The paths of data that changed during the run, such as a counter.
    """

    parts: Mapping[str, str]
    changing: tuple[str, ...] = ()


@frozen(kw_only=True)
class Origin(Serializable):
    """What started a run.

    Attributes:
        git_commit: The project's current commit, if the project is in a git repository.
        ci_job: The link to the CI job, if there was one.
        payload: The data that was given as `Runner(payload=)`.
    """

    git_commit: str | None = None
    ci_job: str | None = None
    payload: Mapping[str, Any] = field(factory=dict)


@frozen(kw_only=True)
class RunInfo(Serializable):
    """The content of a run's run.json.

    Attributes:
        format: The version of the record's format.
        id: The run's id.
        name: The suite's name.
        state: The state that was last written. It stays "running" if the process was killed.
        stop_reason: Why the run stopped before it was finished.
        created_at: When the run began, in ISO 8601 format.
        updated_at: When the file was last written.
        origin: What started the run.
        revision: A hash of the config, the cases with their fixtures and goldens, the judges and the skill.
        trials_per_case: How many trials each case gets.
        max_rounds: With `stop_early`, the upper limit on `trials_per_case`.
        skill: The skill that was tested. None for a run without a skill.
        agent: The agent that did the work.
        judge_model: The name of the judge model.
        skilleval_version: The version of skilleval that made the run.
        thresholds: The config's thresholds.
        outputs: The outputs that were declared.
        reward: The config's reward.
        other_cost_usd: The cost that no trial shows: attempts and judgments that were tried again, and reading tool
            rules that are written in prose.
        held_back: The answers and secrets that were found and kept from the agent. None in the runs of 0.1.0.
        rescored_from: For a rescore, the id of the run whose agent did the work.
        notes: What was left out of the run, and the warnings from its planning.
        agents: Each agent that worked on the run, in order. Empty in the runs of 0.1.0.
        changing_data: A judge's fingerprint in suite.json -> the paths of the data that changed during the run.
        pass_rate: A copy of `Run.pass_rate` for `runs` to list. It is written when the run is closed.
        exit_code: The same for the gate's exit code.
        cost_usd: The same for `Run.cost_usd`.
        resumed_from: The `updated_at` of each state that the run was resumed from. It shows which copy is the later.
    """

    format: int = FORMAT
    id: str
    name: str
    state: Literal["running", "finished", "unfinished"]
    stop_reason: str | None = None
    created_at: str
    updated_at: str
    origin: Origin = Origin()
    revision: str
    trials_per_case: int
    max_rounds: int | None = None
    skill: SkillInfo | None = None
    agent: AgentInfo
    judge_model: str | None = None
    skilleval_version: str
    thresholds: Mapping[str, Threshold] = field(factory=dict)
    outputs: tuple[Output, ...] = ()
    reward: Reward | None = None
    other_cost_usd: float | None = None
    held_back: tuple[str, ...] | None = None
    rescored_from: str | None = None
    notes: tuple[str, ...] = ()
    agents: tuple[Fingerprint, ...] = field(default=(), repr=False)
    changing_data: Mapping[str, tuple[str, ...]] = field(factory=dict, repr=False)
    pass_rate: float | None = field(default=None, repr=False)
    exit_code: int | None = field(default=None, repr=False)
    cost_usd: float | None = field(default=None, repr=False)
    resumed_from: tuple[str, ...] = field(default=(), repr=False)

    _shape = Shape(omit=("agents", "changing_data"))


@frozen(kw_only=True)
class CaseInfo:
    """What a run keeps of one case."""

    id: str
    key: str
    """Its id as a file name."""
    digest: str
    """A hash of what the agent is given."""
    judges: Mapping[str, str]
    """Judge name -> a hash of the judge, its model, and the answers it judges this case by."""
    prompt: str = ""
    input: Mapping[str, Any] = field(factory=dict)
    annotations: Mapping[str, Any] = field(factory=dict)
    should_trigger: bool | None = None
    tags: tuple[str, ...] = ()
    files: Mapping[str, str] | None = None
    """Workspace path -> the fixture's name under inputs/. None when the run kept no inputs."""
    fingerprints: Mapping[str, str] = field(factory=dict)
    """Judge name -> its key in the suite's `fingerprints`, for a judge that has code or data of the user's."""
    skill_checks: Mapping[str, SkillCheck] = field(factory=dict)
    """Judge name -> what it expects, for each `SkillUsed` judge."""
    unscored: tuple[str, ...] = ()
    """The names of the judges that only record."""

    @property
    def scored_judges(self) -> list[str]:
        """The names of the judges that count, without the trigger check."""
        return [name for name in self.judges if name != TRIGGER and name not in self.unscored]

    def trial_key(self, index: int) -> str:
        return trial_key(self.key, index)

    def as_case(self) -> Case:
        return Case(self.id, self.prompt, input=self.input, annotations=self.annotations)


@frozen(kw_only=True)
class SuiteInfo:
    """The content of suite.json: the cases and settings that a run was made with."""

    format: int = FORMAT
    settings: Mapping[str, str]
    """Config field -> a hash of its value, so that a refusal to resume can name what changed."""
    cases: tuple[CaseInfo, ...]
    fingerprints: Mapping[str, Mapping[str, str]] | None = None
    """Key -> the parts of a judge's fingerprint. None in the runs of 0.1.0."""
    ran_with: Mapping[str, str] | None = None
    """For a rescore: `settings`, with those on the agent's side as they were when it ran."""


def original_id(info: RunInfo) -> str:
    """The id of the run whose agent did a run's work. For a rescore, that is the run that was rescored."""
    return info.rescored_from or info.id
