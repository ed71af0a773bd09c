"""Allow and deny rules, in the form in which Claude Code obeys them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from skilleval.backends._task import Settings

_USUAL_TOOLS = (
    *("Read", "Write", "Edit", "NotebookEdit", "Glob", "Grep", "Bash", "PowerShell"),
    *("Agent", "WebFetch", "WebSearch"),
)
_SPELLINGS = {name.lower(): name for name in (*_USUAL_TOOLS, "Skill", "Task", "AskUserQuestion")}
# The program takes a path rule on any of these without complaint, and ignores it.
_GOVERNED_BY = {"Write": "Edit", "NotebookEdit": "Edit", "MultiEdit": "Edit", "Grep": "Read", "Glob": "Read"}
# It splits at commas and spaces, except between "(" and the next ")".
_PIECE = re.compile(r"(?:\([^)]*\)?|[^\s,(])+")
_RULE = re.compile(r"([\w*.:-]+)(\(.*\))?", re.DOTALL)


def permission_options(settings: Settings, mode: str, servers: Collection[str], mocks: Iterable[str]) -> list[str]:
    """`servers` and `mocks` are names such as "mcp__jira". The mocks are among the servers."""
    usual = (*_USUAL_TOOLS, *servers) if mode == "dontAsk" else ()
    allow = ["Skill", *mocks, *(_obeyed(settings.allow, servers) if settings.allow else usual)]
    # ListAgents would show the agent the other trials, and the user's own sessions.
    deny = ["ListAgents", *_obeyed(settings.deny, servers)]
    return [f"--permission-mode={mode}", f"--allowedTools={','.join(allow)}", f"--disallowedTools={','.join(deny)}"]


def rule_problems(settings: Settings) -> Iterator[str]:
    """The program passes over a rule that it cannot read."""
    for kind, entries in (("allow", settings.allow), ("deny", settings.deny)):
        for entry in entries:
            rules = [_RULE.fullmatch(piece) for piece in _PIECE.findall(entry)]
            if not all(rules):
                yield (
                    f'{kind}: Claude Code cannot read "{entry:.80}". Write a tool, or a tool and a pattern in one '
                    'pair of brackets, such as "Bash(git *)".'
                )
            for name in (rule[1] for rule in rules if rule):
                if (spelled := _SPELLINGS.get(name.lower(), name)) != name:
                    yield f'{kind}: Claude Code has no tool "{name}". Did you mean "{spelled}"?'


def _obeyed(entries: Iterable[str], servers: Collection[str]) -> Iterator[str]:
    for rule in (piece for entry in entries for piece in _PIECE.findall(entry)):
        yield rule
        name, bracket, pattern = rule.partition("(")
        if bracket and name in _GOVERNED_BY:
            yield f"{_GOVERNED_BY[name]}({pattern}"
        elif name.startswith("mcp__") and "*" in name:
            # An allow rule has to spell out its server.
            yield from (server for server in servers if fnmatchcase(server, rule))
