"""A Harbor task as a case: the container that it runs in, its verifier and its solution."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from attrs import field, frozen

from skilleval._core.case import Case

TASK_SKILLS = "the tasks' skills"
"""What a run calls the skill under test when each case has skills of its own."""
SKILLS = "skills"
"""The folder of a task's environment that usually holds its skills."""
REWARD = "reward"
TEST_SCRIPT = "/tests/test.sh"
SOLVE_SCRIPT = "/solution/solve.sh"


@frozen(kw_only=True)
class Script:
    """A script of the task, and the folder that is copied into the container with it."""

    folder: Path
    env: Mapping[str, str] = field(factory=dict)
    """As written: a value may be "${NAME}" or "${NAME:-default}"."""
    user: str | None = None


@frozen(kw_only=True)
class Environment:
    """What a task says of its container, besides what a `Container` can hold."""

    folder: Path = field(metadata={"identity": False})
    """The build context. It counts by its files without the skills, so that two arms have the same case."""
    skills: str = SKILLS
    """Where in the folder the skills are."""
    workdir: str | None = None
    user: str | None = None
    """Who the agent runs as. None is the image's own user."""
    env: Mapping[str, str] = field(factory=dict)
    build_timeout: float = field(default=600, metadata={"identity": False})

    @property
    def skills_folder(self) -> Path:
        return self.folder / self.skills


@frozen(kw_only=True)
class HarborTask:
    """What a task's folder says, besides its instruction."""

    environment: Environment
    verifier: Script
    verifier_timeout: float
    solution: Script | None


@frozen
class HarborCase(Case):
    """A case that runs in a container of its own, and is judged there by its verifier."""

    task: HarborTask = field(kw_only=True, repr=False)


def task_of(case: Case) -> HarborTask | None:
    return case.task if isinstance(case, HarborCase) else None


def script_argv(path: str) -> list[str]:
    """The command line for a script in the container. As in Harbor, one with no "#!" line is read by bash."""
    return ["/bin/sh", "-c", 'if command -v bash > /dev/null; then exec bash -c "$0"; fi; "$0"', path]
