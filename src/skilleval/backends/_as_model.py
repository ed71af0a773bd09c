"""An agent as a model, so that a subscription login can judge."""

from __future__ import annotations

import copy
import json
from pathlib import Path
from typing import Self

from skilleval._core.chat import Reply, Request
from skilleval._core.errors import ConfigError
from skilleval._core.events import Event, total_usage
from skilleval._io.environment import inherited
from skilleval._io.scratch import ScratchDir, scratch_workspace
from skilleval._io.sync import in_thread
from skilleval.backends._base import Backend
from skilleval.backends._task import Task


def on_model(backend: Backend, model: str | None) -> Backend:
    """The same agent, with the same login, on another model."""
    if model is None or model == backend.model:
        return backend
    other = copy.copy(backend)
    other.model = model
    return other


class AgentModel:
    """An agent that acts as a model. Each request runs in an empty folder, with tools that can only read."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.scratch = ScratchDir(env=inherited())

    @property
    def name(self) -> str:
        return ":".join(filter(None, (self.backend.name, self.backend.model)))

    async def __aenter__(self) -> Self:
        await self.backend.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.backend.__aexit__(*exception)

    async def __call__(self, request: Request, /) -> Reply:
        if request.tools:
            raise ConfigError(f"{self.backend.name} has tools of its own and cannot be given others. Use an API model.")
        events: list[Event] = []
        async with scratch_workspace(self.scratch.root) as workspace:
            prompt = await in_thread(_prompt, request, workspace)
            task = Task(prompt=prompt, workspace=workspace, env=self.scratch.env, read_only=True, emit=events.append)
            text = await self.backend(task)
        return Reply(text or "", usage=total_usage(events))


def _prompt(request: Request, workspace: Path) -> str:
    # A fixed opening, so that text which starts with "/" is never taken for a command.
    parts = ["Answer the following directly.", request.system or ""]
    for position, turn in enumerate(request.turns):
        parts.append(f"You answered:\n{turn.text}" if turn.role == "assistant" else turn.text)
        for number, image in enumerate(turn.images, 1):
            file = workspace / f"image-{position}-{number}.{image.media_type.rpartition('/')[2]}"
            file.write_bytes(image.data)
            parts.append(f"Attached image {number} is the file {file.name}. Look at it first.")
    if request.schema is not None:
        parts.append(f"Your final message must be only JSON that fits this schema: {json.dumps(request.schema)}")
    return "\n\n".join(filter(None, parts))
