"""What a list of runs says of one run."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from attrs import field, frozen

from skilleval._core.data import Serializable, Shape
from skilleval._io.remote import is_url, without_credentials
from skilleval._record.info import RunInfo
from skilleval._record.run import Run

RunState: TypeAlias = Literal["running", "finished", "unfinished", "incomplete", "damaged"]


@frozen(kw_only=True)
class RunSummary(Serializable):
    """One run in the list that `runs` returns. It is made from run.json alone, and `load` checks the other files.

    Attributes:
        id: The name of the run's folder.
        state: "running" means that a process holds the run's lock or, in a store, that its machine has reported within
            3 minutes. "finished" means that every trial has a result. An "unfinished" run stopped early or was killed,
            and can be resumed. An "incomplete" run is in a store that does not have all of its files. A "damaged"
            run has no readable run.json, or no suite.json.
        reason: Why the run is unfinished, incomplete or damaged.
        name: The suite's name.
        skill: The skill's name.
        created_at: When the run began.
        pass_rate: The run's pass rate. Like the next two, it is None until the run is closed, and in the runs of 0.1.0.
        exit_code: The exit code of the run's gate.
        cost_usd: The run's cost.
        location: The run's folder, or its URL without credentials.
        info: The content of run.json. None if that cannot be read.
    """

    id: str
    state: RunState
    reason: str | None = None
    name: str | None = None
    skill: str | None = None
    created_at: datetime | None = None
    pass_rate: float | None = None
    exit_code: int | None = None
    cost_usd: float | None = None
    location: str = field(repr=False)
    info: RunInfo | None = field(default=None, repr=False)
    _source: str = field(repr=False, eq=False)

    _shape = Shape(omit=("location", "info"))

    def load(self) -> Run:
        """Opens the run, as `Run.load` does."""
        return Run.load(self._source)


def summary_of(run_id: str, location: str, info: RunInfo | None, state: RunState, reason: str | None) -> RunSummary:
    source, location = location, without_credentials(location) if is_url(location) else location
    if info is None:
        return RunSummary(id=run_id, location=location, source=source, state=state, reason=reason)
    created_at = None
    with suppress(ValueError):
        created_at = datetime.fromisoformat(info.created_at).astimezone(UTC)
    is_closed = state in ("finished", "unfinished")
    return RunSummary(
        id=run_id,
        location=location,
        source=source,
        state=state,
        reason=reason,
        name=info.name,
        skill=info.skill.name if info.skill else None,
        created_at=created_at,
        pass_rate=info.pass_rate if is_closed else None,
        exit_code=info.exit_code if is_closed else None,
        cost_usd=info.cost_usd if is_closed else None,
        info=info,
    )
