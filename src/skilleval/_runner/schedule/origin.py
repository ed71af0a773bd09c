"""What started a run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skilleval._core.errors import SkillEvalError
from skilleval._io.files import repository_root
from skilleval._io.git import git
from skilleval._io.json_data import to_jsonable
from skilleval._record.info import Origin

_JOB_LINKS = ("CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "BUILD_URL")


def find_origin(folder: Path, payload: Mapping[str, Any]) -> Origin:
    return Origin(git_commit=_commit(folder), ci_job=_ci_job(os.environ), payload=to_jsonable(payload))


def _commit(folder: Path) -> str | None:
    try:
        return git(folder, "rev-parse", "HEAD").decode().strip() if repository_root(folder) else None
    except SkillEvalError:
        return None


def _ci_job(env: Mapping[str, str]) -> str | None:
    if run := env.get("GITHUB_RUN_ID"):
        server = env.get("GITHUB_SERVER_URL", "https://github.com")
        return f"{server}/{env.get('GITHUB_REPOSITORY', '')}/actions/runs/{run}"
    return next((env[name] for name in _JOB_LINKS if env.get(name)), None)
