"""The built-in agent's allow and deny rules, and the path patterns that they and its searches use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from attrs import evolve

from skilleval.backends._permissions import Rule, parse_rule
from skilleval.backends._task import Settings

_FILE_TOOLS = ("Read", "Glob", "Grep", "Write", "Edit")
# A path rule on Read also governs Glob and Grep, and one on Edit governs Write.
_GOVERNED_BY = {"Glob": "Read", "Grep": "Read", "Write": "Edit"}
_NEED_NO_PERMISSION = ("Read", "Skill", "AskUserQuestion")
_MORE_THAN_ONE_COMMAND = re.compile(r"[;&|<>`$()\n]")
MOST_CHOICES = 64


def _parsed(texts: Sequence[str]) -> list[Rule]:
    """The valid rules. One that covers its whole tool gets the pattern None."""
    rules = []
    for rule in filter(None, map(parse_rule, texts)):
        pattern = (rule.pattern or "").strip()
        # For a file tool, "*" is a path pattern, which also holds for the tools that it governs.
        is_whole_tool = not pattern or (pattern == "*" and rule.tool not in _FILE_TOOLS)
        rules.append(evolve(rule, pattern=None if is_whole_tool else pattern))
    return rules


class Rules:
    """Decides which tools, paths, commands and skills the agent may use. A deny rule wins over an allow rule."""

    def __init__(self, settings: Settings) -> None:
        self._texts = (*settings.allow, *settings.deny)
        self._allow, self._deny = _parsed(settings.allow), _parsed(settings.deny)

    def problems(self) -> Iterator[str]:
        for text in self._texts:
            if parse_rule(text) is None:
                yield f'"{text}" is not a rule. Write a tool, such as "Write", or one such as "Read(docs/**)".'
        for rule in (*self._allow, *self._deny):
            if rule.tool in _FILE_TOOLS and has_too_many_choices(rule.pattern or ""):
                yield f'"{rule.text}" has more than {MOST_CHOICES} choices in braces. Write it as several rules.'
        for rule in self._deny:
            if rule.pattern and rule.tool.startswith(("mcp__", "AskUserQuestion")):
                yield f'"{rule.text}" cannot be honoured. Deny the whole of {rule.tool}.'

    def rule_a_shell_could_bypass(self) -> str | None:
        """The first deny rule on a path or a command, if the agent may have a shell."""
        scoped = (rule for rule in self._deny if rule.pattern and any(map(rule.applies_to, (*_FILE_TOOLS, "Bash"))))
        return next((rule.text for rule in scoped), None) if self.offers("Bash") else None

    def offers(self, tool: str) -> bool:
        """Whether the model is told about this tool at all."""
        if any(rule.applies_to(tool) and rule.pattern is None for rule in self._deny):
            return False
        return self._needs_no_rule(tool) or any(
            rule.applies_to(tool) or rule.tool == "Edit" == _GOVERNED_BY.get(tool) for rule in self._allow
        )

    def permits_path(self, tool: str, workspace: Path, real: PurePath, written: str | None = None) -> bool:
        """Whether a tool may use the path `real`. A deny rule is also checked against the path as it was `written`."""
        paths = [real, *([PurePath(os.path.normpath(written))] if written else [])]
        for rule in self._rules_for(tool, self._deny):
            # Without regard to case, as some file systems are.
            if rule.pattern and any(_covers(rule.pattern, workspace, path, ignore_case=True) for path in paths):
                return False
        allowed = self._rules_for(tool, self._allow)
        return self._needs_no_rule(tool) or any(
            not rule.pattern or _covers(rule.pattern, workspace, real) for rule in allowed
        )

    def permits_command(self, command: str) -> bool:
        scopes = [rule.pattern for rule in self._allow if rule.applies_to("Bash")]
        if not self._allow or None in scopes:
            return True
        return not _MORE_THAN_ONE_COMMAND.search(command) and any(
            _matches_command(scope or "", command) for scope in scopes
        )

    def permits_skill(self, name: str) -> bool:
        return not any(rule.applies_to("Skill") and _matches_command(rule.pattern or "*", name) for rule in self._deny)

    def _needs_no_rule(self, tool: str) -> bool:
        return not self._allow or tool in _NEED_NO_PERMISSION or tool.startswith("mcp__")

    def _rules_for(self, tool: str, rules: Sequence[Rule]) -> list[Rule]:
        return [rule for rule in rules if rule.applies_to(tool) or rule.tool == _GOVERNED_BY.get(tool)]


def _matches_command(scope: str, text: str) -> bool:
    """Whether a command or name matches. Both "git *" and "git:*" match git with any arguments, or none."""
    pattern = re.sub(r":\*$", " *", scope).replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(text.strip(), pattern) or fnmatchcase(text.strip(), pattern.removesuffix(" *"))


def _covers(scope: str, workspace: Path, path: PurePath, *, ignore_case: bool = False) -> bool:
    """Whether a rule covers a path. As in .gitignore, a bare name matches at any depth, and a folder its content."""
    if scope.startswith(("//", "~/")):
        scope, path = os.path.expanduser(scope.removeprefix("/")), workspace.absolute() / path  # noqa: PTH111
    elif "/" not in scope.rstrip("/"):
        scope = f"**/{scope}"
    pattern, text = f"{scope}/**", path.as_posix()
    return matches_glob(pattern.casefold(), text.casefold()) if ignore_case else matches_glob(pattern, text)


def matches_glob(pattern: str, path: str) -> bool:
    """Whether a whole path matches a glob, with "*" inside a name, "**" for any number of folders, and "{a,b}"."""
    # wcmatch would take the base install past 30 packages, and pathspec has no braces.
    parts = _parts(path)
    for alternative in _expand_braces(pattern):
        reached = {0}
        for wanted in _parts(alternative):
            if wanted == "**":
                reached = set(range(min(reached), len(parts) + 1)) if reached else reached
            else:
                reached = {n + 1 for n in reached if n < len(parts) and fnmatchcase(parts[n], wanted)}
        if len(parts) in reached:
            return True
    return False


def has_too_many_choices(pattern: str) -> bool:
    return len(_expand_braces(pattern)) > MOST_CHOICES


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _expand_braces(pattern: str) -> list[str]:
    patterns = [""]
    for position, piece in enumerate(re.split(r"\{([^{}]*)\}", pattern)):
        choices = piece.split(",") if position % 2 else [piece]
        patterns = [start + choice for start in patterns for choice in choices][: MOST_CHOICES + 1]
    return patterns
