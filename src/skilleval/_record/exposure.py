"""The notes that say an agent had something that it should not have. Comparisons find them by their first words."""

from __future__ import annotations

from collections.abc import Sequence

from skilleval._core.wording import format_list

GIVEN_ANSWERS = "The agent is given answers"
GIVEN_SKILL = "The agent is given the skill that this run should lack"
SKILL_IN_BUILD = "The image may hold a part of the skill that this run should lack"
READ_ANSWERS = "The agent looked at the suite's own files, so this result may be worthless"
READ_SKILL = "The agent got at the skill that this run should lack"
SAW_HELD_BACK = "Trials that an earlier release ran could see what is now held back"

RUN_NOTES = (GIVEN_ANSWERS, GIVEN_SKILL, SKILL_IN_BUILD, SAW_HELD_BACK)
TRIAL_NOTES = (READ_ANSWERS, READ_SKILL)
TASK_LEFT_OUT = "Left out"
ABOUT_LIFT = "About the lift"
TASK_NOTES = (TASK_LEFT_OUT, ABOUT_LIFT)
"""For Harbor tasks: one that cannot run here, and what makes a lift mean something else."""
IN_PLUGIN = "The skill's plugin"
OUTSIDE_PLUGIN = "Version 0.1.0 ran the skill outside its plugin, and newer trials have the plugin."


def saw_held_back(paths: Sequence[str]) -> str:
    return f"{SAW_HELD_BACK}, if it was there then: {format_list(paths)}. For a clean result, start a new run."
