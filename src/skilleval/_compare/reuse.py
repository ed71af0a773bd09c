"""What two compared runs took from earlier runs, or have in common, for a comparison's notes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from skilleval._core.errors import SkillEvalError
from skilleval._core.wording import pluralize
from skilleval._record.attempt_index import AttemptId, attempt_id
from skilleval._record.identity import IDENTICAL_COPY
from skilleval._record.run import Run, describe_reuse
from skilleval._record.trial import attempt_of


def reuse_notes(baseline: Run, candidate: Run) -> Iterator[str]:
    if IDENTICAL_COPY in candidate.info.notes and baseline.info.skill == candidate.info.skill:
        yield IDENTICAL_COPY
    reused = {"baseline": describe_reuse(baseline), "candidate": describe_reuse(candidate)}
    yield from (f"In the {role}: {words}." for role, words in reused.items() if words)
    if any(reused.values()):
        # A run whose folder is gone cannot say.
        with suppress(SkillEvalError):
            if shared := _attempts(baseline) & _attempts(candidate):
                yield f"The two runs share {pluralize(len(shared), 'attempt')}, so they are not independent."


def _attempts(run: Run) -> set[AttemptId]:
    return {attempt_id(attempt_of(trial), run.info.rescored_from or run.id) for trial in run.trials}
