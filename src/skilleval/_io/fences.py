"""Taking text out of Markdown code fences, in time that is linear in its length."""

from __future__ import annotations

import re

_OPENING = r"```[\w-]*+[ \t]*+\n"
_OPENING_ANYWHERE = re.compile(_OPENING)
_OPENING_LINE = re.compile(rf"^[ \t]*+{_OPENING}", re.MULTILINE)
_CLOSING = re.compile(r"\n[ \t]*+```")


def strip_fence(text: str) -> str:
    """The text without a code fence that surrounds all of it. Each line keeps its number."""
    trimmed = text.strip()
    opening = _OPENING_ANYWHERE.match(trimmed)
    if opening is None or not trimmed.endswith("```"):
        return text
    lines_above = text.count("\n", 0, text.index("```")) + 1
    return "\n" * lines_above + trimmed[opening.end() :].removesuffix("```")


def code_blocks(text: str, *, mid_line: bool = False) -> list[str]:
    """The content of each closed code block. With `mid_line`, an opening fence may follow other text on its line."""
    pattern = _OPENING_ANYWHERE if mid_line else _OPENING_LINE
    blocks = []
    position = 0
    while opening := pattern.search(text, position):
        closing = _CLOSING.search(text, opening.end())
        if closing is None:
            break
        blocks.append(text[opening.end() : closing.start()])
        position = closing.end()
    return blocks
