"""Calls that may have acted on the world, in trials that are not done."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from skilleval._core.attempt import MEASURED
from skilleval._core.data import Serializable
from skilleval._record.attempts import read_attempt
from skilleval._record.journal import Journal, journal_path, stored_effects
from skilleval._record.redaction import Redactor
from skilleval._record.run_record import record_of

if TYPE_CHECKING:
    from skilleval._record.run import Run


@frozen(kw_only=True)
class UncertainCall(Serializable):
    """A tool call with side effects that may or may not have happened. Its trial waits for `Run.resolve`.

    Attributes:
        case_id: The id of the case.
        trial: The trial's number.
        name: The tool's name.
        input: The call's arguments. None if the run was copied without its private journal.
        at: When the call was recorded.
    """

    case_id: str
    trial: int
    name: str
    input: Any
    at: str
    _id: str = field(repr=False)


def uncertain_calls(run: Run) -> tuple[UncertainCall, ...]:
    journal = Journal(journal_path(run.path), Redactor(), stored_effects(run.path))
    indexes = range(1, run.info.trials_per_case + 1)
    trials = {case.trial_key(index): (case.id, index) for case in record_of(run).cases.values() for index in indexes}
    found = []
    for effect in journal.effects:
        if effect.is_in_doubt and effect.trial in trials:
            attempt = read_attempt(run.path, effect.trial)
            if attempt is None or attempt.ending not in MEASURED:
                (case_id, index), request = trials[effect.trial], journal.body(effect.id, "request")
                given = request.result if request else None
                found.append(
                    UncertainCall(
                        case_id=case_id, trial=index, name=effect.name, input=given, at=effect.at, id=effect.id
                    )
                )
    return tuple(found)
