"""What a history has to say, in a summary and in the report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from skilleval._compare.history import History, Iteration
from skilleval._core.errors import SkillEvalError
from skilleval._io.files import shown
from skilleval._io.text import counted
from skilleval._record.run import Run
from skilleval._report import charts
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Heading, Line, Summary
from skilleval._report.charts import Point
from skilleval._report.grid import Column, grid_of
from skilleval._report.overview import Overview, Section, overview, skill_diff
from skilleval._report.summaries import MOST_ROWS, summary, table

_MOST_COLUMNS = 6
_MOST_CHANGES = 20


@summary.register
def _summary(history: History) -> Summary:
    return [
        [Heading(history.skill_name), Line(history.verdict_line, strong=True)],
        _versions(history.iterations, MOST_ROWS),
        Line(f"History: {shown(history.path)}"),
    ]


@overview.register
def _overview(history: History) -> Overview:
    iterations = history.iterations
    best = next((each for each in iterations if each.is_current_best), None)
    points = [
        Point(
            each.version,
            n,
            rate,
            say.TONES.get(each.verdict, "plain"),
            each is best,
            f"{each.version}: {_checks(each)}",
        )
        for n, each in enumerate(iterations)
        if (rate := each.expectation_pass_rate) is not None
    ]
    latest = [f"The latest is {each.version}. {each.decision}" for each in iterations[-1:] if each.decision]
    columns = _columns(history, iterations)
    is_partial = len(iterations) > len(columns) > 0
    return Overview(
        kind="History",
        name=history.skill_name,
        facts=[counted(len(iterations), "version"), *(say.moment(each.added_at) for each in iterations[-1:])],
        verdict=Line(f"{best.version} is the best", "good") if best else Line("No best version", "plain"),
        sentences=[history.verdict_line, *latest],
        notes=[f"The cases are shown for {', '.join(each.label for each in columns)} only."] * is_partial,
        plot=charts.trend(points, "Checks passed by each version. The ring marks the current best."),
        leading=[Section("Versions", _versions(iterations, len(iterations)))],
        grid=grid_of(columns) if columns else None,
        sections=list(_changes(history, iterations)),
    )


def _versions(iterations: Sequence[Iteration], most: int) -> list[Block]:
    """Newest first."""
    rows = [
        (
            Line(f"{each.version} (best)", strong=True) if each.is_current_best else each.version,
            _checks(each),
            str(each.errors or ""),
            Line(f"{each.verdict} against {each.parent}", say.TONES[each.verdict])
            if each.verdict
            else each.grading_result or "",
            _lift(each),
            say.dollars(each.cost_usd),
            say.one_line(each.note, 120),
        )
        for each in iterations[::-1][:most]
    ]
    header = ("version", "checks passed", "errors", "verdict", "change (90% interval)", "cost", "note")
    return table(header, rows, len(iterations), "version")


def _checks(iteration: Iteration) -> str:
    rate = say.percent(iteration.expectation_pass_rate)
    if iteration.checks:
        return f"{iteration.checks_passed:,}/{iteration.checks:,} ({rate})"
    return rate if iteration.expectation_pass_rate is None else f"{rate}, count unknown"


def _lift(iteration: Iteration) -> str:
    if iteration.interval is None:
        return ""
    delta, low, high = (say.change(each).text for each in (iteration.delta, *iteration.interval))
    return f"{delta} ({low} to {high})"


def _columns(history: History, iterations: Sequence[Iteration]) -> list[Column]:
    """The current best and the latest versions, each to be shown beside its parent."""
    runs: dict[str, Run] = {}
    for each in [*(each for each in iterations if each.is_current_best), *reversed(iterations)]:
        if len(runs) < _MOST_COLUMNS:
            with suppress(SkillEvalError):
                runs[each.version] = history.run(each.version)
    kept = [each for each in iterations if each.version in runs]
    positions: dict[str | None, int] = {each.version: n for n, each in enumerate(kept)}
    return [
        Column(
            each.version,
            runs[each.version],
            positions.get(each.parent, abs(n - 1)) if len(kept) > 1 else None,
            is_reference=not each.is_current_best and each is not kept[-1],
        )
        for n, each in enumerate(kept)
    ]


def _changes(history: History, iterations: Sequence[Iteration]) -> Iterator[Section]:
    for each in iterations[::-1][:_MOST_CHANGES]:
        if each.parent and each.skill_digest:
            blocks: list[Block] = [
                Line(each.decision),
                Bullets(each.notes),
                skill_diff(partial(history.diff, each.parent, each.version)),
            ]
            yield Section(f"What changed from {each.parent} to {each.version}", blocks, each is not iterations[-1])
