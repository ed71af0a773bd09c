"""The `expect` block of a `plugin eval` mock, as a judge."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from attrs import evolve, frozen

from skilleval._core.events import ToolCall
from skilleval._suite.formats.plugin_eval.mocks import expected_pattern, field_of
from skilleval.judges._base import as_judge
from skilleval.judges._context import Context, Judge

_TYPES = {"string": (str,), "number": (int, float), "boolean": (bool,), "array": (list,), "object": (dict,)}


def mock_inputs_judge(expected: Mapping[str, Mapping[str, Any]]) -> Judge:
    """Fails a trial in which a mock got other input than it expects. `expected` is by tool, and then by field."""
    return evolve(as_judge(_MockInputs(expected)), name="mock_inputs", weight=0)


@frozen
class _MockInputs:
    expected: Mapping[str, Mapping[str, Any]]

    def __call__(self, ctx: Context) -> tuple[bool, str]:
        for call in (event for event in ctx.outputs.transcript if isinstance(event, ToolCall)):
            for path, wanted in self.expected.get(call.name, {}).items():
                value = field_of(call.input, path)
                if not _fits(value, wanted):
                    return False, f"{call.name} expects {path} to be {wanted}, not {value!r:.200}."
        return True, "Each mock got the input that it expects."


def _fits(value: object, wanted: object) -> bool:
    if isinstance(wanted, list):
        return value in wanted
    if isinstance(wanted, str) and wanted in _TYPES:
        return type(value) in _TYPES[wanted]
    if pattern := expected_pattern(wanted):
        return value is not None and pattern.search(str(value)) is not None
    return value == wanted
