"""Which skills an agent had, and which of them its events show that it loaded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import field, frozen

from skilleval._core.events import Event, SkillLoaded, ToolCall, with_results
from skilleval._core.reads import files_read, was_read

SKILL_TOOLS = ("skill", "activate_skill")


@frozen(kw_only=True)
class SkillUse:
    """The skills of one attempt."""

    installed: Mapping[str, str] = field(factory=dict)
    """The name of each skill's folder -> the skill's own name."""
    withheld: tuple[str, ...] = ()
    """In a baseline: the skill under test, which is missing on purpose."""
    loaded: tuple[str, ...] = ()
    is_complete: bool = False
    """Whether a skill that is not in `loaded` is known not to have been loaded."""


@frozen(kw_only=True)
class SkillCheck:
    """What one `SkillUsed` judge expects."""

    skill: str
    absent: bool = False


def is_same_skill(one: str, other: str) -> bool:
    """Whether two names mean one skill. "plugin:name" matches "name", but not "another:name"."""
    plugin, _, name = one.lstrip("/").rpartition(":")
    other_plugin, _, other_name = other.lstrip("/").rpartition(":")
    return _words(name) == _words(other_name) and (plugin == other_plugin or not plugin or not other_plugin)


def is_among(name: str, names: Iterable[str]) -> bool:
    return any(is_same_skill(name, other) for other in names)


def own_name(name: str, installed: Mapping[str, str]) -> str:
    """The name with the skill's own name in place of its folder's."""
    plugin, colon, folder = name.strip().lstrip("/").rpartition(":")
    return f"{plugin}{colon}{installed.get(folder, folder)}"


def skills_loaded(events: Sequence[Event], installed: Mapping[str, str]) -> tuple[str, ...]:
    """The skills that entered the agent's context, each named once."""
    names = [own_name(event.name, installed) for event in events if isinstance(event, SkillLoaded)]
    names += [name for _, name in loads_by_tools(events, installed)]
    loaded: list[str] = []
    for name in dict.fromkeys(names):
        if not is_among(name, loaded):
            loaded.append(name)
    return tuple(loaded)


def loads_by_tools(events: Sequence[Event], installed: Mapping[str, str]) -> Iterator[tuple[Event, str]]:
    """Each skill that a tool loaded or read without an error, with the call's result, or the call if it has none."""
    for call, result in with_results(events):
        if result is None or not result.is_error:
            yield from ((result or call, name) for name in _skills_in(call, installed))


def _skills_in(call: ToolCall, installed: Mapping[str, str]) -> Iterator[str]:
    if call.name.lower() in SKILL_TOOLS:
        name = call.input.get("skill", call.input.get("name"))
        if isinstance(name, str) and name.strip():
            yield own_name(name, installed)
    # Most calls read no skill, and a catalogue may have hundreds.
    elif any("SKILL" in path or "*" in path for path in files_read(call)):
        yield from (name for folder, name in installed.items() if was_read(call, f"{folder}/SKILL.md"))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower()) or [name]
