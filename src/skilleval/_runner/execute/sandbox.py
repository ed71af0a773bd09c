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
        shown = {path for path in _needed(argv) if any(path != top and path.is_relative_to(top) for top in covered)}
        # What is shown again may hold something that is to be hidden.
        covered |= {path for path in self.hidden if path.exists() and shown.intersection(path.parents)}
        mounts: dict[Path, tuple[str, ...]] = {path: ("--ro-bind", str(path), str(path)) for path in shown}
        for path in covered:
            mounts[path] = ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
        mounts[workspace.parent] = "--bind", str(workspace.parent), str(workspace.parent)
        return [
            *(shutil.which("bwrap") or "bwrap", *_CONFINED, *_UNPRIVILEGED),
            *(word for path in sorted(mounts, key=lambda path: len(path.parts)) for word in mounts[path]),
            *(word for path in covered - {temporary} if path.is_dir() for word in ("--remount-ro", str(path))),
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
    return {path for path in paths if paths.isdisjoint(path.parents)}


def _needed(argv: Sequence[str]) -> Iterator[Path]:
    """What the program cannot start without, even if it was installed inside the project."""
    yield from (
        Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix, Path.home()) if Path(prefix).is_dir()
    )
    # The program, and its script if it is an interpreter.
    for given in (Path(argument) for argument in argv[:2] if os.path.isabs(argument) and os.path.isfile(argument)):  # noqa: PTH113, PTH117
        for path in (given.parent.resolve() / given.name, given.resolve()):
            installs = (
                parent for parent in path.parents if parent.name == "node_modules" or (parent / "pyvenv.cfg").exists()
            )
            yield [path, *installs][-1]
