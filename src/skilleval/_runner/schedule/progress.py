"""Telling the user how a run is going."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import anyio
from attrs import frozen

from skilleval._core.data import Serializable, Shape
from skilleval._core.errors import describe, warn
from skilleval._io.progress import load_progress_bar, progress_bar
from skilleval._io.supervision import within
from skilleval._io.sync import awaited, in_thread
from skilleval._record.run import Run
from skilleval._record.trial import Trial
from skilleval._runner.schedule.estimate import Estimate

_SECONDS_AFTER_CANCEL = 5


@frozen
class RunStarted(Serializable):
    """A run has started or resumed.

    Attributes:
        run_id: The id of the run.
        done: The number of trials that the run already had.
        total: The number of trials in the whole run.
        estimate: The estimate for the trials that remain.
    """

    run_id: str
    done: int
    total: int
    estimate: Estimate | None = None

    _shape = Shape(type="run_started")


@frozen
class TrialStarted(Serializable):
    """A trial has started.

    Attributes:
        run_id: The id of the run.
        case_id: The id of the case.
        index: The number of the trial, from 1.
    """

    run_id: str
    case_id: str
    index: int

    _shape = Shape(type="trial_started")


@frozen
class TrialFinished(Serializable):
    """A trial has been judged and saved.

    Attributes:
        run_id: The id of the run.
        trial: The trial, with its scores.
        done: The number of finished trials. It counts every run of the call, such as both arms of a comparison.
        total: The number of trials in those runs.
    """

    run_id: str
    trial: Trial
    done: int
    total: int

    _shape = Shape(type="trial_finished")


@frozen
class RunFinished(Serializable):
    """A run has ended, and its record is closed.

    Attributes:
        run: The run. If it was cancelled or stopped before its end, `run.state` is "unfinished".
    """

    run: Run

    _shape = Shape(type="run_finished", add=("_run_id",))

    @property
    def _run_id(self) -> str:
        return self.run.id


Progress: TypeAlias = RunStarted | TrialStarted | TrialFinished | RunFinished
OnEvent: TypeAlias = Callable[[Progress], object]


class Reporter:
    """Feeds the progress bar and the user's callback."""

    def __init__(self, on_event: OnEvent | None, *, show_bar: bool) -> None:
        self._on_event, self._show_bar = on_event, show_bar
        self._bar: Any = None
        self._statuses: Counter[str] = Counter()
        self._done = self._total = 0
        self._has_warned = False
        self._under_way: set[str] = set()
        """The runs whose start the callback has been told of, and not yet their end."""

    async def begin(self, title: str, done: int, total: int) -> None:
        self._done, self._total = done, total
        if self._show_bar:
            await in_thread(load_progress_bar)
            self._bar = progress_bar(desc=title, initial=done, total=total, unit="trial")

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()

    async def run_started(self, event: RunStarted) -> None:
        self._under_way.add(event.run_id)
        await self.tell(event)

    async def run_finished(self, run: Run) -> None:
        self._under_way.discard(run.id)
        await self.tell(RunFinished(run))

    def awaits_end_of(self, run_id: str) -> bool:
        return self._on_event is not None and run_id in self._under_way

    async def cut_short(self, run: Run) -> None:
        """Tells of the end of a run whose call was cancelled, or raised. A stuck callback cannot hold that up."""
        with anyio.CancelScope(shield=True):
            await within(_SECONDS_AFTER_CANCEL, self.run_finished(run))

    async def finished(self, run_id: str, trial: Trial) -> None:
        self._done += 1
        self._statuses[trial.status] += 1
        if self._bar is not None:
            self._bar.set_postfix_str(", ".join(f"{n} {status}" for status, n in self._statuses.items()), refresh=False)
            self._bar.update()
        await self.tell(TrialFinished(run_id, trial, self._done, self._total))

    async def tell(self, event: Progress) -> None:
        if self._on_event is None:
            return
        try:
            if inspect.isawaitable(result := self._on_event(event)):
                await awaited(result)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                warn(f"on_event raised {describe(error)}. The run goes on.")
