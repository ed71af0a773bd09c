"""Many runs of one suite, each against the first."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from pathlib import PurePath
from typing import Any, Literal

from attrs import evolve, field, frozen

from skilleval._compare import sentences
from skilleval._compare.changes import mean_per_trial
from skilleval._compare.comparison import ALPHA, Comparison, compare
from skilleval._compare.exposure_notes import task_notes
from skilleval._compare.overlap import Arm, mean_score, overlap_of, scores_of
from skilleval._compare.reuse_notes import notes_on_reuse
from skilleval._core.data import Serializable, Shape
from skilleval._core.display import Reported
from skilleval._core.errors import ConfigError, suggest
from skilleval._core.wording import format_list, pluralize
from skilleval._record.costs import is_agent_cost_estimate, is_agent_cost_partial
from skilleval._record.gate import Gate, gate_of
from skilleval._record.run import Run
from skilleval.stats._difference import verdict_of
from skilleval.stats._planning import holm, trials_needed
from skilleval.stats._scores import pair_cases

_ROUNDING = 1e-12
_LONGEST_PATH = 24


@frozen(kw_only=True, eq=False)
class MatrixCell(Serializable):
    """One combination in a matrix.

    Its figures cover the cases that every cell measured. A cell that measured no case is ignored for this.

    Attributes:
        label: The levels that differ from the other cells'. A long path is shortened to the folders that differ.
        factors: Factor name -> level, such as {"model": "haiku", "version": "git:HEAD~1"}. Paths are not shortened.
        run: The cell's run.
        comparison: The comparison with the reference, which has None. Its p-values and verdicts have Holm's
            correction, and its intervals do not.
        score: The mean score over the cases.
        cost_usd: The agent's cost per trial.
        tokens: The agent's tokens per trial.
        duration: The agent's seconds per trial.
        cost_is_partial: Whether `cost_usd` leaves something out, such as a trial that was cut off.
        cost_is_estimate: Whether some of `cost_usd` was worked out from list prices.
        on_frontier: Whether no other cell scored as well for less, or better for as much. None if its cost is unknown.
    """

    label: str
    factors: Mapping[str, str]
    run: Run = field(repr=False)
    comparison: Comparison | None
    score: float | None
    cost_usd: float | None
    tokens: float | None
    duration: float | None
    cost_is_partial: bool = False
    cost_is_estimate: bool = False
    on_frontier: bool | None = None

    _shape = Shape(omit=("comparison.baseline", "comparison.candidate"))

    @property
    def verdict(self) -> Literal["reference", "better", "worse", "inconclusive"]:
        """The verdict against the reference, or "reference" for that cell itself."""
        return self.comparison.verdict if self.comparison else "reference"


@frozen(repr=False, eq=False)
class Matrix(Reported):
    """The runs of every combination of backends, models, versions and efforts, each compared with the first.

    Its text and its report start with the cells that are worth choosing:

    - "Best choice" has the highest score and, of equal scores, the lowest cost. Either it beat the reference and its
      own gate is green, or it is the reference and every other cell is worse. It is not tested against the second best.
    - "Highest score" replaces that label when the tests do not support it.
    - "The same score" lists the other cells that scored as much.
    - "Cheaper" lists up to three cheaper cells of the frontier, and whether a corrected test shows each to be worse.
    - "Passed over" is a cell that would come first, but whose skill triggers worse than the reference's.

    Attributes:
        cells: One cell for each combination. The first is the reference.
        notes: What to know before you trust the verdicts. Each cell's comparison has its own notes too.
    """

    cells: tuple[MatrixCell, ...]
    notes: tuple[str, ...]

    _shape = Shape(omit=("reference", "frontier"))

    @property
    def reference(self) -> MatrixCell:
        """The first cell, which every other cell is compared with."""
        return self.cells[0]

    @property
    def factors(self) -> tuple[str, ...]:
        """The names of the factors, such as "model" and "version"."""
        return tuple({name: None for cell in self.cells for name in cell.factors})

    @property
    def frontier(self) -> tuple[MatrixCell, ...]:
        """The cells that no other beats on both score and cost, cheapest first. It uses means, and is not a test."""
        return tuple(sorted((cell for cell in self.cells if cell.on_frontier), key=lambda cell: cell.cost_usd or 0))

    @property
    def verdict_line(self) -> str:
        """A summary of which cells are better than the reference, worse or inconclusive."""
        others = self.cells[1:]
        if not others:
            return f"Only {self.reference.label} ran, so there is nothing to compare."
        parts = [
            f"{verdict.capitalize()}: {format_list(labels, separator='; ')}."
            for verdict in ("better", "worse", "inconclusive")
            if (labels := [cell.label for cell in others if cell.verdict == verdict])
        ]
        corrected = f", corrected for {len(others)} comparisons" if len(others) > 1 else ""
        return f"Against {self.reference.label} on this suite{corrected}. {' '.join(parts)}"

    @property
    def gate(self) -> Gate:
        """The worst of the comparisons' gates."""
        gates = [(cell.label, cell.comparison.gate) for cell in self.cells if cell.comparison]
        red, unmeasured = (
            [f"{label}: {reason}" for label, gate in gates if gate.exit_code == code for reason in gate.reasons]
            for code in (1, 2)
        )
        return gate_of(red, unmeasured if gates else [self.verdict_line])

    def cell(self, **levels: str) -> MatrixCell:
        """Finds one cell by its levels.

        Args:
            **levels: Factor name -> level, such as `model="haiku"`.

        Returns:
            The cell.

        Raises:
            ConfigError: No cell has these levels, or more than one has.
        """
        for name, level in levels.items():
            if name not in self.factors:
                raise ConfigError(f'No factor is called "{name}". {suggest(name, self.factors)}')
            if level not in (known := {cell.factors[name]: None for cell in self.cells if name in cell.factors}):
                raise ConfigError(f'{name}: no cell has "{level}". {suggest(str(level), known)}')
        found = [cell for cell in self.cells if levels.items() <= cell.factors.items()]
        if len(found) != 1:
            raise ConfigError(f"{len(found)} cells fit {levels}. Give a level for each of {format_list(self.factors)}.")
        return found[0]

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each cell, with a column for each factor."""
        return [
            {
                **{name: cell.factors.get(name) for name in self.factors},
                "run_id": cell.run.id,
                "score": cell.score,
                "verdict": cell.verdict,
                "delta": cell.comparison and cell.comparison.delta,
                "p_value": cell.comparison and cell.comparison.p_value,
                "passed": cell.run.tally.passed,
                "measured": cell.run.tally.measured,
                "errors": cell.run.tally.errors,
                "cost_usd": cell.cost_usd,
                "cost_is_partial": cell.cost_is_partial,
                "cost_is_estimate": cell.cost_is_estimate,
                "tokens": cell.tokens,
                "duration": cell.duration,
                "on_frontier": cell.on_frontier,
            }
            for cell in self.cells
        ]

    def __repr__(self) -> str:
        return f"<Matrix: {pluralize(len(self.cells), 'cell')}>"


def matrix_of(cells: Sequence[tuple[Mapping[str, str], Run]]) -> Matrix:
    """Each cell is its factors' levels and its run. The first is the reference."""
    if not cells:
        raise ConfigError("A matrix needs at least one cell.")
    runs = [run for _, run in cells]
    labels = _labels(cells)
    # A cell that measured nothing, such as a model that does not exist, must not empty the others' scores.
    scored = [position for position, run in enumerate(runs) if run.tally.mean is not None]
    overlap = overlap_of([runs[position] for position in scored] or runs)
    arms: dict[int, Arm] = dict(zip(scored, overlap.arms, strict=False))
    comparisons = [None, *_corrected([compare(runs[0], run) for run in runs[1:]])]
    plain = [
        MatrixCell(
            label=labels[position],
            factors=dict(factors),
            run=run,
            comparison=comparisons[position],
            score=mean_score(arm),
            cost_usd=mean_per_trial(arm, lambda trial: trial.usage.cost_usd),
            cost_is_partial=is_agent_cost_partial(chain(*arm.values())),
            cost_is_estimate=is_agent_cost_estimate(chain(*arm.values())),
            tokens=mean_per_trial(arm, lambda trial: trial.usage.total_tokens),
            duration=mean_per_trial(arm, lambda trial: trial.duration),
        )
        for position, (factors, run) in enumerate(cells)
        for arm in [arms.get(position, {})]
    ]
    notes = (
        *sentences.unfinished(dict(zip(labels, runs, strict=True))),
        *sentences.not_shared(overlap),
        *_gaps(plain),
        *task_notes(runs),
        *notes_on_reuse({f'the cell "{label}"': run for label, run in zip(labels, runs, strict=True)}),
        *sentences.partial_costs(dict(zip(labels, runs, strict=True))),
    )
    return Matrix(tuple(evolve(cell, on_frontier=_is_on_frontier(cell, plain)) for cell in plain), notes)


def _labels(cells: Sequence[tuple[Mapping[str, str], Run]]) -> list[str]:
    def varies(name: str) -> bool:
        return len({factors.get(name) for factors, _ in cells}) > 1

    short = _short_paths({factors["version"] for factors, _ in cells if "version" in factors})
    labels = []
    for factors, run in cells:
        levels = {name: short.get(level, level) if name == "version" else level for name, level in factors.items()}
        labels.append(", ".join([level for name, level in levels.items() if varies(name)] or levels.values()) or run.id)
    return labels


def _short_paths(versions: Collection[str]) -> dict[str, str]:
    """Path -> its last folder, after those that set it apart. Empty if all are short, or it would make two the same."""
    paths = {version: PurePath(version) for version in versions if not version.startswith("git:")}
    paths = {version: path for version, path in paths.items() if len(path.parts) > 1}
    if all(len(version) <= _LONGEST_PATH and not path.is_absolute() for version, path in paths.items()):
        return {}
    short = {}
    for version, path in paths.items():
        namesakes = [other.parts[:-1] for other in paths.values() if other.name == path.name]
        start = _common_length(namesakes)
        end = _common_length([folders[start:][::-1] for folders in namesakes])
        own = path.parts[start : len(path.parts) - 1 - end]
        short[version] = PurePath(*own, *["\N{HORIZONTAL ELLIPSIS}"] * bool(own and end), path.name).as_posix()
    return short if len({short.get(version, version) for version in versions}) == len(versions) else {}


def _common_length(paths: Sequence[Sequence[str]]) -> int:
    """How many folders all the paths start with."""
    return len(list(takewhile(lambda names: len({*names}) == 1, zip(*paths, strict=False))))


def _corrected(comparisons: Sequence[Comparison]) -> Iterator[Comparison]:
    count = len(comparisons)
    suite = holm(comparison.p_value for comparison in comparisons)
    general = holm(comparison.difference.general_p_value for comparison in comparisons)
    for comparison, p_value, general_p_value in zip(comparisons, suite, general, strict=True):
        verdict, needed = verdict_of(comparison.delta, p_value, ALPHA), None
        if comparison.delta and verdict == "inconclusive":
            pairs, _ = pair_cases(*map(scores_of, comparison._overlap.arms))
            needed = trials_needed(list(pairs.values()), comparison.delta, ALPHA / count)
        difference = evolve(
            comparison.difference,
            verdict=verdict,
            p_value=p_value,
            general_verdict=verdict_of(comparison.delta, general_p_value, ALPHA),
            general_p_value=general_p_value,
            trials_needed=needed,
        )
        yield evolve(comparison, difference=difference, family=count)


def _is_on_frontier(cell: MatrixCell, cells: Sequence[MatrixCell]) -> bool | None:
    if cell.score is None or cell.cost_usd is None:
        return None
    edges = [
        (other.score - cell.score, cell.cost_usd - other.cost_usd)
        for other in cells
        if other.score is not None and other.cost_usd is not None
    ]
    return not any(min(edge) >= -_ROUNDING and max(edge) > _ROUNDING for edge in edges)


def _gaps(cells: Sequence[MatrixCell]) -> Iterator[str]:
    if broken := [f"{cell.label} ({cell.run.tally.errors:,})" for cell in cells if cell.run.tally.errors]:
        yield f"Trials that could not be measured: {format_list(broken, separator='; ')}."
    if unpriced := [cell.label for cell in cells if cell.score is not None and cell.cost_usd is None]:
        yield f"The cost is unknown, so these have no place on the frontier: {format_list(unpriced, separator='; ')}."
