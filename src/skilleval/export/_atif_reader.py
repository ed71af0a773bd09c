"""Reads an ATIF trajectory as events."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import get_args

from attrs import evolve, frozen

from skilleval._core.attempt import Ending
from skilleval._core.errors import ConfigError, Problem
from skilleval._core.events import (
    NO_USAGE,
    Event,
    Message,
    SkillLoaded,
    ToolCall,
    ToolResult,
    Usage,
    amounts_of,
    total_usage,
)
from skilleval._core.paths import absolute, relative_path
from skilleval._io.json_data import to_jsonable
from skilleval._parsing.document import Findings, Node, ParseError
from skilleval._parsing.parse_json import parse_json
from skilleval._parsing.reading import exists, read_document
from skilleval.export._atif import CACHE_WRITES

MISSING_SUBAGENT_NOTE = "A sub-agent's steps are not in the trajectory."

_STEP_KEYS = ("source", "message", "reasoning_content", "tool_calls", "observation", "metrics", "is_copied_context")
_ERROR_FLAGS = ("is_error", "tool_result_is_error")
_MOST_NESTED = 20


@frozen(kw_only=True)
class Trajectory:
    """What an ATIF file says that an agent did."""

    prompt: str
    events: tuple[Event, ...]
    reply: str
    model: str | None
    ending: str
    error: str | None
    shows_skill_use: bool
    notes: tuple[str, ...]


def read_trajectory(source: object, label: str) -> Trajectory:
    """`label` stands for the file in messages about a trajectory that is given as data."""
    findings = Findings()
    if isinstance(source, str | os.PathLike):
        document = read_document(absolute(source), findings)
        reader = _Reader(document.path)
    elif isinstance(source, Mapping):
        try:
            # With no line breaks, everything is on line 0, which messages leave out.
            document = Node(parse_json(json.dumps(to_jsonable(source)), first_line=0), Path(label), findings)
        except (ParseError, RecursionError, ValueError) as error:
            raise ConfigError(Problem(str(error), label)) from None
        reader = _Reader(None)
    else:
        raise ConfigError(Problem(f"{source!r:.60} is not a trajectory. Give a JSON file's path, or a dict.", label))
    trace = reader.read(document)
    findings.settle()
    return trace


class _Reader:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._opened = {file}
        self._events: list[Event] = []
        self._prompts: list[str] = []
        self._notes: list[str] = []
        self._step_usage: list[Usage] = []
        self._reply: str | None = None
        self._is_ours = self._has_acted = False

    def read(self, document: Node) -> Trajectory:
        ours = document["extra"]["skilleval"]
        self._is_ours = ours.is_set
        last = self._trajectory(document, None, 0)
        ending, error = ours["ending"].choice(get_args(Ending)) or "finished", ours["error"].text()
        if not self._is_ours and not self._has_acted:
            ending, error = "error", "The trajectory has no step by the agent."
        if not self._is_ours and self._events and isinstance(self._events[-1], ToolCall):
            self._notes.append("The trajectory ends in a tool call with no result. It may have been cut short.")
        usage = self._usage(last["final_metrics"])
        if ours["cost_is_estimate"].flag():
            usage = evolve(usage, cost_is_estimate=True)
        events = (*self._events, usage) if usage != NO_USAGE else tuple(self._events)
        return Trajectory(
            prompt="\n\n".join(self._prompts),
            events=events,
            reply=self._reply or "",
            model=document["agent"]["model_name"].text(),
            ending=ending,
            error=error,
            shows_skill_use=not (self._is_ours and events and ending == "finished" and not ours["triggered"].is_set),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _trajectory(self, document: Node, parent: str | None, depth: int) -> Node:
        """Gives the last of the documents that continue one another."""
        is_first = parent is None
        while _is_trajectory(document, depth):
            embedded = document["subagent_trajectories"].items()
            waiting = {trajectory["trajectory_id"].text() or trajectory.key: trajectory for trajectory in embedded}
            if len(waiting) < len(embedded):
                document["subagent_trajectories"].complain("two have the same trajectory_id. Give each its own.")
            for step in document["steps"].items():
                # Elsewhere, copied steps repeat what has been read already.
                if is_first or not step["is_copied_context"].flag():
                    self._step(step, parent, waiting, depth)
            for name, unclaimed in waiting.items():
                self._trajectory(unclaimed, name, depth + 1)
            reference = document["continued_trajectory_ref"]
            if not reference.text() or (following := self._linked(reference)) is None:
                break
            document, is_first = following, False
        return document

    def _step(self, step: Node, parent: str | None, waiting: dict[str, Node], depth: int) -> None:
        step.extras(_STEP_KEYS)
        step["source"].required_text('Give "system", "user" or "agent".')
        source, extra = step["source"].choice(("system", "user", "agent")), step["extra"]
        text = _content(step["message"])
        if parent is None and extra["is_sidechain"].plain() is True:
            # Harbor puts the steps of Claude Code's sub-agents among the main agent's.
            parent = extra["agent_id"].text() or "sidechain"
        if self._is_ours and extra["is_reply"].flag():
            self._reply = text
        elif self._is_ours and (skill := extra["skill_loaded"].text()) is not None:
            self._events.append(SkillLoaded(skill))
        elif source == "user" and parent is None and not (self._prompts if self._is_ours else self._has_acted):
            self._prompts.append(text)
        elif source == "user" and text:
            self._events.append(Message(text, role="user", parent=parent))
        elif source == "agent":
            self._has_acted = True
            said = {"reasoning": step["reasoning_content"].text(), "assistant": text}
            self._events += [Message(words, role=role, parent=parent) for role, words in said.items() if words]
        calls = list(_calls(step, parent))
        self._events += calls
        step["observation"].extras(["results"])
        for result in step["observation"]["results"].items():
            self._result(result, step, calls, waiting, depth)
        self._step_usage.append(_amounts(step["metrics"], ""))

    def _result(self, result: Node, step: Node, calls: list[ToolCall], waiting: dict[str, Node], depth: int) -> None:
        result.extras(("source_call_id", "content", "subagent_trajectory_ref"))
        # One that names no call is the step's own, and must not answer a call of an earlier step.
        call_id = result["source_call_id"].text() or (calls[-1].id if calls else None) or result.key
        references = result["subagent_trajectory_ref"].items()
        for reference in references:
            subagent = waiting.pop(reference["trajectory_id"].text() or "", None)
            if subagent is None and reference["trajectory_path"].text():
                subagent = self._linked(reference["trajectory_path"])
            if subagent is not None:
                self._trajectory(subagent, call_id, depth + 1)
            elif not reference["trajectory_path"].is_set:
                self._notes.append(MISSING_SUBAGENT_NOTE)
        if result["content"].is_set or not references:
            flags = (extra[key].plain() for extra in (result["extra"], step["extra"]) for key in _ERROR_FLAGS)
            is_error = next((flag for flag in flags if isinstance(flag, bool)), False)
            self._events.append(ToolResult(_content(result["content"]), id=call_id, is_error=is_error))

    def _linked(self, reference: Node) -> Node | None:
        """A file that this one names. Only the trajectory's own folder is looked in, and no address is fetched."""
        try:
            path = reference.path.parent / relative_path(reference.text())
        except ValueError:
            path = None
        if self._file is None or path is None or not exists(path):
            fix = "Give the trajectory by its path, with that file in the same folder."
            reference.complain(f'"{reference.text():.80}" holds more steps, and was not found. {fix}')
        elif path in self._opened:
            reference.complain(f'"{reference.text():.80}" has been read already. Name each file once.')
        else:
            self._opened.add(path)
            return read_document(path, reference.findings)
        return None

    def _usage(self, totals: Node) -> Usage:
        stated = {name: amount for name, amount in amounts_of(_amounts(totals, "total_")).items() if amount is not None}
        amounts = amounts_of(total_usage(self._step_usage)) | stated
        if amounts["input_tokens"] is not None:
            cached = (amounts["cache_read_tokens"] or 0) + (amounts["cache_write_tokens"] or 0)
            # Fewer prompt tokens than cached ones means that some were not reported.
            amounts["input_tokens"] = amounts["input_tokens"] - cached if amounts["input_tokens"] >= cached else None
        amounts["turns"] = totals["extra"]["turns"].whole() if self._is_ours else None
        return Usage(**amounts)


def _is_trajectory(document: Node, depth: int) -> bool:
    version = document["schema_version"].text() or "ATIF-v1"
    if not document["steps"].is_list or not document["steps"].items():
        document.complain('this is not an ATIF trajectory. It needs "steps", a list of one or more.')
    elif version.partition(".")[0] != "ATIF-v1":
        document["schema_version"].complain(f'"{version:.40}" cannot be read. Convert it to a version of ATIF-v1.')
    elif depth > _MOST_NESTED:
        document.complain(f"sub-agents are nested more than {_MOST_NESTED} deep, which is the limit.")
    else:
        return True
    return False


def _calls(step: Node, parent: str | None) -> Iterator[ToolCall]:
    for call in step["tool_calls"].items():
        call.extras(("tool_call_id", "function_name", "arguments"))
        name = call["function_name"].required_text("Give the tool's name.")
        yield ToolCall(name, call["arguments"].mapping(), id=call["tool_call_id"].text() or call.key, parent=parent)


def _content(node: Node) -> str:
    if not node.is_list:
        return node.text() or ""
    return "\n".join(map(_part, node.items()))


def _part(part: Node) -> str:
    if not part.is_mapping:
        return part.text() or ""
    if part["source"].is_set:
        return f"[{part['type'].text()}: {part['source']['path'].text() or '':.200}]"
    return part["text"].text() or ""


def _amounts(node: Node, prefix: str) -> Usage:
    """As ATIF counts them, so `input_tokens` still holds the cached ones."""
    node.fields()
    return Usage(
        input_tokens=node[f"{prefix}prompt_tokens"].whole(),
        output_tokens=node[f"{prefix}completion_tokens"].whole(),
        cache_read_tokens=node[f"{prefix}cached_tokens"].whole(),
        cache_write_tokens=node["extra"][f"{prefix}{CACHE_WRITES}"].whole(),
        cost_usd=node[f"{prefix}cost_usd"].number(least=0),
    )
