"""Trials as skill-creator's grading.json, timing.json and metrics.json. What is unknown is left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from skilleval._core.events import Message, ToolCall, ToolResult, known_sum
from skilleval._core.score import Check
from skilleval._record.trial import Trial, has_outputs


def expectation(check: Check) -> dict[str, Any]:
    evidence = " ".join(filter(None, (check.reason, check.evidence and f'"{check.evidence}"')))
    return {"text": check.text, "passed": check.passed, "evidence": evidence}


def summary(checks: Iterable[Check]) -> dict[str, Any]:
    results = [check.passed for check in checks]
    passed, total = sum(results), len(results)
    return {"passed": passed, "failed": total - passed, "total": total, "pass_rate": passed / total if total else None}


def timing(trials: Sequence[Trial]) -> dict[str, Any]:
    seconds = known_sum(trial.duration for trial in trials)
    amounts = {
        "total_tokens": known_sum(trial.usage.total_tokens for trial in trials),
        "duration_ms": None if seconds is None else round(seconds * 1000),
        "total_duration_seconds": None if seconds is None else round(seconds, 3),
    }
    return {key: amount for key, amount in amounts.items() if amount is not None}


def metrics(trials: Sequence[Trial]) -> dict[str, Any]:
    if not all(map(has_outputs, trials)):
        return {}
    calls: Counter[str] = Counter()
    created: dict[str, None] = {}
    steps = errors = 0
    for trial in trials:
        outputs = trial.outputs
        names = [event.name for event in outputs.transcript if isinstance(event, ToolCall)]
        said = sum(isinstance(event, Message) and event.role == "assistant" for event in outputs.transcript)
        calls.update(names)
        created |= {path: None for path in outputs.files if path not in outputs.modified_files}
        steps += trial.usage.turns or len(names) + said
        errors += sum(isinstance(event, ToolResult) and event.is_error for event in outputs.transcript)
        errors += trial.ending != "finished"
    return {
        "tool_calls": dict(calls),
        "total_tool_calls": calls.total(),
        "total_steps": steps,
        "files_created": list(created),
        "errors_encountered": errors,
    }
