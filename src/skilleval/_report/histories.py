"""What a history has to say."""

from __future__ import annotations

from collections.abc import Sequence

from skilleval._compare.history import History, Iteration
from skilleval._io.files import display_path
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Heading, Line, Summary
from skilleval._report.summaries import MOST_ROWS, summary, table


@summary.register
def _summary(history: History) -> Summary:
    return [
        [Heading(history.skill_name), Line(history.verdict_line, strong=True)],
        version_table(history.iterations, MOST_ROWS),
        Line(f"History: {display_path(history.path)}"),
    ]


def version_table(iterations: Sequence[Iteration], most: int) -> list[Block]:
    """Newest first."""
    rows = [
        (
            Line(f"{each.version} (best)", strong=True) if each.is_current_best else each.version,
            checks_passed(each),
            str(each.errors or ""),
            Line(f"{each.verdict} against {each.parent}", say.TONES[each.verdict])
            if each.verdict
            else each.grading_result or "",
            _lift(each),
            say.dollars(each.cost_usd, is_partial=each.cost_is_partial, is_estimate=each.cost_is_estimate),
            say.one_line(each.note, 120),
        )
        for each in iterations[::-1][:most]
    ]
    header = ("version", "checks passed", "errors", "verdict", "change (90% interval)", "cost", "note")
    return table(header, rows, len(iterations), "version")


def checks_passed(iteration: Iteration) -> str:
    rate = say.percent(iteration.expectation_pass_rate)
    if iteration.checks:
        return f"{iteration.checks_passed:,}/{iteration.checks:,} ({rate})"
    return rate if iteration.expectation_pass_rate is None else f"{rate}, count unknown"


def _lift(iteration: Iteration) -> str:
    if iteration.interval is None:
        return ""
    delta, low, high = (say.change(each).text for each in (iteration.delta, *iteration.interval))
    return f"{delta} ({low} to {high})"
