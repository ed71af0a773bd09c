"""Journals and counts what one judge spends on one trial."""

from __future__ import annotations

from itertools import count
from typing import Any

from attrs import asdict, evolve

from skilleval._core.chat import Model, Reply, Request
from skilleval._core.effects import Call, TrialJournal, journalled
from skilleval._core.events import Event, Usage, total_usage
from skilleval._io.sync import in_thread
from skilleval.backends._base import Backend
from skilleval.backends._task import Settings, Task, settings_in_use
from skilleval.judges._agent import written_verdict
from skilleval.models._journalled import ask_model


def judge_scope(name: str) -> str:
    return f"judge {name}/"


class Meter:
    def __init__(self, ledger: TrialJournal, judge: str) -> None:
        self._ledger = ledger
        self._spent: list[Event] = []
        # Numbered, so that samples of the same request are never served from one answer.
        self._scopes = (f"{judge_scope(judge)}{n}" for n in count(1))

    @property
    def usage(self) -> Usage:
        return total_usage(self._spent)

    async def ask(self, model: Model, request: Request) -> Reply:
        reply = await ask_model(model, request, self._ledger, next(self._scopes))
        self._spent.append(reply.usage)
        return reply

    async def delegate(self, agent: Backend, task: Task) -> str:
        """An agent that cannot be held to a list of tools is asked to be read-only instead."""
        events: list[Event] = []
        honoured = {name: getattr(task.settings, name) for name in settings_in_use(task.settings) & set(agent.supports)}
        task = evolve(task, settings=Settings(**honoured), read_only="allow" not in honoured, emit=events.append)

        async def send() -> Any:
            reply = await agent(task)
            return {
                "answer": await in_thread(written_verdict, task.workspace) or reply or "",
                "usage": asdict(total_usage(events)),
            }

        call = Call(kind="model", name=agent.name, request=task.prompt, scope=next(self._scopes))
        result = await journalled(self._ledger, call, send)
        self._spent.append(Usage(**result["usage"]))
        return str(result["answer"])
