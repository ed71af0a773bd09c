"""Lending the user's login to a program that runs in a home of its own."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from attrs import field, frozen

from skilleval._io.files import read_regular

_MOST_BYTES = 2**20


@frozen
class Login:
    """What a program needs to reach a model, picked out of the user's environment and files."""

    env: Mapping[str, str] = field(factory=dict, repr=False)
    settings: Mapping[str, Any] = field(factory=dict, repr=False)
    files: Sequence[Path] = ()


@frozen
class LentFile:
    """A credential file in a private home. The program may refresh the token in it, and the old one then dies."""

    original: Path
    lent: Path
    before: bytes = field(repr=False)

    def take_back(self) -> None:
        """Keeps a refresh that did not go through the link. A file that changed meanwhile is the newer one."""
        try:
            with suppress(FileNotFoundError):
                if not self.lent.is_symlink():
                    now = read_regular(self.lent, _MOST_BYTES)
                    if _is_refresh(self.before, now) and self.original.read_bytes() == self.before:
                        _replace_privately(self.original, now)
        finally:
            self.lent.unlink(missing_ok=True)


def lend(files: Iterable[Path], folder: Path, *, as_copies: bool = False) -> list[LentFile]:
    """Links them where it can, so that trials which run at once see each other's refreshes."""
    folder.mkdir(parents=True, exist_ok=True)
    lent = []
    for file in filter(Path.is_file, files):
        each = LentFile(file.resolve(), folder / file.name, file.read_bytes())
        if not as_copies:
            with suppress(OSError):  # Windows allows links to few.
                each.lent.symlink_to(each.original)
        if not each.lent.is_symlink():
            _replace_privately(each.lent, each.before)
        lent.append(each)
    return lent


def home_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def picked(values: Mapping[str, Any], patterns: Iterable[str]) -> dict[str, Any]:
    globs = tuple(patterns)
    return {name: value for name, value in values.items() if any(fnmatchcase(name, glob) for glob in globs)}


def _is_refresh(before: bytes, now: bytes) -> bool:
    """The agent can write to its copy, so only a login with the same entries is taken back."""
    try:
        old, new = json.loads(before), json.loads(now)
    except (ValueError, RecursionError):
        return False
    if not (isinstance(old, dict) and isinstance(new, dict)) or old == new:
        return False
    return old.keys() <= new.keys() and all(
        isinstance(old.get(name), dict) and old[name].get("type") == entry.get("type")
        for name, entry in new.items()
        if isinstance(entry, dict)
    )


def _replace_privately(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        partial.touch(mode=0o600)
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
