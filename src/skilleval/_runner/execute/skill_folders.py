"""Keeps the staged skills out of the git repository that a hook makes, and whole afterwards. Everything here blocks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from skilleval._io.files import copy_file
from skilleval._runner.job import StagedSkill

_IGNORE_FILE = ".gitignore"


def hide_from_git(workspace: Path, folders: Mapping[str, StagedSkill]) -> None:
    """Makes git ignore each skill, even in a repository that does not exist yet."""
    for name in folders:
        (workspace / name / _IGNORE_FILE).write_bytes(b"*\n")


def restore(workspace: Path, folders: Mapping[str, StagedSkill]) -> None:
    """Undoes `hide_from_git` and puts back deleted files."""
    for name, staged in folders.items():
        (workspace / name / _IGNORE_FILE).unlink(missing_ok=True)
        for inner, source in staged.files.items():
            if not (workspace / name / inner).exists():
                copy_file(source, workspace / name / inner)


def exclude(workspace: Path, folders: Mapping[str, StagedSkill]) -> None:
    """Makes the workspace's repository, if there is one, ignore the skills from now on."""
    if (workspace / ".git").is_dir():
        patterns = (re.sub(r"[][*?\\]", r"\\\g<0>", name) for name in folders)
        with suppress(FileExistsError):
            (workspace / ".git/info").mkdir()
        with (workspace / ".git/info/exclude").open("a", encoding="utf-8") as file:
            file.writelines(f"\n/{pattern}/\n" for pattern in patterns)
