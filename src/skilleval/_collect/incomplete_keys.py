"""Which keys of the Outputs mapping lack something, for checks that get the mapping as plain data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from skilleval._collect.keys import content_keys, first_text_file
from skilleval._collect.new_files import counts_as_new
from skilleval._collect.omissions import explain, hides, lost_events, lost_files, lost_messages, lost_reply, was_cut
from skilleval._collect.outputs import Outputs, attempt_in, inputs_of
from skilleval._core.paths import is_under


def incomplete_keys(outputs: Outputs, data: Mapping[str, Any]) -> dict[str, str]:
    """Key -> what it lacks. `data` is the mapping's content. The keys in `missing_paths` are not among these."""
    attempt = attempt_in(outputs)
    texts = ("reply", "conversation", "events", "tool_calls", "steps", "stdout", "stderr")
    found = {key: f'Some of outputs["{key}"] was cut, because it is too long.' for key in texts if _has_cut(data[key])}
    for omission in lost_events(attempt):
        found |= dict.fromkeys(("conversation", "events", "tool_calls", "steps"), explain(omission))
    for omission in lost_messages(attempt):
        found |= dict.fromkeys(("conversation", "events"), explain(omission))
    if lost := lost_reply(attempt, lambda: outputs.transcript):
        found["reply"] = explain(lost)
    return found | dict(_first_files(outputs))


def missing_paths(outputs: Outputs) -> dict[str, dict[str, str]]:
    """For the keys that hold files: each file or folder that it may lack -> why."""
    omitted, inputs = lost_files(attempt_in(outputs)), inputs_of(outputs)
    if not omitted:
        return {}
    given = inputs.all() if inputs else None
    declared = [output.path for output in outputs.declared if output.path]
    edits = {
        omission.path: explain(omission)
        for omission in omitted
        if given is None
        or omission.part == "folder"
        or omission.path in given
        or (counts_as_new(omission.path) and not any(is_under(omission.path, folder) for folder in declared))
    }
    files = {omission.path: explain(omission) for omission in omitted}
    return {
        "files": files | {f"_modified/{path}".rstrip("/"): why for path, why in edits.items()},
        "modified_files": edits,
    }


def _first_files(outputs: Outputs) -> Iterator[tuple[str, str]]:
    omitted = lost_files(attempt_in(outputs))
    for name, folder in content_keys(outputs).items() if omitted else ():
        first = first_text_file(outputs, folder)
        for omission in omitted:
            is_later = first is not None and (omission.path.count("/"), omission.path) > (first.count("/"), first)
            if (not folder or hides(omission, folder)) and (omission.part == "folder" or not is_later):
                yield from ((f"{name}_{want}", explain(omission)) for want in ("content", "file"))


def _has_cut(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_cut, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and was_cut(value)
