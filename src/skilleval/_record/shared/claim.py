"""Keeping other runs out of a store's folder while one run is uploaded to it."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock

from skilleval._core.errors import SkillEvalError
from skilleval._io.daemon_threads import start_daemon
from skilleval._io.files import sha256
from skilleval._io.json_data import json_bytes, timestamp
from skilleval._record import wire
from skilleval._record.info import RunInfo
from skilleval._record.shared.download import CLAIM, UPLOADING, StoredRun, continues
from skilleval._record.shared.heartbeat import INTERVAL, Beat


class Claim:
    """One run's claim on one folder. It is renewed during the upload, so that of a killed process expires."""

    def __init__(self, stored: StoredRun, info: RunInfo) -> None:
        self._stored, self._info = stored, info
        self._name = f"{stored.name}/{CLAIM}"
        self._renewed_at = 0.0
        self._lock = Lock()

    def is_ours(self) -> bool:
        holder = _holder(self._stored.read(CLAIM))
        return holder is not None and continues(self._info, holder.info)

    def take(self) -> bool:
        """Claims the folder, unless another run has."""
        self._stored.store.create(self._name, self._content())
        return self.is_ours()

    def expired(self) -> bytes | None:
        """The claim of another, older run whose machine has gone silent, if there is one."""
        content = self._stored.read(CLAIM)
        holder = _holder(content)
        if holder is None or holder.is_recent or continues(self._info, holder.info):
            return None
        return content if holder.info.updated_at <= self._info.updated_at else None

    def take_over(self, expired: bytes) -> bool:
        """Replaces an expired claim. Of two machines that try at once, only one can create the marker file."""
        store, content = self._stored.store, self._content()
        marker = f"{self._stored.name}/{UPLOADING}/after-{sha256(expired)[:16]}.json"
        store.create(marker, content)
        if store.read(marker) != content:
            return False
        is_unchanged = self._stored.read(CLAIM) == expired
        if is_unchanged:
            store.write(self._name, content)
        store.remove(marker)
        return is_unchanged

    def renew(self) -> None:
        """Renews it when that is due. Raises SkillEvalError if another run has taken the folder."""
        with self._lock:
            # The wall clock, since it goes on while a laptop sleeps.
            if time.time() - self._renewed_at < INTERVAL:
                return
            if not self.is_ours():
                raise SkillEvalError("The upload stalled, and another run took its place.")
            self._stored.store.write(self._name, self._content())
            self._renewed_at = time.time()

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Renews it during the block, also while one large file is being sent."""
        is_over = Event()

        def repeat() -> None:
            while not is_over.wait(INTERVAL):
                with suppress(SkillEvalError):
                    self.renew()

        self.renew()
        thread = start_daemon(repeat)
        try:
            yield
        finally:
            is_over.set()
            thread.result()

    def release(self) -> None:
        if self.is_ours():
            self._stored.store.remove(self._name)

    def _content(self) -> bytes:
        return json_bytes({**wire.unstructure(self._info), "seen_at": timestamp()})


def _holder(content: bytes | None) -> Beat | None:
    if content is not None:
        with suppress(SkillEvalError):
            info = wire.parse(content, RunInfo, CLAIM)
            return Beat(info=info, seen_at=str(json.loads(content).get("seen_at")))
    return None
