"""The shell commands that Claude Code runs as it loads a skill. They are no tool calls, so no hook sees them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from skilleval._io.files import read_regular
from skilleval._io.text import decode
from skilleval.backends._programs.claude_code.servers import plugin_name

_INLINE = re.compile(r"(?<!\S)!`([^`]+)`|```!\s*(.*?)```", re.DOTALL)


def inline_commands(called: str, arguments: str, workspace: Path, plugins: Sequence[Path]) -> list[str]:
    """Those of every skill or slash command that `called` could mean. It blocks."""
    owner, _, name = called.strip().removeprefix("/").rpartition(":")
    roots = [workspace / ".claude", *(each for each in plugins if not owner or plugin_name(each) in owner.split(":"))]
    return [
        (line or block).strip().replace("$ARGUMENTS", arguments)
        for text in _texts(name, roots)
        for line, block in _INLINE.findall(text)
    ]


def _texts(name: str, roots: Sequence[Path]) -> Iterator[str]:
    names_itself = re.compile(rf"""^name:\s*["']?{re.escape(name)}["']?\s*$""", re.MULTILINE)
    for root in roots:
        skills = [(path.parent.name, path) for path in (*root.glob("SKILL.md"), *root.glob("skills/*/SKILL.md"))]
        for known_as, path in (*skills, *((path.stem, path) for path in root.glob("commands/**/*.md"))):
            text = decode(read_regular(path.resolve(), 2**24)) if path.is_file() else ""
            if known_as == name or names_itself.search(text):
                yield text
