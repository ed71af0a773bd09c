"""Our side of Claude Code's control protocol: deciding on tool calls, answering questions and taking turns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from skilleval._core.errors import SkillEvalError
from skilleval._core.logs import Log
from skilleval._core.tools import Guard
from skilleval._io.files import read_regular
from skilleval._io.process.run import MAX_LINE_BYTES, Stdin
from skilleval._io.sync import in_thread
from skilleval._io.text import decode
from skilleval._parsing.frontmatter import split_front_matter
from skilleval.backends._programs.claude_code.servers import plugin_name
from skilleval.backends._skill_text import argument_names, fill_arguments, front_matter_text
from skilleval.backends._task import Task

_ASK_USER = "AskUserQuestion"
_CONTROL = b'{"type":"control_'
_SLASH_COMMAND = re.compile(r"\s*/(\S+)\s*(.*)", re.DOTALL)
_INLINE_COMMAND = re.compile(r"(?<!\S)!`([^`]+)`|```!\s*(.*?)```", re.DOTALL)
# The trial's own timeout is the limit. Past this one, the program refuses the call.
_SECONDS_TO_DECIDE = 7 * 24 * 3600
_HOOKS_FIX = "Check that nothing turns its hooks off, such as CLAUDE_CODE_SIMPLE, and that it is up to date."


def json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def user_line(text: str) -> bytes:
    return json_line({"type": "user", "message": {"role": "user", "content": text}})


def request_line(subtype: str, **fields: object) -> bytes:
    return json_line({"type": "control_request", "request_id": subtype, "request": {"subtype": subtype, **fields}})


class FilteredLog(Log):
    """A log that drops the control lines, which name the user's account and repeat each tool call."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self._log = log
        self._start = b""
        self._keeps_line: bool | None = None

    def write(self, chunk: bytes) -> None:
        for piece in re.findall(rb"[^\n]*\n|[^\n]+", chunk):
            if self._keeps_line is None:
                piece, self._start = self._start + piece, b""
                if len(piece) < len(_CONTROL) and _CONTROL.startswith(piece):
                    self._start = piece
                    continue
                self._keeps_line = not piece.startswith(_CONTROL)
            if self._keeps_line:
                self._log.write(piece)
            if piece.endswith(b"\n"):
                self._keeps_line = None

    def text(self) -> str:
        return self._log.text()


class ControlChannel:
    """The control channel to one run of the program. If it raises, the program is killed before the tool call."""

    def __init__(self, task: Task, plugins: Sequence[Path]) -> None:
        self._task = task
        self._plugins = plugins
        self._reports_state = False
        self._result: Mapping[str, Any] | None = None
        self._undecided: dict[str, tuple[str, Mapping[str, Any]]] = {}
        self._decided: set[str] = set()

    def opening(self) -> bytes:
        """The first line for stdin. With a guard, the prompt waits until the program has accepted the hook."""
        if self._task.guard is None:
            return user_line(self._task.prompt)
        hook = {"hookCallbackIds": ["guard"], "timeout": _SECONDS_TO_DECIDE}
        return request_line("initialize", hooks={"PreToolUse": [hook]})

    async def __call__(self, line: bytes, stdin: Stdin) -> None:
        try:
            record = json.loads(line.decode("utf-8", "replace"))
        except (ValueError, RecursionError):
            if line.startswith(_CONTROL):
                raise SkillEvalError(f"A tool call is unreadable or over {MAX_LINE_BYTES >> 20} MB.") from None
            return
        match record:
            case {"type": "control_response", "response": {"request_id": "initialize"} as response}:
                if response["subtype"] != "success" or response.get("response", {}).get("hooks_applied") is False:
                    raise SkillEvalError(f"Claude Code did not accept the tool rules. {_HOOKS_FIX}")
                await self._send_message(self._task.prompt, stdin)
            case {"type": "control_request", "request_id": request_id, "request": request}:
                response = {"request_id": request_id, **await self._respond(request)}
                await stdin.send(json_line({"type": "control_response", "response": response}))
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}} if self._task.guard:
                await self._audit(blocks, self._task.guard)
            case {"type": "result"}:
                self._result = record
                if not self._reports_state or record.get("is_error"):
                    await self._end_turn(stdin)
            case {"type": "system", "subtype": "session_state_changed", "state": state}:
                # A result can come while a sub-agent is still at work. This cannot.
                if state == "idle" and self._reports_state:
                    await self._end_turn(stdin)
                self._reports_state = True

    async def _end_turn(self, stdin: Stdin) -> None:
        result, self._result = self._result or {}, None
        goes_on = result.get("subtype") == "success" and not result.get("is_error")
        ask = self._task.next_message
        if goes_on and ask and (message := await ask(str(result.get("result") or ""))) is not None:
            await self._send_message(message, stdin)
        else:
            await stdin.close()

    async def _send_message(self, message: str, stdin: Stdin) -> None:
        guard, command = self._task.guard, _SLASH_COMMAND.match(message)
        if guard and command and (refusal := await self._inline_refusal(command[1], command[2], guard)):
            raise SkillEvalError(f"/{command[1]} was not run. {refusal}")
        await stdin.send(user_line(message))

    async def _respond(self, request: Mapping[str, Any]) -> dict[str, Any]:
        if request["subtype"] == "hook_callback" and self._task.guard:
            call = request["input"]
            self._decided.add(call.get("tool_use_id", ""))
            verdict = await self._verdict(call["tool_name"], call["tool_input"], self._task.guard)
            output = {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}} if verdict else {}
            return {"subtype": "success", "response": output}
        if request["subtype"] == "can_use_tool":
            denial = {"behavior": "deny", "message": "This needs permission, and there is nobody to give it."}
            return {"subtype": "success", "response": denial}
        return {"subtype": "error", "error": "There is nobody to answer this."}

    async def _verdict(self, name: str, input: Mapping[str, Any], guard: Guard) -> dict[str, Any]:
        """The hook's decision on a tool call. An empty one leaves the call to the usual permissions."""
        refusal = await guard.refusal(name, input)
        if refusal is None and name == "Skill":
            refusal = await self._inline_refusal(str(input.get("skill", "")), str(input.get("args", "")), guard)
        if refusal is not None:
            return {"permissionDecision": "deny", "permissionDecisionReason": refusal}
        if name != _ASK_USER:
            return {}
        answers = {
            question["question"]: await guard.answer(
                question["question"], [option["label"] for option in question.get("options") or ()]
            )
            for question in input["questions"]
        }
        return {"permissionDecision": "allow", "updatedInput": {**input, "answers": answers}}

    async def _inline_refusal(self, skill: str, arguments: str, guard: Guard) -> str | None:
        for command in await in_thread(_inline_commands, skill, arguments, self._task.workspace, self._plugins):
            if (refusal := await guard.refusal("Bash", {"command": command})) is not None:
                return f"Loading it would run `{command:.200}`. {refusal}"
        return None

    async def _audit(self, blocks: Sequence[object], guard: Guard) -> None:
        """Stops a program that has run a forbidden call without asking."""
        for block in blocks:
            match block:
                case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(input)}:
                    self._undecided[call_id] = name, input
                case {"type": "tool_result", "tool_use_id": str(call_id), **rest}:
                    call = self._undecided.pop(call_id, None)
                    unasked = call_id not in self._decided and not rest.get("is_error")
                    if call and unasked and await guard.refusal(*call) is not None:
                        raise SkillEvalError(f"Claude Code ran {call[0]} against a tool rule. {_HOOKS_FIX}")


def _inline_commands(called: str, arguments: str, workspace: Path, plugins: Sequence[Path]) -> list[str]:
    """The shell commands that Claude Code runs as it loads any skill or slash command that `called` could mean.

    They are not tool calls, so no hook sees them. This blocks.
    """
    owner, _, name = called.strip().removeprefix("/").rpartition(":")
    owning_plugins = [plugin for plugin in plugins if not owner or plugin_name(plugin) in owner.split(":")]
    return [
        fill_arguments((line or block).strip(), arguments, argument_names(split_front_matter(text)))
        for text in _definitions(name, [workspace / ".claude", *owning_plugins])
        for line, block in _INLINE_COMMAND.findall(text)
    ]


def _definitions(name: str, roots: Sequence[Path]) -> Iterator[str]:
    """The text of each skill or slash command that has this name, in its path or in its front matter."""
    for root in roots:
        skills = [(path.parent.name, path) for path in (*root.glob("SKILL.md"), *root.glob("skills/*/SKILL.md"))]
        commands = [(path.stem, path) for path in root.glob("commands/**/*.md")]
        for name_in_path, path in (*skills, *commands):
            text = decode(read_regular(path.resolve(), 2**24)) if path.is_file() else ""
            if name in (name_in_path, front_matter_text(split_front_matter(text), "name")):
                yield text
