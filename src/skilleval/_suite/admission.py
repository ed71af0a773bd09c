"""The one rule for what may enter a workspace. Every file that is staged has passed through `Admission`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from attrs import field, frozen

from skilleval._core.errors import SkillEvalError
from skilleval._core.paths import MatchedPath
from skilleval._io.files import repository_root, source_files
from skilleval._io.git import git
from skilleval._parsing.skill import is_record, skill_file
from skilleval._suite.formats.plugin_layout import manifest_file
from skilleval._suite.other_suites import EVAL_FOLDERS, is_sample, is_test_data
from skilleval._suite.records import OUR_RECORDS, entry_names, holds, read_start, record_file, record_folder

Route: TypeAlias = Literal["skill", "project", "fixture"]

SECRETS = "git-ignored secrets"
_OWN = "this suite's answers"
_OTHER = "a suite's answers"

_NOT_PROJECT = frozenset({"node_modules", "worktrees", "settings.json", "settings.local.json"})
_GOLDEN_FOLDERS = frozenset({"golden", "goldens", "expected", "graders"})
_CASE_ANSWER = re.compile(r"(annotations|reference|expected|golden)s?([._-].*)?", re.IGNORECASE)
_SECRET_FILE = re.compile(
    r"(?!.*\.(example|sample|template)$)"
    r"(\.env([._-].*)?|.*\.(env|pem|key|p12)|\.(envrc|netrc|npmrc|pypirc)|id_(rsa|ed25519)"
    r"|\.?(secrets?|credentials|token)(\.(json|ya?ml|toml|txt))?)",
    re.IGNORECASE,
)
_IMPORTS_US = re.compile(rb"^(import|from) skilleval\b", re.MULTILINE)


@frozen
class CaseFiles:
    """What becomes of one case's fixtures."""

    files: dict[str, Path | bytes] = field(factory=dict)
    """By their names in the workspace."""
    missing: list[Path] = field(factory=list)
    held_back: dict[Path, str] = field(factory=dict)
    """What a folder or a glob would have brought in, and what each is."""
    named_answers: dict[Path, str] = field(factory=dict)
    """What goes in only because the author named it, and what each is."""


class Admission:
    """Lists the files that an agent may get from a folder, and remembers what it held back.

    Args:
        own: The eval material of the suite that is to run.
        others: Gives the real paths of other suites' eval material. It is called at most once.
        homes: The folders of the project and the skills. They are never eval material, whatever a suite says.
        as_released: Hold back only what 0.1.0 did, in order to work out the hashes of a run that it began.
    """

    def __init__(
        self, own: Iterable[Path], others: Callable[[], set[Path]], homes: Iterable[Path], *, as_released: bool = False
    ) -> None:
        self._own = {path.resolve() for path in own}
        self._find_others, self._as_released = others, as_released
        self._outer = {folder for home in homes for folder in (home.resolve(), *home.resolve().parents)}
        self._listed: dict[Path, tuple[dict[str, Path], dict[Path, str]]] = {}
        self._records: dict[Path, str | None] = {}
        self.held_back: dict[Path, str] = {}
        """What was left out of a skill or a project, and what each is. Without what 0.1.0 left out too."""
        self.held_back_fixtures: dict[Path, str] = {}
        self.named_answers: dict[Path, str] = {}

    @cached_property
    def other_answers(self) -> set[Path]:
        return self._find_others() - self._outer

    def skill_files(self, folder: Path) -> dict[str, Path]:
        """The files of a skill, by relative name."""
        place = folder.resolve()
        evals = (folder / "evals").resolve()
        # A judge may take the skill's own text as context.
        own = self._own - {place, place / "SKILL.md", *place.parents}

        def skip(path: Path) -> bool:
            real = path.resolve()
            if real.is_relative_to(evals) or _is_among(own, path, real) or (path.is_dir() and is_record(path)):
                return True
            return self._holds_back(path, real, place, "skill", self.held_back)

        return {"SKILL.md" if name.upper() == "SKILL.MD" else name: path for name, path in source_files(folder, skip)}

    def project_files(self, root: Path, names: Collection[str], is_tested: Callable[[Path], bool]) -> dict[str, Path]:
        """The files of a project or a plugin that `names` cover. `is_tested` tells the skill under test."""
        place = root.resolve()
        own = self._own - {place, *place.parents}
        ignored = git_ignored(root) if names else set()

        def skip(path: Path) -> bool:
            real = path.resolve()
            if path in ignored or path.name == "node_modules" or _is_among(own, path, real):
                return True
            if (path.parent.name == ".claude" and path.name in _NOT_PROJECT) or is_tested(path):
                return True
            is_evals = path.name == "evals" and (path.parent == root or skill_file(path.parent))
            if path.is_dir() and (is_evals or is_record(path)):
                return True
            return self._holds_back(path, real, place, "project", self.held_back)

        files: dict[str, Path] = {}
        for path in (root / name for name in names):
            if path.is_file() and not skip(path):
                files[path.relative_to(root).as_posix()] = path
            elif path.is_dir() and (path == root or not skip(path)):
                files |= {file.relative_to(root).as_posix(): file for _, file in source_files(path, skip)}
        return files

    def case_files(self, fixtures: Mapping[str, Path | bytes]) -> CaseFiles:
        """A file that its author named goes in, whatever it is. Of a folder or a glob, the answers do not."""
        result = CaseFiles()
        for name, source in fixtures.items():
            if isinstance(source, bytes):
                result.files[name] = source
                continue
            is_file = os.path.isfile(source)  # noqa: PTH113
            if not is_file and not os.path.isdir(source):  # noqa: PTH112
                result.missing.append(source)
                continue
            kind = None if self._as_released else self._kind_of_fixture(source)
            if kind and isinstance(source, MatchedPath):
                result.held_back[source] = kind
                continue
            if kind:
                result.named_answers[source] = kind
            if is_file:
                result.files[name] = source
            else:
                files, held_back = (dict(source_files(source)), {}) if kind else self._fixture_folder(source)
                result.files.update({f"{name}/{inner}": file for inner, file in files.items()})
                result.held_back.update(held_back)
        self.held_back_fixtures |= result.held_back
        self.named_answers |= result.named_answers
        return result

    def _fixture_folder(self, folder: Path) -> tuple[dict[str, Path], dict[Path, str]]:
        if folder not in self._listed:
            held: dict[Path, str] = {}
            top = folder.resolve()
            files = source_files(folder, lambda path: self._holds_back(path, path.resolve(), top, "fixture", held))
            self._listed[folder] = dict(files), held
        return self._listed[folder]

    def _kind_of_fixture(self, source: Path) -> str | None:
        """Fixtures usually lie in a suite's own folders, so being in one of those does not make an answer."""
        real = source.resolve()
        if (real.is_file() or isinstance(source, MatchedPath)) and (kind := self._kind(real, "fixture")):
            return kind
        if any(_is_golden_folder(folder) for folder in real.parents):
            return _OTHER
        return self._enclosing_record(real if real.is_dir() else real.parent)

    def _enclosing_record(self, folder: Path) -> str | None:
        """The kind of record that this folder is, or lies in."""
        if folder in self._outer or folder == folder.parent or is_test_data(folder, self._outer):
            return None
        if folder not in self._records:
            self._records[folder] = record_folder(folder, entry_names(folder)) or self._enclosing_record(folder.parent)
        return self._records[folder]

    def _holds_back(self, path: Path, real: Path, top: Path, route: Route, held: dict[Path, str]) -> bool:
        """For one entry of a walk from `top`. A link may lead into the middle of a folder that is held back."""
        if self._as_released:
            return False
        kind = self._kind(real, route)
        if kind is None and path.is_symlink():
            if route == "fixture":
                kind = self._kind_of_fixture(real)
            else:
                folders = (folder for folder in real.parents if not top.is_relative_to(folder))
                kind = next(filter(None, (self._kind(folder, route) for folder in folders)), None)
        if kind is None and route != "fixture" and _is_ignored_secret(path):
            kind = SECRETS
        if kind:
            held[path] = kind
        return kind is not None

    def _kind(self, real: Path, route: Route) -> str | None:
        """What kind of answer this file or folder is, or None for an ordinary one."""
        if real in self._outer or real.name.upper() == "SKILL.MD":
            return None
        if real in self._own or (route == "fixture" and self._is_answer_of_case(real)):
            return _OWN
        kind = _kind_of_folder(real) if real.is_dir() else _kind_of_file(real)
        if kind is not None and kind not in OUR_RECORDS and is_sample(real):
            kind = None
        if kind is None and real in self.other_answers:
            kind = _OTHER
        # A skill that reads reports or suites is tested on some.
        return None if kind and route == "fixture" and is_test_data(real.parent, self._outer) else kind

    def _is_answer_of_case(self, real: Path) -> bool:
        is_in_case = real.parent in self._own and real.parent not in self._outer
        return is_in_case and bool(_CASE_ANSWER.fullmatch(real.name))


def _is_among(answers: Collection[Path], path: Path, real: Path) -> bool:
    return real in answers or (path.is_symlink() and any(parent in answers for parent in real.parents))


def _kind_of_folder(folder: Path) -> str | None:
    names = entry_names(folder)
    if ".git" in names and b"/worktrees/" in read_start(folder / ".git"):
        return "another worktree"
    is_case = {"input", "annotations"} <= {
        name.rpartition(".")[0] for name in names if name.endswith((".yaml", ".yml"))
    }
    is_evals = folder.name == "evals" and (skill_file(folder.parent) or manifest_file(folder.parent))
    return _OTHER if is_case or is_evals or _is_golden_folder(folder) else record_folder(folder, names)


def _is_golden_folder(folder: Path) -> bool:
    return folder.name in _GOLDEN_FOLDERS and folder.parent.name in EVAL_FOLDERS


def _kind_of_file(file: Path) -> str | None:
    start = read_start(file)
    if file.suffix == ".py" and _IMPORTS_US.search(start) and (holds(file, b"Case(") or holds(file, b"judge")):
        return "a suite's code"
    return record_file(file, start)


def _is_ignored_secret(path: Path) -> bool:
    """A skill's other ignored files, such as a build or its dependencies, may be what it runs."""
    if not _SECRET_FILE.fullmatch(path.name):
        return False
    with suppress(SkillEvalError):
        return bool(git(path.parent.resolve(), "check-ignore", "--", path.name))
    return False


def git_ignored(root: Path) -> set[Path]:
    """A project's build products and secrets, such as .env."""
    if repository_root(root) is None:
        return set()
    try:
        listing = git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    except SkillEvalError:
        return set()
    ignored = {root / os.fsdecode(name) for name in listing.split(b"\0") if name}
    # These are for the agent, though projects often keep them out of git.
    return ignored - {root / ".context", root / ".claude"}
