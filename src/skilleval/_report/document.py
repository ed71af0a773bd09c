"""The report, put together."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from attrs import evolve

from skilleval._compare.history import History
from skilleval._core.errors import ConfigError, SkillEvalError, warn
from skilleval._record.review import FEEDBACK, FEEDBACK_FORMAT, read_feedback
from skilleval._record.run import Run
from skilleval._report import history_overview, matrix_overview  # noqa: F401  (they register their overviews)
from skilleval._report.blocks import paragraphs
from skilleval._report.details import Details
from skilleval._report.grid import Grid, worst_rows
from skilleval._report.limits import Limits
from skilleval._report.markup import page, summary_page
from skilleval._report.overview import overview
from skilleval._report.summaries import summary


def document(subject: object, limits: Limits) -> str:
    view = overview(subject)
    if view is None:
        return summary_page(summary(subject), type(subject).__name__)
    if view.grid and limits.trials is not None:
        view = evolve(view, grid=worst_rows(view.grid, limits.trials))
    details = Details(limits)
    trials = list(details.of(view.grid.trials if view.grid else ()))
    return page(
        "report.html",
        has_trials=view.grid is not None,
        title=f"{view.name}: {view.verdict.text}",
        kind=view.kind,
        view=view,
        limits=limits,
        shown=lambda section: [block for blocks in paragraphs([section.blocks]) for block in blocks],
        trials=trials,
        images=details.images.addresses,
        downloads=details.downloads.addresses,
        data=_data(subject, view.grid),
    )


def _data(subject: object, grid: Grid | None) -> dict[str, Any]:
    """What the page's scripts need to know."""
    columns, rows = (grid.columns, grid.rows) if grid else ([], [])
    case_ids = {row.case_id for row in rows}
    shown = [column.run for column in columns]
    # A history shows only some versions. The notes on the others must still reach the saved file.
    runs = {run.id: run for run in [*_runs_of_versions(subject), *shown]}.values()
    return {
        "format": FEEDBACK_FORMAT,
        "columns": [
            {"label": column.label, "run": column.run.id, "beside": column.beside, "isReference": column.is_reference}
            for column in columns
        ],
        "runs": [
            {"id": run.id, "started": run.info.created_at, "rescoredFrom": run.info.rescored_from} for run in runs
        ],
        "trials": [
            (run.id, trial.case_id, trial.index) for run in shown for trial in run.trials if trial.case_id in case_ids
        ],
        "files": list(_saved_feedback(runs)),
    }


def _runs_of_versions(subject: object) -> Iterator[Run]:
    if isinstance(subject, History):
        for iteration in subject.iterations:
            with suppress(SkillEvalError):
                yield subject.run(iteration.version)


def _saved_feedback(runs: Iterable[Run]) -> Iterator[dict[str, Any]]:
    """The files in the runs' folders. Each is whole, because the next file that is saved takes its place."""
    for run in runs:
        if not (run.path / FEEDBACK).is_file():
            continue
        try:
            file = read_feedback(run.path / FEEDBACK, run)
        except ConfigError as error:
            warn(f"The report leaves out the saved feedback. {error}")
        else:
            # Unchecked keys may hold NaN, which a browser cannot parse.
            reviews = json.loads(json.dumps(file.entries), parse_constant=lambda _: None)
            yield {"saved_at": file.saved_at, "reviews": reviews}
