"""The report, put together."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from skilleval._core.errors import ConfigError, warn
from skilleval._record.review import FEEDBACK, FEEDBACK_FORMAT, read_feedback
from skilleval._record.run import Run
from skilleval._report import history_overview, matrix_overview  # noqa: F401  (they register their overviews)
from skilleval._report.blocks import paragraphs
from skilleval._report.details import Details
from skilleval._report.markup import page, summary_page
from skilleval._report.overview import overview
from skilleval._report.summaries import summary


def document(subject: object) -> str:
    view = overview(subject)
    if view is None:
        return summary_page(summary(subject), type(subject).__name__)
    columns = view.grid.columns if view.grid else ()
    details = Details()
    trials = list(details.of(view.grid.trials if view.grid else ()))
    return page(
        "report.html",
        has_trials=view.grid is not None,
        title=f"{view.name}: {view.verdict.text}",
        kind=view.kind,
        view=view,
        shown=lambda section: [block for blocks in paragraphs([section.blocks]) for block in blocks],
        trials=trials,
        images=details.images.addresses,
        downloads=details.downloads.addresses,
        data={
            "format": FEEDBACK_FORMAT,
            "columns": [
                {"label": each.label, "run": each.run.id, "beside": each.beside, "isReference": each.is_reference}
                | {"started": each.run.info.created_at}
                for each in columns
            ],
            "reviews": _saved_reviews(each.run for each in columns),
        },
    )


def _saved_reviews(runs: Iterable[Run]) -> list[dict[str, Any]]:
    """So that a reviewer can go on from the feedback in the runs' folders."""
    found = []
    for run in runs:
        if (run.path / FEEDBACK).is_file():
            try:
                found += [each for each in read_feedback(run.path / FEEDBACK)[1] if each["run_id"] == run.id]
            except ConfigError as error:
                warn(f"The report leaves out the saved feedback. {error}")
    return found
