"""Asking any model, with the request journalled first."""

from __future__ import annotations

from typing import Any

from attrs import asdict, fields, filters

from skilleval._core.chat import Model, Reply, Request, Turn, model_name
from skilleval._core.effects import Call, TrialJournal, journalled
from skilleval._core.events import ToolCall, Usage
from skilleval._io.files import sha256
from skilleval._io.json_data import to_jsonable
from skilleval._io.sync import call

# It comes from earlier replies, which the journal has. Without it, a request is the same as in journals of 0.1.0.
_NOT_PART_OF_A_REQUEST = filters.exclude(fields(Turn).provider_data)


async def ask_model(model: Model, request: Request, journal: TrialJournal | None, scope: str) -> Reply:
    """Sends a request to a model. An identical request in the same scope gets the reply that was already paid for."""

    async def send() -> Any:
        reply = await call(model, request)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if not isinstance(reply, Reply):
            raise TypeError(f"the model {model_name(model)} must give a Reply or a str, not {type(reply).__name__}")
        return to_jsonable(asdict(reply))

    body = to_jsonable(
        asdict(
            request,
            filter=_NOT_PART_OF_A_REQUEST,
            value_serializer=lambda _, __, value: sha256(value) if isinstance(value, bytes) else value,
        )
    )
    data = await journalled(journal, Call(kind="model", name=model_name(model), request=body, scope=scope), send)
    calls = tuple(ToolCall(**stored) for stored in data["tool_calls"])
    return Reply(
        data["text"],
        tool_calls=calls,
        usage=Usage(**data["usage"]),
        stop=data["stop"],
        provider_data=data.get("provider_data"),
    )
