"""The allow and deny rules that Codex, Gemini CLI and OpenCode can enforce."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from attrs import frozen

from skilleval._core.errors import suggest
from skilleval.backends._permissions import Rule, parse_rule
from skilleval.backends._task import Settings

_COMMAND_PREFIX = re.compile(r"([\w./=-]+(?: [\w./=-]+)*)[ :]\*")
_OLD_NAMES = {"Task": "Agent", "MultiEdit": "Edit"}
# None of these programs offers such a tool when it runs headless, so there is nothing to allow or deny.
_NEVER_OFFERED = ("AskUserQuestion", "NotebookEdit")


@frozen
class Permission:
    """What a rule allows or denies: a whole tool, or the shell commands that start with certain words."""

    tool: str
    command: str | None = None


def permissions_for(tools: Collection[str], texts: Iterable[str]) -> list[Permission]:
    """The permissions that some rules stand for, limited to `tools`."""
    permissions = (_permission(parse_rule(text)) for text in texts)
    return [permission for permission in permissions if permission and permission.tool in tools]


def denies_mock(settings: Settings, tool: str) -> bool:
    """Whether a deny rule names this MCP tool, or its whole server."""
    return any(rule and _is_whole_mcp_tool(rule) and rule.applies_to(tool) for rule in map(parse_rule, settings.deny))


def rule_problems(
    program: str, kind: str, texts: Iterable[str], tools: Collection[str], *, commands: bool
) -> Iterator[str]:
    """A message for each rule that the program cannot enforce. `commands` says whether it can match commands."""
    for text in texts:
        rule = parse_rule(text)
        if rule and _is_whole_mcp_tool(rule):
            continue
        permission = _permission(rule)
        if permission is None or (permission.command and not commands):
            forms = 'a whole tool, or how a command starts, as in "Bash(git push *)"' if commands else "a whole tool"
            yield f'{program} cannot keep the {kind} rule "{text}". Name {forms}.'
        elif permission.tool not in (*tools, *_NEVER_OFFERED):
            yield f'{program} cannot keep the {kind} rule "{text}". {suggest(permission.tool, tools)}'


def _is_whole_mcp_tool(rule: Rule) -> bool:
    return rule.is_mcp and rule.pattern is None


def _permission(rule: Rule | None) -> Permission | None:
    """None for a rule on a path, a domain or any other argument."""
    if rule is None:
        return None
    tool = _OLD_NAMES.get(rule.tool, rule.tool)
    if rule.pattern is None or rule.pattern == "*":
        return Permission(tool)
    prefix = _COMMAND_PREFIX.fullmatch(rule.pattern)
    return Permission(tool, prefix[1]) if prefix and tool == "Bash" else None
