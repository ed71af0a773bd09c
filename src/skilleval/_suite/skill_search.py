"""Finding a skill by its folder or by its name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import StrPath, display_path
from skilleval._parsing.reading import EVAL_FOLDERS, local_path, read_text, upward
from skilleval._parsing.skill import Skill, is_record, skill_file

_USUAL_HOMES = ("", "skills", ".claude/skills", ".agents/skills", ".codex/skills", ".gemini/skills")
NOT_SEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__", ".nox", ".tox"})


def find_skill(wanted: StrPath, root: Path) -> Skill:
    found = skill_folder(wanted, root)
    if found is not None:
        return Skill.load(found)
    if _is_name(wanted):
        places = f"{display_path(root) or '.'}, its skills/ and .claude/skills/, or the rest of the repository"
        raise ConfigError(Problem(f'no skill "{wanted}" is in {places}. Give its folder instead.', key="skill"))
    return Skill.load(root / wanted)


def skill_folder(wanted: StrPath, root: Path, *, search: bool = True) -> Path | None:
    direct = root / (local_path(wanted) if isinstance(wanted, str) else wanted)
    if skill_file(direct) or (direct.name.upper() == "SKILL.MD" and direct.is_file()):
        return direct
    if not _is_name(wanted):
        return None
    # "plugin:name" and "/name" are how such skills are invoked.
    name = str(wanted).lstrip("/").rpartition(":")[2]
    above = list(upward(root))
    for folder in above:
        if skill_file(folder) and name in (folder.name, Skill.load(folder).name):
            return folder
        for home in _USUAL_HOMES:
            if skill_file(folder / home / name):
                return folder / home / name
    if not search:
        return None
    top = above[-1] if (above[-1] / ".git").exists() else root
    skills = _skills_under(top)
    namesakes = [folder for folder in skills if folder.name == name]
    namesakes = namesakes or [folder for folder in skills if _is_called(folder, name)]
    namesakes = list({folder.resolve(): folder for folder in reversed(namesakes)}.values())[::-1]
    if len(namesakes) > 1:
        listed = ", ".join(map(display_path, namesakes))
        raise ConfigError(Problem(f'"{name}" could be any of {listed}. Give its folder instead.', key="skill"))
    return namesakes[0] if namesakes else None


def skills_near(folder: Path) -> list[Path]:
    """The skills in the usual places of this folder's repository."""
    homes = [above / home for above in upward(folder) for home in _USUAL_HOMES if home]
    homes += [home for above in upward(folder) for home in sorted(above.glob("plugins/*/skills/"))]
    # Large collections group their skills in one more level of folders.
    folders = (skill for home in homes for pattern in ("*/", "*/*/") for skill in sorted(home.glob(pattern)))
    return list(filter(skill_file, folders))


def skills_in(folder: Path) -> list[Path]:
    """The skills that installing this folder installs: itself, or those under it at any depth."""
    return list(_walk_skills(folder, set()))


def _walk_skills(folder: Path, visited: set[Path]) -> Iterator[Path]:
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
        is_searched = child.name not in (*NOT_SEARCHED, *EVAL_FOLDERS) and not is_record(child)
        if is_searched or skill_file(child):
            yield from _walk_skills(child, visited)


def _skills_under(top: Path) -> list[Path]:
    """Every skill's folder, and after them the links that lead to one."""
    real, links = [], []
    for folder, inner, files in _walk_project(top):
        real += [folder] if "SKILL.MD" in map(str.upper, files) else []
        links += [folder / name for name in inner if (folder / name).is_symlink()]
    return [folder for folder in (*real, *links) if skill_file(folder)]


def _is_called(folder: Path, name: str) -> bool:
    """Whether the skill's front matter gives it this name."""
    file = skill_file(folder)
    try:
        # Parsing the front matter of a whole catalogue is slow.
        return file is not None and name in read_text(file, quiet=True) and Skill.load(folder).name == name
    except ConfigError:
        return False


def project_folders(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its file names, leaving out dependencies and stored runs."""
    return ((folder, files) for folder, _, files in _walk_project(top))


def _walk_project(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    for parent, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in NOT_SEARCHED and not is_record(Path(parent, name)))
        yield Path(parent), folders, sorted(files)


def _is_name(wanted: StrPath) -> bool:
    return isinstance(wanted, str) and not {"/", "\\"} & set(wanted.lstrip("/")) and bool(wanted.strip("./"))
