"""What a check could not see. Each function gives sentences for its error, and none if it saw everything."""

from __future__ import annotations

from skilleval._collect.omissions import explain, lost_events, lost_files
from skilleval._collect.outputs import attempt_in
from skilleval._core.attempt import Omission
from skilleval._core.events import Usage
from skilleval._core.score import Score
from skilleval._core.wording import format_list
from skilleval.judges._context import Context


def undecided(found: str, unseen: list[str]) -> Score:
    """The error of a check whose answer depends on what it could not see."""
    return Score(error=f"Cannot be decided. {format_list(unseen, separator=' ')} In the rest: {found}")


def omitted_files(ctx: Context) -> list[Omission]:
    return lost_files(attempt_in(ctx.outputs))


def unseen_events(ctx: Context) -> list[str]:
    return [explain(omission) for omission in lost_events(attempt_in(ctx.outputs))]


def untraced(ctx: Context, what: str) -> Score | None:
    """The error for an agent that reports only its usage, or nothing. It may have made any number of calls."""
    if any(not isinstance(event, Usage) for event in ctx.transcript):
        return None
    return Score(error=f"The agent reported no events, so it is not known {what}.")
