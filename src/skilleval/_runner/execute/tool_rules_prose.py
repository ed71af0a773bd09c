"""Turns tool rules that are written in words into direct ones."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from attrs import evolve

from skilleval._core.chat import Model, Reply, Request, Turn
from skilleval._core.effects import TrialJournal
from skilleval._core.errors import SkillEvalError, UnavailableError, warn
from skilleval._core.events import Event
from skilleval._suite.tool_rules import ASK_USER, ToolRule, covers, covers_shell, is_prose
from skilleval.models._journalled import ask_model
from skilleval.models._json_reply import ask_json, closed_object

_SYSTEM = f"""\
You turn a written rule on an AI agent's tool calls into checks that a program can apply.

patterns: the names of the tools that the rule is about, as globs. Built-in tools include Bash, Read, Write, Edit, \
Glob, Grep, WebFetch, WebSearch, Agent and Skill. The tools of an MCP server are named mcp__<server>__<tool>. \
The agent puts questions to the user with {ASK_USER}.
input_filters: when Bash is among the patterns, regular expressions that pick out the commands which the rule is \
about. With none, it is about every command.
action: "deny" if the calls must not be made. "allow_if" if they may be made when environment variables have \
certain values. "allow" if they may always be made. "answer" if the rule only says how to answer questions. \
"unclear" if you are in doubt, or if its condition cannot be checked from environment variables.
env_checks: for "allow_if", each variable with the texts of which its value must contain one."""

_TEXTS = {"type": "array", "items": {"type": "string"}}
_SCHEMA = closed_object(
    reason={"type": "string"},
    patterns=_TEXTS,
    input_filters=_TEXTS,
    action={"type": "string", "enum": ["deny", "allow_if", "allow", "answer", "unclear"]},
    env_checks={"type": "array", "items": closed_object(variable={"type": "string"}, must_contain=_TEXTS)},
)


async def resolve_rules(
    rules: Sequence[ToolRule],
    model: Model | None,
    journal: TrialJournal | None,
    emit: Callable[[Event], None] = lambda event: None,
) -> tuple[ToolRule, ...]:
    """The rules, with none of them prose. `emit` gets the model's usage."""

    async def ask(request: Request) -> Reply:
        assert model is not None
        reply = await ask_model(model, request, journal, "tool_rules")
        emit(reply.usage)
        return reply

    if model is None and any(is_prose(rule) for rule in rules):
        raise UnavailableError("A tool rule in words needs a model to read it. Set models.hook, or give it patterns.")
    resolved = [await _resolve(rule, ask) if is_prose(rule) else rule for rule in rules]
    return tuple(rule for rule in resolved if rule is not None)


async def _resolve(rule: ToolRule, model: Model) -> ToolRule | None:
    text = (
        f"The rule is about:\n{rule.match}\n\nWhat to do:\n{rule.prompt or '(not said)'}\n\n"
        f"Answer with only JSON that fits this schema:\n{json.dumps(_SCHEMA)}"
    )
    name = f'The tool rule "{" ".join(rule.match.split()):.80}"'
    try:
        direct, reply = await ask_json(
            model, Request([Turn("user", text)], system=_SYSTEM, schema=_SCHEMA), partial(_read, rule)
        )
    except SkillEvalError as error:
        if type(error) is not SkillEvalError:
            raise
        raise UnavailableError(f"{name} could not be read. Give it patterns, or use another model. {error}") from None
    tools = ", ".join(reply["patterns"])
    if reply["action"] == "unclear":
        warn(f"{name} is unclear, so it denies {tools}. Write it with patterns to say more. {reply['reason']:.300}")
    elif reply["action"] == "allow":
        warn(f"{name} was read as always allowing {tools}, so it stops no call.")
    return direct


def _read(rule: ToolRule, reply: Mapping[str, Any]) -> tuple[ToolRule | None, Mapping[str, Any]]:
    action, patterns = reply["action"], reply["patterns"]
    if not patterns:
        raise ValueError("it names no tool in patterns")
    if action == "answer" and set(patterns) != {ASK_USER}:
        raise ValueError(f'"answer" is only for {ASK_USER}, so say what happens to the other tools')
    if action == "allow_if" and not reply["env_checks"]:
        raise ValueError('"allow_if" needs env_checks')
    direct = evolve(rule, patterns=patterns)
    if action == "allow":
        is_for_questions = covers(direct, ASK_USER) or rule.case_overrides
        return evolve(rule, patterns=[ASK_USER]) if is_for_questions else None, reply
    checks = {check["variable"]: check["must_contain"] for check in reply["env_checks"] if action == "allow_if"}
    filters = reply["input_filters"] if covers_shell(direct) else ()
    return evolve(direct, input_filters=filters, env_checks=checks), reply
