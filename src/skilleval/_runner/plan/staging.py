"""Choosing the files that an agent gets besides its inputs: the skill and the project's, without eval material."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from attrs import evolve, frozen

from skilleval._core.errors import ConfigError, Problem, SkillEvalError
from skilleval._io.files import StrPath, display_path, repository_root, source_files
from skilleval._io.git import git
from skilleval._parsing.skill import Skill, is_record, skill_file, skill_files
from skilleval._runner.job import StagedSkill
from skilleval._suite.config_parts import WorkspaceSpec
from skilleval._suite.skill_search import find_skill

_NOT_PROJECT = frozenset({"node_modules", "worktrees", "settings.json", "settings.local.json"})
_BEYOND_SKILLS = ("commands", "agents", "hooks", ".mcp.json")


@frozen(kw_only=True)
class Version:
    """What takes the place of the config's own skill or project in one run."""

    skill: Skill | None = None
    has_skill: bool = True
    root: Path | None = None


OWN_VERSION = Version()


class Staging:
    """Finds every skill and plugin that a run needs. `hidden` is the eval material."""

    def __init__(self, spec: WorkspaceSpec, version: Version, hidden: Collection[Path], *, takes_plugins: bool) -> None:
        self._root = spec.root
        self.problems: list[Problem] = []
        own = self._found(spec.skill) if spec.skill is not None else None
        self._under_test = [each for each in (own, version.skill) if each]
        # Another version keeps its eval material where this one does.
        moves = [(own and own.path, version.skill and version.skill.path), (spec.root, version.root)]
        self.hidden = {*hidden, *(each for old, new in moves if old and new for each in _moved(hidden, old, new))}
        project = _ProjectFiles(version.root or spec.root, spec.resources, self.hidden, self._under_test)
        self.project_files = project.files
        chosen = (version.skill or own) if version.has_skill else None
        self.skill = evolve(self._staged(chosen), project_folders=tuple(project.skill_folders)) if chosen else None
        self._others: dict[str, StagedSkill] = {}
        for wanted in spec.other_skills:
            if (found := self._found(wanted)) and not self._install(found):
                self.problems.append(Problem(f"{found.name} is the skill under test. Remove it.", key="other_skills"))
        self.commands = [self._command(step.skill) for step in spec.steps]
        """For each step, the name that invokes its skill."""
        self.plugins: dict[str, Mapping[str, Path]] = {}
        for wanted in spec.plugins:
            self._add_plugin(spec.root / wanted, takes_plugins)
        self.other_skills = tuple(self._others.values())

    @property
    def answers(self) -> frozenset[Path]:
        """The real paths of the eval material, without any that hold the project or the skill."""
        folders = [self._root.resolve(), *(each.path.resolve() for each in self._under_test)]
        needed = {each for place in folders for each in (place, place / "SKILL.md", *place.parents)}
        evals = [each.path / "evals" for each in self._under_test]
        return frozenset({each.resolve() for each in (*self.hidden, *evals)} - needed)

    def _found(self, wanted: StrPath) -> Skill | None:
        try:
            return find_skill(wanted, self._root)
        except ConfigError as error:
            self.problems += error.problems
            return None

    def _staged(self, skill: Skill) -> StagedSkill:
        place = skill.path.resolve()
        # A judge may take the skill's own text as context.
        real = {path.resolve() for path in self.hidden} - {place, place / "SKILL.md", *place.parents}
        return StagedSkill(skill=skill, files=skill_files(skill.path, real))

    def _install(self, skill: Skill) -> bool:
        """Puts a skill beside the one under test, unless it is that one."""
        if any(skill.slug == each.slug for each in self._under_test):
            return False
        self._others[skill.slug] = self._staged(skill)
        return True

    def _command(self, wanted: StrPath | None) -> str | None:
        if wanted is None or (found := self._found(wanted)) is None:
            return None
        if self._install(found):
            return found.slug
        return self.skill.skill.slug if self.skill else None

    def _add_plugin(self, folder: Path, takes_plugins: bool) -> None:
        if not folder.is_dir():
            self.problems.append(Problem(f"{display_path(folder)} is not a folder. Correct the path.", key="plugins"))
        elif not takes_plugins and not any((folder / name).exists() for name in _BEYOND_SKILLS):
            # A plugin of skills alone means the same to any agent.
            for each in filter(skill_file, sorted(folder.glob("skills/*"))):
                self._install(Skill.load(each))
        else:
            plugin = _ProjectFiles(folder, ["."], self.hidden, self._under_test)
            # The plugin's scripts may point into the skill's folder, but the agent must not find the skill twice.
            bundled = (
                {name: each for name, each in self.skill.files.items() if name != "SKILL.md"} if self.skill else {}
            )
            kept = {f"{place}/{name}": each for place in plugin.skill_folders for name, each in bundled.items()}
            name = folder.resolve().name
            self.plugins[f"{name}-{len(self.plugins)}" if name in self.plugins else name] = plugin.files | kept


def _moved(paths: Iterable[Path], old: Path, new: Path) -> Iterator[Path]:
    return (new / each.relative_to(old) for each in paths if each.is_relative_to(old))


class _ProjectFiles:
    """The project's files that go into every workspace. The skill under test is never among them."""

    def __init__(self, root: Path, resources: Iterable[str], hidden: Collection[Path], skills: Iterable[Skill]) -> None:
        self._root = root
        self._hidden = {path.resolve() for path in hidden} - {root.resolve(), *root.resolve().parents}
        self._skills = list(skills)
        self.files: dict[str, Path] = {}
        self.skill_folders: list[str] = []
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
            self.skill_folders.append(path.relative_to(self._root).as_posix())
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
