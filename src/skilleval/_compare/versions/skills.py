"""Showing how two copies of a skill differ, and putting one back."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from skilleval._core.errors import ConfigError, warn
from skilleval._core.wording import format_list
from skilleval._io.files import display_path, replace_file
from skilleval._io.text import text_or_bytes
from skilleval._parsing.skill import skill_files

Files = Mapping[str, Path]


def unified_diff(old_name: str, old: Files, new_name: str, new: Files) -> str:
    lines: list[str] = []
    for name in sorted(old.keys() | new.keys(), key=lambda name: (name != "SKILL.md", name)):
        before, after = (files[name].read_bytes() if name in files else None for files in (old, new))
        if before != after:
            source = "/dev/null" if before is None else f"{old_name}/{name}"
            target = "/dev/null" if after is None else f"{new_name}/{name}"
            lines += _file_diff(source, text_or_bytes(before or b""), target, text_or_bytes(after or b""))
    return "".join(lines)


def _file_diff(source: str, before: str | bytes, target: str, after: str | bytes) -> Iterator[str]:
    if isinstance(before, bytes) or isinstance(after, bytes):
        yield f"Binary files {source} and {target} differ\n"
    elif before == after:
        yield f"--- {source}\n+++ {target}\n"  # an empty file came or went
    else:
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
        for line in difflib.unified_diff(old, new, source, target):
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def restore(version: str, wanted: Files, kept: Iterable[Files], folder: Path, *, overwrite: bool) -> None:
    """`kept` is every version's files. A file is only ever removed if one of them can bring it back."""
    if folder.exists() and not folder.is_dir():
        raise ConfigError(f"{display_path(folder)} is a file. Give the skill's folder.")
    present = skill_files(folder) if folder.is_dir() else {}
    places = {name: present.get(name, folder / name) for name in wanted}
    changed = [name for name, place in places.items() if place.exists() and not _same(place, wanted[name])]
    versions = list(kept)
    surplus = [
        name
        for name, path in present.items()
        if name not in wanted
        and path.parent.resolve().is_relative_to(folder.resolve())
        and any(name in files and _same(path, files[name]) for files in versions)
    ]
    if (changed or surplus) and not overwrite:
        raise ConfigError(
            f"Restoring {version} would change or remove these in {display_path(folder)}: "
            f"{format_list([*changed, *surplus])}. "
            "Pass overwrite=True, or restore to a new folder."
        )
    for name in surplus:
        _remove(present[name], folder)
    for name, place in places.items():
        if name in changed or not place.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            replace_file(place, wanted[name].read_bytes())
        if wanted[name].stat().st_mode & 0o100:
            place.chmod(place.stat().st_mode | 0o100)
    if left := [name for name in present if name not in wanted and name not in surplus]:
        warn(f"These are no part of {version}, and were left in {display_path(folder)}: {format_list(left)}.")


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and one.read_bytes() == other.read_bytes()


def _remove(file: Path, top: Path) -> None:
    file.unlink()
    with suppress(OSError):  # the first folder that is not empty ends it
        for parent in file.parents[: len(file.relative_to(top).parts) - 1]:
            parent.rmdir()
