"""The cost ceiling."""

from __future__ import annotations

from collections.abc import Iterable

import anyio

from skilleval._core.attempt import Attempt
from skilleval._core.errors import warn
from skilleval._core.events import Usage

_ROUNDING = 1e-9


class CostLimit:
    """Lets a job start only while what is spent, and what running jobs will likely cost, is below the ceiling."""

    def __init__(self, ceiling: float | None) -> None:
        self.ceiling = ceiling
        self.spent = 0.0
        self._spent_before = 0.0
        self._running = self._finished = 0
        self._changed = anyio.Event()
        self._has_warned = self._knows_price = False

    @property
    def is_reached(self) -> bool:
        return self.ceiling is not None and self.spent >= self.ceiling - _ROUNDING

    @property
    def explanation(self) -> str:
        return (
            f"It has spent ${self.spent:.4g}, and the cost ceiling is ${self.ceiling:g}. Raise max_cost_usd to go on."
        )

    def start_from(self, spent: float) -> None:
        self.spent = self._spent_before = spent

    async def admit(self) -> bool:
        """Waits until a job may start. False when the ceiling is reached; otherwise call `release` after the job."""
        if self.ceiling is not None:
            while self._running and self._likely_total() >= self.ceiling:
                await self._changed.wait()
            if self.is_reached:
                return False
        self._running += 1
        return True

    def release(self) -> None:
        self._running -= 1
        self._finished += self._knows_price
        if self.ceiling is not None:
            self._changed.set()
            self._changed = anyio.Event()

    def learn_price(self) -> None:
        """Call this for a job that ran to its end. One that broke early says nothing of what the rest will cost."""
        self._knows_price = True

    def charge(self, cost_usd: float | None) -> None:
        self.spent += cost_usd or 0

    def charge_attempts(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            self.charge(attempt.usage.cost_usd)

    def charge_judge(self, usage: Usage) -> None:
        self.charge(usage.cost_usd)
        if usage.cost_usd is None and usage.total_tokens:
            self.warn_uncounted("The judge model")

    def warn_uncounted(self, spender: str) -> None:
        if self.ceiling is not None and not self._has_warned:
            self._has_warned = True
            warn(
                f"{spender} reports no cost, so max_cost_usd cannot count it. Give its model prices, if it takes them."
            )

    def _likely_total(self) -> float:
        # The first trial runs alone, since nothing yet says what one costs.
        if not self._finished:
            return float("inf")
        return self.spent + self._running * (self.spent - self._spent_before) / self._finished + _ROUNDING
