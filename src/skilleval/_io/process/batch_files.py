"""Starting a Windows batch file, whose arguments cmd.exe would read as commands."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from skilleval._core.errors import UnavailableError

_SHIM_TARGET = re.compile(r'((?:--[\w=-]+ +)*)"%(?:~dp0|dp0%)\\([^"]+)" +%\*')
_SPECIAL_TO_CMD = re.compile(r'[&|<>^%"\r\n]')


def without_batch_file(argv: Sequence[str], search_path: str | None) -> Sequence[str]:
    """The same command, with the program that an npm shim stands for in place of the shim. It blocks.

    Raises:
        UnavailableError: If it is another kind of batch file, and cmd.exe would change an argument.
    """
    file, arguments = Path(argv[0]), argv[1:]
    if file.suffix.lower() not in (".cmd", ".bat"):
        return argv
    if shim := _SHIM_TARGET.search(file.read_text(encoding="utf-8", errors="replace")):
        target = file.parent.joinpath(*shim[2].split("\\"))
        if target.suffix.lower() == ".exe":
            return [str(target), *arguments]
        node = shutil.which("node.exe", path=file.parent) or shutil.which("node", path=search_path)
        if node and target.suffix.lower() in (".js", ".mjs", ".cjs", ""):
            return [node, *shim[1].split(), str(target), *arguments]
    if unsafe := next(filter(_SPECIAL_TO_CMD.search, arguments), None):
        raise UnavailableError(
            f"{file} is a batch file, and cmd.exe would misread the argument {unsafe!r}. "
            "Pass the path of the program itself as executable=."
        )
    return argv
