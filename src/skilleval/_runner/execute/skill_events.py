"""Gives every skill that the agent loaded a `SkillLoaded` event, however it was loaded."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import evolve

from skilleval._core.events import Event, SkillLoaded
from skilleval._core.skill_use import is_among, loads_by_tools, own_name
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
