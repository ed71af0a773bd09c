"""The skills of a stored attempt."""

from __future__ import annotations

from pathlib import PurePosixPath

from skilleval._collect.omissions import lost_events
from skilleval._collect.outputs import Outputs, attempt_in
from skilleval._core.events import ToolCall
from skilleval._core.reads import files_read
from skilleval._core.skill_use import SkillUse, skills_loaded

_STOPPED_EARLY = "The agent was stopped once the skill had loaded"


def skill_use_of(outputs: Outputs) -> SkillUse:
    """What the attempt recorded. The runs of 0.1.0 recorded nothing, so there it is worked out from the transcript."""
    attempt = attempt_in(outputs)
    if attempt.skills is not None:
        return attempt.skills
    calls = (event for event in outputs.transcript if isinstance(event, ToolCall))
    paths = (PurePosixPath(path.replace("\\", "/")) for call in calls for path in files_read(call))
    folders = {path.parent.name for path in paths if path.match("skills/*/SKILL.md") and "*" not in path.parent.name}
    installed = {folder: folder for folder in sorted(folders)}
    loaded = skills_loaded(outputs.transcript, installed)
    shows_skills = bool(loaded) or attempt.triggered is False
    was_stopped = attempt.ending != "finished" or any(note.startswith(_STOPPED_EARLY) for note in attempt.notes)
    is_complete = shows_skills and not was_stopped and not lost_events(attempt)
    return SkillUse(installed=installed, loaded=loaded, is_complete=is_complete)
