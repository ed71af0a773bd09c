"""An evaluation service. Start it with: uvicorn service:app

It has no login, and its agent is a stand-in. Before you let others upload suites to a real agent, add a login and
give the Runner a sandbox.
"""

import asyncio
import json
import logging
import uuid
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Query
from fastapi.responses import StreamingResponse
from stand_in import agent

import skilleval as se
from skilleval import events

RUNS_DIR = "eval/runs"


class LiveRun:
    """A run that is under way, and its latest events. Any number of clients can follow it."""

    def __init__(self, config: se.Config, trials: int) -> None:
        self.id = uuid.uuid4().hex
        self._latest: deque[str] = deque(maxlen=1000)
        self._count = 0
        self._news = asyncio.Event()
        listeners: dict[str, Any] = {"on_event": self._hear, "on_agent_event": self._hear}
        runner = se.Runner(config, backend=agent, runs_dir=RUNS_DIR, max_cost_usd=5, progress=False, **listeners)
        self.task = asyncio.create_task(runner.run(trials=trials, run_id=self.id))
        self.task.add_done_callback(lambda _: self._news.set())
        self.started: asyncio.Future[Any] = asyncio.Future()

    async def _hear(self, event: events.Progress | events.AgentEvent) -> None:
        if isinstance(event, events.RunStarted):
            self.started.set_result(event)
        self._count += 1
        self._latest.append(f"id: {self._count}\ndata: {json.dumps(event.to_dict())}\n\n")
        self._news.set()

    async def follow(self) -> AsyncIterator[str]:
        """Server-sent events. A client that is too far behind sees a gap in the ids."""
        sent = 0
        while sent < self._count or not self.task.done():
            if sent == self._count:
                self._news.clear()
                await self._news.wait()
            else:
                unsent, sent = list(self._latest)[sent - self._count :], self._count
                yield "".join(unsent)

    async def cancel(self) -> None:
        """Stops the agents. The trials that have finished are already on disk."""
        self.task.cancel()
        await asyncio.wait([self.task])


live: dict[str, LiveRun] = {}


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    yield
    await asyncio.gather(*(run.cancel() for run in live.values()))


app = FastAPI(lifespan=lifespan)


def live_run(run_id: uuid.UUID) -> LiveRun:
    if run_id.hex not in live:
        raise HTTPException(404, "No such run is under way.")
    return live[run_id.hex]


@app.post("/runs", status_code=202)
async def start(suite: Annotated[Any, Body()], trials: Annotated[int, Query(ge=1, le=20)] = 1) -> dict[str, str]:
    try:
        run = LiveRun(await asyncio.to_thread(se.Config.from_dict, suite), trials)
        live[run.id] = run
        # It stays for a minute, so that a client can still get the events of a short run.
        run.task.add_done_callback(lambda task: task.get_loop().call_later(60, live.pop, run.id))
        # Everything is checked before a run starts, so a suite that cannot run is refused here.
        await asyncio.wait([run.started, run.task], return_when=asyncio.FIRST_COMPLETED)
        if not run.started.done():
            run.task.result()
    except se.SkillEvalError as error:
        if isinstance(error, se.ConfigError) and not str(error).startswith("runs_dir"):
            raise HTTPException(422, [str(problem) for problem in error.problems]) from None
        # The fault is this server's, and the message may have its paths.
        logging.getLogger("service").exception("A run could not start")
        raise HTTPException(503, "The server lacks an agent, a judge model or disk space for this suite.") from None
    return {"id": run.id}


@app.get("/runs/{run_id}/events")
async def follow(run_id: uuid.UUID) -> StreamingResponse:
    return StreamingResponse(live_run(run_id).follow(), media_type="text/event-stream")


@app.post("/runs/{run_id}/cancel", status_code=204)
async def cancel(run_id: uuid.UUID) -> None:
    await live_run(run_id).cancel()


# These two read the disk. FastAPI gives a function without `async` a thread.
@app.get("/runs")
def past_runs() -> list[dict[str, Any]]:
    return [summary.to_dict() for summary in se.runs(RUNS_DIR)]


@app.get("/runs/{run_id}")
def result(run_id: uuid.UUID) -> dict[str, Any]:
    folder = Path(RUNS_DIR, run_id.hex)
    if not folder.exists():
        raise HTTPException(404, "There is no such run.")
    try:
        return se.Run.load(folder).to_dict()
    except se.SkillEvalError:
        logging.getLogger("service").exception("A run could not be read")
        raise HTTPException(500, "This run is damaged.") from None
