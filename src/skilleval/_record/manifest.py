"""manifest.json: every file of a run, with its size and SHA-256."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from attrs import asdict, frozen

from skilleval._io.files import file_sha256, replace_file, sha256
from skilleval._io.text import encode
from skilleval._record import wire

NAME = "manifest.json"
RULES_FILE = "tool_rules.json"

_WRITTEN_ONCE = ("suite.json", RULES_FILE)
_RECORD_FOLDERS = ("skill", "results", "cases", "transcripts", "steps", "attachments", "hooks", "inputs", "workspaces")


@frozen
class Entry:
    size: int
    sha256: str


@frozen(kw_only=True)
class Manifest:
    format: int = wire.FORMAT
    files: Mapping[str, Entry]


def entry_of(content: bytes) -> Entry:
    return Entry(len(content), sha256(content))


def read(folder: Path) -> Mapping[str, Entry]:
    return wire.read(folder / NAME, Manifest).files if (folder / NAME).is_file() else {}


def write(folder: Path, entries: Mapping[str, Entry]) -> None:
    files = {name: entries[name] for name in sorted(entries)}
    text = json.dumps({"format": wire.FORMAT, "files": files}, default=asdict, ensure_ascii=False)
    replace_file(folder / NAME, encode(text + "\n"))


def adopt(folder: Path, *, was_killed: bool) -> dict[str, Entry]:
    """The entries to go on from. Known hashes are kept, so that resuming never blesses a changed file."""
    known = read(folder)
    if was_killed and known:
        # The killed writer may have made a trial again, without living to write the manifest.
        since = (folder / NAME).stat().st_mtime_ns
        newer = {name for name in recorded_files(folder) if (folder / name).stat().st_mtime_ns > since}
        known = {name: entry for name, entry in known.items() if name not in newer}
    for partial in folder.glob(".*.partial"):
        partial.unlink()
    entries = {name: measure(folder / name) for name in _WRITTEN_ONCE if (folder / name).is_file()}
    for name in recorded_files(folder):
        if name.endswith(".partial") and name.rpartition("/")[2].startswith("."):
            (folder / name).unlink()
        else:
            entries[name] = known.get(name) or measure(folder / name)
    return entries | {name: entry for name, entry in known.items() if "/" not in name}


def verify(folder: Path) -> list[str]:
    if not (folder / NAME).is_file():
        return [f"{NAME}: missing"]
    listed = read(folder)
    faults = []
    for name, entry in listed.items():
        if not (folder / name).is_file():
            faults.append(f"{name}: missing")
        elif measure(folder / name) != entry:
            faults.append(f"{name}: changed")
    return faults + [f"{name}: not in the manifest" for name in recorded_files(folder) if name not in listed]


def recorded_files(folder: Path) -> Iterator[str]:
    """The files in the record's sub-folders. People may keep their own, such as a report, at the top."""
    for top in _RECORD_FOLDERS:
        for parent, _, names in os.walk(folder / top):
            prefix = Path(parent).relative_to(folder).as_posix()
            yield from (f"{prefix}/{name}" for name in sorted(names))


def measure(path: Path) -> Entry:
    return Entry(path.stat().st_size, file_sha256(path))
