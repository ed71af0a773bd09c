"""The report of a matrix."""

from __future__ import annotations

from skilleval._compare.choices import choices_of
from skilleval._compare.matrix import Matrix
from skilleval._core.wording import pluralize
from skilleval._record.run_record import record_of
from skilleval._report import charts
from skilleval._report import wording as say
from skilleval._report.charts import MeasuredChange, Point
from skilleval._report.grid import Column, grid_of
from skilleval._report.matrices import cell_table, choice_lines, figures, headline
from skilleval._report.overview import Overview, Section, about, facts, overview


@overview.register
def _matrix(matrix: Matrix) -> Overview:
    first, *others = matrix.cells
    choices = choices_of(matrix)
    has_skill = any(cell.run.info.skill for cell in matrix.cells)
    columns = [
        Column(
            cell.label,
            cell.run,
            0 if cell is not first else 1 if others else None,
            is_reference=has_skill and cell.run.info.skill is None,
        )
        for cell in matrix.cells
    ]
    deltas = [
        MeasuredChange(f"{cell.label}: {found.verdict}", found.delta, found.interval, say.TONES[found.verdict])
        for cell in others
        if (found := cell.comparison) and found.delta is not None and found.interval
    ]
    points = [
        Point(
            cell.label,
            cell.cost_usd,
            cell.score,
            say.TONES.get(cell.verdict, "plain"),
            bool(cell.on_frontier),
            f"{cell.label}: {figures(cell)}",
        )
        for cell in matrix.cells
        if cell.cost_usd is not None and cell.score is not None
    ]
    return Overview(
        kind="Matrix",
        name=first.run.info.name,
        facts=[
            pluralize(len(matrix.cells), "cell"),
            *facts(max((cell.run for cell in matrix.cells), key=lambda run: record_of(run).planned))[1:],
        ],
        verdict=headline(matrix, choices),
        sentences=[*choice_lines(matrix, choices), matrix.verdict_line],
        gate=matrix.gate,
        notes=matrix.notes,
        forest=charts.forest(deltas),
        plot=charts.against_cost(
            points, "Score against cost per trial. The line joins the cells that none beats on both."
        ),
        leading=[Section("Cells", cell_table(matrix))],
        grid=grid_of(columns),
        sections=[about(columns)],
    )
