"""Choosing the files that an agent gets besides its inputs: the skill and the project's, without eval material."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from skilleval._core.errors import SkillEvalError
from skilleval._io.files import repository_root, source_files
from skilleval._io.git import git
from skilleval._runner.job import StagedSkill
from skilleval._suite.skill import Skill, is_record, skill_file, skill_files

_NOT_PROJECT = frozenset({"node_modules", "worktrees", "settings.json", "settings.local.json"})


def stage_skill(skill: Skill, hidden: Collection[Path]) -> StagedSkill:
    home = skill.path.resolve()
    # A judge may take the skill's own text as context.
    real = {path.resolve() for path in hidden} - {home, home / "SKILL.md", *home.parents}
    return StagedSkill(skill=skill, files=skill_files(skill.path, real))


class Project:
    """The project's files that go into every workspace. The skill under test is never among them."""

    def __init__(self, root: Path, resources: Iterable[str], hidden: Collection[Path], skills: Iterable[Skill]) -> None:
        self._root = root
        self._hidden = {path.resolve() for path in hidden} - {root.resolve(), *root.resolve().parents}
        self._skills = list(skills)
        self.files: dict[str, Path] = {}
        self.skill_homes: list[str] = []
        """Where the project keeps the skill. Each arm puts its own version there, as scripts may point to it."""
        wanted = list(resources)
        self._ignored = self._git_ignored() if wanted else set()
        for name in wanted:
            self._add(root / name)

    def _add(self, path: Path) -> None:
        if path.is_file() and not self._skip(path):
            self.files[path.relative_to(self._root).as_posix()] = path
        elif path.is_dir() and (path == self._root or not self._skip(path)):
            self.files |= {file.relative_to(self._root).as_posix(): file for _, file in source_files(path, self._skip)}

    def _skip(self, path: Path) -> bool:
        real = path.resolve()
        if path in self._ignored or real in self._hidden or path.name == "node_modules":
            return True
        if path.is_symlink() and any(parent in self._hidden for parent in real.parents):
            return True
        if path.parent.name == ".claude" and path.name in _NOT_PROJECT:
            return True
        if not path.is_dir():
            return path.name == "SKILL.md" and self._is_under_test(path.parent)
        if self._is_under_test(path):
            self.skill_homes.append(path.relative_to(self._root).as_posix())
            return True
        return is_record(path) or (
            path.name == "evals" and (path.parent == self._root or bool(skill_file(path.parent)))
        )

    def _is_under_test(self, folder: Path) -> bool:
        return bool(skill_file(folder)) and any(
            folder.resolve() == skill.path.resolve() or skill.name == Skill.load(folder).name for skill in self._skills
        )

    def _git_ignored(self) -> set[Path]:
        """Build products and secrets such as .env stay behind."""
        if repository_root(self._root) is None:
            return set()
        try:
            listing = git(self._root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        except SkillEvalError:
            return set()
        ignored = {self._root / os.fsdecode(name) for name in listing.split(b"\0") if name}
        # These are for the agent, though projects often keep them out of git.
        return ignored - {self._root / ".context", self._root / ".claude"}
