"""Runs inside an async service: start one, follow it live, cancel it, and resume it without paying twice."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from stand_in import SKILL, agent

import skilleval as se
from skilleval import events


class Job:
    """What a request handler would keep for each evaluation. Any number can work at once."""

    def __init__(self, config: se.Config, run_id: str | None = None) -> None:
        self._events: asyncio.Queue[events.Progress | None] = asyncio.Queue()
        runner = se.Runner(config, backend=agent, concurrency=2, progress=False, on_event=self._events.put_nowait)
        self.task = asyncio.create_task(runner.run(trials=3, run_id=run_id))
        self.task.add_done_callback(lambda _: self._events.put_nowait(None))

    async def progress(self) -> AsyncIterator[events.TrialFinished]:
        """Feed this to server-sent events or a websocket."""
        while (event := await self._events.get()) is not None:
            if isinstance(event, events.TrialFinished):
                yield event

    async def cancel(self) -> None:
        """Stops the agents. The trials that have finished are already on disk."""
        self.task.cancel()
        with suppress(asyncio.CancelledError):
            await self.task


def show(event: events.TrialFinished) -> None:
    print(f"{event.done}/{event.total} {event.trial.case_id} #{event.trial.index}: {event.trial.status}")


async def main() -> None:
    config = await asyncio.to_thread(se.Config.load, SKILL)

    job = Job(config)
    async for event in job.progress():
        show(event)
        if event.done == 4:
            break
    await job.cancel()
    print("Cancelled. Resuming.")

    job = Job(config, run_id=event.run_id)
    async for event in job.progress():
        show(event)
    print(await job.task)


asyncio.run(main())
