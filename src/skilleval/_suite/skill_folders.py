"""A folder of skills, given in place of each skill in it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem, raise_problems
from skilleval._io.files import StrPath, display_path
from skilleval._parsing.reading import local_path
from skilleval._parsing.skill import Skill, is_record, skill_file
from skilleval._suite.formats.plugin_layout import plugin_of
from skilleval._suite.skill_search import NOT_SEARCHED, find_skill, skill_folder

_EVAL_FOLDERS = ("eval", "evals")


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
    return list(_skills_under(folder, set()))


def _skills_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    if skill_file(folder):
        yield folder
        return
    try:
        children = sorted(child for child in folder.iterdir() if child.is_dir())
    except OSError as error:
        fault = f"{display_path(folder)} cannot be read: {error.strerror}. List the skills to install."
        raise ConfigError(Problem(fault, key="other_skills")) from None
    for child in children:
        is_searched = child.name not in (*NOT_SEARCHED, *_EVAL_FOLDERS) and not is_record(child)
        if is_searched or skill_file(child):
            yield from _skills_under(child, visited)


def _beside(skills: list[Skill], tested: StrPath | None, root: Path) -> list[Skill]:
    """The skills without the one under test, and without those that come with it in its plugin."""
    if tested is None:
        return skills
    try:
        own = find_skill(tested, root)
    except ConfigError:
        return skills  # That fault is reported when the skill is staged.
    plugin = plugin_of(own.path.resolve())
    others = [skill for skill in skills if skill.slug != own.slug]
    return others if plugin is None else [skill for skill in others if plugin_of(skill.path.resolve()) != plugin]
