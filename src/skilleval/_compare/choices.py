"""Which cells of a matrix are worth choosing."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from skilleval._compare.comparison import ALPHA, compare
from skilleval._compare.matrix import Matrix, MatrixCell

_DIGITS = 12


class Cheaper(NamedTuple):
    """A cell of the frontier that costs less than the best."""

    cell: MatrixCell
    standing: Literal["worse", "inconclusive"]
    """Its score against the best's."""


class Choices(NamedTuple):
    """The best cell of a matrix, and the other cells that a reader should consider."""

    best: MatrixCell
    """The highest score and, of equal ones, the lowest cost."""
    is_clear: bool
    """Whether the tests bear it out: it beat the reference, or it is the reference and every other cell lost."""
    equals: list[MatrixCell]
    """The other cells with the same score."""
    cheaper: list[Cheaper]
    """The highest score first."""
    passed_over: list[MatrixCell]
    """The cells that would come first, but whose skill triggers worse than the reference's."""


def choices_of(matrix: Matrix) -> Choices | None:
    """None when no cell that could be chosen has a score."""
    ranked = sorted((cell for cell in matrix.cells if cell.score is not None), key=_rank)
    sound = [cell for cell in ranked if not triggers_worse(cell)]
    if not sound:
        return None
    best, others = sound[0], matrix.cells[1:]
    if best.comparison is None:
        is_clear = bool(others) and all(cell.verdict == "worse" for cell in others)
    else:
        is_clear = best.verdict == "better" and best.comparison.gate.exit_code == 0
    cheaper = [
        cell
        for cell in reversed(matrix.frontier)
        if best.cost_usd is not None and _rank(cell)[1] < _rank(best)[1] and _rank(cell)[0] > _rank(best)[0]
    ]
    return Choices(
        best=best,
        is_clear=is_clear,
        equals=[cell for cell in sound[1:] if _rank(cell)[0] == _rank(best)[0]],
        cheaper=[Cheaper(cell, "worse" if _is_worse(cell, best, matrix) else "inconclusive") for cell in cheaper],
        passed_over=ranked[: ranked.index(best)],
    )


def triggers_worse(cell: MatrixCell) -> bool:
    triggering = cell.comparison.trigger_difference if cell.comparison else None
    return triggering is not None and triggering.verdict == "worse"


def _rank(cell: MatrixCell) -> tuple[float, float]:
    cost = math.inf if cell.cost_usd is None else round(cell.cost_usd, _DIGITS)
    return -round(cell.score or 0, _DIGITS), cost


def _is_worse(cell: MatrixCell, best: MatrixCell, matrix: Matrix) -> bool:
    """By the matrix's own verdict on the pair, or else by a test that allows for the best being one of many."""
    if best is matrix.reference:
        return cell.verdict == "worse"
    if cell is matrix.reference:
        return best.verdict == "better"
    comparison = compare(best.run, cell.run)
    return comparison.verdict == "worse" and comparison.p_value * (len(matrix.cells) - 1) <= ALPHA
