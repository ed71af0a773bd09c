"""A folder of skills, given in place of each skill in it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem, raise_problems
from skilleval._io.files import StrPath, display_path
from skilleval._parsing.reading import local_path
from skilleval._parsing.skill import Skill
from skilleval._suite.formats.plugin_layout import bundled_with
from skilleval._suite.skill_search import find_skill, skill_folder, skills_in


def expand_skill_folders(wanted: Iterable[StrPath], tested: StrPath | None, root: Path) -> tuple[StrPath, ...]:
    """`wanted`, with each folder of skills replaced by its skills, apart from the one under test.

    Raises:
        ConfigError: Two different skills in these folders have the same name.
    """
    expanded: list[StrPath] = []
    chosen: dict[str, Skill] = {}
    problems = []
    for entry in wanted:
        skills = [Skill.load(folder) for folder in _held_by(entry, root)]
        if not skills:
            expanded.append(entry)
            continue
        for skill in _beside(skills, tested, root):
            first = chosen.setdefault(skill.slug, skill)
            if first is skill:
                expanded.append(skill.path)
            elif first.digest != skill.digest:
                fault = f'{display_path(first.path)} and {display_path(skill.path)} are both called "{skill.slug}".'
                problems.append(Problem(f"{fault} Rename one, or list the skills to install.", key="other_skills"))
    raise_problems(problems)
    return tuple(expanded)


def _held_by(entry: StrPath, root: Path) -> list[Path]:
    """The skills under a folder. There are none if the entry is itself a skill, by its path or by its name."""
    folder = root / (local_path(entry) if isinstance(entry, str) else entry)
    if not os.path.isdir(folder) or skill_folder(entry, root, search=False):  # noqa: PTH112
        return []
    return skills_in(folder)


def _beside(skills: list[Skill], tested: StrPath | None, root: Path) -> list[Skill]:
    """The skills without the one under test, and without those that come with it in its plugin."""
    if tested is None:
        return skills
    try:
        own = find_skill(tested, root)
    except ConfigError:
        return skills  # That fault is reported when the skill is staged.
    others = [skill for skill in skills if skill.slug != own.slug]
    bundled = bundled_with(own.path)
    return [skill for skill in others if skill.path.resolve() not in bundled]
