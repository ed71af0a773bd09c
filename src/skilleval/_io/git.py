"""Running git."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from pathlib import Path

from skilleval._core.errors import SkillEvalError, UnavailableError


def git(folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """The output of a git command run in `folder`. Raises SkillEvalError if it fails."""
    try:
        argv = ["git", "-C", str(folder), *arguments]
        done = subprocess.run(argv, input=stdin, env=env, capture_output=True, check=False)
    except FileNotFoundError:
        raise UnavailableError("git is not installed, or is not on PATH.") from None
    if done.returncode != 0:
        raise SkillEvalError(done.stderr.decode(errors="replace").strip())
    return done.stdout
