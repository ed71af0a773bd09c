"""The built-in agent's file tools. They have Claude Code's names and fields, and never leave the workspace."""

from __future__ import annotations

import errno
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import anyio

from skilleval._core.chat import Image
from skilleval._core.logs import Log
from skilleval._io.environment import inherited
from skilleval._io.media import image_type
from skilleval._io.pictures import CannotScale, scaled
from skilleval._io.process.run import run_process
from skilleval._io.sync import in_thread
from skilleval._io.text import decode, decode_if_text, encode
from skilleval.backends._agent.rules import MOST_CHOICES, Rules, has_too_many_choices, matches_glob
from skilleval.backends._tools.files import inside, open_inside

MOST_CHARACTERS = 50_000

_MOST_FILE_BYTES = 16 * 2**20
_MOST_SEARCHED_BYTES = 32 * 2**20
_MOST_IMAGE_BYTES = 3 * 2**20
_MOST_LINE_CHARACTERS = 10_000
_MOST_FOUND = 200
_SAMPLE_BYTES = 8000
_SECONDS_TO_SEARCH = 20
_NOT_SEARCHED = frozenset({".git", "node_modules", "__pycache__"})
_SEARCH = """
import json, re, sys
pattern, room = json.loads(sys.stdin.buffer.readline())
search = re.compile(pattern).search
for name, text in map(json.loads, sys.stdin.buffer):
    for number, line in enumerate(text.split("\\n"), 1):
        if room and search(line):
            room -= 1
            print(json.dumps(f"{name}:{number}:{line[:500]}" + "[...]" * (len(line) > 500)))
"""

FilePath = Annotated[str, "Relative to the workspace."]
Folder = Annotated[str, "Where to look. By default, the whole workspace."]


class ToolError(Exception):
    """The call cannot be carried out, and the model is told why."""


class FileTools:
    """Read, Write, Edit, Glob and Grep for one workspace. The docstrings of the tools are sent to the model."""

    def __init__(self, workspace: Path, rules: Rules, known_as: Path | None = None) -> None:
        self._workspace, self._rules = workspace, rules
        self._known_as = known_as or workspace
        """The workspace's path for the agent's shell, which in a container is another."""

    def read(
        self,
        file_path: FilePath,
        offset: Annotated[int, "The first line to give, from 1."] = 1,
        limit: Annotated[int, "How many lines to give."] = 2000,
    ) -> str | Image:
        """Reads a text file, with line numbers, or shows a picture."""
        content = self._content("Read", file_path)
        if kind := image_type(content):
            try:
                return scaled(Image(content, kind), _MOST_IMAGE_BYTES)
            except CannotScale as error:
                raise ToolError(f"{file_path} cannot be shown: {error}.") from None
        if not _is_text(content):
            raise ToolError(f"{file_path} is not text, or a picture of up to {_MOST_IMAGE_BYTES >> 20} MB.")
        lines = decode(content).removesuffix("\n").split("\n") if content else []
        first = max(int(offset), 1)
        shown, room = list[str](), MOST_CHARACTERS - 100
        for number, line in enumerate(lines[first - 1 : first - 1 + max(int(limit), 1)], first):
            cut = len(line) - _MOST_LINE_CHARACTERS
            row = f"{number}\t{line[:_MOST_LINE_CHARACTERS]}" + (f" [{cut:,} more characters]" if cut > 0 else "")
            if (room := room - len(row) - 1) < 0:
                break
            shown.append(row)
        if (following := first + len(shown)) <= len(lines):
            shown.append(f"[The file has {len(lines):,} lines. Read on with offset {following}.]")
        return "\n".join(shown) or f"[The file has {len(lines):,} lines.]"

    def write(self, file_path: FilePath, content: str) -> str:
        """Creates or replaces a file, and any folders that it needs."""
        with open_inside(self._workspace, self._permitted("Write", file_path), "wb") as file:
            file.write(encode(content))
        return f"Wrote {file_path}."

    def edit(self, file_path: FilePath, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replaces text in a file. old_string must occur exactly once, unless replace_all is set."""
        self._permitted("Read", file_path)
        content, old, new = self._content("Edit", file_path), encode(old_string), encode(new_string)
        if b"\r\n" in content and b"\r" not in old + new and content.count(b"\n") == content.count(b"\r\n"):
            # Read shows such a file with plain line ends.
            old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
        count = content.count(old) if old else 0
        if count == 0:
            raise ToolError(f"old_string is not in {file_path}.")
        if count > 1 and not replace_all:
            raise ToolError(f"old_string occurs {count} times. Give more of the text around it, or set replace_all.")
        if len(content) + count * (len(new) - len(old)) > _MOST_FILE_BYTES:
            raise ToolError(f"{file_path} would grow past {_MOST_FILE_BYTES >> 20} MB.")
        with open_inside(self._workspace, self._permitted("Edit", file_path), "wb") as file:
            file.write(content.replace(old, new))
        return f"Edited {file_path}."

    def glob(self, pattern: Annotated[str, 'Such as "**/*.md".'], path: Folder = ".") -> str:
        """Lists the files whose paths fit a pattern."""
        _check_glob(pattern)
        pattern = self._on_host(pattern).removeprefix(f"{self._workspace}/")
        return _listing([name for name, inner in self._files("Glob", path) if matches_glob(pattern, inner)])

    async def grep(
        self,
        pattern: Annotated[str, "A Python regular expression. Start it with (?i) to ignore case."],
        path: Folder = ".",
        glob: Annotated[str, 'Only files such as "*.py".'] = "*",
    ) -> str:
        """Finds the lines of text files that match a regular expression."""
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ToolError(f"The pattern is not a regular expression: {error}") from None
        _check_glob(glob)
        request, remark = await in_thread(self._search_request, pattern, path, glob)
        found, errors = Log(), Log()
        # In a process, because a thread cannot be stopped in the middle of a slow pattern.
        with anyio.move_on_after(_SECONDS_TO_SEARCH):
            argv = [sys.executable, "-I", "-S", "-c", _SEARCH]
            code = await run_process(
                argv, cwd=self._workspace, env=inherited(), stdin=request, stdout=found, stderr=errors
            )
            if code != 0:
                raise ToolError(f"The search failed: {errors.ending()}")
            return _listing([json.loads(line) for line in found.text().splitlines()]) + remark
        raise ToolError("The search took too long. Use a simpler pattern.")

    def _search_request(self, pattern: str, path: str, glob: str) -> tuple[bytes, str]:
        lines, room, left_out = [json.dumps([pattern, _MOST_FOUND + 1])], _MOST_SEARCHED_BYTES, 0
        for name, inner in self._files("Grep", path):
            if not matches_glob(glob if "/" in glob else f"**/{glob}", inner):
                continue
            with suppress(OSError), open_inside(self._workspace, name, "rb") as file:
                if not _is_text(start := file.read(_SAMPLE_BYTES)):
                    continue
                if os.fstat(file.fileno()).st_size > room:
                    left_out += 1
                    continue
                content = start + file.read(room)
                room -= len(content)
                lines.append(json.dumps([name, decode(content)]))
        remark = f"\n[Too much to search: {left_out:,} files were left out. Narrow the path.]" if left_out else ""
        return "\n".join(lines).encode(), remark

    def _files(self, tool: str, path: str) -> Iterator[tuple[str, str]]:
        """Each file's path in the workspace and under `path`, in a fixed order."""
        start = self._workspace / inside(self._workspace, self._on_host(path))
        if not start.is_dir():
            start.stat()
            yield self._permitted(tool, path), start.name
        for parent, folders, names in os.walk(start):
            folders[:] = sorted(set(folders) - _NOT_SEARCHED)
            for file in (Path(parent, file_name) for file_name in sorted(names)):
                name = file.relative_to(self._workspace).as_posix()
                try:
                    self._permitted(tool, name)
                except OSError:
                    continue
                yield name, file.relative_to(start).as_posix()

    def _permitted(self, tool: str, path: str) -> str:
        """The real path, relative to the workspace. Raises OSError if the tool may not use it."""
        path = self._on_host(path)
        real = inside(self._workspace, path)
        if not self._rules.permits_path(tool, self._workspace, real, path.removeprefix(f"{self._workspace}/")):
            raise PermissionError(errno.EACCES, "Denied by the permission rules")
        return real.as_posix()

    def _on_host(self, path: str) -> str:
        is_inside = f"{path}/".startswith(f"{self._known_as}/")
        return f"{self._workspace}{path.removeprefix(str(self._known_as))}" if is_inside else path

    def _content(self, tool: str, path: str) -> bytes:
        with open_inside(self._workspace, self._permitted(tool, path), "rb") as file:
            if os.fstat(file.fileno()).st_size > _MOST_FILE_BYTES:
                raise ToolError(f"{path} is over the limit of {_MOST_FILE_BYTES >> 20} MB.")
            return file.read(_MOST_FILE_BYTES)


def _is_text(content: bytes) -> bool:
    """Whether a file starts with text, in any encoding that `decode` reads."""
    return decode_if_text(content[:_SAMPLE_BYTES], truncated=True) is not None


def _check_glob(pattern: str) -> None:
    if has_too_many_choices(pattern):
        raise ToolError(f"The pattern has more than {MOST_CHOICES} choices in braces. Use a simpler one.")


def _listing(found: list[str]) -> str:
    more = ["[There are more. Narrow the search.]"] if len(found) > _MOST_FOUND else []
    return "\n".join([*found[:_MOST_FOUND], *more]) or "Nothing was found."
