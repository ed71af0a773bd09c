"""Puts what a worker recorded into the driver's record, redacted. Everything here blocks."""

from __future__ import annotations

import errno
import json
from collections.abc import Iterator, Sequence

from attrs import evolve

from skilleval._core.attempt import Attempt
from skilleval._io.text import json_bytes
from skilleval._record.attempts import attempt_name, commit_attempts, secret_note
from skilleval._record.folder import RunFolder
from skilleval._runner.cluster.messages import Done
from skilleval._runner.cluster.parcels import PIECE_BYTES
from skilleval._runner.job import Job

_KEPT_AS_THEY_ARE = ("cases/", "attachments/")


class Arrival:
    def __init__(self, job: Job, done: Done, record: RunFolder) -> None:
        self._job, self._done, self._batch = job, done, record.batch()
        self._secrets: dict[str, list[str]] = {}
        self._refused: set[str] = set()

    def groups(self) -> Iterator[list[str]]:
        """The files to fetch, a few at a time. Those that `commit` writes are not among them."""
        last = {
            name for key in self._job.keys.values() for name in (attempt_name(key), f"transcripts/{key}/usage.json")
        }
        group: list[str] = []
        total = 0
        for name, size in self._done.sizes.items():
            if name in last:
                continue
            if group and total + size > PIECE_BYTES:
                yield group
                group, total = [], 0
            group.append(name)
            total += size
        if group:
            yield group

    def store(self, names: Sequence[str], contents: Sequence[bytes]) -> None:
        batch = self._batch
        for name, content in zip(names, contents, strict=True):
            if name.startswith(_KEPT_AS_THEY_ARE):
                self._keep(name, content)
            elif name.endswith(".json"):
                batch.write_json(name, json.loads(content))
            elif name.endswith(".jsonl"):
                lines = (json_bytes(batch.redactor.record(json.loads(line))) for line in content.splitlines())
                batch.write(name, b"".join(lines))
            else:
                batch.write_text(name, content.decode("utf-8", "replace"))

    def commit(self) -> list[Attempt]:
        pairs = zip(self._job.keys.values(), self._done.attempts, strict=True)
        return commit_attempts(self._batch, {key: self._amended(key, attempt) for key, attempt in pairs})

    def _keep(self, name: str, content: bytes) -> None:
        try:
            self._batch.write(name, content)
        except OSError as error:
            if error.errno not in (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL) or not name.startswith("cases/"):
                raise
            self._refused.add(name)
        if secrets := self._batch.redactor.found_in(content):
            self._secrets[name] = secrets

    def _amended(self, key: str, attempt: Attempt) -> Attempt:
        """With what only the driver can know: which files hold a secret, and which names its disk takes."""
        attachments = f"attachments/{self._job.key}/"
        notes = [
            secret_note(f"The attachment {name.removeprefix(attachments)}", secrets)
            for name, secrets in self._secrets.items()
            if name.startswith(attachments)
        ]
        files = []
        for file in attempt.files:
            names = [f"cases/{key}/{place}" for place in file.places]
            if self._refused.intersection(names):
                notes.append(f"Not collected, because the record's file system refuses the name: {file.path}")
                continue
            if secrets := self._secrets.get(names[0]):
                notes.append(secret_note(file.path, secrets))
            files.append(evolve(file, holds_secret=bool(secrets)))
        return evolve(attempt, files=tuple(files)).noting(*notes)
