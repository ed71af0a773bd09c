"""Recognising what an evaluation leaves behind: runs, reports, exports, feedback and gradings.

They are told by their content, since a user may give them any name. The patterns also match what 0.1.0 wrote.
"""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

OUR_RECORDS = frozenset({"a report", "an export", "stored runs", "a history"})
"""The kinds that only this library writes. A skill may ship a sample of any other."""

_START_BYTES = 8192

_CSV_COLUMNS = (
    '"run_id","case_id","trial"',
    '"case_id","baseline","candidate"',
    '"case_id","trial","(?:judge|winner|status","verdict)"',
    '"id","prompt","should_trigger","files"',
    '"version","is_current_best"',
    '"suite","run_id"',
    '"summary","status","reason"',
    '"noticed","doubt"',
    '"on_frontier"',
)
_MARK = "(?:🟢|🔴|🟡) "
# What the file is, a pattern for its start, and bytes that it must hold somewhere.
_SIGNS = [
    (kind, re.compile(start.encode(), re.DOTALL), inside)
    for kind, start, inside in (
        ("a report", r"<!doctype html>\s*<html.{0,400}Content-Security-Policy", b'<body class="skilleval'),
        ("a report", r'\{\s*"cells":', b'class=\\"skilleval'),
        ("an export", r'<\?xml[^>]*>\s*<testsuites .{0,2000}<property name="run_id"', b'<property name="exit_code"'),
        ("an export", f"\ufeff[^\n]*(?:{'|'.join(_CSV_COLUMNS)})", b""),
        ("an export", r'\{\s*"schema_version":\s*"ATIF', b'"skilleval":'),
        ("an export", rf"\s*(?:### |{_MARK}\*\*).*\*\*Gate: [a-z ]+ \(exit code \d\)", b""),
        ("an export", r"\s*### .*\n\| (?:case|judge|version|suite|trial|mutant|attempt) \|[^\n]*\n\|---\|", b""),
        ("an export", rf"\s*{_MARK}\*\*[^\n]* `#\d+:` ", b""),
        ("an export", r"SQLite format 3\x00.*CREATE TABLE experiments", b"skilleval"),
        ("feedback", r'\{.{0,4000}"reviews":\s*\[\s*\{.{0,4000}"run_id":', b""),
        ("a grading", r'\{.{0,1000}"(?:expectations|assertion_results)":\s*\[\s*\{.{0,2000}"passed":', b""),
        ("a grading", r'\{\s*"metadata":\s*\{.{0,2000}"skill_name":', b'"run_summary"'),
        ("a grading", r"# Skill Benchmark: ", b""),
        ("a grading", r"(?i:<!doctype html>).{0,1000}<title>Eval Review", b"const EMBEDDED_DATA = {"),
    )
]
_ITERATION = re.compile(r"iteration-\d+")


def read_start(file: Path) -> bytes:
    """The first bytes of a regular file. One that cannot be read is for the code that copies it to report."""
    if not os.path.isfile(file):  # noqa: PTH113
        return b""
    with suppress(OSError), file.open("rb", buffering=0) as stream:
        return stream.read(_START_BYTES)
    return b""


def record_file(file: Path, start: bytes) -> str | None:
    """What kind of record a file is, or None. `start` is what `read_start` gave."""
    if file.name == "eval_metadata.json" and b'"prompt"' in start:
        return "a grading"
    return next((kind for kind, sign, inside in _SIGNS if sign.match(start) and holds(file, inside)), None)


def record_folder(folder: Path, names: Collection[str]) -> str | None:
    """What kind of record a folder with these entries is, or None."""
    if ".broker" in names or ("run.json" in names and "suite.json" in names):
        return "stored runs"
    # A run gets its run.json only at the end of an upload.
    if ".upload" in names and (folder / ".upload/claim.json").is_file():
        return "stored runs"
    if "history.json" in names and "runs" in names:
        return "a history"
    if "skilleval-export.json" in names:
        return "an export"
    is_graded = "grading.json" in names and ("outputs" in names or "timing.json" in names)
    is_harness_run = "run_result.json" in names and ("summary.yaml" in names or "cases" in names)
    if is_graded or is_harness_run or _is_iteration(folder, names):
        return "gradings"
    if folder.name.endswith("workspace"):
        iterations = (folder / name for name in names if _ITERATION.fullmatch(name))
        if "skill-snapshot" in names or any(_is_iteration(inner, entry_names(inner)) for inner in iterations):
            return "a skill-creator workspace"
    return None


def _is_iteration(folder: Path, names: Collection[str]) -> bool:
    """skill-creator's folder for one round of evals, or for one eval in it."""
    if "with_skill" in names and ("eval_metadata.json" in names or "without_skill" in names or "old_skill" in names):
        return True
    return bool(_ITERATION.fullmatch(folder.name)) and any(
        name == "benchmark.json" or not {"eval_metadata.json", "with_skill"}.isdisjoint(entry_names(folder / name))
        for name in names
    )


def entry_names(folder: Path) -> list[str]:
    """Empty for what is no folder, or cannot be read."""
    with suppress(OSError):
        return os.listdir(folder)  # noqa: PTH208
    return []


def holds(file: Path, wanted: bytes) -> bool:
    """Searches a file without reading it into memory."""
    with (
        suppress(OSError, ValueError),
        file.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(wanted) >= 0
    return False
