"""The built-in agent's allow and deny rules, and the path patterns that they and its searches use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from skilleval.backends._task import Settings

_RULE = re.compile(r"\s*([\w.:*?\[\]-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_FILE_TOOLS = ("Read", "Glob", "Grep", "Write", "Edit")
# A rule on a path for one of these also holds for the tools that can do the same.
_KIN = {"Glob": "Read", "Grep": "Read", "Write": "Edit"}
_NEED_NO_PERMISSION = ("Read", "Skill", "AskUserQuestion")
_MORE_THAN_ONE_COMMAND = re.compile(r"[;&|<>`$()\n]")
_MOST_ALTERNATIVES = 64


class _Rule(NamedTuple):
    text: str
    tool: str
    scope: str | None

    def names(self, tool: str) -> bool:
        return fnmatchcase(tool, self.tool) or (self.tool.startswith("mcp__") and tool.startswith(f"{self.tool}__"))


def _parsed(texts: Sequence[str]) -> list[_Rule]:
    rules = []
    for found in filter(None, map(_RULE.fullmatch, texts)):
        tool, scope = found[1], (found[2] or "").strip()
        # For a file tool, "*" is a path pattern, which also holds for its kin.
        rules.append(_Rule(found[0], tool, None if scope == "*" and tool not in _FILE_TOOLS else scope or None))
    return rules


class Rules:
    """Patterns such as "Write", "Read(docs/**)", "Bash(git *)" and "mcp__jira". A deny rule wins."""

    def __init__(self, settings: Settings) -> None:
        self._texts = (*settings.allow, *settings.deny)
        self._allow, self._deny = _parsed(settings.allow), _parsed(settings.deny)

    def problems(self) -> Iterator[str]:
        for text in self._texts:
            if not _RULE.fullmatch(text):
                yield f'"{text}" is not a rule. Write a tool, such as "Write", or one such as "Read(docs/**)".'
        for rule in self._deny:
            if rule.scope and rule.tool.startswith(("mcp__", "AskUserQuestion")):
                yield f'"{rule.text}" cannot be honoured. Deny the whole of {rule.tool}.'

    def rule_that_a_shell_evades(self) -> str | None:
        scoped = (rule for rule in self._deny if rule.scope and any(map(rule.names, (*_FILE_TOOLS, "Bash"))))
        return next((rule.text for rule in scoped), None) if self.offers("Bash") else None

    def offers(self, tool: str) -> bool:
        if any(rule.names(tool) and rule.scope is None for rule in self._deny):
            return False
        return self._is_free(tool) or any(
            rule.names(tool) or rule.tool == "Edit" == _KIN.get(tool) for rule in self._allow
        )

    def permits_path(self, tool: str, workspace: Path, real: PurePath, written: str | None = None) -> bool:
        """`real` is where the path leads in the workspace. A deny rule also holds for the way it was `written`."""
        paths = [real, *([PurePath(os.path.normpath(written))] if written else [])]
        for rule in self._about(tool, self._deny):
            # Without regard to case, as some file systems are.
            if rule.scope and any(_covers(rule.scope, workspace, each, fold=True) for each in paths):
                return False
        allowed = self._about(tool, self._allow)
        return self._is_free(tool) or any(not each.scope or _covers(each.scope, workspace, real) for each in allowed)

    def permits_command(self, command: str) -> bool:
        scopes = [rule.scope for rule in self._allow if rule.names("Bash")]
        if not self._allow or None in scopes:
            return True
        return not _MORE_THAN_ONE_COMMAND.search(command) and any(_starts(each or "", command) for each in scopes)

    def permits_skill(self, name: str) -> bool:
        return not any(rule.names("Skill") and _starts(rule.scope or "*", name) for rule in self._deny)

    def _is_free(self, tool: str) -> bool:
        return not self._allow or tool in _NEED_NO_PERMISSION or tool.startswith("mcp__")

    def _about(self, tool: str, rules: Sequence[_Rule]) -> list[_Rule]:
        return [rule for rule in rules if rule.names(tool) or rule.tool == _KIN.get(tool)]


def _starts(scope: str, text: str) -> bool:
    """Both "git *" and "git:*" fit git with any arguments, or none."""
    pattern = re.sub(r":\*$", " *", scope).replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(text.strip(), pattern) or fnmatchcase(text.strip(), pattern.removesuffix(" *"))


def _covers(scope: str, workspace: Path, path: PurePath, *, fold: bool = False) -> bool:
    """As in .gitignore: a pattern with no slash fits at any depth, and a folder stands for what it holds."""
    if scope.startswith(("//", "~/")):
        scope, path = os.path.expanduser(scope.removeprefix("/")), workspace.absolute() / path  # noqa: PTH111
    elif "/" not in scope.rstrip("/"):
        scope = f"**/{scope}"
    pattern, text = f"{scope}/**", path.as_posix()
    return fits_glob(pattern.casefold(), text.casefold()) if fold else fits_glob(pattern, text)


def fits_glob(pattern: str, path: str) -> bool:
    """With "*" inside a name, "**" for any number of folders, and "{a,b}"."""
    parts = _parts(path)
    for each in _alternatives(pattern):
        reached = {0}
        for wanted in _parts(each):
            if wanted == "**":
                reached = set(range(min(reached), len(parts) + 1)) if reached else reached
            else:
                reached = {n + 1 for n in reached if n < len(parts) and fnmatchcase(parts[n], wanted)}
        if len(parts) in reached:
            return True
    return False


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _alternatives(pattern: str) -> list[str]:
    patterns = [""]
    for position, piece in enumerate(re.split(r"\{([^{}]*)\}", pattern)):
        choices = piece.split(",") if position % 2 else [piece]
        patterns = [start + each for start in patterns for each in choices][:_MOST_ALTERNATIVES]
    return patterns
