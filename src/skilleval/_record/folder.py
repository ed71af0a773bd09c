"""Writing into a run's folder, so that whatever is marked as done has reached the disk."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from skilleval._io.files import replace_file, sync_folder, write_synced
from skilleval._io.text import encode, json_bytes
from skilleval._record.manifest import Entry, entry_of
from skilleval._record.redaction import Redactor


class RunFolder:
    """A run's folder, and the size and hash of every file written to it."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path = path
        self.redactor = redactor
        self.entries: dict[str, Entry] = {}

    def batch(self) -> Batch:
        return Batch(self)

    def commit(self, name: str, data: Any) -> None:
        self.batch().commit(name, data)


class Batch:
    """Files that count only once the last, which marks them as whole, is committed."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._unsynced: set[Path] = set()
        self.redactor = folder.redactor

    def write(self, name: str, content: bytes) -> Path:
        path = self._prepare(name)
        write_synced(path, content)
        self._unsynced.add(path.parent)
        self._folder.entries[name] = entry_of(content)
        return path

    def write_text(self, name: str, text: str) -> None:
        self.write(name, encode(self.redactor.text(text)))

    def write_json(self, name: str, data: Any) -> None:
        self.write(name, json_bytes(self.redactor.data(data)))

    def commit(self, name: str, data: Any) -> None:
        # The files at the top are the ones that people read.
        self.commit_bytes(name, json_bytes(self.redactor.record(data), indent=None if "/" in name else 2))

    def commit_bytes(self, name: str, content: bytes) -> None:
        path = self._prepare(name)
        for folder in self._unsynced - {path.parent}:
            sync_folder(folder)
        self._unsynced.clear()
        replace_file(path, content)
        self._folder.entries[name] = entry_of(content)

    def _prepare(self, name: str) -> Path:
        path = self._folder.path / name
        if path.parent not in self._unsynced:
            self._make_folder(path.parent)
        return path

    def _make_folder(self, folder: Path) -> None:
        try:
            os.mkdir(folder)  # noqa: PTH102
        except FileExistsError:
            return
        except FileNotFoundError:
            self._make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
        self._unsynced.add(folder.parent)
