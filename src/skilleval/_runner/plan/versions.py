"""Finding the other version that a baseline or a matrix names."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from skilleval._core.errors import ConfigError, SkillEvalError, UnavailableError
from skilleval._io.files import StrPath, display_path, repository_root
from skilleval._io.git import git
from skilleval._parsing.skill import Skill, skill_file
from skilleval._runner.plan.harbor import has_skills
from skilleval._runner.plan.staging import Version
from skilleval._suite.config import Config

_GIT = "git:"
_LINK = b"120000 "


def find_version(wanted: StrPath | None, config: Config, scratch: Path) -> Version:
    """None is no skill at all. It blocks. What it takes out of git is put in `scratch`."""
    has_skill = config.skill is not None
    has_task_skills = any(map(has_skills, config.dataset))
    if wanted is None:
        if not has_skill and not has_task_skills:
            raise ConfigError(
                "There is no skill to leave out. Give a baseline: a Config, a run, a folder or a git ref."
            )
        return Version(has_skill=False)
    if not has_skill and not has_task_skills and not config.resources:
        raise ConfigError("baseline: with no skill and no resources, only the config can differ. Give the old Config.")
    if not (isinstance(wanted, str) and wanted.startswith(_GIT)):
        if has_skill:
            return Version(skill=Skill.load(wanted))
        if not Path(wanted).is_dir():
            raise ConfigError(f"baseline: {wanted} is not a folder. Give the one that holds the old project.")
        return Version(root=Path(wanted).absolute())
    skill = config.load_skill()
    old = _checked_out(skill.path if skill else config.root, wanted.removeprefix(_GIT), scratch)
    if not old.is_dir() or (skill and not skill_file(old)):
        missing = display_path(skill.path if skill else config.root)
        raise ConfigError(f'baseline: {missing} is not in "{wanted}". Name a later commit, or the old folder.')
    return Version(skill=Skill.load(old)) if skill else Version(root=old)


def _checked_out(folder: Path, ref: str, scratch: Path) -> Path:
    """Through an index of its own, so that the user's index and working tree are not touched."""
    real = folder.resolve()
    if (top := repository_root(real)) is None:
        raise ConfigError(
            f"baseline: {display_path(folder)} is in no git repository. Give the old version's folder instead."
        )
    try:
        commit = git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    except UnavailableError:
        raise
    except SkillEvalError:
        fix = "Check the name; in a shallow clone, fetch it first."
        raise ConfigError(f'baseline: git knows no commit "{ref}" in {top}. {fix}') from None
    work = Path(tempfile.mkdtemp(dir=scratch))
    target, inside = work / top.name, real.relative_to(top)
    env = {**os.environ, "GIT_INDEX_FILE": str(work / ".index"), "GIT_LITERAL_PATHSPECS": "1"}
    git(top, "read-tree", "--no-sparse-checkout", commit, env=env)
    entries = git(top, "ls-files", "--stage", "-z", "--", inside.as_posix(), env=env).split(b"\0")[:-1]
    # A link may lead to any other part of the repository.
    chosen = ["--all"] if any(entry.startswith(_LINK) for entry in entries) else ["-z", "--stdin"]
    names = b"".join(entry.partition(b"\t")[2] + b"\0" for entry in entries)
    git(top, "checkout-index", f"--prefix={target.as_posix()}/", *chosen, stdin=names, env=env)
    return target / inside
