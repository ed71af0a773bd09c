"""A declared output."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from attrs import field, frozen

from skilleval._core.errors import ConfigError, Problem
from skilleval._core.paths import as_workspace_path


def tool_matches(pattern: str, name: str) -> bool:
    return pattern in name or fnmatchcase(name, pattern)


@frozen
class Output:
    """Something to collect from each trial: files, or tool calls. Give either `path` or `tool`.

    Args:
        path: A file or a folder in the workspace. The path is relative, has no "..", and is not ".".
        tool: Part of a tool's name, or a glob. Only the calls that match are in `Outputs.tool_calls`.
        schema: Prose that tells model judges what the output should look like. Nothing is validated against it.
        batch_pattern: Which files belong to which case in batch mode. With "RFE-{n}" or "RFE-{n:03d}", a case gets the
            files and folders whose names start that way, where `n` counts entries from 1. "RFE-1" does not match
            "RFE-10". With "*", every case gets every file. With text that has no "{n}", every case gets the files whose
            names start with it. With None, files are assigned by a leading number, as in "RFE-001" or "001", or else by
            their order.
        types: A mapping from a file name or glob to "graph" or "metrics". It tells the report how to show the file.

    Raises:
        ConfigError: Both or neither of `path` and `tool` are given, or `path` or `batch_pattern` is not valid.
    """

    path: str | None = field(default=None, converter=as_workspace_path)
    tool: str | None = field(default=None, kw_only=True)
    schema: str = field(default="", kw_only=True)
    batch_pattern: str | None = field(default=None, kw_only=True)
    types: Mapping[str, str] = field(factory=dict, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if (self.path is None) == (not self.tool):
            raise ConfigError("an output sets either path or tool, never both. Give each its own entry.")
        if self.batch_pattern and "{" in self.batch_pattern and not _tells_cases_apart(self.batch_pattern):
            fault = f'"{self.batch_pattern}" cannot number files. Use {{n}}, as in "RFE-{{n:03d}}", or "*".'
            raise ConfigError(Problem(fault, key="batch_pattern"))


def _tells_cases_apart(pattern: str) -> bool:
    try:
        return not re.search(r"\{[^}]*(\d{3}|\{)", pattern) and pattern.format(n=1) != pattern.format(n=2)
    except (ValueError, LookupError, AttributeError, TypeError):
        return False


def folder_to_prepare(path: str) -> str:
    """The folder that an agent needs in order to write `path`. A name with a suffix is taken for a file."""
    pure = PurePosixPath(path)
    return str(pure.parent) if pure.suffix else path
