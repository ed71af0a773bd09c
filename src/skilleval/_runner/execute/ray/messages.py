"""What a worker says to the driver while it runs a job. It waits for an answer to each `Request`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from attrs import field, frozen

from skilleval._core.attempt import Attempt
from skilleval._core.effects import Call, EffectState
from skilleval._core.events import Event


@frozen
class Begin:
    """Asks the driver to write a call in the journal before the worker makes it."""

    call: Call


@frozen
class End:
    """Tells the driver how a call ended."""

    call: Call
    state: EffectState
    result: Any


@frozen
class Secrets:
    """Variables of the worker's for the driver to redact. The driver's own never have to leave it."""

    variables: tuple[tuple[str, str], ...] = field(repr=False)


@frozen
class Emitted:
    """The agent's events since the last such message."""

    events: tuple[Event, ...] = field(repr=False)


@frozen
class Done:
    """Tells the driver that the job has ended."""

    attempts: tuple[Attempt, ...] = ()
    """Empty when the job was cancelled before the agent had finished."""
    sizes: Mapping[str, int] = field(factory=dict)
    """The files that wait to be fetched, by their names in the record."""


Request: TypeAlias = Begin | End | Secrets
FromWorker: TypeAlias = Request | Emitted | Done
