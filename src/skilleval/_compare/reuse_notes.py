"""What compared runs took from earlier runs, or have in common, for the notes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from skilleval._core.errors import SkillEvalError
from skilleval._core.wording import pluralize
from skilleval._record.attempt_index import AttemptId, attempt_id
from skilleval._record.identity import IDENTICAL_COPY
from skilleval._record.info import original_id
from skilleval._record.run import Run, describe_reuse
from skilleval._record.trial import attempt_of


def reuse_notes(baseline: Run, candidate: Run) -> Iterator[str]:
    if IDENTICAL_COPY in candidate.info.notes and baseline.info.skill == candidate.info.skill:
        yield IDENTICAL_COPY
    reused = notes_on_reuse({"the baseline": baseline, "the candidate": candidate})
    yield from reused
    if reused:
        # A run whose folder is gone cannot say.
        with suppress(SkillEvalError):
            if shared := _attempts(baseline) & _attempts(candidate):
                yield f"The two runs share {pluralize(len(shared), 'attempt')}, so they are not independent."


def notes_on_reuse(runs: Mapping[str, Run]) -> list[str]:
    """One for each run that reused something. The keys are what to call the runs."""
    reused = {label: describe_reuse(run) for label, run in runs.items()}
    return [f"In {label}: {words}." for label, words in reused.items() if words]


def _attempts(run: Run) -> set[AttemptId]:
    return {attempt_id(attempt_of(trial), original_id(run.info)) for trial in run.trials}
