"""What `Runner(store=...)` adds to a call: runs come from the store before it, and go there after it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import wait
from functools import partial
from pathlib import Path
from threading import Event

import anyio

from skilleval._core.errors import ConfigError, SkillEvalError, UnavailableError, warn
from skilleval._io.daemon_threads import in_daemon_thread, start_daemon
from skilleval._io.remote import RemoteFolder
from skilleval._record import manifest, wire
from skilleval._record.info import RunInfo
from skilleval._record.recorder import Recorder
from skilleval._record.redaction import Redactor
from skilleval._record.shared.download import CLAIM, StoredRun, continues, places_for
from skilleval._record.shared.heartbeat import Heartbeat
from skilleval._record.shared.upload import upload
from skilleval._runner.schedule.open_run import OpenRun, checked_run_id

_GRACE = 10.0
"""How many seconds a cancelled call goes on uploading. CI cancels a job shortly before it removes the disk."""


class Uploads:
    """Shows the runs of one call in the store while they last, and uploads them once they are closed."""

    def __init__(self, store: RemoteFolder) -> None:
        self._store, self._stop = store, Event()
        self._runs: list[OpenRun] = []
        self._heartbeat: Heartbeat | None = None

    async def __aenter__(self) -> Uploads:
        await in_daemon_thread(self._store.check)
        return self

    def begin(self, runs: Sequence[OpenRun]) -> None:
        self._runs = list(runs)
        self._heartbeat = Heartbeat(self._store, [run.recorder.info for run in runs])

    async def __aexit__(self, *error: object) -> None:
        work = start_daemon(self._upload_all)
        try:
            await in_daemon_thread(partial(wait, [work]))
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_GRACE, shield=True):
                await in_daemon_thread(partial(wait, [work]))
            self._stop.set()
            raise
        for message in dict.fromkeys(work.result()):
            warn(message)

    def _upload_all(self) -> list[str]:
        """Gives what went wrong. The runs are safe on disk, and have that in their notes too."""
        if self._heartbeat:
            self._heartbeat.stop()
        faults = (try_upload(run.recorder.folder.path, self._store, self._stop) for run in self._runs)
        return list(filter(None, faults))


def try_upload(folder: Path, store: RemoteFolder, stop: Event | None = None) -> str | None:
    """Gives what went wrong, if anything. It blocks."""
    try:
        upload(folder, store, stop=stop)
    except SkillEvalError as error:
        return str(error)
    return None


async def fetch_to_resume(store: RemoteFolder | None, runs_dir: Path, *run_ids: str) -> None:
    """Brings in the runs with these ids that only the store has, so that they are resumed and not paid for again."""
    if store is None:
        return
    for run_id in map(checked_run_id, run_ids):
        fault = await in_daemon_thread(partial(_fetch_to_resume, store, run_id, runs_dir))
        if fault:
            warn(f'"{run_id}" starts as a new run. {fault}')


def _fetch_to_resume(store: RemoteFolder, run_id: str, runs_dir: Path) -> str | None:
    folder = runs_dir / run_id
    try:
        stored = _latest_state(store, run_id)
        there = stored.info()
        if not folder.exists() and (there is not None or stored.read(CLAIM) is not None):
            copy_run(stored, runs_dir, run_id)
    except (UnavailableError, ConfigError):
        raise
    except SkillEvalError as error:
        return None if folder.exists() else str(error)
    if there is not None and (folder / "run.json").is_file():
        here = wire.read(folder / "run.json", RunInfo)
        if here != there and continues(there, here):
            raise ConfigError(
                f'The run "{run_id}" has since been resumed on another machine. '
                f"Remove {folder} to go on from {stored}, or use a new run_id."
            )
    return None


def _latest_state(store: RemoteFolder, run_id: str) -> StoredRun:
    """Where the run of this id goes on. That is a folder such as `<id>~2` if a killed upload held the first."""
    latest, latest_info = StoredRun(store, run_id), None
    for stored in places_for(store, run_id):
        children = store.children(stored.name)
        if not children:
            break
        try:
            info = stored.info() if manifest.NAME in children else None
        except UnavailableError:
            raise
        except SkillEvalError:
            continue
        if info is not None and (latest_info is None or continues(info, latest_info)):
            latest, latest_info = stored, info
    return latest


def copy_run(stored: StoredRun, runs_dir: Path, name: str | None = None) -> Path:
    """Copies a stored run into `runs_dir`, unless its name is taken there. Gives the folder of that name. It blocks."""
    recorder = Recorder(runs_dir, name or stored.name, Redactor())
    try:
        if not recorder.folder.path.exists():
            recorder.create_from(stored.download)
    finally:
        recorder.release()
    return recorder.folder.path
