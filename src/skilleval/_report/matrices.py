"""The summary of a matrix."""

from __future__ import annotations

from skilleval._compare.choices import Choices, choices_of, triggers_worse
from skilleval._compare.matrix import Matrix, MatrixCell
from skilleval._compare.sentences import p_text
from skilleval._core.wording import format_list
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Heading, Line, Summary
from skilleval._report.summaries import gate_blocks, summary, table

_MOST_CHEAPER = 3


@summary.register
def _matrix(matrix: Matrix) -> Summary:
    choices = choices_of(matrix)
    first, *rest = choice_lines(matrix, choices)
    return [
        [
            Heading(matrix.reference.run.info.name),
            Line(first, headline(matrix, choices).tone, strong=True),
            *map(Line, rest),
            Line(matrix.verdict_line),
        ],
        cell_table(matrix),
        Bullets(matrix.notes),
        gate_blocks(matrix.gate),
    ]


def headline(matrix: Matrix, choices: Choices | None) -> Line:
    """It is green only over a green gate."""
    exit_code = matrix.gate.exit_code
    if choices is None:
        return Line("No cell to choose", "bad" if exit_code == 1 else "unsure")
    if not choices.is_clear:
        return Line("No clear winner", "bad" if exit_code == 1 else "unsure")
    return Line(f"Best: {choices.best.label}", "plain" if exit_code else "good")


def choice_lines(matrix: Matrix, choices: Choices | None) -> list[str]:
    """The best choices with their cost, a sentence each. The first is the highest score."""
    if choices is None:
        return ["No cell can be chosen: each has no score, or triggers worse than the reference."]
    best = choices.best
    if choices.is_clear:
        lines = [f"Best choice: {best.label}, which scores {figures(best)}."]
    else:
        start = "Highest score that can be chosen" if choices.passed_over else "Highest score"
        lines = [f"{start}: {best.label}, with {figures(best)}. {_doubt(matrix, best)}".strip()]
    if choices.equals:
        equals = format_list([f"{cell.label} ({_cost(cell)})" for cell in choices.equals], 3, "; ")
        lines.append(f"The same score: {equals}.")
    for cell, standing in choices.cheaper[:_MOST_CHEAPER]:
        against = "It is worse than" if standing == "worse" else "These trials do not show that it is worse than"
        caveat = ". It triggers worse than the reference" * triggers_worse(cell)
        lines.append(f"Cheaper: {cell.label}, which scores {figures(cell)}. {against} {best.label}{caveat}.")
    if choices.passed_over:
        labels = format_list([cell.label for cell in choices.passed_over], separator="; ")
        lines.append(f"Passed over for triggering worse, whatever the score: {labels}.")
    if choices.is_clear and matrix.gate.exit_code:
        lines.append("The gate is not green because of other cells.")
    return lines


def figures(cell: MatrixCell) -> str:
    return f"{say.points(cell.score)} at {_cost(cell)}"


def _cost(cell: MatrixCell) -> str:
    if cell.cost_usd is None:
        return "an unknown cost"
    return f"{say.dollars(cell.cost_usd)} per trial{say.cost_marks(cell.cost_is_partial, cell.cost_is_estimate)}"


def _doubt(matrix: Matrix, best: MatrixCell) -> str:
    """Why the highest score is no clear win."""
    if best is matrix.reference:
        return "It is the reference, and is not shown to beat every other cell." if len(matrix.cells) > 1 else ""
    if best.verdict == "better":
        return f"It beat {matrix.reference.label}, but its own gate is not green."
    return f"It is not shown to be better than {matrix.reference.label}."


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
