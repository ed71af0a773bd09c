"""Telling the lines of a unified diff apart."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_DIFF_START = re.compile(r"^--- .*\n\+\+\+ .*\n@@ ", re.MULTILINE)
_WORDS = re.compile(r"\w+|\W")
_MOST_LINES = 3000


class DiffLine(NamedTuple):
    kind: Literal["file", "hunk", "added", "removed", "same"]
    before: str
    changed: str = ""
    """The part that differs from the line which this one replaces, or is replaced by."""
    after: str = ""


def split_reason(reason: str) -> tuple[str, str]:
    """A judge's words, and the diff that ends them, if one does."""
    start = _DIFF_START.search(reason)
    return (reason[: start.start()].rstrip(), reason[start.start() :]) if start else (reason, "")


def diff_lines(diff: str) -> list[DiffLine]:
    lines = list(_classified(diff.rstrip("\n").split("\n")))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [DiffLine("hunk", f"... cut: {len(lines) - _MOST_LINES:,} more lines")]
    signs = "".join({"removed": "-", "added": "+"}.get(line.kind, " ") for line in lines)
    for match in re.finditer(r"(-+)(\+*)", signs):
        if len(match[1]) == len(match[2]):
            for old, new in zip(range(*match.span(1)), range(*match.span(2)), strict=True):
                lines[old], lines[new] = _marked(lines[old], lines[new])
    return lines


def _classified(lines: list[str]) -> Iterator[DiffLine]:
    # Inside a hunk, "--- " is a removed line that began with two dashes.
    left = 0
    for line in lines:
        if hunk := _HUNK.match(line):
            left = int((hunk[1] or "1")[:9]) + int((hunk[2] or "1")[:9])
            yield DiffLine("hunk", line)
        elif left <= 0 and line.startswith(("--- ", "+++ ", "Binary files ")):
            yield DiffLine("file", line)
        elif line.startswith(("+", "-")):
            left -= 1
            yield DiffLine("added" if line[0] == "+" else "removed", line)
        else:
            left -= 0 if line.startswith("\\") else 2
            yield DiffLine("same", line)


def _marked(old: DiffLine, new: DiffLine) -> tuple[DiffLine, DiffLine]:
    words = [_WORDS.findall(line.before[1:]) for line in (old, new)]
    start = _shared(*words)
    end = _shared(*(side[start:][::-1] for side in words))
    if not start and not end:
        return old, new

    def split(line: DiffLine, parts: list[str]) -> DiffLine:
        stop = len(parts) - end
        return DiffLine(
            line.kind, line.before[0] + "".join(parts[:start]), *map("".join, (parts[start:stop], parts[stop:]))
        )

    return split(old, words[0]), split(new, words[1])


def _shared(old: list[str], new: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
