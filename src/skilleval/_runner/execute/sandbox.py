"""Confining an agent's processes."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skilleval._core.errors import SkillEvalError, UnavailableError
from skilleval._io.files import repository_root
from skilleval._io.git import git
from skilleval._parsing.skill import Skill
from skilleval._runner.job import Sandbox

_CONFINED = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid", "--unshare-ipc")
_UNPRIVILEGED = ("--cap-drop", "ALL")


@frozen
class Bubblewrap:
    """The machine read-only, `hidden` out of sight, an empty /tmp, and one trial's folder writable."""

    hidden: Collection[Path]

    def __call__(self, argv: Sequence[str], workspace: Path) -> Sequence[str]:
        temporary = Path(tempfile.gettempdir()).resolve()
        # Other trials are in the temporary folder, or beside this one.
        covered = _outermost({workspace.parent.parent, *filter(Path.exists, self.hidden)}) | {temporary}
        shown = {each for each in _needed(argv) if any(each != top and each.is_relative_to(top) for top in covered)}
        # What is shown again may hold something that is to be hidden.
        covered |= {each for each in self.hidden if each.exists() and shown.intersection(each.parents)}
        mounts: dict[Path, tuple[str, ...]] = {each: ("--ro-bind", str(each), str(each)) for each in shown}
        for each in covered:
            mounts[each] = ("--tmpfs", str(each)) if each.is_dir() else ("--ro-bind", os.devnull, str(each))
        mounts[workspace.parent] = "--bind", str(workspace.parent), str(workspace.parent)
        return [
            *(shutil.which("bwrap") or "bwrap", *_CONFINED, *_UNPRIVILEGED),
            *(word for path in sorted(mounts, key=lambda path: len(path.parts)) for word in mounts[path]),
            *(word for each in covered - {temporary} if each.is_dir() for word in ("--remount-ro", str(each))),
            *("--chdir", str(workspace), "--", *argv),
        ]


def make_sandbox(
    given: bool | Sandbox,
    root: Path,
    load_skill: Callable[[], Skill | None],
    records: frozenset[Path],
    answers: frozenset[Path],
) -> Sandbox | None:
    """The sandbox for `Runner(sandbox=given)`. Bubblewrap hides the project, the answers and the stored runs."""
    if not isinstance(given, bool):
        return given
    if not given:
        return None
    check_bubblewrap()
    skill = load_skill()
    folders = [root.resolve(), *([skill.path.resolve()] if skill else [])]
    projects = {*folders, *(place for folder in folders for place in _repository_places(folder))}
    # The agent's login is in the home folder, which must stay in sight.
    hidden = {project for project in projects if not Path.home().resolve().is_relative_to(project)}
    return Bubblewrap(frozenset(hidden | answers | records))


def _repository_places(folder: Path) -> Iterator[Path]:
    """Every place that holds a version of the folder's repository: its worktrees, its history, and any around it."""
    if (top := repository_root(folder)) is None:
        return
    yield from (top, (top / ".git").resolve())
    with suppress(SkillEvalError):
        yield (top / os.fsdecode(git(top, "rev-parse", "--git-common-dir").removesuffix(b"\n"))).resolve()
        for line in git(top, "worktree", "list", "--porcelain").split(b"\n"):
            if line.startswith(b"worktree "):
                yield Path(os.fsdecode(line.removeprefix(b"worktree "))).resolve()
        if outer := git(top, "rev-parse", "--show-superproject-working-tree").removesuffix(b"\n"):
            yield from _repository_places(Path(os.fsdecode(outer)))


def check_bubblewrap() -> None:
    if (program := shutil.which("bwrap")) is None:
        raise UnavailableError(
            "sandbox=True needs bubblewrap, which runs on Linux: apt install bubblewrap. "
            "Elsewhere, give a function that wraps the command in another sandbox."
        )
    done = subprocess.run([program, *_CONFINED, *_UNPRIVILEGED, "true"], capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise UnavailableError(f"bubblewrap does not work here ({said}). Allow user namespaces.")


def _outermost(paths: set[Path]) -> set[Path]:
    return {each for each in paths if paths.isdisjoint(each.parents)}


def _needed(argv: Sequence[str]) -> Iterator[Path]:
    """What the program cannot start without, even if it was installed inside the project."""
    yield from (Path(each).resolve() for each in (sys.prefix, sys.base_prefix, Path.home()) if Path(each).is_dir())
    # The program, and its script if it is an interpreter.
    for given in (Path(each) for each in argv[:2] if os.path.isabs(each) and os.path.isfile(each)):  # noqa: PTH113, PTH117
        for path in (given.parent.resolve() / given.name, given.resolve()):
            installs = (each for each in path.parents if each.name == "node_modules" or (each / "pyvenv.cfg").exists())
            yield [path, *installs][-1]
