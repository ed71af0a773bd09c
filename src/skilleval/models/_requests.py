"""Reshaping a Request for a model that cannot take it as it stands."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping, Set
from typing import Any, TypeAlias

from attrs import evolve

from skilleval._core.chat import Image, Reply, Request, Turn
from skilleval._core.errors import ConfigError
from skilleval._io.files import sha256
from skilleval._io.text import encode
from skilleval.models._faults import Fault

Json: TypeAlias = dict[str, Any]

# Quirks: what a model has been seen to reject.
NO_TEMPERATURE = "temperature"
NO_SCHEMAS = "schemas"
NO_SYSTEM = "system"
OTHER_LIMIT_NAME = "max_tokens"
LOW_LIMIT = "low limit"
NO_LONG_NAMES = "long names"
NO_CHAT_API = "chat"

_LONGEST_TOOL_NAME = 64

_SCHEMA_FAULT = re.compile(r"response_format|output_config|output.format|text\.format|schema|structured.out")
_THIS_SCHEMA_FAULT = re.compile(r"invalid.(json.)?schema|format\.schema|too complex")
_SYSTEM_FAULT = re.compile(r"support.{0,20}\bsystem\b|\bsystem\b.{0,30}(not |un)support|developer instr")
_LIMIT_NAME_FAULT = re.compile(r"unsupported|not supported|unrecognized|unknown|not permitted")


def quirk_behind(fault: Fault, request: Request, known: Set[str]) -> str | None:
    """The quirk that explains a rejection, unless the request already allowed for it."""
    if fault.status not in (400, 422):
        return None
    return next((quirk for quirk in _possible_quirks(fault.text, request) if quirk not in known), None)


def _possible_quirks(text: str, request: Request) -> Iterator[str]:
    if "v1/responses" in text:
        yield NO_CHAT_API
    if "name" in text and any(len(tool.name) > _LONGEST_TOOL_NAME for tool in request.tools):
        yield NO_LONG_NAMES
    if not request.max_tokens and "max_tokens" in text:
        yield LOW_LIMIT
    if request.schema is not None and _SCHEMA_FAULT.search(text):
        yield _text_of(request.schema) if _THIS_SCHEMA_FAULT.search(text) else NO_SCHEMAS
    if request.temperature is not None and "temperature" in text:
        yield NO_TEMPERATURE
    if request.max_tokens and re.search(r"max_(completion_)?tokens", text) and _LIMIT_NAME_FAULT.search(text):
        yield OTHER_LIMIT_NAME
    if (request.system or request.schema is not None) and _SYSTEM_FAULT.search(text):
        yield NO_SYSTEM


def without_rejected(request: Request, quirks: Set[str]) -> Request:
    """The request without the parts that this model has rejected before."""
    if not quirks:
        return request
    if NO_TEMPERATURE in quirks:
        request = evolve(request, temperature=None)
    if request.schema is not None and (NO_SCHEMAS in quirks or _text_of(request.schema) in quirks):
        request = with_schema_in_prompt(request)
    if NO_LONG_NAMES in quirks:
        request = _with_short_names(request)
    if NO_SYSTEM in quirks and request.system:
        first, *rest = request.turns or [Turn("user")]
        opening = evolve(first, text=f"{request.system}\n\n{first.text}")
        request = evolve(request, system=None, turns=[opening, *rest])
    return request


def _with_short_names(request: Request) -> Request:
    turns = [
        evolve(turn, tool_calls=[evolve(call, name=_short_name(call.name)) for call in turn.tool_calls])
        for turn in request.turns
    ]
    return evolve(request, turns=turns, tools=[evolve(tool, name=_short_name(tool.name)) for tool in request.tools])


def with_full_names(reply: Reply, request: Request) -> Reply:
    """The reply with each tool under the name that the request gave it."""
    names = {_short_name(tool.name): tool.name for tool in request.tools}
    calls = tuple(evolve(call, name=names.get(call.name, call.name)) for call in reply.tool_calls)
    return evolve(reply, tool_calls=calls)


def _short_name(name: str) -> str:
    """Keeps the end of a long name, which tells the tools of one server apart."""
    return name if len(name) <= _LONGEST_TOOL_NAME else f"{name[:15]}_{sha256(encode(name))[:8]}_{name[-39:]}"


def with_schema_in_prompt(request: Request) -> Request:
    """The request with its schema moved into the system prompt."""
    assert request.schema is not None
    instruction = f"Reply with JSON that fits this JSON Schema, and nothing else:\n{_text_of(request.schema)}"
    return evolve(request, schema=None, system=f"{request.system}\n\n{instruction}" if request.system else instruction)


def with_call_ids(request: Request) -> Request:
    """Gives an id to each tool call and result that has none, since every API pairs them by id."""
    turns = []
    waiting: list[str | None] = []
    for number, turn in enumerate(request.turns):
        calls = [evolve(call, id=call.id or f"call_{number}_{n}") for n, call in enumerate(turn.tool_calls)]
        waiting += [call.id for call in calls]
        results = []
        for result in turn.tool_results:
            if result.id is None and not waiting:
                raise ConfigError(f"turns[{number}]: a tool result has no id, and no call is waiting for it")
            results.append(evolve(result, id=result.id or waiting[-1]))
            waiting = [call_id for call_id in waiting if call_id != results[-1].id]
        turns.append(evolve(turn, tool_calls=calls, tool_results=results))
    return evolve(request, turns=turns)


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def non_empty(**fields: Any) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value not in (None, [], "")}


def token_count(usage: Any, name: str) -> int | None:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if isinstance(count, int) else None


def _text_of(schema: Mapping[str, Any]) -> str:
    return json.dumps(schema, default=dict)
