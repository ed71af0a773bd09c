"""One attempt at one case, judged."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from attrs import field, frozen

from skilleval._collect.output import Output
from skilleval._collect.outputs import Outputs
from skilleval._core.attempt import Attempt, Ending
from skilleval._core.display import Displayed
from skilleval._core.errors import SkillEvalError
from skilleval._core.events import NO_USAGE, Transcript, Usage, total_usage
from skilleval._core.score import TRIGGER, Check, Score
from skilleval._record.attempts import read_attempt, stored_outputs
from skilleval._record.info import CaseInfo

Status: TypeAlias = Literal["passed", "failed", "error"]


class Home(NamedTuple):
    """Where a trial's files are, and what is needed to make sense of them."""

    folder: Path
    case: CaseInfo
    declared: tuple[Output, ...]


@frozen(kw_only=True, repr=False)
class Trial(Displayed):
    """`error` as a status means that nothing could be measured; it is neither a pass nor a fail."""

    case_id: str
    index: int
    status: Status
    score: float | None
    """In [0, 1]. None for an error, and for a case that checks only the trigger."""
    scores: Mapping[str, Score]
    triggered: bool | None = None
    error: str | None = None
    """Why the agent did not finish, or why the trial could not be measured."""
    ending: Ending = "finished"
    usage: Usage = NO_USAGE
    """The agent's. Each judge's own is in its Score."""
    model: str | None = None
    duration: float | None = None
    """The agent's time, in seconds."""
    notes: tuple[str, ...] = ()
    # cattrs leaves a field with init=False off the wire.
    _home: Home | None = field(default=None, init=False, eq=False)

    @property
    def outputs(self) -> Outputs:
        """Read from the run's folder each time, so that a large run stays small in memory."""
        home = self._at_home()
        return stored_outputs(home.folder, self._key, self._attempt(), home.declared, home.case.as_case())

    @property
    def transcript(self) -> Transcript:
        return self.outputs.transcript

    @property
    def prompt(self) -> str:
        """What the agent was sent."""
        return self._attempt().prompt

    @property
    def checks(self) -> tuple[Check, ...]:
        """Every pass/fail statement that was decided, without the trigger check."""
        found: list[Check] = []
        for name, score in self.scores.items():
            if name != TRIGGER and isinstance(score.value, bool):
                found += score.checks or [Check(name, score.value, reason=score.reason)]
        return tuple(found)

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why it did not pass."""
        failed = [f"{name}: {score.reason or 'failed'}" for name, score in self.scores.items() if score.value is False]
        return (*failed, self.error) if self.error else tuple(failed)

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each judge."""
        return [
            {"case_id": self.case_id, "trial": self.index, "judge": name}
            | {"value": score.value, "reason": score.reason, "error": score.error}
            for name, score in self.scores.items()
        ]

    @property
    def _key(self) -> str:
        return self._at_home().case.trial_key(self.index)

    @property
    def _judge_usage(self) -> Usage:
        return total_usage(score.usage for score in self.scores.values())

    def _housed(self, home: Home) -> Trial:
        object.__setattr__(self, "_home", home)
        return self

    def _at_home(self) -> Home:
        if self._home is None:
            raise SkillEvalError("This trial belongs to no stored run, so it has no outputs.")
        return self._home

    def _attempt(self) -> Attempt:
        folder = self._at_home().folder
        if not folder.is_dir():
            raise SkillEvalError(f"{folder} is gone. If the run was moved, open it again with Run.load().")
        return read_attempt(folder, self._key) or Attempt()

    def __repr__(self) -> str:
        return f"<Trial {self.case_id} #{self.index}: {self.status}>"
