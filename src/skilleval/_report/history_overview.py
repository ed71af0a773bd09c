"""The report of a history."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from skilleval._compare.history import History, Iteration
from skilleval._core.errors import SkillEvalError
from skilleval._core.wording import pluralize
from skilleval._record.run import Run
from skilleval._report import charts
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Line
from skilleval._report.charts import Point
from skilleval._report.grid import Column, grid_of
from skilleval._report.histories import checks_passed, version_table
from skilleval._report.overview import Overview, Section, overview, skill_diff

_MOST_COLUMNS = 6
_MOST_CHANGES = 20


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
            f"{each.version}: {checks_passed(each)}",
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
        facts=[pluralize(len(iterations), "version"), *(say.moment(each.added_at) for each in iterations[-1:])],
        verdict=Line(f"{best.version} is the best", "good") if best else Line("No best version", "plain"),
        sentences=[history.verdict_line, *latest],
        notes=[f"The cases are shown for {', '.join(each.label for each in columns)} only."] * is_partial,
        plot=charts.trend(points, "Checks passed by each version. The ring marks the current best."),
        leading=[Section("Versions", version_table(iterations, len(iterations)))],
        grid=grid_of(columns) if columns else None,
        sections=list(_changes(history, iterations)),
    )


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
