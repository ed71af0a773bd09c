"""Deciding an agent's requests for permission by the config's rules."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from skilleval._core.errors import SkillEvalError
from skilleval._core.events import ToolCall
from skilleval._core.shell_words import commands_in
from skilleval.backends._acp.calls import TOOLS
from skilleval.backends._permissions import parse_rule
from skilleval.backends._programs.permissions import Permission, permissions_for
from skilleval.backends._task import Task

_READING = ("Read", "Glob", "Grep")
_NEED_NO_PERMISSION = (*_READING, "Skill", "TodoWrite", "Agent")


async def refusal(task: Task, call: ToolCall, *, was_asked: bool) -> str | None:
    """Why the call may not run, or None if it may.

    Raises:
        SkillEvalError: A rule depends on a command that the agent does not show.
    """
    settings = task.settings
    allowed, denied = _covering(call, settings.allow), _covering(call, settings.deny)
    if any(rule.command is None for rule in denied) or _names_mcp_tool(call, settings.deny):
        return f"{call.name} is denied."
    # A tool of the agent's own that it uses without asking, such as one for its plan, needs no allow rule.
    is_free = call.name not in TOOLS and not was_asked
    if task.read_only and not (is_free or call.name in _READING):
        return "Only tools that read are allowed."
    is_free |= not settings.allow or call.name in _NEED_NO_PERMISSION or _names_mcp_tool(call, settings.allow)
    is_free |= any(rule.command is None for rule in allowed) or any(call.name == tool.spec.name for tool in task.tools)
    if call.name == "Bash" and (denied or task.guard or (allowed and not is_free)):
        commands = [command for command in commands_in(_command(call)) if command.words or command.writes_to_file]
        if any(_starts(_without_variables(command.words), rule) for command in commands for rule in denied):
            return "This command is denied."
        is_free |= bool(commands) and all(
            not command.writes_to_file and any(_starts(command.words, rule) for rule in allowed) for command in commands
        )
    if not is_free:
        return f"No rule allows this use of {call.name}."
    return await task.guard.refusal(call.name, call.input) if task.guard else None


def _covering(call: ToolCall, rules: Sequence[str]) -> list[Permission]:
    """The protocol has one kind for every change to a file, so a rule on Edit covers Write too."""
    return permissions_for((call.name, "Edit") if call.name == "Write" else (call.name,), rules)


def _names_mcp_tool(call: ToolCall, rules: Sequence[str]) -> bool:
    return any(rule and rule.is_mcp and rule.applies_to(call.name) for rule in map(parse_rule, rules))


def _command(call: ToolCall) -> str:
    command = call.input.get("command")
    if isinstance(command, list):
        # A script that is handed to a shell is what the rules are about.
        is_script = len(command) == 3 and command[1] in ("-c", "-lc")
        return str(command[2]) if is_script else shlex.join(map(str, command))
    if not isinstance(command, str):
        raise SkillEvalError("The agent does not say which command it runs, so the rules on commands cannot be kept.")
    return command


def _without_variables(words: Sequence[str]) -> Sequence[str]:
    return words[next((position for position, word in enumerate(words) if "=" not in word), 0) :]


def _starts(words: Sequence[str], rule: Permission) -> bool:
    wanted = (rule.command or "").split()
    return list(words[: len(wanted)]) == wanted
