"""Markdown for a pull request or a job's summary."""

from __future__ import annotations

import os
from pathlib import Path

from skilleval import _report
from skilleval._core.display import Displayed
from skilleval._io.files import StrPath
from skilleval._io.text import encode
from skilleval.export._writing import expect, write


def markdown(result: Displayed, path: StrPath | None = None) -> str:
    """Summarises a result in Markdown that is short enough for a comment on GitHub.

    Args:
        result: A run, a comparison or another result.
        path: A file to write the summary to. The file that `GITHUB_STEP_SUMMARY` names is added to, not replaced.

    Returns:
        The summary.

    Raises:
        ConfigError: `result` is not a result, or the file cannot be written.
    """
    expect(result, Displayed, "a Run, a Comparison, or another result")
    text = _report.markdown(result).rstrip("\n") + "\n"
    if path is not None:
        is_shared = Path(path) == Path(os.environ.get("GITHUB_STEP_SUMMARY", ""))
        write(path, encode(f"\n{text}\n" if is_shared else text), append=is_shared)
    return text
