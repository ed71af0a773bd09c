"""Translates calls of Claude Code's tools into the tools of the agent program that is asking."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping

from attrs import evolve

from skilleval._core.events import ToolCall
from skilleval.testing._script import Answer, ModelRequest

# For each tool, what OpenCode and Gemini CLI call it and its arguments.
_EQUIVALENTS: Mapping[str, Mapping[str, Mapping[str, str]]] = {
    "Bash": {"bash": {}, "run_shell_command": {}},
    "Read": {"read": {"file_path": "filePath"}, "read_file": {}},
    "Write": {"write": {"file_path": "filePath"}, "write_file": {}},
    "Skill": {"skill": {"skill": "name"}, "activate_skill": {"skill": "name"}},
}
_MCP_TOOL = re.compile(r"mcp__([\w-]+?)__([\w-]+)")
_CODEX_SKILLS = ".agents/skills"


def translated(answer: Answer, request: ModelRequest) -> Answer:
    """The answer with its tool calls translated. A call is kept if its tool is offered, or has no equivalent."""
    calls = [call if call.name in request.tools else _equivalent(call, request) for call in answer.tool_calls]
    return evolve(answer, tool_calls=calls)


def _equivalent(call: ToolCall, request: ModelRequest) -> ToolCall:
    if request.headers.get("originator", "").startswith("codex"):
        return _for_codex(call, request)
    options = _EQUIVALENTS.get(call.name, {})
    if mock := _MCP_TOOL.fullmatch(call.name):
        name = "_".join(mock.groups())
        options = {name: {}, f"mcp_{name}": {}}
    for name, renamed in options.items():
        if name in request.tools:
            return evolve(call, name=name, input={renamed.get(key, key): value for key, value in call.input.items()})
    return call


def _for_codex(call: ToolCall, request: ModelRequest) -> ToolCall:
    if mock := _MCP_TOOL.fullmatch(call.name):
        server, tool = (name.replace("-", "_") for name in mock.groups())
        name, arguments = f"mcp__{server}.{tool}", dict(call.input)
    elif command := _as_command(call):
        name, arguments = "exec_command", {"cmd": command}
    else:
        return call
    if "exec" in request.tools:
        # Its newer models reach every tool through JavaScript.
        code = f"text(await tools.{name.replace('.', '__')}({json.dumps(arguments)}))"
        return evolve(call, name="exec", input={"input": code})
    return evolve(call, name=name, input=arguments)


def _as_command(call: ToolCall) -> str | None:
    match call.name, dict(call.input):
        case "Bash", {"command": str(command)}:
            return command
        case "Read", {"file_path": str(path)}:
            return shlex.join(["cat", path])
        case "Skill", {"skill": str(skill)}:
            return shlex.join(["cat", f"{_CODEX_SKILLS}/{skill}/SKILL.md"])
        case "Write", {"file_path": str(path), "content": str(content)}:
            added = "".join(f"+{line}\n" for line in content.removesuffix("\n").split("\n"))
            return f"apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch\nEOF"
    return None
