"""One number for each trial, in which triggering counts, so that a single test covers all that a suite checks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TypeAlias

from skilleval._core.score import TRIGGER
from skilleval._record.run import Run
from skilleval._record.trial import Trial, was_judged
from skilleval.stats import Difference, compare_scores

SCREEN = 0.2
"""The p-value at which an edit is worth building on. It claims nothing; the held-out test does that."""

Outcomes: TypeAlias = Mapping[str, Sequence[float]]
"""Case id -> its measured trials, each from 0 to 1. A case with none is left out."""


def outcome(trial: Trial) -> float | None:
    """The mean of the score and the trigger check. 0 for an agent that did not finish, and None for an error."""
    if trial.status == "error":
        return None
    if not was_judged(trial):
        return 0.0
    trigger = trial.scores[TRIGGER].value if TRIGGER in trial.scores else None
    parts = [float(value) for value in (trial.score, trigger) if value is not None]
    return fmean(parts) if parts else None


def outcomes(*runs: Run) -> Outcomes:
    found: dict[str, list[float]] = {}
    for trial in (trial for run in runs for trial in run.trials):
        if (value := outcome(trial)) is not None:
            found.setdefault(trial.case_id, []).append(value)
    return found


def gain(old: Outcomes, new: Outcomes, alpha: float) -> tuple[bool, Difference]:
    """Whether the new version is better. One that makes a case unmeasurable cannot win on the others."""
    difference = compare_scores(old, new, alpha=alpha)
    return difference.verdict == "better" and old.keys() <= new.keys(), difference
