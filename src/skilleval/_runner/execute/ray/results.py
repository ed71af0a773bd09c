"""Puts what a worker recorded into the driver's record, redacted. Everything here blocks."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from attrs import evolve

from skilleval._core.attempt import Attempt, StoredFile
from skilleval._io.json_data import json_bytes
from skilleval._record.attempts import attempt_name, commit_attempts, store_attachment, store_file
from skilleval._record.folder import RunFolder
from skilleval._runner.execute.ray.messages import Done
from skilleval._runner.execute.ray.parcels import PIECE_BYTES
from skilleval._runner.job import Job


class ResultWriter:
    """Writes the files of one job as they come from the worker, and then commits its attempts."""

    def __init__(self, job: Job, done: Done, record: RunFolder) -> None:
        self._job, self._done, self._writer = job, done, record.transaction()
        self._attempts = dict(zip(job.keys.values(), done.attempts, strict=True))
        self._collected = {
            f"cases/{key}/{file.places[0]}": (key, file)
            for key, attempt in self._attempts.items()
            for file in attempt.files
        }
        self._stored: dict[str, list[StoredFile]] = {key: [] for key in self._attempts}
        self._notes: dict[str, list[str]] = {key: [] for key in self._attempts}

    def groups(self) -> Iterator[list[str]]:
        """The files to fetch, a few at a time. Those that `commit` writes are not among them."""
        last = {
            name for key in self._job.keys.values() for name in (attempt_name(key), f"transcripts/{key}/usage.json")
        }
        group: list[str] = []
        total = 0
        for name, size in self._done.sizes.items():
            # A collected file with two places in the record is fetched once.
            if name in last or (name.startswith("cases/") and name not in self._collected):
                continue
            if group and total + size > PIECE_BYTES:
                yield group
                group, total = [], 0
            group.append(name)
            total += size
        if group:
            yield group

    def store(self, names: Sequence[str], contents: Sequence[bytes]) -> None:
        writer = self._writer
        for name, content in zip(names, contents, strict=True):
            if name in self._collected:
                key, file = self._collected[name]
                entry, notes = store_file(writer, key, file, content)
                self._stored[key] += [entry] if entry else []
                self._notes[key] += notes
            elif name.startswith("attachments/"):
                place = name.removeprefix("attachments/")
                notes = store_attachment(writer, place, content, f"The attachment {place.partition('/')[2]}")
                for own_notes in self._notes.values():
                    own_notes += notes
            elif name.endswith(".json"):
                writer.write_json(name, json.loads(content))
            elif name.endswith(".jsonl"):
                lines = (json_bytes(writer.redactor.record(json.loads(line))) for line in content.splitlines())
                writer.write(name, b"".join(lines))
            else:
                writer.write_text(name, content.decode("utf-8", "replace"))

    def commit(self) -> list[Attempt]:
        attempts = {
            key: evolve(attempt, files=tuple(self._stored[key])).noting(*self._notes[key])
            for key, attempt in self._attempts.items()
        }
        return commit_attempts(self._writer, attempts)
