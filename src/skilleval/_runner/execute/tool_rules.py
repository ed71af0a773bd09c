"""Applies a config's tool rules to one trial."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import field, frozen

from skilleval._core.chat import Model
from skilleval._core.effects import TrialJournal
from skilleval._core.events import Event
from skilleval._core.tools import Guard
from skilleval._runner.execute.questions import Answerer
from skilleval._suite.tool_rules import ASK_USER, SHELL_TOOLS, ToolRule, covers, is_prose


def make_guard(
    rules: Sequence[ToolRule],
    *,
    env: Mapping[str, str],
    notes: tuple[str, str],
    input: Mapping[str, Any],
    model: Model | None,
    journal: TrialJournal | None,
    emit: Callable[[Event], None],
    note: Callable[[str], None] = lambda remark: None,
) -> Guard:
    """The guard for resolved rules. `notes` is what `read_notes` found before the agent could change it.

    `env` is the agent's environment. `note` is told of each question that got the first option by default.
    """
    if any(is_prose(rule) for rule in rules):
        raise ValueError("rules in prose must be resolved first")
    answerer = Answerer(rules=rules, notes=notes, input=input, model=model, journal=journal, emit=emit, note=note)
    return _RuleGuard(rules, env, answerer)


@frozen
class _RuleGuard:
    _rules: Sequence[ToolRule]
    _env: Mapping[str, str] = field(repr=False)
    _answerer: Answerer = field(repr=False)

    async def refusal(self, name: str, input: Mapping[str, Any]) -> str | None:
        if name == ASK_USER:
            return None
        command = _command(input) if name in SHELL_TOOLS else None
        for rule in self._rules:
            if covers(rule, name) and _picks(rule, command) and (fault := self._fault(rule, command or "")):
                about = f" The rule is about: {' '.join(rule.match.split())}" if rule.match else ""
                return f"Denied by a tool rule: this use of {name} {fault}.{about}"
        return None

    async def answer(self, question: str, options: Sequence[str]) -> str:
        return await self._answerer(question, options)

    def _fault(self, rule: ToolRule, command: str) -> str | None:
        for variable, wanted in rule.env_checks.items():
            set_inline = re.findall(rf"(?<!\w){re.escape(variable)}=([^\s;&|]*)", command)
            for value in (self._env.get(variable, ""), *set_inline):
                if not any(text.casefold() in value.casefold() for text in wanted):
                    # Not the value, which may be a secret.
                    return f"is allowed only when {variable} contains {' or '.join(map(repr, wanted))}"
        return None if rule.env_checks else "is not allowed"


def _command(input: Mapping[str, Any]) -> str | None:
    command = input.get("command", input.get("cmd"))
    if isinstance(command, list):
        return shlex.join(map(str, command))
    return command if isinstance(command, str) else None


def _picks(rule: ToolRule, command: str | None) -> bool:
    """Filters narrow a rule only where there is a command to apply them to."""
    if command is None or not rule.input_filters:
        return True
    return any(re.search(pattern, command, re.IGNORECASE) for pattern in rule.input_filters)
