"""Which files an agent read, whatever its tools are called."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from skilleval._core.events import ToolCall

_READING_TOOL = re.compile(r"(?<![a-z])(read|view)|^notebookread|^cat$|^open", re.IGNORECASE)
_PATH_ARGUMENTS = ("file_path", "filePath", "path", "absolute_path", "file", "paths", "include")
_READERS = frozenset({"cat", "head", "tail", "sed", "awk", "less", "more", "nl", "bat", "get-content", "type"})
_SEARCHING_TOOL = re.compile(r"grep|search_file_content", re.IGNORECASE)
_SEARCHERS = frozenset({"grep", "egrep", "rg", "select-string"})
_LEAD_INS = frozenset({"if", "then", "else", "elif", "do", "while", "until", "!", "{", "time", "env", "command"})
_SHELLS = frozenset({"bash", "sh", "zsh", "dash", "pwsh", "powershell"})


def files_read(call: ToolCall) -> list[str]:
    """The paths, as the agent wrote them, whose content this call asks for."""
    return _paths(call, _READING_TOOL, _READERS)


def files_searched(call: ToolCall) -> list[str]:
    return _paths(call, _SEARCHING_TOOL, _SEARCHERS)


def _paths(call: ToolCall, tools: re.Pattern[str], programs: frozenset[str]) -> list[str]:
    command = call.input.get("command", call.input.get("cmd"))
    if tools.search(call.name):
        values = [call.input[key] for key in _PATH_ARGUMENTS if key in call.input]
        return [str(path) for each in values for path in (each if isinstance(each, list) else [each])]
    if isinstance(command, list):
        command = shlex.join(map(str, command))
    return list(_in_shell_line(command, programs)) if isinstance(command, str) else []


def has_suffix(path: str, suffix: str) -> bool:
    """Whether `path` ends with the whole parts of `suffix`."""
    wanted = PurePosixPath(suffix.replace("\\", "/")).parts
    return bool(wanted) and PurePosixPath(path.replace("\\", "/")).parts[-len(wanted) :] == wanted


def was_read(call: ToolCall, suffix: str) -> bool:
    return any(has_suffix(path, suffix) for path in files_read(call))


def _in_shell_line(line: str, programs: frozenset[str]) -> Iterator[str]:
    lexer = shlex.shlex(line[:20_000].replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = line[:20_000].split()
    folder, program, previous = PurePosixPath(), "", ""
    for word in words:
        if word and set(word) <= set(";&|()"):
            program = ""
        elif not program:
            program = "" if "=" in word or word in _LEAD_INS else PurePosixPath(word).name.lower()
        elif program in _SHELLS and previous.startswith("-") and "c" in previous.lower():
            yield from _in_shell_line(word, programs)
        elif program == "cd":
            folder /= word
        elif program in programs and not word.startswith(("-", ">", "<")) and not previous.startswith((">", "<<")):
            yield posixpath.normpath(folder / word)
        previous = word
