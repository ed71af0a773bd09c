"""Reads Gemini CLI's stream-json output, and the saved chats that hold what it leaves out."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from attrs import evolve

from skilleval._core.errors import AgentFailed, SkillEvalError, TransientError, UnavailableError
from skilleval._core.events import Event, Message, SkillLoaded, ToolCall, ToolResult, Usage, total_usage
from skilleval.backends._programs.base import as_count, as_text, describe_exit
from skilleval.backends._programs.session_files import SessionParser
from skilleval.backends._task import Task

TOOL_NAMES = {
    "run_shell_command": "Bash",
    "read_file": "Read",
    "read_many_files": "Read",
    "write_file": "Write",
    "replace": "Edit",
    "glob": "Glob",
    "grep_search": "Grep",
    "activate_skill": "Skill",
    "invoke_agent": "Agent",
    "write_todos": "TodoWrite",
    "web_fetch": "WebFetch",
    "google_web_search": "WebSearch",
}
_ARGUMENT_NAMES = {"Skill": {"name": "skill"}, "Grep": {"dir_path": "path"}, "Glob": {"dir_path": "path"}}
_WRAPPED = re.compile(r"<untrusted_context>\n(.*)\n</untrusted_context>", re.DOTALL)
# Anchored at the end, where the command's own output cannot stand.
_SHELL_FAILED = re.compile(
    r"(?:^|\n)(?:Exit Code: -?[1-9]\d*|Signal: \w+)(?:\nBackground PIDs: .*)?(?:\nProcess Group PGID: \d+)?\s*\Z"
    r"|\ACommand was (?:automatically )?cancelled"
)
_STATUS = re.compile(r"^\s*status: (\d{3})\b", re.MULTILINE)
_GAVE_UP = re.compile(r"Loop detected|session turns|response was (blocked|truncated)|no final response", re.I)
# The program gives this name to a lack of capacity at Google too.
_QUOTA_IS_FINAL = re.compile(r"TerminalQuotaError: (?!No capacity)")
_QUOTA_DELAY = re.compile(r"retryDelayMs: (\d+)")
_NOT_SIGNED_IN, _OUT_OF_TURNS = 41, 53


class GeminiParser(SessionParser):
    """Turns the output and saved chats of one Gemini CLI run into events, usage and a final reply."""

    program = "Gemini CLI"
    sign_in = "Run `gemini` once and sign in, or set GEMINI_API_KEY to a valid key."
    retry_notice = re.compile(r"^(Attempt \d+ failed.*?)\.? Retrying", re.MULTILINE)

    def __init__(self, task: Task, *, invoked: bool = False) -> None:
        super().__init__(task, invoked=invoked)
        self._mocks = {_mcp_name(tool.spec.name): tool.spec.name for tool in task.tools}
        self._calls: dict[str, ToolCall] = {}
        """Those that have no result yet."""
        self._shown: dict[str, ToolResult] = {}
        """What stdout says of a call. It is text for display, with no exit code, so the saved result is awaited."""
        self._saved: dict[str, ToolResult] = {}
        self._seen: set[str] = set()
        self._sub_agents: dict[str, str] = {}
        self._requests: dict[str, Usage] = {}
        self._request_models: dict[str, str] = {}
        self._totals_by_model: dict[str, Usage] = {}
        self._thought_tokens: dict[str, int] = {}
        self._reply_parts: list[str] = []
        self._reply: str | None = None
        self._fatal_message: str | None = None
        self._result: dict[str, Any] | None = None
        self._totals: Usage | None = None

    def read(self, record: dict[str, Any]) -> Iterator[Event]:
        match record.get("type"):
            case "message" if record["role"] == "assistant":
                yield from self.on_model_output()
                yield from self._results()
                self._reply_parts.append(as_text(record["content"]))
            case "tool_use":
                yield from self.on_model_output()
                yield from self.flush()
                self._reply = None
                yield self._call(record["tool_id"], record["tool_name"], record["parameters"], None)
            case "tool_result":
                call_id, failed = as_text(record["tool_id"]), record["status"] != "success"
                content = (record.get("error") or {}).get("message") or record.get("output") or ""
                self._shown[call_id] = ToolResult(as_text(content), id=call_id, is_error=failed)
                if failed or self._calls[call_id].name == "Skill":
                    yield from self._answer(call_id)
            case "error":
                self.note(f"Gemini CLI warned: {record['message']}")
                if record.get("severity") == "error" or _GAVE_UP.search(record["message"]):
                    self._fatal_message = as_text(record["message"])
            case "result":
                self._result = record
                yield from self.flush()
                self._totals = _usage(record["stats"], "input_tokens", "output_tokens")
                for model, counts in (record["stats"].get("models") or {}).items():
                    self._totals_by_model[model] = _usage(counts, "input_tokens", "output_tokens")

    def read_saved(self, source: str, record: dict[str, Any]) -> Iterator[Event]:
        if record.get("kind") == "subagent":
            starters = (call.id for call in reversed(self._calls.values()) if call.name == "Agent")
            self._sub_agents[source] = next(starters, None) or source
        if record.get("type") != "gemini":
            return
        # A message is saved again each time that more is known of it.
        parent, message_id = self._sub_agents.get(source), as_text(record["id"])
        if tokens := record.get("tokens"):
            self._requests[message_id] = _usage(tokens, "input", "output")
            self._thought_tokens[message_id] = as_count(tokens.get("thoughts", 0))
        if record.get("model"):
            self.answered_by(as_text(record["model"]), is_main=parent is None)
            self._request_models[message_id] = record["model"]
        if parent and message_id not in self._seen and isinstance(said := record.get("content"), str) and said:
            self._seen.add(message_id)
            yield Message(said, parent=parent)
        for call in record.get("toolCalls") or ():
            if call.get("result") and call["id"] not in self._seen:
                self._seen.add(call["id"])
                self._saved[call["id"]] = _saved_result(call)
                if parent:
                    yield self._call(call["id"], call["name"], call["args"], parent)
                    yield from self._answer(call["id"])

    def flush(self) -> Iterator[Event]:
        yield from self._results()
        if self._reply_parts:
            self._reply, self._reply_parts = "".join(self._reply_parts), []
            yield Message(self._reply)

    def usage(self) -> Usage:
        # The totals also have the program's own requests, such as choosing a model, but leave thinking out.
        known = self._totals if self._totals and self._totals.total_tokens else total_usage(self._requests.values())
        output = known.output_tokens
        output = None if output is None else output + sum(self._thought_tokens.values())
        return evolve(known, output_tokens=output, turns=len(self._requests) or None)

    def requests(self) -> Iterable[tuple[str, Usage]]:
        unsaved = dict(self._totals_by_model)
        for key, usage in self._requests.items():
            model = self._request_models.get(key, "")
            yield model, evolve(usage, output_tokens=(usage.output_tokens or 0) + self._thought_tokens.get(key, 0))
            if model in unsaved:
                unsaved[model] = _less(unsaved[model], usage)
        yield from unsaved.items()

    def finish(self) -> str | None:
        logs, result = self.task.logs, self._result
        if logs.exit_code == _NOT_SIGNED_IN:
            raise UnavailableError(f"Gemini CLI is not signed in ({describe_exit(logs)}). {self.sign_in}")
        if logs.exit_code == _OUT_OF_TURNS:
            raise AgentFailed(f"Gemini CLI reached the maximum number of turns ({self.task.settings.max_turns}).")
        if result is None:
            raise SkillEvalError(f"Gemini CLI ended without a result ({describe_exit(logs)})")
        if self._fatal_message:
            kind = AgentFailed if _GAVE_UP.search(self._fatal_message) else TransientError
            raise kind(f"Gemini CLI: {self._fatal_message}")
        if result.get("status") != "success":
            error = result.get("error")
            raise self.failure(str(error.get("message") if isinstance(error, dict) else error), self._status())
        if logs.exit_code:
            raise SkillEvalError(f"Gemini CLI crashed after its result ({describe_exit(logs)})")
        if self._reply is None and not self._requests and not self.usage().total_tokens and not self._seen:
            # So it ends when the prompt would not fit in the context.
            raise SkillEvalError(f"Gemini CLI ended without asking its model ({describe_exit(logs)})")
        return self._reply

    def is_used_up(self, said: str) -> bool:
        return super().is_used_up(said) or bool(_QUOTA_IS_FINAL.search(self.task.logs.stderr.text()))

    def resets_at(self) -> float | None:
        delay = _QUOTA_DELAY.search(self.task.logs.stderr.text())
        return time.time() + int(delay[1]) / 1000 if delay else None

    def _status(self) -> int | None:
        """The exit code is the HTTP status, less 256."""
        code, logged = self.task.logs.exit_code or 0, _STATUS.findall(self.task.logs.stderr.text())
        if 400 <= code + 256 < 512:
            return code + 256
        return int(logged[-1]) if logged and int(logged[-1]) % 256 == code else None

    def _call(self, call_id: object, tool: object, arguments: dict[str, Any], parent: str | None) -> ToolCall:
        name = self._mocks.get(as_text(tool)) or TOOL_NAMES.get(as_text(tool), as_text(tool))
        renamed = {_ARGUMENT_NAMES.get(name, {}).get(key, key): value for key, value in arguments.items()}
        call = self._calls[as_text(call_id)] = ToolCall(name, renamed, id=as_text(call_id), parent=parent)
        return call

    def _results(self) -> Iterator[Event]:
        for call_id in list(self._shown):
            yield from self._answer(call_id)

    def _answer(self, call_id: str) -> Iterator[Event]:
        shown, saved = self._shown.pop(call_id, None), self._saved.pop(call_id, None)
        result, call = saved or shown, self._calls.pop(call_id, None)
        if result is None or call is None:
            return
        if call.name == "Bash" and saved is None and not result.is_error:
            self.note("Gemini CLI saved no result for a shell command, so it is not known whether it failed.")
        yield result
        if call.name == "Skill" and not result.is_error:
            yield SkillLoaded(str(call.input.get("skill")))


def _mcp_name(ours: str) -> str:
    name = "_".join(ours.split("__", 2)[1:])
    name = re.sub(r"[^\w.:-]", "_", name if name.startswith("mcp_") else f"mcp_{name}", flags=re.ASCII)
    return name if len(name) < 64 else f"{name[:30]}...{name[-30:]}"


def _saved_result(call: dict[str, Any]) -> ToolResult:
    responses = [part["functionResponse"]["response"] for part in call["result"] if "functionResponse" in part]
    text = "\n".join(str(response.get("error") or response.get("output") or "") for response in responses)
    text = wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else text
    failed = call["status"] != "success" or (call["name"] == "run_shell_command" and _SHELL_FAILED.search(text))
    return ToolResult(text, id=as_text(call["id"]), is_error=bool(failed))


def _less(total: Usage, part: Usage) -> Usage:
    def left(whole: int | None, taken: int | None) -> int:
        return max((whole or 0) - (taken or 0), 0)

    return Usage(
        input_tokens=left(total.input_tokens, part.input_tokens),
        output_tokens=left(total.output_tokens, part.output_tokens),
        cache_read_tokens=left(total.cache_read_tokens, part.cache_read_tokens),
    )


def _usage(counts: dict[str, Any], input_name: str, output_name: str) -> Usage:
    everything, output, cached = (as_count(counts[name]) for name in (input_name, output_name, "cached"))
    if not everything + output:
        return Usage()
    return Usage(input_tokens=max(everything - cached, 0), output_tokens=output, cache_read_tokens=cached)
