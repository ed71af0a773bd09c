"""Finding every suite in a repository."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem, warn
from skilleval._core.wording import format_list
from skilleval._io.files import StrPath, display_path
from skilleval._parsing.document import Findings
from skilleval._parsing.skill import is_record, skill_file
from skilleval._suite.config import Config
from skilleval._suite.formats import harbor, plugin_eval
from skilleval._suite.formats.load import ANY_SUITE, load_config, peek_config, settled, written_for
from skilleval._suite.skill_search import NOT_SEARCHED

# What lies in these is data for a suite, however much it looks like one.
_MATERIAL = frozenset({"fixtures", "goldens", "files", "outputs", "drafts"})
_CASE_FILES = frozenset({"input.yaml", "input.yml", "input.json", "prompt.md", "case.yaml"})
_TEMPLATE_NAME = re.compile(r"^templates?\.|(evals?|cases)[._-]template\.|\.(template|example|sample)\.", re.I)
_PLACEHOLDER = re.compile(r"\{\{.*\}\}|^\s*[<\[].*[>\]]\s*$|\bTODO\b|^\W+$")
_HOMES = frozenset({"skills", "plugins", "evals", ".claude", ".agents", ".codex", ".gemini"})


class Suites(list[Config]):
    """The list of configs that `discover` found.

    Attributes:
        passed_over: The files that look like suites and were left out, each with the reason. They are templates, the
            metadata of single cases, and files written for waza, Vally, skillgrade, promptfoo or Tessl.
    """

    passed_over: dict[Path, str]


def discover(folder: StrPath = ".") -> Suites:
    """Finds every suite under a folder, in any format.

    A suite that does not load gives a warning. It stays in the list as a config that refuses to run, so a loop in CI
    cannot skip it.

    Args:
        folder: Where to search. Dependencies, stored runs, fixtures and goldens are not searched.

    Returns:
        A list of configs, each with its file as `source`. The list's `passed_over` names the files that were left out.

    Raises:
        ConfigError: `folder` is not a folder.
    """
    top = Path(folder).resolve()
    if not top.is_dir():
        raise ConfigError(Problem("is not a folder. Give the repository's root.", display_path(top)))
    search = _Search(top)
    search.visit(top)
    # Links come last, so that a skill that is in the folder too is found under its real path.
    for link in search.links:
        search.follow(link)
    found = Suites(search.configs)
    found.passed_over = search.passed_over
    if found.passed_over:
        listed = format_list([f"{display_path(path)} ({reason})" for path, reason in found.passed_over.items()], 3)
        warn(f"Passed over {listed}. The passed_over of discover's result lists them all.")
    return found


class _Search:
    """One walk through a folder."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._visited: set[Path] = set()
        self.links: list[Path] = []
        self.configs: list[Config] = []
        self.passed_over: dict[Path, str] = {}

    def visit(self, folder: Path) -> None:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if _may_hold_skills(folder) or folder == self._top:
                self._refuse(folder, f"cannot be read: {error.strerror}. Allow reading it, or move it away.")
            return
        files = [entry.name for entry in entries if not os.path.isdir(entry)]  # noqa: PTH112
        if folder != self._top and self._is_material(folder, files):
            return
        self._visited.add(folder.resolve())
        if harbor.is_task(folder):
            self._add_tasks(folder if folder == self._top else folder.parent)
            return
        for name in files:
            self._consider(folder / name)
        if folder.name == "evals" and plugin_eval.detect(folder):
            whole = _loaded(folder)
            self.configs += [_loaded(case) for case in plugin_eval.parts_to_load(whole, folder)] or [whole]
        for entry in entries:
            if entry.name in NOT_SEARCHED:
                continue
            if entry.is_symlink():
                self.links.append(folder / entry.name)
            elif entry.is_dir() and not is_record(folder / entry.name) and not self._was_visited(folder / entry.name):
                self.visit(folder / entry.name)

    def follow(self, link: Path) -> None:
        if not _may_hold_skills(link):
            return
        if not os.path.exists(link) and not link.suffix:  # noqa: PTH110
            self._refuse(link, "is a link that leads nowhere. Correct it, or remove it.")
        elif link.is_dir() and not self._top.is_relative_to(link.resolve()):
            # Two skills that share their cases are two suites.
            is_own_evals = link.name == "evals" and skill_file(link.parent) and not skill_file(link.resolve().parent)
            if is_own_evals or not self._was_visited(link):
                self.visit(link)

    def _consider(self, file: Path) -> None:
        tool = written_for(file)
        if tool is None:
            return
        if tool != ANY_SUITE:
            self.passed_over[file] = f"written for {tool}"
        elif _is_template(file, self._top):
            self.passed_over[file] = "a template"
        elif file.parent.name == "metadata" and any(
            suite.source == file.parents[1] / "evals.json" for suite in self.configs
        ):
            self.passed_over[file] = "the metadata of one case"
        else:
            self.configs.append(_loaded(file))

    def _add_tasks(self, folder: Path) -> None:
        """The Harbor tasks of one folder are one suite. Nothing inside a task is another."""
        if all(config.source != folder for config in self.configs):
            self.configs.append(_loaded(folder, harbor.read))

    def _was_visited(self, folder: Path) -> bool:
        return folder.resolve() in self._visited

    def _is_material(self, folder: Path, files: list[str]) -> bool:
        if folder.name in _MATERIAL:
            return not (folder.parent.name == "skills" and skill_file(folder))
        is_skill = skill_file(folder) and "evals" not in folder.relative_to(self._top).parts
        return not _CASE_FILES.isdisjoint(files) and not is_skill

    def _refuse(self, path: Path, fault: str) -> None:
        self.configs.append(_refusing(path, ConfigError(Problem(fault, display_path(path)))))


def _is_template(file: Path, top: Path) -> bool:
    """By its name, or by its place among the files that a skill gives to its users."""
    if _TEMPLATE_NAME.search(file.name):
        return True
    folders = [folder for folder in file.parents if folder.is_relative_to(top)]
    for folder in folders:
        if skill_file(folder):
            return file.relative_to(folder).parts[0] in ("assets", "templates")
    return any(folder.name in ("templates", "_template") for folder in folders[:-1]) and _is_unfilled(file)


def _is_unfilled(file: Path) -> bool:
    """Whether a suite lacks cases or a real subject. A folder called templates may also hold a skill's real tests."""
    config = peek_config(file)
    if config is None:
        return True
    with suppress(ConfigError):
        if config.load_skill() or config.other_skills:
            return False
    return bool(config.skill) or all(_PLACEHOLDER.search(case.prompt) for case in config.dataset)


def _may_hold_skills(folder: Path) -> bool:
    """Any other link could lead to a whole disk."""
    return folder.name in _HOMES or folder.parent.name in ("skills", "plugins") or bool(skill_file(folder))


def _loaded(path: Path, read_folder: Callable[[Path, Findings], Config | None] = plugin_eval.read) -> Config:
    try:
        if not path.is_dir():
            return load_config(path)
        findings = Findings()
        return settled(read_folder(path, findings), findings, path)
    except ConfigError as error:
        return _refusing(path, error)


def _refusing(path: Path, error: ConfigError) -> Config:
    warn(f"A suite does not load, and will refuse to run. {error}")
    return Config(name=display_path(path), source=path, blockers=error.problems)
