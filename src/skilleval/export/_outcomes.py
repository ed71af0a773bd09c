"""A run in the terms of a test report, so that JUnit XML and pytest both agree with the gate."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, TypeAlias

from attrs import frozen

from skilleval._core.logs import shorten
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Trial, has_outputs

Kind: TypeAlias = Literal["passed", "failure", "error", "tolerated"]

GATE = "(gate)"
"""The name of the test that stands for the whole run."""

_LONGEST_QUOTE = 2000


@frozen
class Outcome:
    """The result of one test in a test report."""

    kind: Kind
    reasons: tuple[str, ...] = ()
    trial: Trial | None = None

    @property
    def headline(self) -> str:
        prefix = {"error": "Could not measure: ", "tolerated": "Within the thresholds: "}.get(self.kind, "")
        return prefix + "".join(self.reasons[:1]).partition("\n")[0][:300]

    def details(self) -> str:
        """Reads the trial's prompt and reply from disk."""
        lines = list(self.reasons)
        if self.trial is not None:
            lines += filter(None, (self.trial.traceback, *(score.traceback for score in self.trial.scores.values())))
            quotes = {}
            if has_outputs(self.trial):
                quotes = {"Prompt": self.trial.prompt, "Reply": self.trial.outputs.reply}
            lines += ["", *(_quoted(label, text) for label, text in quotes.items() if text.strip())]
            lines += [f"Note: {note}" for note in self.trial.notes]
        return "\n".join(lines).strip()


def _quoted(label: str, text: str) -> str:
    return f"{label}: {shorten(text.strip(), _LONGEST_QUOTE)}".replace("\n", "\n    ")


def trial_outcomes(run: Run, case_id: str, *, tolerant: bool = True) -> Iterator[Outcome]:
    """One for each planned trial. With `tolerant`, what the gate lets through is neither a failure nor an error."""
    trials = {trial.index: trial for trial in record_of(run).by_case[case_id]}
    for index in range(1, run.info.trials_per_case + 1):
        trial = trials.get(index)
        if trial is None:
            yield Outcome("error", (f"The run stopped before this trial. {run.info.stop_reason or ''}".strip(),))
        elif trial.status == "passed":
            yield Outcome("passed", trial=trial)
        elif trial.status == "failed":
            yield Outcome("tolerated" if tolerant and run.gate.exit_code != 1 else "failure", trial.reasons, trial)
        else:
            yield Outcome("tolerated" if tolerant and run.gate.passed else "error", trial.reasons, trial)


def gate_outcome(run: Run) -> Outcome:
    kinds: tuple[Kind, ...] = ("passed", "failure", "error")
    return Outcome(kinds[run.gate.exit_code], run.gate.reasons)
