"""The summary of a history."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from skilleval._compare.history import History, Iteration, reader_of
from skilleval._compare.overlap import overlap_of
from skilleval._compare.versions.cases import CaseChanges, changes_of
from skilleval._core.errors import SkillEvalError
from skilleval._core.wording import format_list
from skilleval._io.files import display_path
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Heading, Line, Summary
from skilleval._report.summaries import MOST_ROWS, summary, table


class Versions(NamedTuple):
    """A history as its views need it."""

    iterations: Sequence[Iteration]
    runs: Mapping[str, Run]
    """The scores of the versions that have them."""
    changes: Mapping[str, CaseChanges]
    faults: Sequence[str]

    @property
    def has_ratings(self) -> bool:
        """Whether some judge rates, so that the share of checks passed does not tell all."""
        tallies = (tally for run in self.runs.values() for tally in run.judges.values())
        return any(tally.scored and tally.passed is None and tally.measured for tally in tallies)

    @property
    def notes(self) -> list[str]:
        changed = list(self._suite_changes())
        note = f"The cases or judges changed at {format_list(changed)}, so totals before and after it are not alike."
        return [note] * bool(changed) + list(self.faults)

    def _suite_changes(self) -> Iterator[str]:
        for (_, old), (version, new) in pairwise(self.runs.items()):
            shared = overlap_of([old, new])
            if shared.unshared_judges or {"not in both", "changed"} & {*shared.left_out.values()}:
                yield version


def versions_of(history: History) -> Versions:
    reader, iterations = reader_of(history), history.iterations
    runs, faults = {}, []
    changes = {iteration.version: CaseChanges() for iteration in iterations}
    for version in reader.timeline.entries:
        try:
            if run := reader.scores(version):
                runs[version] = run
            changes[version] = changes_of(reader, version)
        except SkillEvalError as error:
            faults.append(f"The cases of {version} cannot be compared. {error}")
    return Versions(iterations, runs, changes, faults)


@summary.register
def _summary(history: History) -> Summary:
    versions = versions_of(history)
    return [
        [Heading(history.skill_name), Line(history.verdict_line, strong=True)],
        version_table(versions, MOST_ROWS),
        Bullets(versions.notes),
        Line(f"History: {display_path(history.path)}"),
    ]


def version_table(versions: Versions, most: int) -> list[Block]:
    """Newest first."""
    sizes = {version: f"{len(record_of(run).cases):,}" for version, run in versions.runs.items()}
    has_grown, has_ratings = len({*sizes.values()}) > 1, versions.has_ratings
    rows = []
    for iteration in versions.iterations[::-1][:most]:
        version, worse = iteration.version, versions.changes[iteration.version].worse
        marks = {"is_partial": iteration.cost_is_partial, "is_estimate": iteration.cost_is_estimate}
        row: dict[str, str | Line] = {
            "version": Line(f"{version} (best)", strong=True) if iteration.is_current_best else version,
            "checks passed": checks_passed(iteration),
            "score": say.points(iteration.score) if has_ratings else "",
            "cases": sizes.get(version, "") if has_grown else "",
            "errors": str(iteration.errors or ""),
            "verdict": _verdict(iteration, versions.changes[version]),
            "change (90% interval)": _lift(iteration),
            "cases that got worse": Line(say.clipped(format_list(worse, 3), 120), "bad") if worse else "",
            "cost/trial": say.dollars(iteration.cost_per_trial_usd, **marks),
            "cost": say.dollars(iteration.cost_usd, **marks),
            "note": say.one_line(iteration.note, 120),
        }
        rows.append(row)
    header = list(rows[0]) if rows else ["version"]
    return table(header, [list(row.values()) for row in rows], len(versions.iterations), "version")


def checks_passed(iteration: Iteration) -> str:
    rate = say.percent(iteration.expectation_pass_rate)
    if iteration.checks:
        return f"{iteration.checks_passed:,}/{iteration.checks:,} ({rate})"
    return rate if iteration.expectation_pass_rate is None else f"{rate}, count unknown"


def _verdict(iteration: Iteration, changes: CaseChanges) -> str | Line:
    if iteration.verdict is None:
        return iteration.grading_result or ""
    against = changes.baseline.version if changes.baseline and not changes.baseline.is_fresh else iteration.parent
    return Line(f"{iteration.verdict} against {against}", say.TONES[iteration.verdict])


def _lift(iteration: Iteration) -> str:
    if iteration.interval is None:
        return ""
    delta, low, high = (say.change(value).text for value in (iteration.delta, *iteration.interval))
    return f"{delta} ({low} to {high})"
