"""Which skills the agent loaded, by any route, and a `SkillLoaded` event for each of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import evolve

from skilleval._core.events import Event, SkillLoaded, with_results
from skilleval._core.reads import was_read
from skilleval._core.skill_use import SKILL_TOOLS, is_among, loads_by_tools, own_name
from skilleval._parsing.skill import Skill
from skilleval._runner.execute.trace import Trace


def add_skill_events(trace: Trace, installed: Mapping[str, str]) -> None:
    """Puts an event after the first tool call that loaded or read a skill, if the backend gave that skill none."""
    known = [own_name(event.name, installed) for event in trace.events if isinstance(event, SkillLoaded)]
    added: dict[int, list[Event]] = {}
    for event, name in loads_by_tools(trace.events, installed):
        if is_among(name, installed.values()) and not is_among(name, known):
            known.append(name)
            added.setdefault(id(event), []).append(SkillLoaded(name))
            if trace.on_emit is not None:
                trace.on_emit(SkillLoaded(name))
    if not added:
        return
    groups = [[event, *added.pop(id(event), ())] for event in trace.events]
    trace.steps[:] = [evolve(step, first_event=sum(map(len, groups[: step.first_event]))) for step in trace.steps]
    trace.events[:] = [event for group in groups for event in group]


def skill_was_loaded(events: Sequence[Event], skill: Skill, *, surely: bool = False) -> bool:
    """Whether the skill entered the agent's context. Unless `surely`, a call to load it with no result counts too."""

    def is_ours(name: object) -> bool:
        # A plugin's skills are called "plugin:skill".
        return str(name).lstrip("/").rpartition(":")[2] in (skill.name, skill.slug)

    if any(isinstance(event, SkillLoaded) and is_ours(event.name) for event in events):
        return True
    return any(
        (call.name.lower() in SKILL_TOOLS and is_ours(call.input.get("skill", call.input.get("name"))))
        or was_read(call, f"{skill.slug}/SKILL.md")
        for call, result in with_results(events)
        if (not surely if result is None else not result.is_error)
    )
