"""A summary as GitHub's Markdown, small enough for a comment."""

from __future__ import annotations

import re
from collections.abc import Iterable

from skilleval._report.blocks import Block, Bullets, Diff, Heading, Line, Summary, Table, cell_text, paragraphs
from skilleval._report.terminal import printable
from skilleval._report.wording import clipped

MOST_BYTES = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""

_BLOCK_BYTES = 12_000
_LONGEST_LINE = 600
_LONGEST_CELL = 200
_CUT = "*Cut short. The HTML report has the rest.*"
_MARKS = {"good": "🟢 ", "bad": "🔴 ", "unsure": "🟡 ", "plain": ""}
# GitHub finds mentions, references, addresses and emoji after it has undone escapes, but never inside code.
_LIVE = re.compile(r"@|#\d|gh-\d|://|www\.|:[\w+-]+:", re.IGNORECASE)
_WORD_OR_BREAK = re.compile(r"[^ |`\\]+|.")
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#]")
_LIST_START = re.compile(r"^(\d*)([-+=.)])(?= |$|[-=])")


def as_markdown(summary: Summary) -> str:
    parts: list[str] = []
    room = MOST_BYTES - len(_CUT) - 1
    for paragraph in paragraphs(summary):
        for block in paragraph:
            part = _block(block)
            room -= len(part.encode()) + 2
            if room < 0:
                return "\n\n".join([*parts, _CUT]) + "\n"
            parts.append(part)
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {_inline(block.text)}"
    if isinstance(block, Line):
        return _line(block, _LONGEST_LINE)
    if isinstance(block, Bullets):
        return "".join(_fitting(f"- {_inline(item)}" for item in block.items))
    if isinstance(block, Table):
        head = [_row(block.header), "|" + "---|" * len(block.header)]
        return "\n".join([*head, "".join(_fitting(map(_row, block.rows)))])
    if isinstance(block, Diff):
        return _fenced(block.text, "diff")
    label = _line(Line(block.label, block.tone, strong=True), _LONGEST_LINE)
    return f"{label}\n\n{_fenced(block.text, 'text')}".lstrip()


def _line(line: Line, longest: int) -> str:
    text = _inline(line.text, longest)
    return _MARKS[line.tone] + (f"**{text}**" if line.strong and text else text)


def _row(cells: Iterable[str | Line]) -> str:
    lines = (cell if isinstance(cell, Line) else Line(cell_text(cell)) for cell in cells)
    return "| " + " | ".join(_line(line, _LONGEST_CELL) for line in lines) + " |"


def _fenced(text: str, language: str) -> str:
    body, cut = _fitting(clipped(line, _LONGEST_LINE) for line in printable(text.replace("\r\n", "\n")).splitlines())
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}{cut}"


def _fitting(lines: Iterable[str]) -> tuple[str, str]:
    """The lines that fit in one block, and a remark if there were more."""
    kept: list[str] = []
    room = _BLOCK_BYTES
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return "\n".join(kept), f"\n\n{_CUT}"
        kept.append(line)
    return "\n".join(kept), ""


def _inline(text: str, longest: int = _LONGEST_LINE) -> str:
    words = _WORD_OR_BREAK.findall(printable(clipped(" ".join(text.split()), longest)))
    escaped = "".join(f"`{word}`" if _LIVE.search(word) else _MARKUP.sub(r"\\\g<0>", word) for word in words)
    return _LIST_START.sub(r"\1\\\2", escaped)
