"""Showing in a store that a run is under way. The run itself arrives there only when it is closed."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Event

from attrs import frozen

from skilleval._core.errors import SkillEvalError
from skilleval._io.daemon_threads import start_daemon
from skilleval._io.files import sha256
from skilleval._io.json_data import json_bytes, timestamp
from skilleval._io.remote import RemoteFolder
from skilleval._io.text import encode
from skilleval._record import wire
from skilleval._record.info import RunInfo

LIVE = ".live"
INTERVAL = 30.0
"""Seconds between two writes."""
_LONGEST_SILENCE = timedelta(minutes=3)


@frozen(kw_only=True)
class Beat:
    """The content of a file in .live/."""

    format: int = wire.FORMAT
    seen_at: str
    info: RunInfo

    @property
    def is_recent(self) -> bool:
        with suppress(ValueError, TypeError):
            return datetime.now(UTC) - datetime.fromisoformat(self.seen_at) <= _LONGEST_SILENCE
        return False


class Heartbeat:
    """Rewrites a file for each run, on a thread of its own, from construction until `stop`."""

    def __init__(self, store: RemoteFolder, runs: list[RunInfo]) -> None:
        self._store, self._is_over = store, Event()
        self._runs = {f"{LIVE}/{info.id}.{sha256(encode(info.created_at))[:8]}.json": info for info in runs}
        self._thread = start_daemon(self._repeat)

    def stop(self) -> None:
        self._is_over.set()
        self._thread.result()
        with suppress(SkillEvalError):
            self._store.map(self._store.remove, self._runs)

    def _repeat(self) -> None:
        while True:
            # A store that cannot be written is reported by the upload.
            with suppress(SkillEvalError):
                self._store.map(self._write, self._runs)
            if self._is_over.wait(INTERVAL):
                return

    def _write(self, name: str) -> None:
        self._store.write(name, json_bytes(wire.unstructure(Beat(seen_at=timestamp(), info=self._runs[name]))))
