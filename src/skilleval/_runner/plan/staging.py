"""Choosing the files that an agent gets besides its inputs: the skill and the project's, without eval material."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import evolve, frozen

from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import StrPath, display_path, repository_root
from skilleval._parsing.skill import Skill, quotes_skill, skill_file
from skilleval._runner.job import StagedSkill
from skilleval._suite.admission import SECRETS, Admission, git_ignored
from skilleval._suite.config_parts import WorkspaceSpec
from skilleval._suite.other_suites import answers_near
from skilleval._suite.skill_search import find_skill

_BEYOND_SKILLS = ("commands", "agents", "hooks", ".mcp.json")


@frozen(kw_only=True)
class Version:
    """What takes the place of the config's own skill or project in one run."""

    skill: Skill | None = None
    has_skill: bool = True
    root: Path | None = None
    compared_with: str | None = None
    """For a baseline that is a config of its own: the name of the candidate's skill."""


OWN_VERSION = Version()


class Staging:
    """Finds every skill and plugin that a run needs. Their files are chosen by its `admission`.

    Args:
        hidden: The suite's eval material.
        fixtures: The sources of the cases' files, since other suites may lie near those too.
        as_released: See `Admission`.
    """

    def __init__(
        self,
        spec: WorkspaceSpec,
        version: Version,
        hidden: Collection[Path],
        *,
        takes_plugins: bool,
        fixtures: Iterable[Path] = (),
        as_released: bool = False,
    ) -> None:
        self._spec, self._root = spec, spec.root
        self.problems: list[Problem] = []
        own = self._found(spec.skill) if spec.skill is not None else None
        self._under_test = [each for each in (own, version.skill) if each]
        # Another version keeps its eval material where this one does.
        moves = [(own and own.path, version.skill and version.skill.path), (spec.root, version.root)]
        self.hidden = {*hidden, *(each for old, new in moves if old and new for each in _moved(hidden, old, new))}
        self._moves = [(old.resolve(), new.resolve()) for old, new in moves if old and new]
        root = version.root or spec.root
        homes = [spec.root, root, *(skill.path for skill in self._under_test)]
        self.admission = Admission(
            self.hidden, partial(self._other_answers, root, fixtures), homes, as_released=as_released
        )
        self.project_files, skill_folders = self._project_files(root, spec.resources)
        chosen = (version.skill or own) if version.has_skill else None
        self.skill = evolve(self._staged(chosen), project_folders=tuple(skill_folders)) if chosen else None
        is_replaced = own is not None and (chosen is None or not quotes_skill(chosen.body, own))
        self.withheld_skill = own if is_replaced and chosen is not own else None
        """The config's own skill, in a run that is to go without it."""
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
        held = self.admission.held_back | self.admission.held_back_fixtures
        found = [path for path, kind in held.items() if kind != SECRETS]
        return frozenset(
            {path.resolve() for path in (*self.hidden, *evals, *found)} - needed | self.admission.other_answers
        )

    def _other_answers(self, root: Path, fixtures: Iterable[Path]) -> set[Path]:
        spec = self._spec
        skills = list(self._under_test)
        for wanted in filter(None, (*spec.other_skills, *(step.skill for step in spec.steps))):
            with suppress(ConfigError):
                skills.append(find_skill(wanted, spec.root))
        shared = [*(root / name for name in spec.resources), *(spec.root / name for name in spec.plugins)]
        staged = [*(skill.path for skill in skills), *shared, *fixtures]
        # Any suite of the repository may keep its goldens among the project's files.
        searched = [repository_root(root.resolve()) or root.resolve()] if shared else []
        skipped = {path for top in searched for path in git_ignored(top) if "eval" not in path.name}
        found = answers_near(staged, searched, skipped)
        return found | {moved for old, new in self._moves for moved in _moved(found, old, new)}

    def _project_files(self, root: Path, names: Collection[str]) -> tuple[dict[str, Path], list[str]]:
        """A project's files without the skill under test, and the folders in which the project keeps that skill."""
        skill_folders = []

        def is_tested(path: Path) -> bool:
            if not path.is_dir():
                return path.name == "SKILL.md" and self._is_under_test(path.parent)
            if not self._is_under_test(path):
                return False
            skill_folders.append(path.relative_to(root).as_posix())
            return True

        return self.admission.project_files(root, names, is_tested), skill_folders

    def _is_under_test(self, folder: Path) -> bool:
        return bool(skill_file(folder)) and any(
            folder.resolve() == skill.path.resolve() or skill.name == Skill.load(folder).name
            for skill in self._under_test
        )

    def _found(self, wanted: StrPath) -> Skill | None:
        try:
            return find_skill(wanted, self._root)
        except ConfigError as error:
            self.problems += error.problems
            return None

    def _staged(self, skill: Skill) -> StagedSkill:
        return StagedSkill(skill=skill, files=self.admission.skill_files(skill.path))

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
            files, skill_folders = self._project_files(folder, ["."])
            # The plugin's scripts may point into the skill's folder, but the agent must not find the skill twice.
            bundled = (
                {name: each for name, each in self.skill.files.items() if name != "SKILL.md"} if self.skill else {}
            )
            kept = {f"{place}/{name}": each for place in skill_folders for name, each in bundled.items()}
            name = folder.resolve().name
            self.plugins[f"{name}-{len(self.plugins)}" if name in self.plugins else name] = files | kept


def _moved(paths: Iterable[Path], old: Path, new: Path) -> Iterator[Path]:
    return (new / each.relative_to(old) for each in paths if each.is_relative_to(old))
