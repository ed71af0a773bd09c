"""The cost ceiling."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from importlib.util import find_spec

import anyio
from attrs import define

from skilleval._core.attempt import MEASURED, Attempt
from skilleval._core.events import known_sum
from skilleval._core.wording import pluralize
from skilleval._record.run import Run
from skilleval._record.trial import Trial, judge_usage_of

_ROUNDING = 1e-9


@define(eq=False)
class Bill:
    """What one job has cost so far."""

    cost_usd: float = 0
    shows_price: bool = False
    """False for a job that broke early, which says nothing of what the others will cost."""


class CostLimit:
    """Lets a job start only if the total stays below the ceiling when each running job costs as much as the dearest.

    A cheap job says little about the next one. So one job runs at first, and each that shows a price makes room for
    one more. An attempt that was cut off before it reported a cost counts as much as the dearest attempt.
    """

    def __init__(self, ceiling: float | None) -> None:
        self.ceiling = None if ceiling == math.inf else ceiling
        self._spent = self._dearest = 0.0
        self._dearest_attempt = 0.0
        self._cut_off: list[float] = []
        """What each attempt that was cut off is known to have cost."""
        self._is_estimate = False
        self._most_at_once = 1
        self._running: set[Bill] = set()
        self._changed = anyio.Event()

    @property
    def is_reached(self) -> bool:
        return self._reaches(self._counted)

    @property
    def explanation(self) -> str:
        spent = f"It has spent {'an estimated ' * self._is_estimate}${self._spent:.4g}"
        if self._counted > self._spent:
            attempts = pluralize(len(self._cut_off), "attempt")
            spent += f", or about ${self._counted:.4g} with {attempts} cut off before reporting a cost"
        return f"{spent}, and the cost ceiling is ${self.ceiling:g}. Raise max_cost_usd to go on."

    def count_earlier(self, runs: Iterable[Run]) -> None:
        """Counts what these runs have already spent."""
        for run in runs:
            self._spent += run.cost_usd or 0
            self._is_estimate |= run.cost_is_estimate
            for trial in run.trials:
                if _was_cut_off(trial) and trial.reused_from is None:
                    self._cut_off.append(trial.usage.cost_usd or 0)
                self._dearest_attempt = max(self._dearest_attempt, trial.usage.cost_usd or 0)
                self._dearest = max(self._dearest, (trial.usage.cost_usd or 0) + (judge_usage_of(trial).cost_usd or 0))

    def start_stage(self) -> None:
        """Call this when the jobs that follow do other work, so that the prices seen so far say nothing of them."""
        self._most_at_once, self._dearest = 1, 0

    async def admit(self) -> Bill | None:
        """Waits until a job may start. None when the ceiling is reached; otherwise call `release` after the job."""
        if self.ceiling is not None:
            while self._running and (len(self._running) >= self._most_at_once or self._reaches(self._reserved)):
                await self._changed.wait()
            if self.is_reached:
                return None
        bill = Bill()
        self._running.add(bill)
        return bill

    def release(self, bill: Bill) -> None:
        self._running.remove(bill)
        self._most_at_once += bill.shows_price
        if self.ceiling is not None:
            self._changed.set()
            self._changed = anyio.Event()

    def charge(self, bill: Bill, cost_usd: float | None) -> None:
        amount = max(0, cost_usd or 0)
        self._spent += amount
        bill.cost_usd += amount
        self._dearest = max(self._dearest, bill.cost_usd)

    def charge_attempts(self, bill: Bill, attempts: Sequence[Attempt]) -> None:
        """`attempts` are from one visit of the agent."""
        cost_usd = known_sum(attempt.usage.cost_usd for attempt in attempts)
        self.charge(bill, cost_usd)
        self._dearest_attempt = max(self._dearest_attempt, cost_usd or 0)
        self._is_estimate |= any(attempt.usage.cost_is_estimate for attempt in attempts)
        if any(map(_was_cut_off, attempts)):
            self._cut_off.append(cost_usd or 0)
        elif any(attempt.ending in MEASURED for attempt in attempts):
            bill.shows_price = True

    def charge_judges(self, bill: Bill, trial: Trial) -> None:
        usage = judge_usage_of(trial)
        self.charge(bill, usage.cost_usd)
        self._is_estimate |= usage.cost_is_estimate
        has_broken_judge = any(score.error is not None for score in trial.scores.values())
        # A reused trial says nothing of what a new one will cost.
        if trial.ending == "finished" and trial.reused_from is None:
            bill.shows_price = bool(bill.cost_usd) or not has_broken_judge

    @property
    def _counted(self) -> float:
        return self._spent + sum(self._dearest_attempt - known for known in self._cut_off)

    @property
    def _reserved(self) -> float:
        return self._counted + sum(self._dearest - bill.cost_usd for bill in self._running)

    def _reaches(self, total: float) -> bool:
        return self.ceiling is not None and total >= self.ceiling - _ROUNDING


def uncounted(spender: str) -> str:
    fix = "Give its model prices, if it takes them."
    if find_spec("genai_prices") is None:
        fix += " For well-known models, install the `prices` extra."
    return f"{spender} reports no cost, so max_cost_usd cannot count it. {fix}"


def _was_cut_off(attempt: Attempt | Trial) -> bool:
    """Whether the agent did paid work, and was stopped before it could say what that cost."""
    broke_midway = attempt.ending not in MEASURED and bool(attempt.usage.total_tokens)
    # Claude Code counts its output tokens only at the end, so an estimate without them is far too low.
    usage = attempt.usage
    lacks_cost = usage.cost_usd is None or (usage.cost_is_estimate and usage.output_tokens is None)
    return lacks_cost and (attempt.ending == "timeout" or broke_midway)
