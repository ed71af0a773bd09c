"""What the events show about an attempt: whether the skill was loaded, and whether the answers were looked at."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from skilleval._core.events import Event, SkillLoaded, with_results
from skilleval._core.reads import was_read
from skilleval._core.wording import format_list
from skilleval._parsing.skill import Skill

READ_ANSWERS = "The agent looked at the suite's own files, so this result may be worthless"

_OUTSIDE_PATH = re.compile(r"""(?<![\w.])(?:[A-Za-z]:\\|/|\.\.[/\\]|~/)[^\s'"`;|&<>()]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")
_LONGEST_SEARCHED = 20_000
_SKILL_TOOLS = ("skill", "activate_skill")


def answer_notes(events: Iterable[Event], answers: Collection[Path], workspace: Path) -> list[str]:
    """A note for the trial, if a tool call that did not fail names one of the answers."""
    seen = {
        str(path): None
        for call, result in with_results(events)
        if result is None or not result.is_error
        for text in _texts(call.input)
        for path in _paths(text[:_LONGEST_SEARCHED], workspace)
        if any(each in answers for each in (path, *path.parents))
    }
    return [f"{READ_ANSWERS}: {format_list(seen)}"] if seen else []


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _paths(text: str, workspace: Path) -> Iterator[Path]:
    # A path with a space in it stands alone, or in quotes.
    whole = (each for each in (text, *map("".join, _QUOTED.findall(text))) if _OUTSIDE_PATH.match(each))
    for name in {*whole, *_OUTSIDE_PATH.findall(text)}:
        if "\0" not in name and len(name) < 1000:
            try:
                path = Path(os.path.realpath(workspace / os.path.expanduser(name)))  # noqa: PTH111
            except (OSError, ValueError):
                continue
            if not path.is_relative_to(workspace.parent):
                yield path


def skill_was_loaded(events: Sequence[Event], skill: Skill, *, surely: bool = False) -> bool:
    """Whether the skill entered the agent's context. Unless `surely`, a call to load it with no result counts too."""

    def is_ours(name: object) -> bool:
        # A plugin's skills are called "plugin:skill".
        return str(name).lstrip("/").rpartition(":")[2] in (skill.name, skill.slug)

    if any(isinstance(event, SkillLoaded) and is_ours(event.name) for event in events):
        return True
    return any(
        (call.name.lower() in _SKILL_TOOLS and is_ours(call.input.get("skill", call.input.get("name"))))
        or was_read(call, f"{skill.slug}/SKILL.md")
        for call, result in with_results(events)
        if (not surely if result is None else not result.is_error)
    )
