"""runs/<version>/eval-<id>/: one folder for each case, over all its trials."""

from __future__ import annotations

from typing import Any

from skilleval._compare import gradings
from skilleval._compare.checks import checks_by_trial
from skilleval._core.score import Check
from skilleval._io.json_data import json_bytes
from skilleval._record.folder import Transaction
from skilleval._record.run import Run
from skilleval._record.run_record import record_of


def all_checks(run: Run) -> list[Check]:
    return [
        check for trials in record_of(run).by_case.values() for checks in checks_by_trial(trials) for check in checks
    ]


def pass_rate(run: Run) -> float | None:
    """The share of its checks that a run passed. None if it has none."""
    checks = all_checks(run)
    return sum(check.passed for check in checks) / len(checks) if checks else None


def write_evals(writer: Transaction, prefix: str, run: Run) -> None:
    for case_id, trials in record_of(run).by_case.items():
        if not trials:
            continue
        checks = [(trial, check) for trial, own in zip(trials, checks_by_trial(trials), strict=True) for check in own]
        grading: dict[str, Any] = {
            "expectations": [gradings.expectation(check) | {"trial": trial.index} for trial, check in checks],
            "summary": gradings.summary(check for _, check in checks),
        }
        if errors := [{"trial": trial.index, "error": trial.error} for trial in trials if trial.status == "error"]:
            grading["errors"] = errors
        files = {
            "grading.json": grading,
            "timing.json": gradings.timing(trials) | {"trials": len(trials)},
            "outputs/metrics.json": gradings.metrics(trials),
        }
        for name, data in files.items():
            writer.write(f"{prefix}/eval-{record_of(run).cases[case_id].key}/{name}", json_bytes(data, indent=2))
