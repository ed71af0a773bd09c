"""What a matrix has to say."""

from __future__ import annotations

from skilleval._compare.matrix import Matrix
from skilleval._compare.sentences import p_text
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Heading, Line, Summary
from skilleval._report.summaries import gate_blocks, summary, table


@summary.register
def _matrix(matrix: Matrix) -> Summary:
    return [
        [Heading(matrix.reference.run.info.name), Line(matrix.verdict_line, strong=True)],
        cell_table(matrix),
        Bullets(matrix.notes),
        gate_blocks(matrix.gate),
    ]


def cell_table(matrix: Matrix) -> list[Block]:
    rows = [
        (
            cell.label,
            Line(cell.verdict, say.TONES.get(cell.verdict, "plain")),
            say.points(cell.score),
            say.change(cell.comparison.delta).text if cell.comparison else "",
            p_text(cell.comparison.p_value) if cell.comparison else "",
            str(cell.run.tally),
            say.dollars(cell.cost_usd, is_partial=cell.cost_is_partial, is_estimate=cell.cost_is_estimate),
            say.whole(cell.tokens),
            say.seconds(cell.duration),
            "yes" if cell.on_frontier else "",
        )
        for cell in matrix.cells
    ]
    header = ("cell", "verdict", "score", "change", "test", "passed", "cost/trial", "tokens", "time", "on frontier")
    return table(header, rows, len(rows), "cell")
