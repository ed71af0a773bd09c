"""Rules for names that become paths."""

# Annotations are evaluated here, so that those which attrs copies into an __init__ can be resolved.
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem, check_awaited

_UNSAFE = re.compile(r"[^\w.+-]+")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST_NAME = 60
_MOST_NAME_BYTES = 240
"""File systems allow 255, and a trial's number and a suffix are added."""

MEMORY_PREFIX = "skilleval-memory-"
"""Starts the name of the temporary folder that holds a folder for each skill or file that was given as content."""


class KeptPath(type(Path())):  # type: ignore[misc]
    """An absolute path whose file lasts only as long as this object, so it must not be replaced by a copy."""


class MatchedPath(type(Path())):  # type: ignore[misc]
    """A fixture that a glob or a folder's listing found. Its author did not name it, so it may be held back."""


def relative_path(path: object) -> str:
    """A path inside a workspace, with forward slashes. Raises ValueError for one that could leave it."""
    text = str(path).replace("\\", "/")
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if text.startswith("/") or re.match(r"[A-Za-z]:", text):
        raise ValueError(f'"{path}" is absolute. Give a path relative to the workspace, such as "output".')
    if ".." in parts:
        raise ValueError(f'"{path}" climbs out of the workspace. Remove the "..".')
    if not parts:
        raise ValueError(f'"{path}" is the whole workspace. Name a file or folder in it, such as "output".')
    if "\0" in text:
        raise ValueError(f"{path!r} holds a NUL character. Remove it.")
    return "/".join(parts)


def as_workspace_path(path: str | None) -> str | None:
    try:
        return None if path is None else relative_path(_checked(path))
    except ValueError as error:
        raise ConfigError(Problem(str(error), key="path")) from None


def absolute(path: str | os.PathLike[str]) -> Path:
    """Fixed when it is given, so that a later change of folder does not move it."""
    if isinstance(path, KeptPath) and path.is_absolute() and ".." not in path.parts:
        return path
    return Path(os.path.normpath(Path(_checked(path)).absolute()))


def memory_folder_of(path: Path) -> Path | None:
    """For a skill or a file that was given as content, the folder that holds it. Nothing above that is its own."""
    parts = path.parts
    depth = next((n for n, part in enumerate(parts[:-1]) if part.startswith(MEMORY_PREFIX)), None)
    return None if depth is None else Path(*parts[: depth + 2])


def _checked(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    if not isinstance(path, str | os.PathLike):
        check_awaited(path)
        raise ConfigError(f"{path!r:.60} is not a path. Give a str or a Path.")
    return path


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def safe_name(name: str, *, unique: bool = False) -> str:
    """`name` as a file name on any system. One that had to change gets a hash, so that none collide."""
    safe = _UNSAFE.sub("_", name)[:_LONGEST_NAME].strip(".")
    if _WINDOWS_DEVICE.match(safe):
        safe = f"_{safe}"
    if safe and safe == name and not unique:
        return name
    ending = f"~{hashlib.sha256(name.encode('utf-8', 'backslashreplace')).hexdigest()[:8]}"
    return safe.encode()[: _MOST_NAME_BYTES - len(ending)].decode(errors="ignore") + ending


def trial_key(case_key: str, index: int) -> str:
    return case_key if index == 1 else f"{case_key}@{index}"


def safe_names(names: Iterable[str]) -> dict[str, str]:
    """File names that stay apart even where the file system ignores letter case."""
    listed = list(names)
    alike = Counter(name.casefold() for name in listed)
    return {name: safe_name(name, unique=alike[name.casefold()] > 1) for name in listed}


def as_paths(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> tuple[str | os.PathLike[str], ...]:
    """A lone path is one item, not its letters."""
    return (paths,) if isinstance(paths, str | os.PathLike) else tuple(paths)
