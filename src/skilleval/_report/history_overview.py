"""The report of a history."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from skilleval._compare.history import History, Iteration
from skilleval._compare.versions.cases import CaseChanges
from skilleval._core.wording import pluralize
from skilleval._report import charts
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Line
from skilleval._report.charts import Plot, Point
from skilleval._report.grid import Column, grid_of
from skilleval._report.histories import Versions, checks_passed, version_table, versions_of
from skilleval._report.overview import Overview, Section, overview, skill_diff
from skilleval._report.summaries import table

_MOST_COLUMNS = 6
_MOST_CHANGES = 20
_MOST_CASES = 50


@overview.register
def _overview(history: History) -> Overview:
    versions = versions_of(history)
    iterations = versions.iterations
    best = next((iteration for iteration in iterations if iteration.is_current_best), None)
    latest = [f"The latest is {last.version}. {last.decision}" for last in iterations[-1:] if last.decision]
    columns = _columns(history, versions, best)
    is_partial = len(iterations) > len(columns) > 0
    shown = ", ".join(column.label for column in columns)
    return Overview(
        kind="History",
        name=history.skill_name,
        facts=[pluralize(len(iterations), "version"), *(say.moment(last.added_at) for last in iterations[-1:])],
        verdict=Line(f"{best.version} is the best", "good") if best else Line("No best version", "plain"),
        sentences=[history.verdict_line, *latest],
        notes=[*versions.notes, *[f"The cases are shown for {shown} only."] * is_partial],
        plot=_trend(versions),
        leading=[Section("Versions", version_table(versions, len(iterations)))],
        grid=grid_of(columns) if columns else None,
        sections=list(_changes(history, versions, best)),
    )


def _trend(versions: Versions) -> Plot | None:
    """Of the share of checks passed or, where judges rate, of the score."""
    points, by_score = [], versions.has_ratings
    for position, iteration in enumerate(versions.iterations):
        value = iteration.score if by_score else iteration.expectation_pass_rate
        if value is None:
            value = iteration.expectation_pass_rate
        if value is not None:
            title = f"{iteration.version}: {f'score {say.points(value)}' if by_score else checks_passed(iteration)}"
            tone = say.TONES.get(iteration.verdict, "plain")
            points.append(Point(iteration.version, position, value, tone, iteration.is_current_best, title))
    figure = "The score of each version" if by_score else "Checks passed by each version"
    return charts.trend(points, f"{figure}. The ring marks the current best.", unit="" if by_score else "%")


def _columns(history: History, versions: Versions, best: Iteration | None) -> list[Column]:
    """The best and the latest, each with what it was tested against, and then the newest of the rest."""
    newest_first = versions.iterations[::-1]
    wanted: list[str | None] = []
    for iteration in filter(None, (best, *newest_first[:1])):
        wanted += [iteration.version, iteration.parent, _opponent(versions, iteration)]
    wanted += [iteration.version for iteration in newest_first]
    chosen = [version for version in dict.fromkeys(wanted) if version in versions.runs][:_MOST_COLUMNS]
    kept = [iteration for iteration in versions.iterations if iteration.version in chosen]
    positions: dict[str | None, int] = {iteration.version: n for n, iteration in enumerate(kept)}
    return [
        Column(
            iteration.version,
            history.run(iteration.version),
            positions.get(_opponent(versions, iteration), abs(n - 1)) if len(kept) > 1 else None,
            is_reference=not iteration.is_current_best and iteration is not kept[-1],
            changes=versions.changes[iteration.version],
        )
        for n, iteration in enumerate(kept)
    ]


def _opponent(versions: Versions, iteration: Iteration) -> str | None:
    """The version whose trials it was tested against. A fresh baseline is no version, so its parent stands in."""
    baseline = versions.changes[iteration.version].baseline
    return baseline.version if baseline and not baseline.is_fresh else iteration.parent


def _changes(history: History, versions: Versions, best: Iteration | None) -> Iterator[Section]:
    """The change that made the best comes first, and is the only one that is open."""
    others = [iteration for iteration in versions.iterations[::-1] if iteration is not best]
    for iteration in filter(None, (best, *others[:_MOST_CHANGES])):
        if iteration.parent and iteration.run_id:
            blocks: list[Block] = [
                Line(iteration.decision),
                Bullets(iteration.notes),
                *_worse_cases(versions.changes[iteration.version]),
                skill_diff(partial(history.diff, iteration.parent, iteration.version)),
            ]
            title = f"What changed from {iteration.parent} to {iteration.version}"
            yield Section(title + " (best)" * (iteration is best), blocks, is_folded=iteration is not best)


def _worse_cases(changes: CaseChanges) -> list[Block]:
    worse = changes.worse
    rows = []
    for case_id in worse[:_MOST_CASES]:
        score, trigger = changes.scores.get(case_id), changes.triggers.get(case_id)
        cells = [
            Line(f"{say.points(change.baseline)} to {say.points(change.candidate)}", say.change(change.delta).tone)
            if change
            else ""
            for change in (score, trigger)
        ]
        rows.append([case_id, *cells])
    return table((f"worse than in {changes.against}", "score", "trigger check"), rows, len(worse), "case")
