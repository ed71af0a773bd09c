"""What came of giving one case to the agent, before any judge has seen it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from attrs import evolve, field, frozen

from skilleval._core.events import NO_USAGE, Usage
from skilleval._core.score import Check
from skilleval._core.skill_use import SkillUse

Ending: TypeAlias = Literal["finished", "failed", "timeout", "error", "transient", "unavailable"]
"""The first three measure the agent. In the others, something around it broke."""

MEASURED: tuple[Ending, ...] = ("finished", "failed", "timeout")


@frozen(kw_only=True)
class StoredFile:
    """A collected file in the record."""

    path: str
    """Where it was in the workspace."""
    places: tuple[str, ...]
    """Where it is under cases/<key>/."""
    edited: bool = False
    holds_secret: bool = False
    is_input: bool = False
    """True when it was there before the agent started, and has not changed."""


@frozen
class Omission:
    """A part of what the agent did that was not kept. A check that depends on it cannot be decided."""

    part: Literal["file", "folder", "events", "messages"]
    """A "folder" stands for any files in it. "events" came past the limit; "messages" were not to be recorded."""
    reason: str
    """Completes the sentence "... was not kept, because"."""
    path: str = ""
    """The file or folder. For the whole workspace it is empty."""


@frozen(kw_only=True)
class WorkspaceChanges:
    """With the inputs and the collected files, all that it takes to make the workspace again as the agent left it."""

    archived: tuple[str, ...] = ()
    """The other new or changed files, which are in workspaces/<key>.zip. Those in dependency folders are not listed."""
    has_archive: bool = False
    deleted: tuple[str, ...] = ()
    executable: tuple[str, ...] = ()
    times: Mapping[str, int] = field(factory=dict)
    """When each file that is not in the archive was modified, in nanoseconds, if the agent or a hook did so."""
    links: Mapping[str, str] = field(factory=dict)
    empty_folders: tuple[str, ...] = ()
    omitted: tuple[Omission, ...] = ()
    left_out: tuple[str, ...] = ()
    """The dependency folders that are not in the archive, such as node_modules or .git."""
    from_image: tuple[str, ...] = ()
    """The top files and folders that hold a file of a container's image, as the image has it."""
    lacks_image_files: bool = False
    """Whether those files were too large for the archive."""


@frozen(kw_only=True)
class StepRecord:
    """What the agent did in one step of an attempt."""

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
class Verification:
    """What a Harbor task's verifier made of the container that the agent left."""

    digest: str
    """A hash of the verifier as it ran."""
    rewards: Mapping[str, float]
    tests: tuple[Check, ...] = ()
    output: str = ""
    """The end of what it printed."""


@frozen(kw_only=True)
class Attempt:
    """What the agent did for one case, before any judge has seen it. It is stored as attempt.json."""

    case_id: str = ""
    index: int = 1
    prompt: str = ""
    ending: Ending = "finished"
    error: str | None = None
    reply: str = ""
    triggered: bool | None = None
    skills: SkillUse | None = None
    """None in the runs of 0.1.0, and where the agent never started."""
    usage: Usage = NO_USAGE
    cost_is_partial: bool = False
    """True when the agent is known to have done work that `usage` has no price for."""
    model: str | None = None
    models: tuple[str, ...] = ()
    traceback: str | None = None
    exit_code: int | None = None
    started_at: str = ""
    duration: float | None = None
    files: tuple[StoredFile, ...] = ()
    notes: tuple[str, ...] = ()
    steps: tuple[StepRecord, ...] = ()
    hook_outputs: Mapping[str, Any] = field(factory=dict)
    transcript_key: str | None = None
    """The trial that holds the transcript, where a batch shares one."""
    asked_for: tuple[str, ...] = ()
    """The paths that judges named, which were collected whether or not they were declared."""
    omitted: tuple[Omission, ...] = ()
    workspace: WorkspaceChanges | None = None
    """None when the workspace was not kept, as in the runs of 0.1.0."""
    reused_from: str | None = None
    """For a copy: the id of the run that made the attempt."""
    original_index: int | None = None
    """For a copy: its `index` in that run."""

    verification: Verification | None = None
    """For a Harbor task whose verifier gave a reward."""

    @property
    def is_judged(self) -> bool:
        """Whether judges are asked. As in Harbor, a task's reward counts even if its agent did not finish."""
        return self.ending == "finished" or (self.ending in MEASURED and self.verification is not None)

    def noting(self, *notes: str) -> Attempt:
        return evolve(self, notes=(*self.notes, *notes))


def exit_code_of(ending: Ending, reported: int | None) -> int:
    """As `eval.yaml` checks and templates expect it: -1 for a timeout, and 0 only for success."""
    return -1 if ending == "timeout" else reported or int(ending != "finished")
