"""Limits on what a trial may consume."""

from __future__ import annotations

import math

from attrs import field, frozen

from skilleval._core.errors import ConfigError
from skilleval._core.events import ToolCall
from skilleval._core.score import Score
from skilleval.judges._base import BaseJudge
from skilleval.judges._context import Context
from skilleval.judges._unseen import undecided, unseen_events, untraced

_LIMITS = ("max_tokens", "max_cost_usd", "max_steps")


@frozen(kw_only=True)
class Budget(BaseJudge):
    """Passes if the agent stayed within every limit that is given. Give at least one.

    If the agent did not report an amount, the result is an error.

    Args:
        max_tokens: The most tokens, including cached ones.
        max_cost_usd: The highest cost, in US dollars.
        max_steps: The most tool calls.
    """

    max_tokens: int | None = None
    max_cost_usd: float | None = None
    max_steps: int | None = None
    name: str = field(default="budget")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        limits = {name: limit for name in _LIMITS if (limit := getattr(self, name)) is not None}
        if not limits:
            raise ConfigError(f"Budget needs a limit. Give one of {', '.join(_LIMITS)}.")
        for name, limit in limits.items():
            if isinstance(limit, bool) or not isinstance(limit, int | float) or not 0 <= limit < math.inf:
                raise ConfigError(f"{name} must be a number, 0 or more, not {limit!r}.")

    def __call__(self, ctx: Context, /) -> Score:
        usage = ctx.outputs.usage
        steps = None if untraced(ctx, "steps") else sum(isinstance(event, ToolCall) for event in ctx.transcript)
        amounts = {
            "tokens": (usage.total_tokens, self.max_tokens),
            "cost in USD": (usage.cost_usd, self.max_cost_usd),
            "steps": (steps, self.max_steps),
        }
        over, within, unknown = list[str](), list[str](), list[str]()
        for what, (used, limit) in amounts.items():
            if limit is None:
                continue
            if used is None:
                unknown.append(what)
            else:
                (over if round(used, 9) > limit else within).append(f"{what}: {round(used, 9):,} of {limit:,}")
        if over:
            return Score(False, f"Over budget. {'; '.join(over)}")
        if unknown:
            return Score(error=f"The agent did not report its {' or '.join(unknown)}, so the budget is not measured.")
        reason = f"Within budget. {'; '.join(within)}"
        if self.max_steps is not None and (unseen := unseen_events(ctx)):
            return undecided(reason, unseen)
        return Score(True, reason)
