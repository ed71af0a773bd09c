"""Reads the output of `codex exec --json`, and the session files that hold what it leaves out."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from attrs import evolve

from skilleval._core.errors import AgentFailed, SkillEvalError, UnavailableError
from skilleval._core.events import NO_USAGE, Event, Message, SkillLoaded, ToolCall, ToolResult, Usage, total_usage
from skilleval._core.reads import files_read, has_suffix
from skilleval.backends._programs.base import as_count, as_text, describe_exit
from skilleval.backends._programs.session_files import SessionParser, is_invoked
from skilleval.backends._task import Task

_STATUS = re.compile(r"status:? (\d{3})\b")
_INJECTED_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>")
_SKILL_NAME = re.compile(r"""^[\s\d]*name:[ \t]*["']?(.+?)["']?\s*$""", re.MULTILINE)
_SAVED_KINDS = {
    "CommandExecution": "command_execution",
    "FileChange": "file_change",
    "McpToolCall": "mcp_tool_call",
    "AgentMessage": "agent_message",
}


class CodexParser(SessionParser):
    """Turns the output and session files of one Codex run into events, usage and a final reply."""

    program = "Codex"
    sign_in = "Run `codex login`, or set CODEX_API_KEY to a valid key."

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._started: set[str] = set()
        self._loaded: set[str] = set()
        self._sub_agents: dict[str, str] = {}
        """The thread that each session file of a sub-agent belongs to."""
        self._starters: dict[str, str] = {}
        """The call that started each sub-agent's thread."""
        self._requests: dict[str, Usage] = {}
        self._request_models: dict[str, str] = {}
        self._session_models: dict[str, str] = {}
        self._totals: Usage | None = None
        self._failure: str | None = None
        self._reply: str | None = None

    def read(self, record: dict[str, Any]) -> Iterator[Event]:
        match record.get("type"):
            case "item.started" | "item.completed" as kind:
                yield from self._item(record["item"], is_done=kind == "item.completed")
            case "turn.completed":
                self._totals = _usage(record["usage"])
            case "turn.failed":
                self._failure = as_text(record["error"]["message"])
            case "error" if record["message"].startswith("Reconnecting"):
                self.retries.append(record["message"])
                # The first retry may come with a refreshed token.
                if sum("status 401" in reason for reason in self.retries) > 1:
                    raise self._error(record["message"])

    def read_saved(self, source: str, record: dict[str, Any]) -> Iterator[Event]:
        payload, thread = record.get("payload") or {}, self._sub_agents.get(source)
        match record.get("type"), payload.get("type"):
            case "session_meta", _ if payload.get("parent_thread_id"):
                self._sub_agents.setdefault(source, as_text(payload["id"]))
            case "turn_context", _:
                self.answered_by(as_text(payload["model"]), is_main=thread is None)
                self._session_models[source] = payload["model"]
            case "token_usage_record", _:
                self._request_models[payload["response_id"]] = self._session_models.get(source, "")
                self._requests[payload["response_id"]] = _usage(payload["usage"])
            case "response_item", "message" if payload["role"] == "user":
                texts = (part.get("text", "") for part in payload["content"])
                for found in (_INJECTED_SKILL.match(text) for text in texts if text != self.task.prompt):
                    yield from self._load(found[1]) if found else ()
            case "event_msg", "item_completed" if thread and payload["thread_id"] == thread:
                if payload["item"]["type"] in _SAVED_KINDS:
                    parent = self._starters.get(thread, thread)
                    yield from self._item(_as_streamed(payload["item"]), is_done=True, parent=parent)

    def usage(self) -> Usage:
        # The stream's total leaves sub-agents out, and never comes when the program is cut short.
        known = total_usage(self._requests.values()) if self._requests else self._totals or NO_USAGE
        return evolve(known, turns=len(self._requests) or None)

    def requests(self) -> Iterable[tuple[str, Usage]]:
        saved = [(self._request_models[key], usage) for key, usage in self._requests.items()]
        return saved or [(self.task.logs.model or "", self.usage())]

    def finish(self) -> str | None:
        logs, skill = self.task.logs, self.task.skill
        if self._failure is not None:
            raise self._error(self._failure)
        if self._totals is None:
            if "Input exceeds the maximum length" in logs.stderr.text():
                raise AgentFailed(f"Codex refused a prompt this long ({describe_exit(logs)})")
            raise SkillEvalError(f"Codex ended without a result ({describe_exit(logs)})")
        if logs.exit_code:
            raise SkillEvalError(f"Codex crashed after its result ({describe_exit(logs)})")
        if skill and is_invoked(self.task) and not self._loaded & {skill.name, skill.slug}:
            raise SkillEvalError(f"Codex did not load ${skill.name}. Check that its SKILL.md is valid YAML.")
        return self._reply

    def _error(self, said: str) -> SkillEvalError:
        if "Incomplete response" in said:
            return AgentFailed(f"Codex: {said}")
        if said.startswith("Missing environment variable") or "model_not_found" in said:
            return UnavailableError(f"Codex: {said}")
        status = _STATUS.search(said)
        return self.failure(said, int(status[1]) if status else None)

    def _item(self, item: dict[str, Any], *, is_done: bool, parent: str | None = None) -> Iterator[Event]:
        kind = item["type"]
        if kind == "error":
            self.note(f"Codex warned: {item['message']}")
            return
        yield from self.on_model_output()
        if kind in ("agent_message", "reasoning"):
            if is_done and as_text(item["text"]):
                is_speech = kind == "agent_message"
                self._reply = item["text"] if is_speech and parent is None else self._reply
                yield Message(item["text"], role="assistant" if is_speech else "reasoning", parent=parent)
            return
        # A search has no query until it is done.
        for call in _calls(item, parent) if is_done or kind != "web_search" else ():
            assert call.id is not None
            if call.id not in self._started:
                self._started.add(call.id)
                yield call
            if is_done:
                yield (result := _result(item, call.id))
                yield from self._skills_read(call, result)
                self._starters = dict.fromkeys(item.get("receiver_thread_ids", ()), call.id) | self._starters

    def _skills_read(self, call: ToolCall, result: ToolResult) -> Iterator[Event]:
        """Codex has no skill tool: its model reads SKILL.md with the shell, often in a line that fails later."""
        skill = self.task.skill
        for path in files_read(call) if call.name == "Bash" else ():
            file = PurePosixPath(path.replace("\\", "/"))
            if file.name != "SKILL.md":
                continue
            shown = _SKILL_NAME.findall(result.content)
            # The stream does not say in which folder a command ran.
            is_ours = skill and (has_suffix(path, f"{skill.slug}/SKILL.md") or len(file.parts) == 1)
            if skill and is_ours and (skill.name in shown or (len(file.parts) > 1 and not result.is_error)):
                yield from self._load(skill.name)
            elif file.parent.parent.name in ("skills", ".system") and not result.is_error and "*" not in path:
                yield from self._load(file.parent.name)

    def _load(self, name: str) -> Iterator[Event]:
        if name not in self._loaded:
            self._loaded.add(name)
            yield SkillLoaded(name)


def _calls(item: dict[str, Any], parent: str | None) -> Iterable[ToolCall]:
    call_id = as_text(item["id"])

    def call(name: str, arguments: object) -> list[ToolCall]:
        return [ToolCall(name, arguments if isinstance(arguments, dict) else {}, id=call_id, parent=parent)]

    match item["type"]:
        case "command_execution":
            return call("Bash", {"command": _without_shell(as_text(item["command"]))})
        case "file_change":
            return [
                ToolCall(
                    "Write" if change["kind"] == "add" else "Edit",
                    {"file_path": change["path"], "kind": change["kind"]},
                    id=f"{call_id}.{number}",
                    parent=parent,
                )
                for number, change in enumerate(item["changes"])
            ]
        case "mcp_tool_call":
            return call(f"mcp__{item['server']}__{item['tool']}", item["arguments"])
        case "collab_tool_call":
            name = "Agent" if item["tool"] == "spawn_agent" else as_text(item["tool"])
            return call(name, {"prompt": item["prompt"]} if item.get("prompt") else {})
        case "web_search":
            return call("WebSearch", {"query": item["query"]})
        case "todo_list":
            return call("TodoWrite", {"todos": item["items"]})
    return ()


def _result(item: dict[str, Any], call_id: str) -> ToolResult:
    failed = item.get("status") in ("failed", "declined") or bool(item.get("exit_code") or item.get("error"))
    blocks = (item.get("result") or {}).get("content") or ()
    text = "\n".join(block["text"] if block["type"] == "text" else f"[{block['type']}]" for block in blocks)
    content = item.get("aggregated_output") or text or (item.get("error") or {}).get("message") or ""
    prefix = f"Exit code {item['exit_code']}\n" if item.get("exit_code") else ""
    return ToolResult(prefix + as_text(content), id=call_id, is_error=failed)


def _without_shell(line: str) -> str:
    with suppress(ValueError):
        match shlex.split(line):
            case [_, "-lc" | "-c" | "-Command", command] | [_, "-NoProfile", "-Command", command]:
                return command
    return line


def _as_streamed(item: dict[str, Any]) -> dict[str, Any]:
    """An item of a session file, in the form that stdout would give it."""
    changes = item.get("changes") or {}
    return item | {
        "type": _SAVED_KINDS[item["type"]],
        "command": shlex.join(item.get("command", ())),
        "changes": [{"path": path, "kind": change["type"]} for path, change in changes.items()],
        "text": "".join(block["text"] for block in item.get("content", ())),
    }


def _usage(counts: dict[str, Any]) -> Usage:
    everything, output = as_count(counts["input_tokens"]), as_count(counts["output_tokens"])
    if not everything + output:
        return NO_USAGE  # A provider that reports nothing shows as zeros.
    read = as_count(counts.get("cached_input_tokens", 0))
    written = as_count(counts.get("cache_write_input_tokens", 0))
    return Usage(
        input_tokens=max(everything - read - written, 0),
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
