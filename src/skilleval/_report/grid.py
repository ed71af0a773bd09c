"""The table of cases against trials."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from skilleval._compare.changes import CaseChange
from skilleval._compare.comparison import Comparison
from skilleval._compare.versions.cases import CaseChanges
from skilleval._io.truncation import fair_share
from skilleval._record.info import CaseInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import tally_trials
from skilleval._record.trial import Trial
from skilleval._report import wording as say
from skilleval._report.blocks import Tone
from skilleval._report.diffs import split_reason

FILTERS = {"failed": "Failed", "error": "Errors", "worse": "Worse", "better": "Better", "flaky": "Flaky"}
_WORST_FIRST = ("worse", "failed", "error", "better")


class Column(NamedTuple):
    """One run in the grid."""

    label: str
    run: Run
    beside: int | None = None
    """The column whose trial is shown next to one of these."""
    is_reference: bool = False
    """Its failures are what the others are measured against, so the filter passes over them."""
    changes: CaseChanges = CaseChanges()
    """In a history: how this version's cases differ from the trials that it was tested against."""


class Mark(NamedTuple):
    """What is written under a cell's trials, in a grid of many columns."""

    text: str
    tone: Tone
    title: str


class Row(NamedTuple):
    """One case in the grid."""

    case_id: str
    prompt: str
    tags: Sequence[str]
    cells: list[list[tuple[int, Trial]]]
    """For each column, the trials and their numbers in the page."""
    flags: list[str]
    scores: Sequence[float | None]
    delta: float | None
    remark: str
    words: str
    """What the search looks in."""
    marks: Sequence[Sequence[Mark]] = ()
    """For each column."""


class Grid(NamedTuple):
    """The table of cases against trials, ready to draw."""

    columns: Sequence[Column]
    rows: list[Row]
    trials: list[Trial]
    is_paired: bool
    left_out: int = 0
    """How many more cases there are, for which the page has no room."""

    def longest_searched(self, room: int) -> int | None:
        """How much of a row's words the page has room for, or None if all fit."""
        return fair_share((len(row.words) for row in self.rows), room)

    @property
    def filters(self) -> list[tuple[str, str, int]]:
        labels = dict(FILTERS)
        judged = [column.label for column in self.columns if not column.is_reference]
        if not self.is_paired and len(judged) < len(self.columns):
            references = [column.label for column in self.columns if column.is_reference]
            choices = (f" in {' or '.join(judged)}", f", apart from {' and '.join(references)}")
            labels["failed"] += choices[0] if len(judged) <= 2 else min(choices, key=len)
        fallen = {
            f"worse-{n}": f"Worse in {column.label}" for n, column in enumerate(self.columns) if column.changes.worse
        }
        if len(fallen) > 1:
            labels |= dict(reversed(fallen.items()))
        counts = ((flag, label, sum(flag in row.flags for row in self.rows)) for flag, label in labels.items())
        return [(flag, label, count) for flag, label, count in counts if count or flag == "failed"]


def grid_of(columns: Sequence[Column], comparison: Comparison | None = None) -> Grid:
    changes = {compared.case_id: compared for compared in comparison.cases} if comparison else {}
    left_out: Mapping[str, str] = comparison.left_out if comparison else {}
    cases = {case.id: case for column in reversed(columns) for case in record_of(column.run).cases.values()}
    rows: list[Row] = []
    trials: list[Trial] = []
    # The newest version's losses come first, the largest first.
    worse = [dict.fromkeys(column.changes.worse) for column in columns]
    fallen = {case_id: None for case_ids in reversed(worse) for case_id in case_ids}
    for case_id in {**fallen, **changes, **cases}:
        groups = [record_of(column.run).by_case.get(case_id, []) for column in columns]
        cells = _numbered(groups, trials)
        case, change = cases[case_id], changes.get(case_id)
        flags = _flags(columns, groups)
        if change and change.delta:
            flags.append("better" if change.delta > 0 else "worse")
        if case_id in fallen:
            flags += ["worse", *(f"worse-{n}" for n, case_ids in enumerate(worse) if case_id in case_ids)]
        if any(change.delta > 0 for column in columns for _, change in _changes(column, case_id)):
            flags.append("better")
        if comparison:
            scores: list[float | None] = [change.baseline, change.candidate] if change else []
        else:
            scores = [tally_trials(group).mean for group in groups]
        prompt = case.prompt or ", ".join(f"{name}: {value}" for name, value in case.input.items())
        remark = left_out.get(case_id, "") if len(columns) > 1 else say.why_not(groups[0], 160)
        delta = change.delta if change else None
        words = _words(case, groups, left_out.get(case_id, ""))
        marks = [list(_marks(column, case_id)) for column in columns]
        prompt = say.one_line(prompt, 140)
        rows.append(Row(case_id, prompt, case.tags, cells, flags, scores, delta, remark, words, marks))
    return Grid(columns, rows, trials, is_paired=comparison is not None)


def worst_rows(grid: Grid, most_trials: int) -> Grid:
    """The grid with only as many cases as have `most_trials` in all, and at least one. Those that went wrong stay."""
    kept: set[str] = set()
    count = 0
    for row in sorted(grid.rows, key=lambda row: [flag not in row.flags for flag in _WORST_FIRST]):
        count += sum(map(len, row.cells))
        if count > most_trials and kept:
            break
        kept.add(row.case_id)
    rows: list[Row] = []
    trials: list[Trial] = []
    for row in grid.rows:
        if row.case_id in kept:
            groups = [[trial for _, trial in cell] for cell in row.cells]
            rows.append(row._replace(cells=_numbered(groups, trials)))
    return grid._replace(rows=rows, trials=trials, left_out=len(grid.rows) - len(rows))


def _numbered(groups: Iterable[Sequence[Trial]], trials: list[Trial]) -> list[list[tuple[int, Trial]]]:
    """Adds each group to the page's trials, and gives its trials with their numbers there."""
    cells = []
    for group in groups:
        cells.append(list(enumerate(group, len(trials))))
        trials += group
    return cells


def _changes(column: Column, case_id: str) -> Iterator[tuple[str, CaseChange]]:
    for figure, changes in (("score", column.changes.scores), ("trigger", column.changes.triggers)):
        if case_id in changes:
            yield figure, changes[case_id]


def _marks(column: Column, case_id: str) -> Iterator[Mark]:
    for figure, change in _changes(column, case_id):
        if change.delta:
            word, sign = ("Better", "\N{BLACK UP-POINTING TRIANGLE}")
            if change.delta < 0:
                word, sign = ("Worse", "\N{BLACK DOWN-POINTING TRIANGLE}")
            shift = f"{say.points(change.baseline)} \N{RIGHTWARDS ARROW} {say.points(change.candidate)}"
            text = f"{sign} {shift}" if figure == "score" else f"{sign} {figure} {shift}"
            yield Mark(text, say.TONES[word.lower()], f"{word} {figure} than in {column.changes.against}")


def _words(case: CaseInfo, groups: Iterable[Sequence[Trial]], remark: str) -> str:
    """Every word of the case, and of the reasons why its trials did not pass, once."""
    inputs = [f"{name}: {value}" for name, value in case.input.items()]
    reasons = [split_reason(reason)[0] for group in groups for trial in group for reason in trial.reasons]
    texts = [case.id, *case.tags, remark, case.prompt, *inputs, *reasons]
    return " ".join(dict.fromkeys(word for text in texts for word in text.split()))


def _flags(columns: Sequence[Column], groups: Iterable[Sequence[Trial]]) -> list[str]:
    statuses = [{trial.status for trial in group} for group in groups]
    judged = [own for own, column in zip(statuses, columns, strict=True) if not column.is_reference]
    found = {
        "failed": any("failed" in own for own in judged),
        "error": any("error" in own for own in statuses),
        "flaky": any({"passed", "failed"} <= own for own in judged),
    }
    return [flag for flag, holds in found.items() if holds]
