"""What a `cli` runner's command says it consumed."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from skilleval._core.events import NO_USAGE, Usage, known_sum
from skilleval._io.text import decode
from skilleval.backends._task import Task
from skilleval.backends._tools.files import open_inside

_FILE = "output/metrics.json"
_MOST_BYTES = 2**20


def metrics_mark(workspace: Path) -> object:
    """A value that changes whenever the metrics file is written."""
    try:
        status = (workspace / _FILE).lstat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def report_metrics(task: Task, before: object) -> None:
    """Emits the usage in the metrics file, unless an earlier step left it. What is unreadable gets a note."""
    if metrics_mark(task.workspace) in (None, before):
        return
    try:
        with open_inside(task.workspace, _FILE, "rb") as file:
            data = json.loads(decode(file.read(_MOST_BYTES)))
        if not isinstance(data, dict):
            raise ValueError("it is not a JSON object")
    except (OSError, ValueError, RecursionError) as error:
        task.logs.notes.append(f"{_FILE} could not be read, so tokens and cost are unknown: {error}")
        return
    reader = _Reader(task.logs.notes)
    tokens = reader.mapping(data, "token_usage")
    by_model = reader.mapping(data, "per_model_usage")
    models = [reader.mapping(by_model, name) for name in by_model]
    turns = reader.mapping(data, "per_model_turns")
    usage = Usage(
        input_tokens=reader.total(tokens, "input", models),
        output_tokens=reader.total(tokens, "output", models),
        cache_read_tokens=reader.total(tokens, "cache_read", models),
        cache_write_tokens=reader.total(tokens, "cache_create", models),
        cost_usd=reader.total(data, "cost_usd", models),
        turns=reader.total(data, "num_turns", ({"num_turns": count} for count in turns.values())),
    )
    if usage != NO_USAGE:
        task.emit(usage)
    used = data.get("models_used")
    names = [data["model"]] if data.get("model") else used if isinstance(used, list) else []
    task.logs.model = ", ".join(map(str, names))[:200] or None


class _Reader:
    """Reads values from the metrics, and notes those of the wrong type."""

    def __init__(self, notes: list[str]) -> None:
        self._notes = notes

    def mapping(self, holder: dict[str, Any], key: str) -> dict[str, Any]:
        value = holder.get(key)
        if value is not None and not isinstance(value, dict):
            self._ignore(key, value, "an object")
        return value if isinstance(value, dict) else {}

    def total(self, holder: dict[str, Any], key: str, parts: Iterable[dict[str, Any]]) -> Any:
        """The amount, or else the sum of its parts if every one is known."""
        if (amount := self._amount(holder, key)) is not None:
            return amount
        amounts = [self._amount(part, key) for part in parts]
        return None if None in amounts else known_sum(amounts)

    def _amount(self, holder: dict[str, Any], key: str) -> Any:
        value = holder.get(key)
        is_cost = key == "cost_usd"
        if (
            isinstance(value, int | float)
            and not isinstance(value, bool)
            and 0 <= value < 2**63
            and (is_cost or value % 1 == 0)
        ):
            return float(value) if is_cost else int(value)
        if value is not None:
            self._ignore(key, value, "a number from 0" if is_cost else "a whole number from 0")
        return None

    def _ignore(self, key: str, value: object, wanted: str) -> None:
        self._notes.append(f"{_FILE}: {key:.60} was left out. It should be {wanted}, not {value!r:.60}.")
