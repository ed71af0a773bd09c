"""Puts what a worker recorded into the driver's record, redacted. Everything here blocks."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from skilleval._core.attempt import Attempt
from skilleval._io.json_data import json_bytes
from skilleval._record.attempts import StoredFiles, attempt_name, commit_attempts, store_attachment
from skilleval._record.folder import RunFolder
from skilleval._record.inputs import archive_name, store_archive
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
        self._files = {key: StoredFiles(self._writer, key) for key in self._attempts}
        self._notes: list[str] = []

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
                self._files[key].add(file, content)
            elif name.startswith("attachments/"):
                place = name.removeprefix("attachments/")
                self._notes += store_attachment(writer, place, content, f"The attachment {place.partition('/')[2]}")
            elif name == archive_name(self._job.key):
                store_archive(writer, self._job.key, content)
            elif name.endswith(".json"):
                writer.write_json(name, json.loads(content))
            elif name.endswith(".jsonl"):
                lines = (json_bytes(writer.redactor.record(json.loads(line))) for line in content.splitlines())
                writer.write(name, b"".join(lines))
            else:
                writer.write_text(name, content.decode("utf-8", "replace"))

    def commit(self) -> list[Attempt]:
        attempts = {
            key: self._files[key].listed_in(attempt.noting(*self._notes)) for key, attempt in self._attempts.items()
        }
        return commit_attempts(self._writer, attempts)
