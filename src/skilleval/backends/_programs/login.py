"""Reading the user's login and settings, and sharing them with a program that runs in a private home folder."""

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

from skilleval._core.errors import UnavailableError
from skilleval._io.files import read_regular
from skilleval._parsing.document import Findings, Node, ParseError
from skilleval._parsing.parse_json import parse_json

_MOST_BYTES = 2**20


@frozen
class Login:
    """What a program needs to reach a model, taken from the user's environment and files."""

    env: Mapping[str, str] = field(factory=dict, repr=False)
    settings: Mapping[str, Any] = field(factory=dict, repr=False)
    files: Sequence[Path] = ()


@frozen
class SharedFile:
    """A credential file in a private home. If the program refreshes the token in it, the old token stops working."""

    original: Path
    path: Path
    original_content: bytes = field(repr=False)
    withheld: Mapping[str, Any] = field(factory=dict, repr=False)
    """The entries of the original that the copy lacks."""

    def take_back(self) -> None:
        """Removes the shared file, after copying a refreshed token to the original, unless that has changed too."""
        try:
            with suppress(FileNotFoundError):
                if not self.path.is_symlink():
                    now = read_regular(self.path, _MOST_BYTES)
                    now = _with_entries(now, self.withheld) if self.withheld else now
                    if _is_refresh(self.original_content, now) and self.original.read_bytes() == self.original_content:
                        _replace_privately(self.original, now)
        finally:
            self.path.unlink(missing_ok=True)


def share_login(files: Iterable[Path], folder: Path, *, as_copies: bool = False) -> list[SharedFile]:
    """Puts credential files in `folder`, as links where it can, so that parallel trials see each refreshed token."""
    folder.mkdir(parents=True, exist_ok=True)
    shared = []
    for file in filter(Path.is_file, files):
        credential = SharedFile(file.resolve(), folder / file.name, file.read_bytes())
        if not as_copies:
            with suppress(OSError):  # On Windows, most users may not make links.
                credential.path.symlink_to(credential.original)
        if not credential.path.is_symlink():
            _replace_privately(credential.path, credential.original_content)
        shared.append(credential)
    return shared


def share_one_login(file: Path, folder: Path, provider: str) -> list[SharedFile]:
    """Copies one provider's entry of a JSON file of logins into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        content = file.read_bytes()
        logins = json.loads(content)
        own = {provider: logins.pop(provider)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return []
    _replace_privately(folder / file.name, json.dumps(own).encode())
    return [SharedFile(file.resolve(), folder / file.name, content, logins)]


def _with_entries(content: bytes, entries: Mapping[str, Any]) -> bytes:
    with suppress(ValueError, TypeError, RecursionError):
        return json.dumps({**json.loads(content), **entries}).encode()
    return content


def home_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def select(values: Mapping[str, Any], patterns: Iterable[str]) -> dict[str, Any]:
    """The entries whose names match any of the glob patterns."""
    globs = tuple(patterns)
    return {name: value for name, value in values.items() if any(fnmatchcase(name, glob) for glob in globs)}


def read_settings(path: Path) -> dict[str, Any]:
    """A program's settings file, which is JSON with comments. A missing file is empty."""
    try:
        return parse_settings(path.read_text(encoding="utf-8-sig"), str(path))
    except FileNotFoundError:
        return {}
    except (OSError, UnicodeError) as error:
        raise UnavailableError(f"{path} cannot be read, and the agent's login is set there: {error}") from None


def parse_settings(text: str, source: str) -> dict[str, Any]:
    """The settings in a text. `source` names it in errors."""
    settings = _parse_json_with_comments(text, source)
    if not isinstance(settings, dict):
        raise UnavailableError(f"{source} must hold a JSON object.")
    return settings


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The layers as one. Later layers win, and objects are merged key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            are_objects = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merge_settings(merged[name], value) if are_objects else value
    return merged


def _parse_json_with_comments(text: str, source: str) -> Any:
    # The programs accept two things that parse_json refuses: a repeated key, and a file with no value in it.
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ParseError):
        return parse_json(text + "\n{}").data
    try:
        return Node(parse_json(text), Path(source), Findings()).plain()
    except ParseError as error:
        raise UnavailableError(f"{source}:{error.line}: {error} The agent's login is set there.") from None


def _is_refresh(before: bytes, now: bytes) -> bool:
    """Whether `now` is the same login with new tokens. The agent can write anything to its copy."""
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
    """An atomic write of a file that, unlike with `replace_file`, only its owner can read at any moment."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        partial.touch(mode=0o600)
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
