"""The syntax of allow and deny rules, which is Claude Code's: "Tool" or "Tool(pattern)".

Rules are parsed only here. Each backend translates them for its own agent.
"""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from attrs import frozen

_RULE = re.compile(r"\s*([\w.:*?\[\]-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_LIST_ITEM = re.compile(r"(?:\([^)]*\)?|[^\s,(])+")


@frozen
class Rule:
    """One allow or deny rule, such as "Write", "Read(docs/**)", "Bash(git *)" or "mcp__jira"."""

    text: str
    """The rule as it was written."""
    tool: str
    """A tool's name, which may have wildcards, or an MCP server's."""
    pattern: str | None
    """What is between the brackets, or None if there are none."""

    @property
    def is_mcp(self) -> bool:
        return self.tool.startswith("mcp__")

    def applies_to(self, tool: str) -> bool:
        """Whether the rule names this tool, or the MCP server that it belongs to."""
        return fnmatchcase(tool, self.tool) or (self.is_mcp and fnmatchcase(tool, f"{self.tool}__*"))


def parse_rule(text: str) -> Rule | None:
    """The rule that a text holds, or None if it is not exactly one rule."""
    match = _RULE.fullmatch(text)
    return Rule(text, match[1], match[2]) if match else None


def split_rules(text: str) -> list[str]:
    """Splits a list as Claude Code does: at commas and spaces, except between "(" and the next ")"."""
    return _LIST_ITEM.findall(text)
