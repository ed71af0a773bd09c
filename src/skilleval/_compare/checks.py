"""The pass/fail checks of a case's trials, counted so that a crash is never a pass."""

from __future__ import annotations

from collections.abc import Sequence

from skilleval._core.score import TRIGGER, Check, scored_only
from skilleval._record.named_scores import with_named_scores
from skilleval._record.trial import Trial, was_judged


def checks_by_trial(trials: Sequence[Trial]) -> list[tuple[Check, ...]]:
    """For each trial of one case. An agent that did not finish fails them all, and an error has none."""
    trials = with_named_scores(trials)
    return [
        () if trial.status == "error" else trial.checks if was_judged(trial) else _forfeited(trial, trials)
        for trial in trials
    ]


def _forfeited(trial: Trial, siblings: Sequence[Trial]) -> tuple[Check, ...]:
    """No judge saw this trial, so what each would have checked is taken from a trial that it did see."""
    texts: list[str] = []
    for name, score in scored_only(trial.scores).items():
        given = (sibling.scores[name] for sibling in siblings if name in sibling.scores)
        seen = next((valued for valued in given if valued.value is not None), None)
        is_check = isinstance(seen.value, bool) if seen else score.score_range is None
        if name != TRIGGER and is_check:
            texts += [check.text for check in (seen or score).checks] or [name]
    reason = f"The agent did not finish. {trial.error or ''}".strip()
    return tuple(Check(text, False, reason=reason) for text in texts)
