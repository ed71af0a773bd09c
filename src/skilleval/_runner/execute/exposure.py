"""Finding out from its events whether an agent looked at the answers, or at a skill that it should not have."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from skilleval._core.events import Event, ToolResult, with_results
from skilleval._core.wording import format_list
from skilleval._parsing.skill import quotes_skill
from skilleval._record.exposure import READ_ANSWERS, READ_SKILL
from skilleval._runner.execute.skill_events import skill_was_loaded
from skilleval._runner.job import Setup

_OUTSIDE_PATH = re.compile(r"""(?<![\w.])(?:[A-Za-z]:\\|/|\.\.[/\\]|~/)[^\s'"`;|&<>()]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_LONGEST_SEARCHED = 20_000


def exposure_notes(events: Sequence[Event], setup: Setup, workspace: Path) -> Iterator[str]:
    """Notes for the trial, if the agent got at the answers, or at a skill that its run is to go without."""
    # In a sandbox the files are out of sight, so naming one gives nothing away.
    outside = list(_outside_paths(events, workspace)) if setup.sandbox is None else []
    if seen := _among(outside, setup.answers):
        yield f"{READ_ANSWERS}: {format_list(seen)}"
    if (skill := setup.withheld_skill) is None:
        return
    place = skill.path.resolve()
    # Where the skill's folder is the whole repository, its other files say nothing.
    ways = _among(outside, {place / "SKILL.md"} if (place / ".git").exists() else {place})
    if setup.skill is None and skill_was_loaded(events, skill, surely=True):
        ways.append("it loaded a skill of that name")
    if any(isinstance(event, ToolResult) and quotes_skill(event.content, skill) for event in events):
        ways.append("a tool gave it the skill's text")
    if ways:
        yield f"{READ_SKILL}: {format_list(ways)}"


def _outside_paths(events: Iterable[Event], workspace: Path) -> Iterator[Path]:
    """The paths outside the workspace that are named in tool calls which did not fail."""
    for call, result in with_results(events):
        for text in _texts(call.input) if result is None or not result.is_error else ():
            yield from _paths(text[:_LONGEST_SEARCHED], workspace)


def _among(paths: Iterable[Path], places: Collection[Path]) -> list[str]:
    return [str(path) for path in paths if any(folder in places for folder in (path, *path.parents))]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _paths(text: str, workspace: Path) -> Iterator[Path]:
    # A path with a space in it stands alone, or in quotes.
    whole = (candidate for candidate in (text, *map("".join, _QUOTED.findall(text))) if _OUTSIDE_PATH.match(candidate))
    for name in {*whole, *_OUTSIDE_PATH.findall(text)}:
        if "\0" not in name and len(name) < 1000:
            try:
                path = Path(os.path.realpath(workspace / os.path.expanduser(name)))  # noqa: PTH111
            except (OSError, ValueError):
                continue
            if not path.is_relative_to(workspace.parent):
                yield path
