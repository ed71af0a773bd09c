"""Reads Claude Code's stream-json output."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from skilleval._core.errors import AgentFailed, SkillEvalError, TransientError, UnavailableError
from skilleval._core.events import (
    Event,
    Message,
    SkillLoaded,
    ToolCall,
    ToolResult,
    Usage,
    known_sum,
    total_usage,
)
from skilleval._io.time_limit import SHARE_FOR_WAITING, report_wait
from skilleval.backends._programs.base import Parser, as_text, describe_exit
from skilleval.backends._programs.quota import USED_UP, quota_error
from skilleval.backends._task import Task

SIGN_IN = "Run `claude auth login`, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN to a valid one."

_EXPANDED_COMMAND = re.compile(r"<command-name>/?([^<\s]+)</command-name>")
_FORKED_COMMAND = "forked-command-"
_KILL_NOTICE = re.compile(r"^Background tasks still running.*", re.MULTILINE)
_LIMIT_REACHED = ("error_max_turns", "error_max_budget_usd")


class ClaudeCodeParser(Parser):
    """Turns the lines of one Claude Code run into events, usage and a final reply."""

    def __init__(
        self,
        task: Task,
        *,
        command: str | None = None,
        expect_listed: bool = False,
        needed_servers: Collection[str] = (),
    ) -> None:
        super().__init__(task)
        self._command = command or (task.skill.slug if task.skill else None)
        self._expect_listed = expect_listed
        self._needed_servers = needed_servers
        self._skill_calls: dict[str, str] = {}
        self._commands_expanded: set[str] = set()
        self._requests: dict[str, Usage] = {}
        self._request_models: dict[str, str] = {}
        self._totals: Usage | None = None
        self._result: dict[str, Any] | None = None
        self._api_error: str | None = None
        self._used_up: dict[str, Any] | None = None
        """What the program said of the subscription's limit, while that limit refuses requests."""
        self._has_started = False
        self._auth_failures = 0
        self._seconds_retrying = 0.0

    def read(self, record: dict[str, Any]) -> Iterable[Event]:
        match record.get("type"):
            case "assistant":
                return self._assistant(record)
            case "user":
                return self._user(record)
            case "system":
                self._system(record)
            case "result":
                self._read_result(record)
            case "rate_limit_event":
                limit = record["rate_limit_info"]
                # A passing rate limit is "rejected" too, but belongs to no window. Overage is paid use that goes on.
                has_window = limit.get("rateLimitType") or limit.get("resetsAt")
                is_refused = limit["status"] == "rejected" and not limit.get("isUsingOverage")
                self._used_up = limit if is_refused and has_window else None
        return ()

    def usage(self) -> Usage:
        # The program's own num_turns counts messages, and leaves sub-agents out.
        known = self._totals or total_usage(self._requests.values())
        return evolve(known, turns=len(self._requests) or None)

    def requests(self) -> Iterable[tuple[str, Usage]]:
        # Totals with no cost are those of a model that the program has no price for.
        return () if self._totals else [(self._request_models[key], usage) for key, usage in self._requests.items()]

    def awaits_first_answer(self) -> bool:
        return self._has_started and not self._requests and self._result is None

    def finish(self) -> str | None:
        logs, result = self.task.logs, self._result
        if result is None and "cannot be used with root" in logs.stderr.text():
            raise UnavailableError('Claude Code refuses "bypassPermissions" as root. Leave the permission mode out.')
        if result is None:
            raise SkillEvalError(f"Claude Code ended without a result ({describe_exit(logs)})")
        if result.get("is_error") or result.get("subtype") != "success":
            raise self._failure(result)
        if logs.exit_code:
            raise SkillEvalError(f"Claude Code crashed after its result ({describe_exit(logs)})")
        reply = result["result"] if isinstance(result.get("result"), str) else None
        if self.task.arguments is not None and self.task.skill and not self._commands_expanded:
            raise SkillEvalError(f"Claude Code did not run /{self._command}. It said: {reply}")
        if notice := _KILL_NOTICE.search(logs.stderr.text()):
            self.note(f"The work and its cost may be incomplete. {notice[0]}")
            if "subagent" in notice[0]:
                raise AgentFailed("Claude Code stopped a sub-agent that had not finished.")
        return reply

    def _system(self, record: dict[str, Any]) -> None:
        match record.get("subtype"):
            case "init":
                self._has_started = True
                self.task.logs.model = self.task.logs.model or as_text(record["model"])
                if self._expect_listed and self._command and self._command not in record.get("skills", [self._command]):
                    raise SkillEvalError(
                        f'Claude Code did not find the skill "{self._command}" in the workspace, so nothing can '
                        "be measured. Check that its settings, or your organisation's, allow project skills."
                    )
                self._check_extensions(record)
            case "api_retry":
                self._retrying(record)
            case "permission_denied":
                self._denied(record)
            case "model_fallback":
                self.note(f"Claude Code fell back from {record['original_model']} to {record['fallback_model']}.")

    def _check_extensions(self, init: dict[str, Any]) -> None:
        """The program would go ahead without a plugin or server, and the skill would seem to have failed."""
        for error in init.get("plugin_errors") or ():
            if str(error.get("plugin")).startswith("inline["):
                raise SkillEvalError(f"Claude Code could not load a plugin. {error['message']}")
            self.note(f"Claude Code could not load part of a plugin. {error['message']}")
        statuses = {server["name"]: server["status"] for server in init.get("mcp_servers") or ()}
        statuses |= {error["name"]: error["message"] for error in init.get("mcp_server_errors") or ()}
        for name, status in statuses.items():
            if status != "connected":
                fault = f'Claude Code could not start the MCP server "{name}" ({status}).'
                if name in self._needed_servers:
                    raise SkillEvalError(fault)
                self.note(fault)

    def _retrying(self, record: dict[str, Any]) -> None:
        status = record.get("error_status")
        self._auth_failures = self._auth_failures + 1 if status in (401, 403) else 0
        # The first retry may come with a refreshed token. The rest take three minutes and change nothing.
        if self._auth_failures > 1:
            raise UnavailableError(f"Claude Code's key or login was refused (HTTP {status}). {SIGN_IN}")
        if status == 429 and self._used_up:
            raise self._quota_error("Claude Code has reached a limit")
        delay = record.get("retry_delay_ms", 0) / 1000
        fault = f"Claude Code cannot get an answer from its API ({f'HTTP {status}' if status else 'no connection'})."
        report_wait(delay, fault)
        self._seconds_retrying += delay
        timeout = self.task.timeout
        if timeout and self._seconds_retrying > timeout * SHARE_FOR_WAITING and status != 401:
            raise TransientError(fault)

    def _denied(self, denial: dict[str, Any]) -> None:
        self.note(f"Claude Code was denied permission to use {denial['tool_name']}.")

    def _assistant(self, record: dict[str, Any]) -> Iterator[Event]:
        message, parent = record["message"], record.get("parent_tool_use_id")
        if message.get("model") == "<synthetic>":
            # The program's own words, such as an API error, and not the model's.
            if parent is None:
                self._api_error = record.get("error")
            return
        self._auth_failures = 0
        self.answered_by(as_text(message["model"]), is_main=parent is None or parent.startswith(_FORKED_COMMAND))
        if parent is not None:
            yield from self._forked_command(parent)
        # Each block repeats its message's usage, from before any output token was counted.
        opening = message.get("usage") or {}
        self._request_models[message["id"]] = message["model"]
        self._requests[message["id"]] = Usage(
            input_tokens=_sum([opening], "input_tokens"),
            cache_read_tokens=_sum([opening], "cache_read_input_tokens"),
            cache_write_tokens=_sum([opening], "cache_creation_input_tokens"),
        )
        for block in message["content"]:
            if block["type"] == "text":
                yield Message(as_text(block["text"]), parent=parent)
            elif block["type"] == "thinking" and block["thinking"]:
                yield Message(as_text(block["thinking"]), role="reasoning", parent=parent)
            elif block["type"] == "tool_use":
                arguments = block["input"] if isinstance(block["input"], dict) else {}
                if block["name"] == "Skill":
                    self._skill_calls[block["id"]] = str(arguments.get("skill", ""))
                yield ToolCall(as_text(block["name"]), arguments, id=as_text(block["id"]), parent=parent)

    def _user(self, record: dict[str, Any]) -> Iterator[Event]:
        content = record["message"]["content"]
        if record.get("isReplay"):
            text = _content_text(content)
            if text != self.task.prompt and (command := _EXPANDED_COMMAND.search(text)):
                yield from self._expanded(command[1])
        elif isinstance(content, list):
            for block in content:
                if block["type"] == "tool_result":
                    call_id, failed = as_text(block["tool_use_id"]), bool(block.get("is_error"))
                    yield ToolResult(_content_text(block.get("content")), id=call_id, is_error=failed)
                    if (skill := self._skill_calls.pop(call_id, None)) and not failed:
                        yield self._loaded(skill)

    def _forked_command(self, parent: str) -> Iterator[Event]:
        # A skill with `context: fork` runs as a sub-agent, and its prompt is never replayed.
        if parent.startswith(_FORKED_COMMAND):
            yield from self._expanded(parent.removeprefix(_FORKED_COMMAND))

    def _expanded(self, command: str) -> Iterator[Event]:
        if command not in self._commands_expanded:
            self._commands_expanded.add(command)
            yield self._loaded(command)

    def _loaded(self, called: str) -> SkillLoaded:
        name, skill = called.strip().removeprefix("/"), self.task.skill
        return SkillLoaded(skill.name if skill and name in (skill.slug, self._command) else name)

    def _read_result(self, result: dict[str, Any]) -> None:
        # modelUsage is cumulative and has the sub-agents; `usage` has one turn of the main agent.
        by_model = result.get("modelUsage") or {}
        for name in by_model:
            # A suffix such as "[1m]" chooses the size of the context, not the model.
            self.answered_by(name.partition("[")[0])
        if models := list(by_model.values()):
            costs = [_sum(models, "costUSD"), _sum([result], "total_cost_usd")]
            is_priced = all(model.get("costBasis") != "unknown" for model in models)
            self._totals = Usage(
                input_tokens=_sum(models, "inputTokens"),
                output_tokens=_sum(models, "outputTokens"),
                cache_read_tokens=_sum(models, "cacheReadInputTokens"),
                cache_write_tokens=_sum(models, "cacheCreationInputTokens"),
                cost_usd=max((cost for cost in costs if cost is not None), default=None) if is_priced else None,
            )
        # There is one result for each time a background task wakes the agent. None undoes a failure.
        if not (self._result and self._result.get("is_error")):
            self._result = result
        for denial in result.get("permission_denials") or ():
            self._denied(denial)

    def _quota_error(self, message: str) -> UnavailableError:
        return quota_error(message, _sum([self._used_up or {}], "resetsAt"))

    def _failure(self, result: dict[str, Any]) -> SkillEvalError:
        errors = result.get("errors")
        said = "; ".join(map(str, errors)) if errors and isinstance(errors, list) else result.get("result")
        message = f"Claude Code: {said or result.get('subtype')}"
        status, kind = result.get("api_error_status"), self._api_error
        if (
            result.get("subtype") in _LIMIT_REACHED
            or result.get("terminal_reason") == "prompt_too_long"
            or result.get("stop_reason") == "refusal"
            or kind == "max_output_tokens"
        ):
            return AgentFailed(message)
        if self._used_up or (status and USED_UP.search(message)):
            return self._quota_error(message)
        if status in (401, 403) or kind == "authentication_failed":
            return UnavailableError(f"{message.rstrip('.')}. {SIGN_IN}")
        if kind in ("billing_error", "model_not_found"):
            return UnavailableError(message)
        if kind in ("rate_limit", "server_error") or status in (408, 429, *range(500, 600)):
            return TransientError(message)
        return SkillEvalError(message)


def settings_errors(output: str, file_name: str) -> Iterator[str]:
    """The faults of one file, from the answer to a get_settings request. An older program names none."""
    for line in output.splitlines():
        with suppress(ValueError, LookupError, TypeError):
            for error in json.loads(line)["response"]["response"]["errors"]:
                if Path(error["file"]).name == file_name:
                    yield f"{error['path']}: {error['message']}"


def _content_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] if block["type"] == "text" else f"[{block['type']}]" for block in content or ())


def _sum(records: Iterable[dict[str, Any]], key: str) -> Any:
    return known_sum(record[key] for record in records if isinstance(record.get(key), int | float))
