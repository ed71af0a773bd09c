"""The mapping side of Outputs: the keys and shapes that `eval.yaml` checks are written against."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skilleval._collect.new_files import counts_as_new
from skilleval._core.attempt import Attempt, exit_code_of
from skilleval._core.case import Case
from skilleval._core.events import Message, ToolCall, ToolResult, with_results
from skilleval._core.paths import is_under
from skilleval._io.json_data import to_jsonable
from skilleval._io.text import decode

if TYPE_CHECKING:
    from skilleval._collect.outputs import Outputs

MODIFIED = "_modified"

_STEP_KEYS = ("conversation", "events", "tool_calls", "exit_code", "duration_s", "token_usage", "cost_usd", "num_turns")


class Source(NamedTuple):
    """What the keys are made from, besides the typed attributes."""

    attempt: Attempt
    case: Case | None
    folder: Path
    read_log: Callable[[str], str]


class FileEntries(dict[str, Any]):
    """Path -> content. A file is listed once, and is also found by its `aliases`, which are other name -> key."""

    def __init__(self, entries: Any = (), aliases: Mapping[str, str] | None = None) -> None:
        super().__init__(entries)
        self.aliases = {name: key for name, key in (aliases or {}).items() if not dict.__contains__(self, name)}

    def __missing__(self, name: str) -> Any:
        return self[self.aliases[name]]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.aliases

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(self.aliases.get(name, name), default)

    def listed_as_modified(self) -> FileEntries:
        """The same files. Those that have an alias under _modified/ are listed by that name."""
        renamed = {key: name for name, key in self.aliases.items() if is_under(name, MODIFIED)}
        others = {name: key for name, key in self.aliases.items() if key not in renamed}
        return FileEntries({renamed.get(key, key): entry for key, entry in self.items()}, others | renamed)


def lookups(outputs: Outputs, source: Source) -> dict[str, Callable[[], Any]]:
    attempt, case = source.attempt, source.case
    found: dict[str, Callable[[], Any]] = {
        "files": lambda: _file_entries(outputs, source),
        "modified_files": lambda: _modified_texts(outputs, source),
        "tool_calls": lambda: _tool_calls(outputs),
        "annotations": lambda: copy.deepcopy(dict(case.annotations)) if case else {},
        "inputs": lambda: _inputs(case) if case else "",
        "reply": lambda: outputs.reply,
        "conversation": lambda: _conversation(outputs),
        "events": lambda: list(_events(outputs)),
        "stdout": lambda: source.read_log("stdout") or outputs.reply,
        "stderr": lambda: source.read_log("stderr"),
        "exit_code": lambda: exit_code_of(attempt.ending, attempt.exit_code),
        "duration_s": lambda: attempt.duration,
        "token_usage": lambda: _token_usage(outputs),
        "cost_usd": lambda: outputs.usage.cost_usd,
        "num_turns": lambda: outputs.usage.turns,
        "case_dir": lambda: str(source.folder),
        "hook_outputs": lambda: copy.deepcopy(dict(attempt.hook_outputs)),
        "steps": lambda: {
            step.id: {key: outputs.of_step(step.id)[key] for key in _STEP_KEYS}
            | {"output": step.reply, "result": copy.deepcopy(dict(step.result))}
            for step in attempt.steps
        },
    }
    for name, folder in content_keys(outputs).items():
        found[f"{name}_content"] = partial(_first_text, outputs, folder, "content")
        found[f"{name}_file"] = partial(_first_text, outputs, folder, "file")
    for key, file in annotated_files(case):
        found[f"annotation_{key}_content"] = partial(_read_text, file)
    return found


def content_keys(outputs: Outputs) -> dict[str, str]:
    """The <name> of each <name>_content key -> the folder whose first text file it holds."""
    folders = [output.path for output in outputs.declared if output.path] or [""]
    return {folder.rpartition("/")[2] or "main": folder for folder in folders}


def first_text_file(outputs: Outputs, folder: str) -> str | None:
    inside = [path for path in outputs.files if not folder or is_under(path, folder)]
    inside.sort(key=lambda path: path.count("/"))
    return next((path for path in inside if isinstance(outputs.files[path], str)), None)


def places(outputs: Outputs, path: str) -> tuple[str, ...]:
    """The names that a file goes by: its own if it is new or declared, and one under _modified/ if edited."""
    if path not in outputs.modified_files:
        return (path,)
    declared = any(output.path and is_under(path, output.path) for output in outputs.declared)
    return (path, f"{MODIFIED}/{path}") if declared else (f"{MODIFIED}/{path}",)


def _new_files(outputs: Outputs, source: Source) -> list[str]:
    """The collected files that the agent made outside the declared outputs."""
    declared = [output.path for output in outputs.declared if output.path]
    known = {*outputs.modified_files, *(file.path for file in source.attempt.files if file.is_input)}
    if source.case and source.attempt.workspace is None:
        known |= source.case.files.keys()
    return [
        path
        for path in outputs.files
        if path not in known and counts_as_new(path) and not any(is_under(path, folder) for folder in declared)
    ]


def _file_entries(outputs: Outputs, source: Source) -> FileEntries:
    declared = [output.path for output in outputs.declared if output.path]
    entries = {place: _entry(outputs, path) for path in outputs.files for place in places(outputs, path)}
    aliases = {f"{MODIFIED}/{path}": path for path in _new_files(outputs, source)}
    # agent-eval-harness makes a folder of every output's path, even where it names one file.
    aliases |= {f"{path}/{path.rpartition('/')[2]}": path for path in declared if path in entries}
    files = FileEntries(entries, aliases)
    return files.listed_as_modified() if declared else files


def _modified_texts(outputs: Outputs, source: Source) -> dict[str, str]:
    entries = {path: _entry(outputs, path) for path in sorted([*outputs.modified_files, *_new_files(outputs, source)])}
    return {path: entry for path, entry in entries.items() if isinstance(entry, str)}


def _tool_calls(outputs: Outputs) -> list[dict[str, Any]]:
    """A declared tool output is the main agent's calls alone."""
    is_declared = any(output.tool for output in outputs.declared)
    calls = [call for call in outputs.tool_calls if call.parent is None or not is_declared]
    return [{"name": call.name, "input": to_jsonable(call.input)} for call in calls]


def annotated_files(case: Case | None) -> Iterator[tuple[str, Path]]:
    """The annotations that name a file of the dataset."""
    if case is None or case.folder is None:
        return
    for key, value in case.annotations.items():
        # os.path, because Path raises for a sentence that is too long to be a name.
        if isinstance(value, str) and os.path.isfile(file := case.folder / value):  # noqa: PTH113, SIM102
            if file.resolve().is_relative_to(case.folder.parent.resolve()):
                yield key, file


def _read_text(file: Path) -> str:
    return _with_plain_line_ends(decode(file.read_bytes()))


def _with_plain_line_ends(text: str) -> str:
    """As Python reads a text file, which is what the checks were written against."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _entry(outputs: Outputs, path: str) -> str | dict[str, Any]:
    content = outputs.files[path]
    if isinstance(content, str):
        return _with_plain_line_ends(content)
    return {"_binary": True, "path": str(outputs.files.location(path)), "name": path.rpartition("/")[2]}


def _first_text(outputs: Outputs, folder: str, want: str) -> str:
    """Empty when there is no such file, so that a check on it fails rather than raises."""
    path = first_text_file(outputs, folder)
    if path is None:
        return ""
    return str(_entry(outputs, path) if want == "content" else outputs.files.location(path))


def _inputs(case: Case) -> str:
    values = case.input or {"prompt": case.prompt}
    return "\n\n".join(
        f"**{key}**: {value if isinstance(value, str) else json.dumps(to_jsonable(value), ensure_ascii=False)}"
        for key, value in values.items()
    )


def _conversation(outputs: Outputs) -> str:
    said = [
        event.text
        for event in outputs.transcript
        if isinstance(event, Message) and event.role == "assistant" and event.parent is None
    ]
    if not any(outputs.reply in text for text in said[-1:]):
        said.append(outputs.reply)
    return "\n\n".join(said).strip()


def _token_usage(outputs: Outputs) -> dict[str, int] | None:
    usage = outputs.usage
    counts = {
        "input": usage.input_tokens,
        "output": usage.output_tokens,
        "cache_read": usage.cache_read_tokens,
        "cache_create": usage.cache_write_tokens,
    }
    return {key: count for key, count in counts.items() if count is not None} or None


def _events(outputs: Outputs) -> Iterator[dict[str, Any]]:
    answered = {id(result): call for call, result in with_results(outputs.transcript) if result}
    for event in outputs.transcript:
        if isinstance(event, Message) and event.role == "assistant":
            yield {"type": "assistant", "text": event.text, "tools": [], "parent_tool_use_id": event.parent}
        elif isinstance(event, ToolCall):
            tools = [{"name": event.name, "id": event.id, "input": to_jsonable(event.input)}]
            yield {"type": "assistant", "text": "", "tools": tools, "parent_tool_use_id": event.parent}
        elif isinstance(event, ToolResult):
            call = answered.get(id(event))
            yield {
                "type": "tool_result",
                "tool_use_id": event.id,
                "tool_name": call.name if call else "",
                "content": event.content,
                "is_error": event.is_error,
            }
    if outputs.transcript:
        yield {"type": "result", "cost_usd": outputs.usage.cost_usd, "num_turns": outputs.usage.turns}
