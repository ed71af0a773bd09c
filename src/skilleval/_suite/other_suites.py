"""Finding the answers of the suites that lie near what is being staged, without reading the whole repository."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from skilleval._core.paths import memory_folder_of
from skilleval._parsing.reading import upward
from skilleval._parsing.skill import skill_file
from skilleval._suite.formats.load import SUFFIXES, is_suite_file, peek_config
from skilleval._suite.formats.loose.entries import is_named_like_evals
from skilleval._suite.records import entry_names, read_start, record_folder
from skilleval._suite.skill_search import NOT_SEARCHED
from skilleval.judges import Golden

EVAL_FOLDERS = frozenset({"eval", "evals", "evaluation", "evaluations"})

_DATA_FOLDERS = frozenset({"fixtures", "files", "testdata"})
_SKILL_PARTS = frozenset({"assets", "templates", "examples", "references", "reference", "scripts"})
_NEARBY = re.compile(r"eval(uation)?s?|(.*[._-])?(evals?|cases)([._-].*)?\.\w+", re.IGNORECASE)
_TELLING = re.compile(
    rb"skilleval|execution:|judges:|golden|should_?(not_)?trigger|expectations|assertions|expected_|\"evals\"", re.I
)
_OTHER_TOOLS = re.compile(rb"(providers|graders|stimuli|trials_per_task)\"?\s*:|weighted_checklist")
_CHECKING = re.compile(rb"contains|expected|criteria|checks|rubric|reference", re.I)


def answers_near(staged: Iterable[Path], searched: Iterable[Path], skipped: Collection[Path]) -> set[Path]:
    """The real paths of the eval files, case folders and goldens of some suites.

    Args:
        staged: Folders that go into a workspace. Any suite in them counts, or in the eval folders above them.
        searched: Folders in which only the files that are named or placed like suites are opened.
        skipped: Folders not to enter.
    """
    tops = {folder.resolve() for folder in staged}
    starts = {top if top.is_dir() else top.parent for top in tops}
    above = {parent for folder in starts for parent in upward(folder)}
    beside = {parent / name for parent in above for name in entry_names(parent) if _NEARBY.fullmatch(name)}
    files = {file for top in tops for file in _data_files(top, skipped, follows_links=True)}
    outside = {file for top in (*beside, *searched) for file in _data_files(top, skipped)} - files
    files |= {file for file in outside if is_named_like_evals(file) or not EVAL_FOLDERS.isdisjoint(file.parts[-4:])}
    answers: set[Path] = set()
    for file in files:
        with suppress(OSError):
            status = file.stat()
            found = _answers_of(file, status.st_mtime_ns, status.st_size)
            answers.update(found if found and not is_sample(file) else ())
    return answers


def is_sample(file: Path) -> bool:
    """Whether a file that looks like eval material is one of a skill's ordinary files, such as a template."""
    for folder in file.parents:
        if skill_text := skill_file(folder):
            inside = file.relative_to(folder)
            if inside.parts[0] in _SKILL_PARTS:
                return True
            is_eval = inside.parts[0] in EVAL_FOLDERS or file.stem in ("eval", "evals")
            mention = rb"(?<![\w.-])%b(?![\w-])" % re.escape(os.fsencode(inside.as_posix()))
            return not is_eval and file.is_file() and bool(re.search(mention, skill_text.read_bytes()))
    return False


def is_test_data(path: Path, outer: Collection[Path]) -> bool:
    """Whether the path is in a folder of fixtures, below the folders `outer`. A suite there is a case's input."""
    return any(folder.name in _DATA_FOLDERS and folder not in outer for folder in (path, *path.parents))


def _data_files(top: Path, skipped: Collection[Path], *, follows_links: bool = False) -> Iterator[Path]:
    visited: set[Path] = set()
    if top.suffix.lower() in SUFFIXES and top.is_file():
        yield top
    for parent, folders, names in os.walk(top, followlinks=follows_links):
        folder = Path(parent).resolve()
        if folder in visited or "pyvenv.cfg" in names or record_folder(folder, [*folders, *names]):
            folders.clear()
            continue
        visited.add(folder)
        left_out = NOT_SEARCHED | _DATA_FOLDERS
        folders[:] = [name for name in folders if name not in left_out and folder / name not in skipped]
        yield from (folder / name for name in names if name.lower().endswith(SUFFIXES))


@lru_cache(maxsize=4096)
def _answers_of(file: Path, modified: int, size: int) -> frozenset[Path]:
    """Empty for a file that is no suite. The time and the size are there to make the cache miss."""
    start = read_start(file)
    is_likely = "eval" in file.stem.lower() or file.parent.name in EVAL_FOLDERS or _TELLING.search(start)
    is_likely = is_likely or _OTHER_TOOLS.search(start)
    if not (is_likely or (is_named_like_evals(file) and _CHECKING.search(start))) or not is_suite_file(file):
        return frozenset()
    answers = [file]
    if file.parent.name in EVAL_FOLDERS and not (file.parent / "__init__.py").exists():
        answers.append(file.parent)
    # A suite among files from memory may be a stranger's, so the paths in it are not followed.
    if not memory_folder_of(file) and (config := peek_config(file)):
        cases = (*config.dataset, *config.dataset.drafts)
        judges = (*config.judges, *(judge for case in cases for judge in case.judges))
        answers += [case.folder for case in cases if case.folder]
        # Not all that its judges read: their context may be a README, or a part of the skill.
        answers += [judge.expected for judge in judges if isinstance(judge, Golden)]
    return frozenset(path.resolve() for path in answers)
