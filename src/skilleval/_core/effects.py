"""Calls to the outside are written down before they are sent, so that none is paid for or made twice."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Literal, Protocol, TypeAlias

import anyio
from attrs import frozen

from skilleval._core.errors import SkillEvalError

EffectState: TypeAlias = Literal["uncertain", "confirmed", "failed", "superseded"]
"""A call is "uncertain" from just before it is sent until its outcome is known."""

AGENT_SCOPE = "agent "
"""How the scopes of the built-in agent's calls start."""


class OutcomeUnknown(SkillEvalError):
    """The same call was made before and may have taken effect, so it is not made again."""


@frozen(kw_only=True)
class Call:
    """A call to a model or a tool, as it is written in the journal."""

    kind: Literal["model", "tool", "agent_tool"]
    """An "agent_tool" is one that the agent called by itself, and that we only saw in its trace."""
    name: str
    request: Any
    scope: str = ""
    """Keeps apart calls of one trial that are meant to be made separately, such as a judge's samples."""
    side_effects: bool = False


@frozen
class Receipt:
    """The stored result of a call that has been made before."""

    result: Any


class TrialJournal(Protocol):
    """One trial's view of the journal. Both methods block, and return only once the entry is on disk."""

    def begin(self, call: Call) -> Receipt | None:
        """The receipt of an identical confirmed call, if there is one. May raise OutcomeUnknown."""

    def end(self, call: Call, state: EffectState, result: Any) -> None: ...


async def journalled(
    journal: TrialJournal | None,
    call: Call,
    send: Callable[[], Awaitable[Any]],
    harmless: tuple[type[Exception], ...] = (),
) -> Any:
    """Makes the call, or gives its receipt. The result is JSON data.

    An exception leaves a call with side effects uncertain, unless it is one of the `harmless` kinds.
    """
    if journal is None:
        return await send()
    if receipt := await anyio.to_thread.run_sync(journal.begin, call):
        return receipt.result
    try:
        result = await send()
    except Exception as error:
        if not call.side_effects or isinstance(error, harmless):
            await anyio.to_thread.run_sync(journal.end, call, "failed", str(error))
        raise
    with anyio.CancelScope(shield=True):
        await anyio.to_thread.run_sync(journal.end, call, "confirmed", result)
    return result


def judge_scope(name: str) -> str:
    """How the journal's scopes for one judge's calls start."""
    return f"judge {name}/"
