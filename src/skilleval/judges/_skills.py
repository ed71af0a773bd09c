"""The judge of which skills the agent loaded."""

from __future__ import annotations

from attrs import field, frozen

from skilleval._collect.outputs import attempt_in
from skilleval._collect.skills import skill_use_of
from skilleval._core.errors import ConfigError
from skilleval._core.score import Score
from skilleval._core.skill_use import is_among, own_name, skills_loaded
from skilleval._core.values import as_strings
from skilleval._core.wording import format_list
from skilleval.judges._base import BaseJudge
from skilleval.judges._context import Context
from skilleval.judges._unseen import undecided, unseen_events

_DEFAULT_NAME = "skill_used"


@frozen
class SkillUsed(BaseJudge):
    """Passes if the agent loaded a skill: it invoked the skill, or a tool or a shell command read its SKILL.md.

    - The skill must be installed, through `skill`, `other_skills`, `plugins` or the project's own skills. If it is not,
      the run is refused before anything is spent. With `absent`, the run only gets a note.
    - A `before_each` hook may install the skill. So with such a hook, and on a rescore, a missing skill makes the
      result an error. With `absent`, it passes.
    - The result is an error if the agent does not show which skills it loads, or if events were lost, unless the skill
      was seen to load.
    - In a baseline that lacks the skill, the judge is skipped, because loading a skill is not better work.
    - The trial is never stopped early, because another skill may load later.

    Args:
        skill: The skill's name. A plugin's "kitchen:tea" matches "tea", but not "garden:tea".
        absent: Pass only if the skill was not loaded.
        alternatives: Other skills that may be loaded in its place.
    """

    skill: str = ""
    absent: bool = field(default=False, kw_only=True)
    alternatives: tuple[str, ...] = field(default=(), kw_only=True, converter=as_strings)
    name: str = field(default=_DEFAULT_NAME, kw_only=True)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not self.skill and self.name != _DEFAULT_NAME:
            # SkillUsed(name="pdf") can only mean the skill.
            object.__setattr__(self, "skill", self.name)
            object.__setattr__(self, "name", _DEFAULT_NAME)
        if not isinstance(self.skill, str) or not self.skill.strip():
            raise ConfigError(f'SkillUsed needs the name of one skill, like SkillUsed("pdf"), not {self.skill!r}.')
        if not isinstance(self.absent, bool):
            raise ConfigError(f"absent must be True or False, not {self.absent!r}.")
        if self.absent and self.alternatives:
            raise ConfigError("a skill that must be absent has no alternatives. Use one SkillUsed for each skill.")

    def __call__(self, ctx: Context, /) -> Score:
        use = skill_use_of(ctx.outputs)
        wanted = own_name(self.skill, use.installed)
        if is_among(wanted, use.withheld):
            return Score(None, f"Skipped: this run is a baseline without {self.skill}.")
        loaded = skills_loaded(ctx.transcript, use.installed)
        if is_among(wanted, loaded):
            ending = "but should not have been" if self.absent else "as expected"
            return Score(not self.absent, f"{self.skill} was loaded, {ending}.")
        for alternative in self.alternatives:
            if is_among(own_name(alternative, use.installed), loaded):
                return Score(True, f"{alternative} was loaded, which is accepted in place of {self.skill}.")
        found = f"Loaded: {format_list(loaded)}." if loaded else "No skill was loaded."
        if unseen := unseen_events(ctx):
            return undecided(found, unseen)
        if not use.is_complete:
            cause = "The agent does not show which skills it loads, reported no events, or was stopped early"
            return Score(error=f"{cause}, so it is not known whether {self.skill} was loaded.")
        if self.absent:
            return Score(True, f"{self.skill} was not loaded, as expected. {found}")
        if attempt_in(ctx.outputs).skills is not None and not is_among(wanted, use.installed.values()):
            return Score(error=f"{self.skill} was not installed when the agent ran. Add it to other_skills.")
        return Score(False, f"{self.skill} was not loaded, but should have been. {found}")
