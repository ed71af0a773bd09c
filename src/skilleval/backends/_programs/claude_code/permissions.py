"""Allow and deny rules, in the form in which Claude Code obeys them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from skilleval.backends._permissions import parse_rule, split_rules
from skilleval.backends._task import Settings

_USUAL_TOOLS = (
    *("Read", "Write", "Edit", "NotebookEdit", "Glob", "Grep", "Bash", "PowerShell"),
    *("Agent", "WebFetch", "WebSearch"),
)
_SPELLINGS = {name.lower(): name for name in (*_USUAL_TOOLS, "Skill", "Task", "AskUserQuestion")}
# The program takes a path rule on any of these without complaint, and ignores it.
_GOVERNED_BY = {"Write": "Edit", "NotebookEdit": "Edit", "MultiEdit": "Edit", "Grep": "Read", "Glob": "Read"}


def permission_options(
    settings: Settings, mode: str, servers: Collection[str], mocks: Iterable[str], readable: Iterable[Path] = ()
) -> list[str]:
    """The command-line options for the rules. `servers`, which include `mocks`, are names such as "mcp__jira".

    The `readable` folders need no allow rule, like the workspace.
    """
    usual = (*_USUAL_TOOLS, *servers) if mode == "dontAsk" else ()
    allow = ["Skill", *mocks, *(_expanded(settings.allow, servers) if settings.allow else usual)]
    allow += [f"Read(/{folder.as_posix()}/**)" for folder in readable]
    # ListAgents would show the agent the other trials, and the user's own sessions.
    deny = ["ListAgents", *_expanded(settings.deny, servers)]
    return [f"--permission-mode={mode}", f"--allowedTools={','.join(allow)}", f"--disallowedTools={','.join(deny)}"]


def rule_problems(settings: Settings) -> Iterator[str]:
    """A message for each rule that the program would silently ignore."""
    for kind, entries in (("allow", settings.allow), ("deny", settings.deny)):
        for entry in entries:
            rules = [parse_rule(text) for text in split_rules(entry)]
            # The only wildcard that it knows in a name is "*".
            if not all(rule and set(rule.tool).isdisjoint("?[]") for rule in rules):
                yield (
                    f'{kind}: Claude Code cannot read "{entry:.80}". Write a tool, or a tool and a pattern in one '
                    'pair of brackets, such as "Bash(git *)".'
                )
            for name in (rule.tool for rule in rules if rule):
                if (spelled := _SPELLINGS.get(name.lower(), name)) != name:
                    yield f'{kind}: Claude Code has no tool "{name}". Did you mean "{spelled}"?'


def _expanded(entries: Iterable[str], servers: Collection[str]) -> Iterator[str]:
    """Each rule, and after it any other rules that the program needs in order to obey it."""
    for text in (text for entry in entries for text in split_rules(entry)):
        yield text
        rule = parse_rule(text)
        if rule and rule.pattern is not None and rule.tool in _GOVERNED_BY:
            yield f"{_GOVERNED_BY[rule.tool]}({rule.pattern})"
        elif rule and rule.is_mcp and "*" in rule.tool:
            # An allow rule has to spell out its server.
            yield from (server for server in servers if fnmatchcase(server, text))
