"""The worker's side: a process on the cluster that runs one job at a time."""

from __future__ import annotations

import os
import queue
import socket
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, ExitStack
from pathlib import Path
from typing import Any

import anyio
import anyio.from_thread

from skilleval._core.effects import Call, EffectState, Receipt
from skilleval._core.errors import SkillEvalError, UnavailableError
from skilleval._core.events import Event, OnEmit
from skilleval._io.files import remove_tree
from skilleval._io.scratch import open_scratch_dir
from skilleval._record.folder import RunFolder
from skilleval._record.redaction import Redactor
from skilleval._runner.execute.ray.messages import Begin, Done, Emitted, End, FromWorker, Request, Secrets
from skilleval._runner.execute.ray.packing import PackedSetup, SharedReader, unpack_job
from skilleval._runner.execute.ray.parcels import Piece, unpack
from skilleval._runner.execute.run_job import run_job
from skilleval._runner.execute.sandbox import Bubblewrap, check_bubblewrap
from skilleval._runner.job import Job, Setup
from skilleval.backends._as_model import AgentModel
from skilleval.backends._base import Backend

_EVENTS_AT_ONCE = 500


class Worker:
    """The driver calls one method at a time, except that `cancel` and `close` may come at any moment."""

    def __init__(self, keep_workspaces: bool) -> None:
        self._keep_workspaces = keep_workspaces
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(anyio.from_thread.start_blocking_portal())
        self._scratch = self._enter(open_scratch_dir(keep=keep_workspaces))
        self._folder = Path(tempfile.mkdtemp(prefix="delivered-", dir=self._scratch.root))
        self._stack.callback(remove_tree, self._folder)
        self._reader = SharedReader()
        self._shared: list[PackedSetup] = []
        self._entered: dict[int, object] = {}
        self._channel = _DriverChannel()
        self._scope = self._portal.call(anyio.CancelScope)

    def learn(self, part: bytes) -> None:
        self._shared.append(self._reader.read(part).located(self._folder))

    def receive(self, piece: Piece) -> None:
        unpack(piece, self._folder)

    def prepare(self, run: int, pickled: bytes, stale: Sequence[str]) -> None:
        """Gets ready for a job, of which nothing has happened yet when this returns."""
        for name in stale:
            (self._folder / name).unlink(missing_ok=True)
        remove_tree(self._folder / "record")
        (self._folder / "record").mkdir()
        self._job = unpack_job(pickled, self._shared[run], self._folder)
        self._get_ready(self._job.setup)
        self._channel = _DriverChannel()
        self._scope = self._portal.call(anyio.CancelScope)

    def start(self, sends_events: bool) -> FromWorker:
        on_emit = self._channel.emit if sends_events else None
        self._portal.start_task_soon(self._run, self._job, self._channel, on_emit, self._scope)
        return self._channel.next()

    def listen(self) -> FromWorker:
        return self._channel.next()

    def resume(self, answer: object) -> FromWorker:
        self._channel.answer(answer)
        return self._channel.next()

    def read(self, names: Sequence[str]) -> list[bytes]:
        return [(self._folder / "record" / name).read_bytes() for name in names]

    def cancel(self) -> None:
        self._portal.call(self._scope.cancel)

    def close(self) -> None:
        self._stack.close()

    def _enter(self, manager: AbstractAsyncContextManager[Any]) -> Any:
        return self._stack.enter_context(self._portal.wrap_async_context_manager(manager))

    def _get_ready(self, setup: Setup) -> None:
        for part in (*setup.backends, setup.hook_model, setup.sandbox):
            if id(part) in self._entered:
                continue
            if isinstance(part, Bubblewrap):
                check_bubblewrap()
            if isinstance(part, AgentModel):
                part.scratch = self._scratch
            recorded = part.version if isinstance(part, Backend) else None
            if isinstance(part, AbstractAsyncContextManager):
                self._enter(part)
            if isinstance(part, Backend) and recorded and part.version != recorded:
                raise UnavailableError(
                    f"It has {part.name} {part.version}, but the run is of {recorded}. Install that on every node."
                )
            self._entered[id(part)] = part

    async def _run(self, job: Job, channel: _DriverChannel, on_emit: OnEmit | None, scope: anyio.CancelScope) -> None:
        record = RunFolder(self._folder / "record", _ForwardingRedactor(channel))
        attempts = []
        try:
            with scope:
                record.redactor.add(_variables(job.setup))
                attempts = await run_job(
                    job, record, channel, on_emit, scratch=self._scratch, keep_workspace=self._keep_workspaces
                )
        except BaseException as error:
            channel.close(error)
            raise
        if self._keep_workspaces:
            attempts = [attempt.noting(f"The agent ran on {socket.gethostname()}.") for attempt in attempts]
        channel.close(Done(tuple(attempts), {name: entry.size for name, entry in record.entries.items()}))


class _DriverChannel:
    """One job's channel to the driver, and its journal. Any thread may ask, and waits until the driver has answered."""

    def __init__(self) -> None:
        self._outbox: queue.SimpleQueue[Request | Done | BaseException | None] = queue.SimpleQueue()
        """None says that there may be new events."""
        self._events: deque[Event] = deque()
        self._answer: Future[Any] = Future()
        self._turn = threading.Lock()
        self._is_open = True

    def begin(self, call: Call) -> Receipt | None:
        receipt: Receipt | None = self.ask(Begin(call))
        return receipt

    def end(self, call: Call, state: EffectState, result: Any) -> None:
        self.ask(End(call, state, result))

    def emit(self, event: Event) -> None:
        """It does not wait for the driver. The events that pile up are the trace's own, so its limits hold here."""
        self._events.append(event)
        self._outbox.put(None)

    def ask(self, request: Request) -> Any:
        with self._turn:
            if not self._is_open:
                raise SkillEvalError("The trial has ended, so the call is not made.")
            self._answer = Future()
            self._outbox.put(request)
            return self._answer.result()

    def answer(self, answer: object) -> None:
        if isinstance(answer, Exception):
            self._answer.set_exception(answer)
        else:
            self._answer.set_result(answer)

    def close(self, last: Done | BaseException) -> None:
        with self._turn:
            self._is_open = False
            self._outbox.put(last)

    def next(self) -> FromWorker:
        while (message := self._outbox.get()) is None:
            if count := min(len(self._events), _EVENTS_AT_ONCE):
                return Emitted(tuple(self._events.popleft() for _ in range(count)))
        if isinstance(message, BaseException):
            raise message
        return message


class _ForwardingRedactor(Redactor):
    """Redacts nothing. It tells the driver of each secret, and the driver redacts what it is sent."""

    def __init__(self, channel: _DriverChannel) -> None:
        super().__init__()
        self._channel = channel

    def add(self, variables: Iterable[tuple[str, str]]) -> None:
        if secrets := tuple(pair for pair in variables if Redactor.of([pair]).text(pair[1]) != pair[1]):
            self._channel.ask(Secrets(secrets))


def _variables(setup: Setup) -> list[tuple[str, str]]:
    hook_backends = [setup.hook_model.backend] if isinstance(setup.hook_model, AgentModel) else []
    return [
        *os.environ.items(),
        *(pair for backend in (*setup.backends, *hook_backends) for pair in backend.env.items()),
    ]
