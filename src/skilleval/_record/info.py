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
    name: str
    digest: str


@frozen(kw_only=True)
class AgentInfo(Serializable):
    name: str
    version: str | None = None
    model: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.version, self.model and f"({self.model})")))


@frozen
class Fingerprint(Serializable):
    """The code and the plain data of an agent or a judge."""

    parts: Mapping[str, str]
    """The path to a function or a value, such as "judge/RUBRIC" -> its hash."""
    changing: tuple[str, ...] = ()
    """The paths of data that changed while it ran, such as a counter."""


@frozen(kw_only=True)
class Origin(Serializable):
    """What started the run."""

    git_commit: str | None = None
    ci_job: str | None = None
    payload: Mapping[str, Any] = field(factory=dict)


@frozen(kw_only=True)
class RunInfo(Serializable):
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
    """The most trials per case, for a run made with `stop_early`. Once it has stopped, `trials_per_case` is fewer."""
    skill: SkillInfo | None = None
    agent: AgentInfo
    judge_model: str | None = None
    skilleval_version: str
    thresholds: Mapping[str, Threshold] = field(factory=dict)
    outputs: tuple[Output, ...] = ()
    reward: Reward | None = None
    other_cost_usd: float | None = None
    """What no trial shows: attempts and judgments that were made again, and reading tool rules in prose."""
    held_back: tuple[str, ...] | None = None
    """The answers and secrets that were found and kept from the agent. None if 0.1.0 ran it, which did not look."""
    rescored_from: str | None = None
    """The id of the run whose agent did the work."""
    notes: tuple[str, ...] = ()
    agents: tuple[Fingerprint, ...] = field(default=(), repr=False)
    """Each agent that worked on the run, in order. Empty in the runs of 0.1.0."""
    changing_data: Mapping[str, tuple[str, ...]] = field(factory=dict, repr=False)
    """A judge's fingerprint in suite.json -> the paths of the data that changed while it ran."""
    pass_rate: float | None = field(default=None, repr=False)
    exit_code: int | None = field(default=None, repr=False)
    cost_usd: float | None = field(default=None, repr=False)
    """These three are written when the run is closed, for `runs` to list. A `Run` works them out from its trials."""
    resumed_from: tuple[str, ...] = field(default=(), repr=False)
    """The `updated_at` of each state that it was resumed from. It tells which of two copies is the later one."""

    _shape = Shape(omit=("agents", "changing_data"))


@frozen(kw_only=True)
class CaseInfo:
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
    format: int = FORMAT
    settings: Mapping[str, str]
    """Config field -> a hash of its value, so that a refusal to resume can name what changed."""
    cases: tuple[CaseInfo, ...]
    fingerprints: Mapping[str, Mapping[str, str]] | None = None
    """Key -> the parts of a judge's fingerprint. None in the runs of 0.1.0."""
    ran_with: Mapping[str, str] | None = None
    """For a rescore: `settings`, with those on the agent's side as they were when it ran."""
