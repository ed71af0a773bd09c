"""Whether the skill fired, as seen in the trace."""

from __future__ import annotations

from collections.abc import Sequence

from skilleval._core.events import Event, SkillLoaded, with_results
from skilleval._core.reads import was_read
from skilleval._core.score import Score
from skilleval._parsing.skill import Skill

_SKILL_TOOLS = ("skill", "activate_skill")


def skill_was_loaded(events: Sequence[Event], skill: Skill, *, surely: bool = False) -> bool:
    """Unless `surely`, a call to load it that has had no answer counts too."""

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


def trigger_score(should_trigger: bool, triggered: bool | None) -> Score:
    if triggered is None:
        return Score(None, "Not measured: the agent reported no events, or was cut short.")
    happened = "The skill was loaded" if triggered else "The skill was not loaded"
    if triggered == should_trigger:
        return Score(True, f"{happened}, as expected.")
    return Score(False, f"{happened}, but should {'' if should_trigger else 'not '}have been.")
