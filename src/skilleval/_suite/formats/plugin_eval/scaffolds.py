"""The scripts that fill the workspaces of `plugin eval` cases, as one hook."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from skilleval._core.errors import Problem
from skilleval._core.paths import relative_path
from skilleval._io.files import source_files
from skilleval._parsing.document import Node
from skilleval._parsing.skill import digest_of
from skilleval._suite.formats.plugin_layout import CASE_FILES
from skilleval._suite.hooks import Hook

# As in Claude Code, a script gets none of the user's variables, and `git config --global` reaches no real home.
_RUN = 'env -i PATH="$PATH" HOME="$home" TMPDIR="$home" TERM=dumb bash "$CASE_SOURCE_DIR"/'
_NOT_INPUT = (*CASE_FILES, "graders", "mocks")


def scaffold_command(node: Node, folder: Path, blockers: list[Problem]) -> str | None:
    """The line of bash that runs a case's script, or None if it has none."""
    if not (written := node.text()):
        return None
    try:
        name = relative_path(written)
    except ValueError:
        name = None
    if name is None or not os.path.isfile(folder / name):  # noqa: PTH113
        blockers.append(node.problem(f'"{written:.60}" is not a file in the case\'s folder. Correct the path.'))
        return None
    files = dict(source_files(folder, lambda path: path.parent == folder and path.name in _NOT_INPUT))
    # The hash makes the script, and the files that it may copy, part of the run's revision.
    return f"{_RUN}{shlex.quote(name)} # {digest_of(files)}"


def scaffold_hooks(commands: Mapping[str, str]) -> dict[str, tuple[Hook, ...]]:
    """The config's hooks. `commands` are by case id."""
    if not commands:
        return {}
    branches = (f"{shlex.quote(case_id)}) {command}\n;;" for case_id, command in commands.items())
    lines = ['home=$(mktemp -d "$CASE_WORKSPACE/../home.XXXXXX") || exit', 'case "$CASE_ID" in', *branches, "esac"]
    return {"before_each": (Hook("\n".join(lines), description="scaffold_script"),)}
