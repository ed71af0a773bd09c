"""The cost ceiling."""

from __future__ import annotations

import anyio

from skilleval._core.errors import warn
from skilleval._core.events import Usage

_ROUNDING = 1e-9


class Budget:
    """Lets work start only while what is spent, and what the work under way will likely cost, is below the ceiling."""

    def __init__(self, ceiling: float | None) -> None:
        self.ceiling = ceiling
        self.spent = 0.0
        self._spent_before = 0.0
        self._under_way = self._finished = 0
        self._changed = anyio.Event()
        self._has_warned = self._knows_price = False

    @property
    def is_spent(self) -> bool:
        return self.ceiling is not None and self.spent >= self.ceiling - _ROUNDING

    @property
    def explanation(self) -> str:
        return (
            f"It has spent ${self.spent:.4g}, and the cost ceiling is ${self.ceiling:g}. Raise max_cost_usd to go on."
        )

    def start_from(self, spent: float) -> None:
        self.spent = self._spent_before = spent

    async def admit(self) -> bool:
        """False when the ceiling is reached. Otherwise call `release` when the work is done."""
        if self.ceiling is not None:
            while self._under_way and self._likely_total() >= self.ceiling:
                await self._changed.wait()
            if self.is_spent:
                return False
        self._under_way += 1
        return True

    def release(self) -> None:
        self._under_way -= 1
        self._finished += self._knows_price
        if self.ceiling is not None:
            self._changed.set()
            self._changed = anyio.Event()

    def learn_price(self) -> None:
        """For work that ran its course. Work that broke before it says nothing of what the rest will cost."""
        self._knows_price = True

    def charge(self, cost_usd: float | None) -> None:
        self.spent += cost_usd or 0

    def charge_judge(self, usage: Usage) -> None:
        self.charge(usage.cost_usd)
        if usage.cost_usd is None and usage.total_tokens:
            self.miss("The judge model")

    def miss(self, spender: str) -> None:
        """For work that reported no cost."""
        if self.ceiling is not None and not self._has_warned:
            self._has_warned = True
            warn(
                f"{spender} reports no cost, so max_cost_usd cannot count it. Give its model prices, if it takes them."
            )

    def _likely_total(self) -> float:
        # The first trial runs alone, since nothing yet says what one costs.
        if not self._finished:
            return float("inf")
        return self.spent + self._under_way * (self.spent - self._spent_before) / self._finished + _ROUNDING
