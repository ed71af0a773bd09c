"""Which files an agent read, whatever its tools are called."""

from __future__ import annotations

import re
import shlex
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from skilleval._core.events import ToolCall
from skilleval._core.shell_reads import READERS, SEARCHERS, paths_in

_READING_TOOL = re.compile(r"(?<![a-z])(read|view)|^notebookread|^cat$|^open", re.IGNORECASE)
_PATH_ARGUMENTS = ("file_path", "filePath", "path", "absolute_path", "file", "paths", "include")
_SEARCHING_TOOL = re.compile(r"grep|search_file_content", re.IGNORECASE)
_FOLDER_ARGUMENTS = ("workdir", "dir_path", "directory", "cwd")


def files_read(call: ToolCall) -> list[str]:
    """The paths, as the agent wrote them, whose content this call asks for."""
    return _paths(call, _READING_TOOL, READERS)


def files_searched(call: ToolCall) -> list[str]:
    return _paths(call, _SEARCHING_TOOL, SEARCHERS)


def _paths(call: ToolCall, tools: re.Pattern[str], programs: frozenset[str]) -> list[str]:
    command = call.input.get("command", call.input.get("cmd"))
    if tools.search(call.name):
        values = [call.input[key] for key in _PATH_ARGUMENTS if key in call.input]
        return [str(path) for value in values for path in (value if isinstance(value, list) else [value])]
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    folder = next((str(call.input[key]) for key in _FOLDER_ARGUMENTS if call.input.get(key)), "")
    return list(paths_in(command, programs, folder)) if isinstance(command, str) else []


def has_suffix(path: str, suffix: str) -> bool:
    """Whether `path` ends with the whole parts of `suffix`."""
    wanted = PurePosixPath(suffix.replace("\\", "/")).parts
    return bool(wanted) and PurePosixPath(path.replace("\\", "/")).parts[-len(wanted) :] == wanted


def was_read(call: ToolCall, suffix: str) -> bool:
    return any(has_suffix(path, suffix) or _covers(path, suffix) for path in files_read(call))


def _covers(pattern: str, suffix: str) -> bool:
    """Whether a path with wildcards takes in `suffix`. It must name one of its parts, so "*/*" does not."""
    wanted = PurePosixPath(suffix.replace("\\", "/")).parts
    parts = PurePosixPath(pattern).parts[-len(wanted) :]
    return len(parts) == len(wanted) and not set(parts).isdisjoint(wanted) and all(map(fnmatchcase, wanted, parts))
