"""Keeping a model's reasoning with its reply, and giving it back on later turns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from skilleval._core.chat import Reply, Request, Turn
from skilleval.models._faults import Fault
from skilleval.models._requests import Json

_ABOUT_REASONING = re.compile(r"signature|thinking|reasoning|encrypted|extra_content|provider_specific")


def with_reasoning(reply: Reply, api: str, message: Any) -> Reply:
    """The reply, holding `message` as the API gave it."""
    return evolve(reply, provider_data={"api": api, "text": reply.text, "message": message})


def kept_message(turn: Turn, api: str) -> Any:
    """What this API gave for the turn, or None. No API can read what another gave."""
    data = turn.provider_data
    return data["message"] if data and data.get("api") == api else None


def in_original_order(turn: Turn, api: str, parts: list[Json], *, text_type: str, call_type: str) -> list[Json]:
    """A turn's parts with its reasoning among them, each where the model put it.

    The reasoning is unchanged. The text and the calls are those of `parts`, because they can differ from what
    the model wrote: a resumed trial has a new workspace path, and a retry leaves calls out.
    """
    kept: Sequence[Json] | None = kept_message(turn, api)
    if not kept or turn.provider_data is None:
        return parts
    is_same_text = turn.provider_data.get("text") == turn.text
    texts = iter([] if is_same_text else [part for part in parts if part["type"] == text_type])
    calls = iter([part for part in parts if part["type"] == call_type])
    ordered: list[Mapping[str, Any] | None] = []
    for part in kept:
        if part["type"] == call_type:
            call = next(calls, None)
            ordered.append(call and part | call)
        elif part["type"] == text_type and not is_same_text:
            text = next(texts, None)
            ordered.append(text and text | {key: part[key] for key in ("phase",) if part.get(key)})
        else:
            ordered.append(part)
    return [without_nulls(part) for part in (*ordered, *texts, *calls) if part]


def rejects_reasoning(fault: Fault, request: Request) -> bool:
    """Whether the server refuses the reasoning that it was given back, as it does once a secret in it is redacted."""
    has_reasoning = any(turn.provider_data for turn in request.turns)
    return has_reasoning and fault.status in (400, 404, 422) and bool(_ABOUT_REASONING.search(fault.text))


def without_reasoning(request: Request) -> Request:
    return evolve(request, turns=[evolve(turn, provider_data=None) for turn in request.turns])


def without_nulls(part: Mapping[str, Any]) -> Json:
    """A reply may hold null for a field that a request must leave out."""
    return {key: value for key, value in part.items() if value is not None}
