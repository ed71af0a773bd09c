"""Choosing the files that an agent gets besides its inputs: the skill and the project's, without eval material."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import evolve, frozen

from skilleval._core.errors import ConfigError, Problem
from skilleval._core.paths import memory_folder_of
from skilleval._core.wording import format_list
from skilleval._io.files import StrPath, display_path, repository_root
from skilleval._parsing.skill import Skill, SkillCopy, quotes_skill, skill_file, upward_links
from skilleval._record.exposure import IN_PLUGIN
from skilleval._runner.job import HomePlugin, StagedSkill, Surroundings, skill_command
from skilleval._runner.plan.links import linked_files, outside_links
from skilleval._suite.admission import SECRETS, Admission, git_ignored
from skilleval._suite.config_parts import WorkspaceSpec
from skilleval._suite.formats.plugin_layout import (
    eval_folder,
    marketplace_entry,
    plugin_name,
    plugin_of,
    server_names,
    skills_of,
    skills_with,
)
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
        skills_dirs: Where the agents look for skills. The files that a skill links to are put around these.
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
        skills_dirs: Collection[str] = (),
        as_released: bool = False,
    ) -> None:
        self._spec, self._root = spec, spec.root
        self.problems: list[Problem] = []
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self._own = own = self._found(spec.skill) if spec.skill is not None else None
        # A copy has the plugin and the linked files of its original.
        self._place = (
            spec.skill.original if isinstance(spec.skill, SkillCopy) else own.path if own else spec.root
        ).resolve()
        self._home = plugin_of(self._place) if own else None
        self._under_test = [skill for skill in (own, version.skill) if skill]
        # Another version keeps its eval material where this one does.
        moves = [(own and own.path, version.skill and version.skill.path), (spec.root, version.root)]
        self.hidden = {*hidden, *(path for old, new in moves if old and new for path in _moved(hidden, old, new))}
        if self._home:
            self.hidden.add(eval_folder(self._home))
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
        self.withheld_skill = _without_content(own) if own and is_replaced and chosen is not own else None
        """The config's own skill, in a run that is to go without it."""
        self._others: dict[str, StagedSkill] = {}
        for wanted in spec.other_skills:
            if (found := self._found(wanted)) and not self._install(found):
                self.problems.append(Problem(f"{found.name} is the skill under test. Remove it.", key="other_skills"))
        self.surroundings = Surroundings()
        step_skills = [self._step_skill(step.skill) for step in spec.steps]
        self.plugins: dict[str, Mapping[str, Path]] = {}
        for wanted in spec.plugins:
            self._add_plugin(spec.root / wanted, takes_plugins)
        if own and self._home and takes_plugins:
            self._add_home(own, self._home)
        elif own and self._home:
            self._add_siblings(own, self._home)
        if own and skills_dirs:
            self._add_links(own, skills_dirs)
        own_command = skill_command(self.skill, self.surroundings.plugin)
        self.commands = [
            None if skill is None else skill.slug if skill.slug in self._others else own_command
            for skill in step_skills
        ]
        """For each step, the name that invokes its skill."""
        self.other_skills = tuple(self._others.values())

    @property
    def answers(self) -> frozenset[Path]:
        """The real paths of the eval material, without any that hold the project or the skill."""
        folders = [self._root.resolve(), *(skill.path.resolve() for skill in self._under_test)]
        needed = {path for place in folders for path in (place, place / "SKILL.md", *place.parents)}
        evals = [skill.path / "evals" for skill in self._under_test]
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
        if self._home:
            shared.append(self._home)
        elif self._own:
            shared += outside_links(self._own.body, self._place).values()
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
        return StagedSkill(skill=_without_content(skill), files=self.admission.skill_files(skill.path))

    def _install(self, skill: Skill) -> bool:
        """Puts a skill beside the one under test, unless it is that one."""
        if any(skill.slug == tested.slug for tested in self._under_test):
            return False
        self._others[skill.slug] = self._staged(skill)
        return True

    def _step_skill(self, wanted: StrPath | None) -> Skill | None:
        found = None if wanted is None else self._found(wanted)
        if found is not None:
            self._install(found)
        return found

    def _add_plugin(self, folder: Path, takes_plugins: bool) -> None:
        if not folder.is_dir():
            self.problems.append(Problem(f"{display_path(folder)} is not a folder. Correct the path.", key="plugins"))
        elif not takes_plugins and not any((folder / name).exists() for name in _BEYOND_SKILLS):
            # A plugin of skills alone means the same to any agent.
            for skill_folder in filter(skill_file, sorted(folder.glob("skills/*"))):
                self._install(Skill.load(skill_folder))
        else:
            files, skill_folders = self._project_files(folder, ["."])
            # The plugin's scripts may point into the skill's folder, but the agent must not find the skill twice.
            bundled = (
                {name: source for name, source in self.skill.files.items() if name != "SKILL.md"} if self.skill else {}
            )
            kept = {f"{place}/{name}": source for place in skill_folders for name, source in bundled.items()}
            self._keep_plugin(folder, files | kept, is_listed=True)

    def _keep_plugin(self, folder: Path, files: Mapping[str, Path], *, is_listed: bool) -> None:
        real = folder.resolve()
        is_from_marketplace = not is_listed and marketplace_entry(real, self._place) is not None
        # Claude Code calls a plugin that has no manifest after its folder.
        name = plugin_name(real, self._place) if is_from_marketplace else real.name
        key = f"{name}-{len(self.plugins)}" if name in self.plugins else name
        self.plugins[key] = files
        if real == self._home:
            inside = self._place.relative_to(real).as_posix()
            plugin = HomePlugin(
                name=key if is_from_marketplace else plugin_name(real),
                folder=key,
                skill_folder=inside,
                is_listed=is_listed,
            )
            self.surroundings = Surroundings(plugin=plugin)

    def _add_home(self, own: Skill, home: Path) -> None:
        """Stages the plugin that the skill belongs to, unless the config lists it already."""
        note = (
            f"{IN_PLUGIN} {plugin_name(home, self._place)} is installed{'' if self.skill else f', without {own.name}'}."
        )
        if self.surroundings.plugin is None:
            strangers = set(skills_of(home)) - set(skills_with(self._place, home))
            left_out = tuple(f"{skill.relative_to(home).as_posix()}/SKILL.md" for skill in strangers)
            files = {name: path for name, path in self._project_files(home, ["."])[0].items() if name not in left_out}
            self._keep_plugin(home, files, is_listed=False)
            if server_names(home):
                note += " Its MCP servers are not started. To start them, list it in the config's plugins."
        self.notes.append(note)

    def _add_siblings(self, own: Skill, home: Path) -> None:
        """Gives an agent without plugins the plugin's other skills, and says what it still lacks."""
        siblings = set()
        for skill in map(Skill.load, skills_with(self._place, home)):
            if skill.slug not in self._others and self._install(skill):
                siblings.add(skill.slug)
        self.surroundings = Surroundings(siblings=frozenset(siblings))
        parts = [name for name in _BEYOND_SKILLS if (home / name).exists()]
        lacking = ", ".join(["the namespace", *parts]) + " or ${CLAUDE_PLUGIN_ROOT}"
        self.notes.append(
            f"{own.name} belongs to the plugin {plugin_name(home, self._place)}, but this agent has no plugins. "
            f"It gets the plugin's skills and the files that {own.name} links to, without {lacking}."
        )
        if self.skill and "CLAUDE_PLUGIN_ROOT" in self.skill.skill.body:
            self.warnings.append(
                f"{own.name} uses ${{CLAUDE_PLUGIN_ROOT}}, which this agent does not set. Use backends.ClaudeCode."
            )

    def _add_links(self, own: Skill, skills_dirs: Collection[str]) -> None:
        """Stages the files outside the skill that it links to, in every arm, and names those that are left out."""
        folder = self._place
        if plugin := self.surroundings.plugin:
            start, staged = plugin.skill_folder, set(self.plugins[plugin.folder])
        else:
            files = linked_files(own.body, folder, self.admission, self._is_under_test)
            places = {
                posixpath.normpath(f"{skills_dir}/{own.slug}/{link}"): path
                for skills_dir in skills_dirs
                for link, path in files.items()
            }
            added = {name: path for name, path in places.items() if name not in self.project_files and ".." not in name}
            self.project_files |= added
            self.surroundings = evolve(self.surroundings, linked=frozenset(added))
            first = min(skills_dirs)
            others = (f"{first}/{slug}/{name}" for slug, other in self._others.items() for name in other.files)
            start, staged = f"{first}/{own.slug}", {*self.project_files, *others}
        body = self.skill.skill.body if self.skill else ""
        # Nothing lies around a skill from memory, so each link that leaves it is worth a warning.
        links = upward_links(body) if memory_folder_of(folder) else list(outside_links(body, folder))
        if missing := [link for link in links if not _covers(staged, posixpath.normpath(f"{start}/{link}"))]:
            self.warnings.append(
                f"{own.name} refers to {format_list(missing)}, which the agent will not find. "
                "Move what it needs into the skill's folder, or add another skill to other_skills."
            )


def _without_content(skill: Skill) -> Skill:
    """A skill from memory is pickled with all its files. A worker must get only those that were admitted."""
    return evolve(skill, path=Path(skill.path))


def _covers(names: Collection[str], path: str) -> bool:
    return path in names or any(name.startswith(f"{path}/") for name in names)


def _moved(paths: Iterable[Path], old: Path, new: Path) -> Iterator[Path]:
    return (new / path.relative_to(old) for path in paths if path.is_relative_to(old))
