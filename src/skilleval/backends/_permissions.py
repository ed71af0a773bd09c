"""Allow and deny rules, written for Claude Code's tools, as far as other programs can keep them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from attrs import frozen

from skilleval._core.errors import suggest
from skilleval.backends._task import Settings

_RULE = re.compile(r"(\w+)(?:\((.*)\))?")
_COMMAND_PREFIX = re.compile(r"([\w./=-]+(?: [\w./=-]+)*)[ :]\*")
_OLD_NAMES = {"Task": "Agent", "MultiEdit": "Edit"}
# None of these programs offers such a tool when it runs headless, so there is nothing to allow or deny.
_NEVER_OFFERED = ("AskUserQuestion", "NotebookEdit")


@frozen
class Rule:
    tool: str
    command: str | None = None
    """The words that a shell command starts with."""


def parse_rule(text: str) -> Rule | None:
    """None for a rule on a path, a domain or any other argument."""
    if not (match := _RULE.fullmatch(text.strip())):
        return None
    tool = _OLD_NAMES.get(match[1], match[1])
    if match[2] in (None, "*"):
        return Rule(tool)
    prefix = _COMMAND_PREFIX.fullmatch(match[2])
    return Rule(tool, prefix[1]) if prefix and tool == "Bash" else None


def rules_on(tools: Collection[str], texts: Iterable[str]) -> list[Rule]:
    return [rule for rule in map(parse_rule, texts) if rule and rule.tool in tools]


def denies_mock(settings: Settings, tool: str) -> bool:
    """A rule names an MCP tool, or its whole server."""
    rules = (each.strip() for each in settings.deny)
    return any(fnmatchcase(tool, rule) or fnmatchcase(tool, f"{rule}__*") for rule in rules if rule.startswith("mcp__"))


def unkept(program: str, kind: str, texts: Iterable[str], tools: Collection[str], *, commands: bool) -> Iterator[str]:
    for text in texts:
        rule = parse_rule(text)
        if text.strip().startswith("mcp__") and "(" not in text:
            continue
        if rule is None or (rule.command and not commands):
            forms = 'a whole tool, or how a command starts, as in "Bash(git push *)"' if commands else "a whole tool"
            yield f'{program} cannot keep the {kind} rule "{text}". Name {forms}.'
        elif rule.tool not in (*tools, *_NEVER_OFFERED):
            yield f'{program} cannot keep the {kind} rule "{text}". {suggest(rule.tool, tools)}'
