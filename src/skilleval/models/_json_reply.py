"""Reading the JSON in a model's or an agent's reply."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from skilleval._core.chat import Model, Reply, Request, Turn
from skilleval._core.errors import SkillEvalError
from skilleval._io.fences import code_blocks
from skilleval._io.schema import violations

_T = TypeVar("_T")


def json_in(text: str) -> Any:
    """The JSON in a reply: the whole text, its only code block, or its outermost braces. Raises ValueError."""
    blocks = code_blocks(text)
    for candidate in (text, *(blocks if len(blocks) == 1 else ()), text[text.find("{") : text.rfind("}") + 1]):
        try:
            return json.loads(candidate, object_pairs_hook=_without_repeats, parse_constant=refuse_constant)
        except (json.JSONDecodeError, RecursionError):
            continue
    raise ValueError("it is not one piece of JSON")


def fitting(text: str, schema: Mapping[str, Any]) -> Any:
    """The JSON in a reply, checked against `schema`. Raises ValueError."""
    data = json_in(text)
    if faults := violations(data, _allow_extra_keys(schema)):
        raise ValueError(faults)
    return data


async def ask_json(model: Model, request: Request, read: Callable[[Any], _T]) -> _T:
    """Asks for JSON that fits the request's schema and that `read` accepts, with one retry.

    `read` raises ValueError to say what is wrong.
    """
    assert request.schema is not None
    turns: Sequence[Turn] = request.turns
    for _ in range(2):
        reply = await model(Request(turns, system=request.system, schema=request.schema, max_tokens=request.max_tokens))
        try:
            return read(answer_in(reply, request.schema))
        except ValueError as error:
            fault = str(error)
        turns = [*request.turns, *ask_again(reply, fault)]
    raise unusable(reply, fault)


def answer_in(reply: Reply, schema: Mapping[str, Any]) -> Any:
    """The JSON in a whole reply, checked against `schema`. Raises ValueError."""
    if reply.stop != "end":
        raise ValueError("the model refused" if reply.stop == "refusal" else "it was cut off for length")
    if reply.tool_calls and not reply.text.strip():
        raise ValueError("it calls a tool, where the answer was due")
    return fitting(reply.text, schema)


def ask_again(reply: Reply, fault: str) -> list[Turn]:
    """The turns that follow an unusable reply."""
    again = f"That answer cannot be used: {fault}. Answer again, briefly, with only the JSON that was asked for."
    said = Turn("assistant", reply.text.strip() or "(nothing)", provider_data=reply.provider_data)
    return [said, Turn("user", again)]


def unusable(reply: Reply, fault: str) -> SkillEvalError:
    return SkillEvalError(f"The model's answer was unusable twice: {fault}. It said: {reply.text[:300]!r}")


def closed_object(**properties: Any) -> dict[str, Any]:
    """A schema in the form that providers can enforce."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _allow_extra_keys(schema: Any) -> Any:
    """The schema without its ban on extra keys, which do no harm in an answer."""
    if isinstance(schema, Mapping):
        return {
            key: _allow_extra_keys(value)
            for key, value in schema.items()
            if (key, value) != ("additionalProperties", False)
        }
    return schema


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it gives the same key twice")
    return found


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
