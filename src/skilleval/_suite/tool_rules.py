"""A rule on the agent's use of its tools."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from attrs import field, frozen

from skilleval._core.errors import ConfigError, Problem, raise_problems

ASK_USER = "AskUserQuestion"
SHELL_TOOLS = ("Bash", "PowerShell", "Monitor")
"""The tools that run a command line. A rule on "Bash" covers them all."""

_TOOL_PATTERN = re.compile(r"[\w.:*?!\[\]-]+")


def _texts(key: str, given: object) -> tuple[str, ...]:
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else (given,)
    texts = tuple(item for item in items if isinstance(item, str) and item.strip())
    if len(texts) < len(items):
        raise ConfigError(Problem(f"must be a list of texts with no blank ones, not {given!r:.60}.", key=key))
    return texts


def _by_name(key: str, given: object) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise ConfigError(Problem(f"must be a mapping with strings as its keys, not {given!r:.60}.", key=key))
    return given


def _patterns(given: str | Iterable[str]) -> tuple[str, ...]:
    return _texts("patterns", given)


def _filters(given: str | Iterable[str]) -> tuple[str, ...]:
    return _texts("input_filters", given)


def _checks(given: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    def wanted(check: object) -> object:
        return check["must_contain"] if isinstance(check, Mapping) and set(check) == {"must_contain"} else check

    return {name: _texts("env_checks", wanted(check)) for name, check in _by_name("env_checks", given).items()}


def _overrides(given: Mapping[str, str]) -> dict[str, str]:
    answers = _by_name("case_overrides", given).items()
    return {question: ", ".join(_texts("case_overrides", answer)) for question, answer in answers}


@frozen
class ToolRule:
    """A rule that denies some tool calls, allows them on a condition, or answers the agent's questions.

    Give `patterns` to write the rule directly. A rule with `match` and no `patterns` is written in words, and a model
    turns it into patterns once, before the run. If the model finds a condition that is unclear or is not about the
    environment, the tools are denied with a warning. If it finds that the calls are always allowed, the rule is dropped
    with a warning. If it finds no tool, or its reply is invalid twice, the run does not start.

    Args:
        patterns: Tool names or globs. A call that matches is denied, unless there are `env_checks` and they all pass.
            `mcp__jira` covers every tool of that server, and `Bash` also covers `PowerShell` and `Monitor`.
        input_filters: Regular expressions. If there are any, a shell command matches only when one is found in it,
            ignoring case. Other tools match by name alone.
        env_checks: For each variable, texts of which its value must contain one, ignoring case. This applies to the
            value that the agent starts with, and to any that the command sets as `NAME=value`. An unset variable fails.
        case_overrides: Answers to the agent's questions, by the exact text of the question.
        match: Which calls the rule is about, in words. An agent whose call is denied is told this.
        prompt: What to do with those calls, or how to answer questions, in words.

    Raises:
        ConfigError: An argument is not valid.
    """

    patterns: Sequence[str] = field(default=(), converter=_patterns)
    input_filters: Sequence[str] = field(default=(), converter=_filters, kw_only=True)
    env_checks: Mapping[str, Sequence[str]] = field(factory=dict, converter=_checks, kw_only=True)
    case_overrides: Mapping[str, str] = field(factory=dict, converter=_overrides, kw_only=True)
    match: str = field(default="", kw_only=True)
    prompt: str = field(default="", kw_only=True)

    def __attrs_post_init__(self) -> None:
        raise_problems(self._problems())

    def _problems(self) -> Iterator[Problem]:
        if wrong := [key for key in ("match", "prompt") if not isinstance(getattr(self, key), str)]:
            yield from (Problem("must be text.", key=key) for key in wrong)
            return
        if not (self.patterns or is_prose(self) or self.case_overrides):
            yield Problem("a tool rule must say which calls it is about. Give patterns, or match in words.")
        for pattern in self.patterns:
            if not _TOOL_PATTERN.fullmatch(pattern):
                fix = 'Write one such as "Bash" or "mcp__jira__*". Commands go in input_filters, and words in match.'
                yield Problem(f'"{pattern:.60}" is not a tool\'s name or a glob. {fix}', key="patterns")
        for expression in self.input_filters:
            try:
                re.compile(expression)
            except (re.error, RecursionError, OverflowError) as error:
                yield Problem(f'"{expression:.60}" is not a regular expression: {error}.', key="input_filters")
        if self.input_filters and not covers_shell(self):
            yield Problem('these apply to shell commands only. Add "Bash" to patterns.', key="input_filters")
        if self.env_checks and not self.patterns:
            yield Problem("these need patterns, to say which tools they allow.", key="env_checks")
        for name in (name for name, wanted in self.env_checks.items() if not wanted):
            yield Problem(f"{name} has nothing to contain. List the texts that make it safe.", key="env_checks")


def is_prose(rule: ToolRule) -> bool:
    """Whether the rule is written in words, so that a model must turn it into patterns."""
    return bool(rule.match.strip()) and not rule.patterns


def covers(rule: ToolRule, tool: str) -> bool:
    """Whether the rule's patterns name this tool. "mcp__jira" stands for every tool of that server."""
    names = [tool, "Bash"] if tool in SHELL_TOOLS else [tool]
    if tool.startswith("mcp__"):
        names.append("__".join(tool.split("__")[:2]))
    return any(fnmatchcase(name, pattern) for name in names for pattern in rule.patterns)


def covers_shell(rule: ToolRule) -> bool:
    return any(covers(rule, tool) for tool in SHELL_TOOLS)


def needs_model(rules: Sequence[ToolRule]) -> bool:
    """Whether there are words to follow: a rule in prose, or a prompt on how to answer questions."""
    return any(is_prose(rule) or (rule.prompt and (covers(rule, ASK_USER) or not rule.patterns)) for rule in rules)
