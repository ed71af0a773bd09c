"""The scripts behind a command line: what they hold, and whether they could be started."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from skilleval._core.harbor import Script
from skilleval._io.files import file_sha256, read_regular, sha256, source_files
from skilleval._io.json_data import json_bytes

_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".ps1", ".bat", ".cmd")
_SHELLS = ("sh", "bash", "dash", "zsh")
_SHELL_COULD_NOT_START = (126, 127)
_NO_SUCH_SCRIPT = re.compile(r"can't open file|cannot open|No such file or directory|Cannot find module")


def script_hashes(words: Sequence[str], folder: Path | None, module_folders: Sequence[Path] = ()) -> list[str]:
    """A hash of each script that a command line names, and of the Python files beside it that it imports.

    Relative paths start at `folder`. Without one, only absolute paths count. `python -m` looks in `module_folders`.
    """
    parts = [word.strip("\"';") for word in (*words, *" ".join(words).split())]
    scripts: list[Path] = []
    for previous, word in zip(["", *parts], parts, strict=False):
        with suppress(OSError, ValueError):
            path = Path(word) if folder is None else folder / word
            if previous == "-m":
                scripts += [file for place in module_folders for file in module_files(place, word)]
            elif path.is_absolute() and path.is_file() and is_script(path):
                scripts.append(path)
    return python_hashes(scripts)


def python_hashes(files: Sequence[Path]) -> list[str]:
    """A hash of each file, and of each module in its own folder that it imports, and so on."""
    return [file_sha256(file) for file in python_files(files)]


def python_files(files: Sequence[Path]) -> list[Path]:
    """The files, the modules in their own folders that they import, and so on."""
    found, waiting = list[Path](), list(files)
    while waiting:
        file = waiting.pop(0)
        if file not in found:
            found.append(file)
            waiting += [module for name in _imports(file) for module in module_files(file.parent, name)]
    return found


def module_files(folder: Path, name: str) -> list[Path]:
    """The source of the top-level module or package of this name, if it is in the folder."""
    top = name.partition(".")[0]
    if not top.isidentifier():
        return []
    if (folder / f"{top}.py").is_file():
        return [folder / f"{top}.py"]
    return sorted((folder / top).rglob("*.py")) if any((folder / top).glob("*.py")) else []


def is_script(path: Path) -> bool:
    return path.suffix in _SUFFIXES or read_regular(path.resolve(), 2) == b"#!"


def _imports(file: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else ():
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module


def could_not_start(argv: Sequence[str], exit_code: int, output: str) -> bool:
    """Whether a shell, an interpreter or the sandbox started, but did not find what it was told to run."""
    program, arguments = Path(argv[0]).name, [*argv[1:], "", ""]
    lines = output.strip().splitlines()
    if exit_code == 0 or not lines:
        return False
    if lines[0].startswith("bwrap: "):
        return True
    if program in _SHELLS and arguments[0].startswith("-"):
        # A script that did start would put its own name before the message.
        return exit_code in _SHELL_COULD_NOT_START and Path(lines[-1].partition(":")[0]).name == program
    if arguments[0] == "-m":
        return lines[-1].endswith(f": No module named {arguments[1]}")
    script = Path(arguments[0])
    is_about_script = any(script.name in line and _NO_SUCH_SCRIPT.search(line) for line in lines[:6])
    return script.suffix in _SUFFIXES and is_about_script and (len(lines) == 1 or "MODULE_NOT_FOUND" in output)


def script_digest(script: Script) -> str:
    """A hash of all that decides what a script of a Harbor task does."""
    files = [(name, file_sha256(path)) for name, path in source_files(script.folder)]
    return sha256(json_bytes([files, sorted(script.env.items()), script.user]))
