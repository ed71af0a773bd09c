"""Writing into a run's folder, so that whatever is marked as done has reached the disk."""

from __future__ import annotations

import itertools
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from skilleval._io.files import copy_file, replace_file, sync_folder, write_synced
from skilleval._io.json_data import json_bytes
from skilleval._io.text import encode
from skilleval._record.manifest import Entry, entry_of, measure
from skilleval._record.redaction import Redactor

_SHARED_BY_TRIALS = ("cases", "transcripts", "results")


class RunFolder:
    """A run's folder, and the size and hash of every file written to it."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path = path
        self.redactor = redactor
        self.entries: dict[str, Entry] = {}
        self._clock = itertools.count()
        self._shared = {os.path.join(path, name): threading.Lock() for name in _SHARED_BY_TRIALS}
        self._synced_at: dict[str, int] = {}

    def sync(self, folder: str) -> None:
        """Trials that wait for the same folder are all served by the next sync to start."""
        if (lock := self._shared.get(folder)) is None:
            sync_folder(folder)
            return
        asked_at = next(self._clock)
        with lock:
            if self._synced_at.get(folder, -1) < asked_at:
                started_at = next(self._clock)
                sync_folder(folder)
                self._synced_at[folder] = started_at

    def transaction(self) -> Transaction:
        return Transaction(self)

    def commit(self, name: str, data: Any) -> None:
        self.transaction().commit(name, data)


class Transaction:
    """A group of files that count only once the last of them is committed. The others reach the disk first."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._unsynced: set[str] = set()
        self.path, self.redactor = folder.path, folder.redactor

    def write(self, name: str, content: bytes) -> None:
        write_synced(self._prepared(name), content)
        self._folder.entries[name] = entry_of(content)

    def copy(self, name: str, source: Path) -> str:
        """Copies a file of any size, with its time and whether it is executable. Gives the copy's SHA-256."""
        path = self._prepared(name)
        copy_file(source, path)
        with open(path, "rb+") as file:
            os.fsync(file.fileno())
        self._folder.entries[name] = entry = measure(Path(path))
        return entry.sha256

    def write_text(self, name: str, text: str) -> None:
        self.write(name, encode(self.redactor.text(text)))

    def write_json(self, name: str, data: Any) -> None:
        self.write(name, json_bytes(self.redactor.data(data)))

    def commit(self, name: str, data: Any) -> None:
        # The files at the top are the ones that people read.
        self.commit_bytes(name, json_bytes(self.redactor.record(data), indent=None if "/" in name else 2))

    def commit_bytes(self, name: str, content: bytes) -> None:
        path = self._located(name)
        if (parent := os.path.dirname(path)) not in self._unsynced and not os.path.isdir(parent):
            self._make_folder(parent)
        for folder in self._unsynced - {parent}:
            self._folder.sync(folder)
        self._unsynced.clear()
        replace_file(path, content, self._folder.sync)
        self._folder.entries[name] = entry_of(content)

    def _prepared(self, name: str) -> str:
        """The path for a new file, whose folder is made now and synced at the commit."""
        path = self._located(name)
        parent = os.path.dirname(path)
        if parent not in self._unsynced:
            self._make_folder(parent)
            self._unsynced.add(parent)
        return path

    def _located(self, name: str) -> str:
        return os.path.join(self._folder.path, *name.split("/"))

    def _make_folder(self, folder: str) -> None:
        try:
            os.mkdir(folder)
        except FileExistsError:
            return
        except FileNotFoundError:
            self._make_folder(os.path.dirname(folder))
            with suppress(FileExistsError):
                os.mkdir(folder)
        self._unsynced.add(os.path.dirname(folder))
