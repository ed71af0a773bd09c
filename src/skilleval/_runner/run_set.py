"""The runs of many suites, with one gate."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

from skilleval._core.data import Shape
from skilleval._core.display import Reported
from skilleval._core.events import known_sum
from skilleval._core.wording import pluralize
from skilleval._record.exposure import TASK_LEFT_OUT
from skilleval._record.gate import Gate, gate_of
from skilleval._record.run import Run, has_cost_gaps
from skilleval._record.shared.notes import upload_notes
from skilleval._suite.dataset import NOT_APPLIED

if TYPE_CHECKING:
    from skilleval._report import Summary


@frozen(repr=False, eq=False)
class RunSet(Reported):
    """The runs of several suites, with one gate. `run_all` returns it.

    Attributes:
        runs: The run of each suite, by the suite's name. For a skipped suite it is the earlier green run.
        skipped: The names of the suites that did not run because of `skip_green`.
        refused: The suites that could not start, each with the reason. This includes a suite's file that does not load,
            and a link to a skill that is gone.
    """

    runs: Mapping[str, Run]
    skipped: tuple[str, ...]
    refused: Mapping[str, str]
    _passed_over: dict[str, str] = field(factory=dict, init=False)
    """The files that look like suites and were not run, each with the reason."""

    _shape = Shape(add=("_passed_over",))

    @property
    def gate(self) -> Gate:
        """The gate of all the suites together.

        Its exit code is 1 if any suite is red. Otherwise it is 2 if any suite could not be measured or could not start,
        or if there was no suite.
        """
        reasons: dict[int, list[str]] = {0: [], 1: [], 2: [f"{name}: {why}" for name, why in self.refused.items()]}
        for name, run in self.runs.items():
            reasons[run.gate.exit_code] += (f"{name}: {reason}" for reason in run.gate.reasons)
        return gate_of(reasons[1], reasons[2] if self.runs or self.refused else ["There was no suite to run."])

    @property
    def cost_usd(self) -> float | None:
        """What the suites that ran are known to have spent."""
        return known_sum(run.cost_usd for name, run in self.runs.items() if name not in self.skipped)

    @property
    def cost_is_partial(self) -> bool:
        """Whether `cost_usd` has a figure that leaves something out, such as a suite whose agent reports no cost."""
        ran = (run for name, run in self.runs.items() if name not in self.skipped)
        return self.cost_usd is not None and any(map(has_cost_gaps, ran))

    @property
    def cost_is_estimate(self) -> bool:
        """Whether some of `cost_usd` was worked out from list prices."""
        return any(run.cost_is_estimate for name, run in self.runs.items() if name not in self.skipped)

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each suite, and one with no `exit_code` for each file that was passed over.

        `not_run` is the reason why a suite could not start, or why a file was passed over.
        """
        ran = [
            {"suite": name, "run_id": run.id, "exit_code": run.gate.exit_code, "skipped": name in self.skipped}
            | {"passed": run.tally.passed, "measured": run.tally.measured, "errors": run.tally.errors}
            | {
                "cost_usd": run.cost_usd,
                "cost_is_partial": run.cost_is_partial,
                "cost_is_estimate": run.cost_is_estimate,
                "not_run": None,
            }
            for name, run in self.runs.items()
        ]
        costs = ("cost_usd", "cost_is_partial", "cost_is_estimate")
        unknown = dict.fromkeys(("run_id", "passed", "measured", "errors", *costs))
        return ran + [
            {"suite": name, "exit_code": exit_code, "skipped": False, **unknown, "not_run": reason}
            for exit_code, reasons in ((2, self.refused), (None, self._passed_over))
            for name, reason in reasons.items()
        ]

    def _summary(self) -> Summary:
        from skilleval import _report

        words = (_report.Line("green", "good"), _report.Line("red", "bad"), _report.Line("not measured", "unsure"))
        rows: list[list[str | _report.Line]] = [
            [name, words[run.gate.exit_code], str(run.tally), f"{run.id}{' (earlier)' * (name in self.skipped)}"]
            for name, run in self.runs.items()
        ]
        rows += ([name, _report.Line("could not start", "unsure"), "", ""] for name in self.refused)
        gate, cost = self.gate, "" if self.cost_usd is None else f"Spent: ${self.cost_usd:.2f}"
        if self.cost_is_estimate:
            cost += " (estimate)"
        if self.cost_is_partial:
            cost += " or more, as some costs were not reported"
        return [
            _report.Heading(pluralize(len(rows), "suite")),
            _report.Table(("suite", "gate", "trials", "run"), rows),
            _report.Bullets([f"Not run: {file} ({reason})" for file, reason in self._passed_over.items()]),
            _report.Bullets(
                [
                    note
                    for run in self.runs.values()
                    for note in run.notes
                    if note.startswith((NOT_APPLIED, TASK_LEFT_OUT))
                ]
            ),
            _report.Bullets(
                [f"{name}: {note}" for name, run in self.runs.items() for note in upload_notes(run.path).values()]
            ),
            _report.Line(cost),
            [
                _report.Line(str(gate).splitlines()[0], words[gate.exit_code].tone, strong=True),
                _report.Bullets(gate.reasons),
            ],
        ]

    def __repr__(self) -> str:
        return f"<RunSet: {len(self.runs) + len(self.refused)} suites, exit code {self.gate.exit_code}>"
