"""manifest.json: every file of a run, with its size and SHA-256."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from attrs import asdict, frozen

from skilleval._core.errors import SkillEvalError
from skilleval._core.wording import format_list
from skilleval._io.files import file_sha256, replace_file, sha256
from skilleval._io.text import encode
from skilleval._record import wire
from skilleval._record.info import RunInfo

NAME = "manifest.json"
RULES_FILE = "tool_rules.json"

_WRITTEN_ONCE = ("suite.json", RULES_FILE)
_RECORD_FOLDERS = ("skill", "results", "cases", "transcripts", "steps", "attachments", "hooks", "inputs", "workspaces")


@frozen
class Entry:
    """The size and hash of one file."""

    size: int
    sha256: str


@frozen(kw_only=True)
class Manifest:
    """The content of manifest.json."""

    format: int = wire.FORMAT
    files: Mapping[str, Entry]
    executable: tuple[str, ...] = ()
    """The files that can be run. Only an upload lists them, since a store keeps no permissions."""


def entry_of(content: bytes) -> Entry:
    return Entry(len(content), sha256(content))


def read(folder: Path) -> Mapping[str, Entry]:
    return wire.read(folder / NAME, Manifest).files if (folder / NAME).is_file() else {}


def write(folder: Path, entries: Mapping[str, Entry]) -> None:
    replace_file(folder / NAME, as_bytes(entries))


def as_bytes(entries: Mapping[str, Entry], executable: Collection[str] = ()) -> bytes:
    data = {"format": wire.FORMAT, "files": {name: entries[name] for name in sorted(entries)}}
    if executable:
        data["executable"] = sorted(executable)
    return encode(json.dumps(data, default=asdict, ensure_ascii=False) + "\n")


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


def check(
    folder: Path,
    info: RunInfo,
    matters: Callable[[str], bool] = lambda name: True,
    *,
    may_lack: bool = False,
    top_files: Collection[str] = ("suite.json",),
) -> None:
    """Refuses a closed run whose files are not as it wrote them. A run that is open, or was killed, cannot be checked.

    Args:
        folder: The run's folder.
        info: Its run.json.
        matters: Whether a file in one of the sub-folders is to be checked.
        may_lack: Whether a file may be missing, because it would be made again.
        top_files: The files at the top of the folder that are to be checked.
    """
    if info.state == "running":
        return
    faults = []
    for name, entry in read(folder).items():
        path = folder / name
        if name not in top_files and ("/" not in name or not matters(name)):
            continue
        if not path.is_file():
            faults += [] if may_lack else [f"{name} is missing"]
        elif measure(path) != entry and not _has_other_line_ends(name, path, entry):
            faults.append(f"{name} has changed")
    if faults:
        raise SkillEvalError(
            f"The run in {folder} is damaged: {format_list(faults)}. Restore it from a copy, or run again."
        )


def _has_other_line_ends(name: str, path: Path, entry: Entry) -> bool:
    """git may give a committed run Windows line ends, which change nothing in our own JSON files."""
    is_ours = name.endswith((".json", ".jsonl")) and not name.startswith(("cases/", "skill/", "attachments/"))
    return is_ours and entry_of(path.read_bytes().replace(b"\r\n", b"\n")) == entry


def recorded_files(folder: Path) -> Iterator[str]:
    """The files in the record's sub-folders. People may keep their own, such as a report, at the top."""
    for top in _RECORD_FOLDERS:
        for parent, _, names in os.walk(folder / top):
            prefix = Path(parent).relative_to(folder).as_posix()
            yield from (f"{prefix}/{name}" for name in sorted(names))


def measure(path: Path) -> Entry:
    return Entry(path.stat().st_size, file_sha256(path))
