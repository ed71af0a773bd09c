"""Reads the output of `opencode run --format json`, and the saved parts of its sub-agents."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from attrs import evolve

from skilleval._core.errors import AgentFailed, SkillEvalError, UnavailableError
from skilleval._core.events import Event, Message, SkillLoaded, ToolCall, ToolResult, Usage, total_usage
from skilleval._core.logs import start_of
from skilleval.backends._programs.base import as_count, as_text, describe_exit
from skilleval.backends._programs.session_files import SessionParser, is_invoked
from skilleval.backends._task import Task

TOOL_NAMES = {
    "bash": "Bash",
    "read": "Read",
    "write": "Write",
    "edit": "Edit",
    "apply_patch": "Edit",
    "glob": "Glob",
    "grep": "Grep",
    "skill": "Skill",
    "task": "Agent",
    "todowrite": "TodoWrite",
    "webfetch": "WebFetch",
    "websearch": "WebSearch",
}
_ARGUMENT_NAMES = {
    "filePath": "file_path",
    "oldString": "old_string",
    "newString": "new_string",
    "replaceAll": "replace_all",
    "include": "glob",
    "name": "skill",
}
_SKILL_MARK = "Base directory for this skill"
_GAVE_UP = ("ContextOverflowError", "MessageOutputLengthError", "ContentFilterError")
_NO_MODEL = re.compile(r'(Model not found|No providers? (found|are available))[^\n"\\]*')


def mcp_name(server: str, tool: str) -> str:
    """OpenCode's name for a tool of an MCP server."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool}")


class OpenCodeParser(SessionParser):
    """Turns the output and saved parts of one OpenCode run into events, usage and a final reply."""

    program = "OpenCode"
    sign_in = "Run `opencode auth login`, or set the provider's key, such as ANTHROPIC_API_KEY, to a valid one."
    retry_notice = re.compile(r'message="stream error".*?error\.error=(.*)\n')

    def __init__(self, task: Task, *, invoked: bool = False) -> None:
        super().__init__(task, invoked=invoked)
        self._mocks = {mcp_name(*tool.spec.name.split("__", 2)[1:]): tool.spec.name for tool in task.tools}
        self._starters: dict[str, str] = {}
        """The call that started each sub-agent's session."""
        self._steps: list[Usage] = []
        self._saved_steps: list[tuple[str, Usage]] = []
        self._said: list[str] = []
        self._prompts: list[str] = []
        self._stop_reason: str | None = None
        self._failure: SkillEvalError | None = None

    def read(self, record: dict[str, Any]) -> Iterator[Event]:
        if record.get("type") == "error":
            self._failure = self._failure or self._error(record["error"])
        elif "part" in record:
            part, most = record["part"], self.task.settings.max_turns
            if part["type"] == "step-start":
                self._said, self._stop_reason = [], None
            yield from self.on_model_output()
            yield from self._part(part, None)
            # The program's own limit on steps only asks the model to finish.
            if most and len(self._steps) >= most and self._stop_reason == "tool-calls":
                raise AgentFailed(f"OpenCode reached the maximum number of turns ({most}).")

    def read_saved(self, source: str, record: dict[str, Any]) -> Iterator[Event]:
        message = record["message"]
        if message["role"] == "assistant" and record["part"]["type"] == "step-finish":
            self._saved_steps.append((str(message.get("modelID")), _usage(record["part"])))
        if message["role"] == "assistant" and record["parent"]:
            yield from self._part(record["part"], self._starters.get(source, source))
        elif message["role"] == "assistant":
            self.task.logs.model = f"{message['providerID']}/{message['modelID']}"
        elif not record["parent"] and record["part"]["type"] == "text":
            self._prompts.append(as_text(record["part"]["text"]))

    def usage(self) -> Usage:
        total = total_usage(self._steps)
        is_priced = all(step.cost_usd for step in self._steps)
        return evolve(total, cost_usd=total.cost_usd if is_priced else None)

    def requests(self) -> Iterable[tuple[str, Usage]]:
        return self._saved_steps if len(self._saved_steps) >= len(self._steps) else ()

    def finish(self) -> str | None:
        logs = self.task.logs
        if self._stop_reason is None and (missing := _NO_MODEL.search(logs.stderr.text())):
            said = start_of(missing[0], 300).rstrip(".")
            raise UnavailableError(f"OpenCode: {said}. Check `opencode models`. {self.sign_in}")
        if self._failure:
            raise self._failure
        if self._stop_reason in ("length", "content-filter"):
            raise AgentFailed(f"OpenCode's model stopped early: {self._stop_reason}.")
        if self._stop_reason != "stop":
            raise SkillEvalError(f"OpenCode ended without a final answer ({describe_exit(logs)})")
        if logs.exit_code:
            raise SkillEvalError(f"OpenCode crashed after its answer ({describe_exit(logs)})")
        if is_invoked(self.task) and self._prompts and not any(_SKILL_MARK in prompt for prompt in self._prompts):
            raise SkillEvalError("OpenCode ran a command that has the skill's name, and not the skill. Rename one.")
        return "\n".join(self._said) or None

    def _error(self, error: dict[str, Any]) -> SkillEvalError:
        data = error.get("data") or {}
        said = str(data.get("message") or error["name"])
        if error["name"] in _GAVE_UP:
            return AgentFailed(f"OpenCode: {said}")
        if error["name"] == "ProviderAuthError":
            return UnavailableError(f"OpenCode: {said.rstrip('.')}. {self.sign_in}")
        if error["name"] == "UnknownError" and (logged := self.task.logs.stderr.ending(400)):
            said = f"{said} {logged}"
        return self.failure(said, data.get("statusCode"))

    def _part(self, part: dict[str, Any], parent: str | None) -> Iterator[Event]:
        match part["type"]:
            case "text" if as_text(part["text"]):
                self._said += [part["text"]] if parent is None else []
                yield Message(part["text"], parent=parent)
            case "reasoning" if as_text(part["text"]):
                yield Message(part["text"], role="reasoning", parent=parent)
            case "tool":
                yield from self._tool(part, parent)
            case "step-finish":
                self._steps.append(_usage(part))
                self._stop_reason = part["reason"] if parent is None else self._stop_reason

    def _tool(self, part: dict[str, Any], parent: str | None) -> Iterator[Event]:
        tool, state, call_id = as_text(part["tool"]), part["state"], as_text(part["callID"])
        arguments, details = dict(state["input"]), state.get("metadata") or {}
        # A shell command that failed has "completed" too. One that was killed has no exit code.
        exit_code = details.get("exit", 0)
        failed = state["status"] == "error" or exit_code != 0 or tool == "invalid"
        if tool == "invalid":
            tool, arguments = as_text(arguments["tool"]), {}
        if tool in TOOL_NAMES:
            arguments = {_ARGUMENT_NAMES.get(name, name): value for name, value in arguments.items()}
        if tool == "task" and "sessionId" in details:
            self._starters[details["sessionId"]] = call_id
        yield ToolCall(self._mocks.get(tool) or TOOL_NAMES.get(tool, tool), arguments, id=call_id, parent=parent)
        if state["status"] in ("completed", "error"):
            content = as_text(state.get("error") or state.get("output", ""))
            yield ToolResult(f"Exit code {exit_code}\n{content}" if exit_code else content, id=call_id, is_error=failed)
            if tool == "skill" and not failed:
                yield SkillLoaded(as_text(arguments["skill"]))


def _usage(step: dict[str, Any]) -> Usage:
    tokens, cost = step["tokens"], step.get("cost")
    counted = Usage(
        input_tokens=as_count(tokens["input"]),
        output_tokens=as_count(tokens["output"]) + as_count(tokens.get("reasoning", 0)),
        cache_read_tokens=as_count(tokens["cache"]["read"]),
        cache_write_tokens=as_count(tokens["cache"]["write"]),
        # A model with no known price, and a provider that reports nothing, both show as zeros.
        cost_usd=cost if isinstance(cost, int | float) and cost > 0 else None,
        turns=1,
    )
    return counted if counted.total_tokens else Usage(turns=1)
