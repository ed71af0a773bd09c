"""The parts of a run that the library reads and that `Run` does not show its users."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from attrs import frozen

from skilleval._record.identity import JudgeIdentities
from skilleval._record.info import CaseInfo, SuiteInfo
from skilleval._record.trial import Trial

if TYPE_CHECKING:
    from skilleval._record.run import Run


@frozen
class RunRecord:
    """A run's stored cases, and its trials grouped by case."""

    suite: SuiteInfo
    trials: Sequence[Trial]
    planned: int
    """How many trials the run has when it is finished."""
    judges: JudgeIdentities

    @property
    def settings(self) -> Mapping[str, str]:
        """Config field -> a hash of the value that the results were made with."""
        return self.suite.settings if self.suite.ran_with is None else self.suite.ran_with

    @cached_property
    def cases(self) -> Mapping[str, CaseInfo]:
        return {case.id: case for case in self.suite.cases}

    @cached_property
    def by_case(self) -> Mapping[str, list[Trial]]:
        grouped: dict[str, list[Trial]] = {case_id: [] for case_id in self.cases}
        for trial in self.trials:
            grouped[trial.case_id].append(trial)
        return grouped


def record_of(run: Run) -> RunRecord:
    return run._record
