"""What came of giving one case to the agent, before any judge has seen it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from attrs import evolve, field, frozen

from skilleval._core.events import NO_USAGE, Usage

Ending: TypeAlias = Literal["finished", "failed", "timeout", "error", "transient", "unavailable"]
"""The first three measure the agent. In the others, something around it broke."""

MEASURED: tuple[Ending, ...] = ("finished", "failed", "timeout")


@frozen(kw_only=True)
class StoredFile:
    path: str
    """Where it was in the workspace."""
    places: tuple[str, ...]
    """Where it is under cases/<key>/."""
    edited: bool = False
    holds_secret: bool = False


@frozen(kw_only=True)
class StepRecord:
    id: str
    prompt: str = ""
    ending: Ending = "finished"
    error: str | None = None
    reply: str = ""
    result: Mapping[str, Any] = field(factory=dict)
    """What its outputs.json holds."""
    exit_code: int | None = None
    duration: float = 0
    first_event: int = 0
    """Where its part of the transcript starts."""


@frozen(kw_only=True)
class Attempt:
    case_id: str = ""
    index: int = 1
    prompt: str = ""
    ending: Ending = "finished"
    error: str | None = None
    reply: str = ""
    triggered: bool | None = None
    usage: Usage = NO_USAGE
    model: str | None = None
    exit_code: int | None = None
    started_at: str = ""
    duration: float | None = None
    files: tuple[StoredFile, ...] = ()
    notes: tuple[str, ...] = ()
    steps: tuple[StepRecord, ...] = ()
    hook_outputs: Mapping[str, Any] = field(factory=dict)
    transcript_key: str | None = None
    """The trial that holds the transcript, where a batch shares one."""

    def noting(self, *notes: str) -> Attempt:
        return evolve(self, notes=(*self.notes, *notes))


def exit_code_of(ending: Ending, reported: int | None) -> int:
    """As `eval.yaml` checks and templates expect it: -1 for a timeout, and 0 only for success."""
    return -1 if ending == "timeout" else reported or int(ending != "finished")
