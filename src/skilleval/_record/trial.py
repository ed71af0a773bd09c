"""One attempt at one case, judged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from attrs import evolve, field, frozen

from skilleval._collect.output import Output
from skilleval._collect.outputs import Outputs
from skilleval._core.attempt import MEASURED, Attempt, Ending
from skilleval._core.data import Serializable, Shape
from skilleval._core.display import Displayed
from skilleval._core.errors import SkillEvalError
from skilleval._core.events import NO_USAGE, Transcript, Usage, total_usage
from skilleval._core.score import TRIGGER, Check, Score, scored_only, value_or_label
from skilleval._record.attempts import read_attempt, stored_outputs
from skilleval._record.info import CaseInfo

Status: TypeAlias = Literal["passed", "failed", "error"]


class Location(NamedTuple):
    """Where a trial's files are, and what is needed to make sense of them."""

    folder: Path
    case: CaseInfo
    declared: tuple[Output, ...]
    why_no_outputs: str | None = None
    """The error to give where the folder has the scores alone, as in a history."""


@frozen(kw_only=True, repr=False)
class Trial(Displayed, Serializable):
    """One attempt at one case, with its scores.

    Attributes:
        case_id: The id of the case.
        index: The trial's number within its case, from 1.
        status: "passed", "failed" or "error". An error means that nothing could be measured, and no rate counts it.
        score: From 0 to 1. None for an error, and for a case that checks only the trigger.
        scores: Each judge's result, by the judge's name.
        triggered: Whether the agent loaded the skill. None if its events do not show that.
        error: Why the agent did not finish, or why the trial could not be measured.
        ending: How the agent's work ended. "finished", "failed" and "timeout" measure the agent. "error", "transient"
            and "unavailable" mean that something else went wrong.
        usage: The agent's tokens and cost. Each judge's usage is in its Score.
        unpriced: "agent", "judges" or both, if they were cut off or gave no price, and so may have cost more.
        model: The agent's model.
        models: Every model that answered, including those of sub-agents and forked skills, if the agent reports them.
        traceback: The traceback of the exception that the backend raised, with secrets redacted.
        duration: The agent's time, in seconds.
        notes: Anything else to know about the trial, such as a file that was not collected.
        reused_from: The id of the earlier run that made and paid for this attempt. `usage` and `duration` are the
            figures from that run.
    """

    case_id: str
    index: int
    status: Status
    score: float | None
    scores: Mapping[str, Score]
    triggered: bool | None = None
    error: str | None = None
    ending: Ending = "finished"
    usage: Usage = NO_USAGE
    unpriced: tuple[Literal["agent", "judges"], ...] = ()
    model: str | None = None
    models: tuple[str, ...] = ()
    traceback: str | None = None
    duration: float | None = None
    notes: tuple[str, ...] = ()
    reused_from: str | None = None
    # cattrs leaves a field with init=False off the wire.
    _location: Location | None = field(default=None, init=False, eq=False)

    _shape = Shape(omit=("outputs", "transcript", "prompt", "checks", "traceback"))

    @property
    def outputs(self) -> Outputs:
        """The agent's reply, files and tool calls. They are read from the run's folder on each access."""
        folder, case, declared, _ = location_of(self)
        return stored_outputs(folder, case, attempt_of(self), declared, case.as_case())

    @property
    def transcript(self) -> Transcript:
        """The agent's events, in order."""
        return self.outputs.transcript

    @property
    def prompt(self) -> str:
        """The prompt that the agent was sent."""
        return attempt_of(self).prompt

    @property
    def checks(self) -> tuple[Check, ...]:
        """Every pass/fail statement that was decided, without the trigger check."""
        found: list[Check] = []
        for name, score in self.scores.items():
            if name != TRIGGER and score.scored and isinstance(score.value, bool):
                found += score.checks or [Check(name, score.value, reason=score.reason)]
        return tuple(found)

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the trial did not pass: each failed check with its reason, and then any error."""
        scores = scored_only(self.scores)
        failed = [f"{name}: {score.reason or 'failed'}" for name, score in scores.items() if score.value is False]
        return (*failed, self.error) if self.error else tuple(failed)

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each judge."""
        return [
            {"case_id": self.case_id, "trial": self.index, "judge": name}
            | {"value": value_or_label(score), "reason": score.reason, "error": score.error}
            for name, score in self.scores.items()
        ]

    def __repr__(self) -> str:
        return f"<Trial {self.case_id} #{self.index}: {self.status}>"


def was_judged(trial: Trial) -> bool:
    """Whether its judges were asked: its agent finished, or a Harbor task's verifier judged what it left."""
    has_verdict = any(score.value is not None or score.error for name, score in trial.scores.items() if name != TRIGGER)
    return trial.ending == "finished" or (trial.ending in MEASURED and has_verdict)


def with_location(trial: Trial, location: Location | None) -> Trial:
    """Tells a trial where its files are, and gives the same trial."""
    object.__setattr__(trial, "_location", location)
    return trial


def evolve_trial(trial: Trial, **changes: Any) -> Trial:
    """A copy with some fields changed, which still finds its files."""
    return with_location(evolve(trial, **changes), trial._location)


def location_of(trial: Trial) -> Location:
    if trial._location is None:
        raise SkillEvalError("This trial belongs to no stored run, so it has no outputs.")
    return trial._location


def key_of(trial: Trial) -> str:
    """The name that the trial's files have in the run's folder."""
    return location_of(trial).case.trial_key(trial.index)


def has_outputs(trial: Trial) -> bool:
    """False where only the trial's scores are kept."""
    return location_of(trial).why_no_outputs is None


def require_outputs(trials: Iterable[Trial]) -> None:
    """Raises if the outputs of any of these trials are gone, so that they are never taken for empty."""
    places = {(location.folder, location.why_no_outputs) for location in map(location_of, trials)}
    for folder, why_no_outputs in places:
        if why_no_outputs is not None:
            raise SkillEvalError(why_no_outputs)
        if not folder.is_dir():
            raise SkillEvalError(f"{folder} is gone. If the run was moved, open it again with Run.load().")


def attempt_of(trial: Trial) -> Attempt:
    """The stored attempt that the trial judges."""
    require_outputs([trial])
    return read_attempt(location_of(trial).folder, key_of(trial)) or Attempt(index=trial.index)


def judge_usage_of(trial: Trial) -> Usage:
    return total_usage(score.usage for score in trial.scores.values())
