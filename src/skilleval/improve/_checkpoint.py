"""What an `optimize` job keeps so that it can be resumed, besides its runs."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from skilleval._core.errors import ConfigError, SkillEvalError
from skilleval._core.wording import format_list
from skilleval._io.files import replace_file
from skilleval._io.json_data import json_bytes
from skilleval._io.sync import in_thread
from skilleval._record.recorder import private_folder
from skilleval.improve._author import Answers


class Checkpoint:
    """The settings, the answers and the progress of a job, on disk. Its methods block."""

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self._file, self._settings = folder / "optimize.json", settings
        self.answers = Answers(folder)
        stored: dict[str, Any] = json.loads(self._file.read_bytes()) if self._file.is_file() else {"settings": settings}
        self.closed_after: int | None = stored.get("closed_after")
        """The number of attempts, once the held-out test has begun. A second winner would get a second chance."""
        if changed := [name for name, value in settings.items() if stored["settings"].get(name) != value]:
            raise ConfigError(
                f'The job "{folder.name}" cannot be resumed, because these changed: {format_list(changed)}. '
                "Undo that, or use a new run_id."
            )

    def save(self) -> None:
        replace_file(self._file, json_bytes({"settings": self._settings, "closed_after": self.closed_after}))


@asynccontextmanager
async def open_checkpoint(runs_dir: Path, run_id: str, settings: Mapping[str, Any]) -> AsyncIterator[Checkpoint]:
    from filelock import FileLock, Timeout

    folder = await in_thread(private_folder, runs_dir, run_id)
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise SkillEvalError(
            f'The job "{run_id}" is under way elsewhere. Wait for it, or use another run_id.'
        ) from None
    try:
        yield await in_thread(Checkpoint, folder, settings)
    finally:
        lock.release()
