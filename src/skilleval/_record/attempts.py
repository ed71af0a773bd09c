"""Storing what an agent did, and reading it back as Outputs."""

from __future__ import annotations

import errno
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from attrs import evolve

from skilleval._collect.files import Files
from skilleval._collect.keys import MODIFIED, places
from skilleval._collect.new_files import NEW_FILES, counts_as_new
from skilleval._collect.output import Output
from skilleval._collect.outputs import Outputs, attempt_in
from skilleval._core.attempt import Attempt, Omission, StoredFile
from skilleval._core.case import Case
from skilleval._core.events import Event, Transcript
from skilleval._core.logs import Log
from skilleval._core.paths import is_under
from skilleval._io.json_data import json_bytes
from skilleval._io.text import encode
from skilleval._record import wire
from skilleval._record.folder import Transaction
from skilleval._record.info import CaseInfo
from skilleval._record.inputs import stored_inputs
from skilleval._record.secret_search import secrets_in_file


def attempt_name(key: str) -> str:
    return f"transcripts/{key}/attempt.json"


def store_transcript(writer: Transaction, key: str, events: Sequence[Event], logs: Mapping[str, Log]) -> None:
    if events:
        lines = (json_bytes(writer.redactor.record(wire.event_to_json(event))) for event in events)
        writer.write(f"transcripts/{key}/events.jsonl", b"".join(lines))
    for name, log in logs.items():
        if log.size:
            writer.write_text(f"transcripts/{key}/{name}.log", log.text())


def store_files(
    writer: Transaction, key: str, outputs: Outputs, paths: Iterable[str], attempt: Attempt, inputs: Collection[str]
) -> Attempt:
    """Copies the collected files into the record, and lists them in the attempt. `inputs` were there before it."""
    attempt = evolve(attempt, omitted=(*attempt.omitted, *attempt_in(outputs).omitted)).noting(*outputs.notes)
    files = StoredFiles(writer, key)
    declared = [output.path for output in outputs.declared if output.path]
    for path in paths:
        names = places(outputs, path)
        is_new = path not in inputs and counts_as_new(path) and not any(is_under(path, place) for place in declared)
        if is_under(path, MODIFIED):
            # The agent's own folder of that name must not pass for edits.
            names = tuple(f"_{name}" for name in names)
        elif is_new and NEW_FILES in attempt.asked_for:
            is_named = not declared or any(is_under(path, place) for place in attempt.asked_for)
            names = (*(names if is_named else ()), f"{MODIFIED}/{path}")
        edited = path in outputs.modified_files
        try:
            content = outputs.files.read_bytes(path)
        except OSError as error:
            files.omit(path, "it cannot be read", f" ({error})")
        else:
            files.add(
                StoredFile(path=path, places=names, edited=edited, is_input=path in inputs and not edited), content
            )
    return files.listed_in(attempt)


class StoredFiles:
    """The collected files of one trial, while they are written into the record as they are."""

    def __init__(self, writer: Transaction, key: str) -> None:
        self._writer, self._key = writer, key
        self._files: list[StoredFile] = []
        self._omitted: list[Omission] = []
        self._notes: list[str] = []

    def add(self, file: StoredFile, content: bytes) -> None:
        try:
            for place in file.places:
                self._writer.write(f"cases/{self._key}/{place}", content)
        except OSError as error:
            if error.errno not in (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL):
                raise
            self.omit(file.path, "the record's file system refuses the name")
            return
        redactor = self._writer.redactor
        secrets = secrets_in_file(redactor, content, file.path) or redactor.found_in(encode(file.path))
        if secrets:
            self._notes.append(secret_note(file.path, secrets))
        self._files.append(evolve(file, holds_secret=bool(secrets)))

    def omit(self, path: str, reason: str, detail: str = "") -> None:
        self._omitted.append(Omission("file", reason, path))
        self._notes.append(f"Not collected, because {reason}: {path}{detail}")

    def listed_in(self, attempt: Attempt) -> Attempt:
        notes, omitted = (*attempt.notes, *self._notes), (*attempt.omitted, *self._omitted)
        return evolve(attempt, files=tuple(self._files), notes=notes, omitted=omitted)


def secret_note(holder: str, secrets: Iterable[str]) -> str:
    return f"{holder} holds the secret {', '.join(secrets)}. Do not share or commit this run."


def commit_attempts(writer: Transaction, attempts: Mapping[str, Attempt]) -> list[Attempt]:
    # A batch's calls are journalled under its first key, so that one says last that the work is done.
    return [_commit_attempt(writer, key, attempts[key]) for key in reversed(list(attempts))][::-1]


def _commit_attempt(writer: Transaction, key: str, attempt: Attempt) -> Attempt:
    """Marks the agent's work as safe on disk. Gives the attempt as stored, which is with secrets redacted."""
    data = writer.redactor.record(wire.unstructure(attempt))
    if data["reply"] != attempt.reply:
        secrets = ", ".join(writer.redactor.found_in(encode(attempt.reply)))
        data["notes"] = [*data["notes"], f"The reply held the secret {secrets}, which judges see redacted."]
    writer.write(f"transcripts/{key}/usage.json", json_bytes(data["usage"]))
    writer.commit_bytes(attempt_name(key), json_bytes(data))
    return wire.structure(data, Attempt)


def read_attempt(folder: Path, key: str) -> Attempt | None:
    path = folder / attempt_name(key)
    return wire.read(path, Attempt) if path.is_file() else None


def stored_outputs(folder: Path, info: CaseInfo, attempt: Attempt, declared: tuple[Output, ...], case: Case) -> Outputs:
    key = info.trial_key(attempt.index)
    files = folder.joinpath("cases", key)

    def read(name: str) -> bytes:
        try:
            return folder.joinpath("transcripts", attempt.transcript_key or key, name).read_bytes()
        except FileNotFoundError:
            return b""

    def read_transcript() -> Transcript:
        return tuple(wire.event_from_json(json.loads(line)) for line in read("events.jsonl").splitlines())

    return Outputs(
        files=Files({file.path: files / file.places[0] for file in attempt.files}),
        edited=[file.path for file in attempt.files if file.edited],
        declared=declared,
        attempt=attempt,
        read_transcript=read_transcript,
        read_log=lambda name: read(f"{name}.log").decode("utf-8", "replace"),
        folder=files,
        case=case,
        inputs=stored_inputs(folder, info, attempt.transcript_key or key),
    )


def store_attachment(writer: Transaction, name: str, content: bytes, label: str) -> list[str]:
    """Stores a file under attachments/ as it is. Gives a note if it holds a secret."""
    writer.write(f"attachments/{name}", content)
    secrets = secrets_in_file(writer.redactor, content, name)
    return [secret_note(label, secrets)] if secrets else []
