"""The skills that a job's agent can load, wherever they come from. Reading their names blocks."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from skilleval._core.errors import ConfigError
from skilleval._parsing.skill import Skill
from skilleval._runner.job import Setup
from skilleval.backends._local import Local


def installed_skills(setup: Setup, case_files: Mapping[str, Path | bytes]) -> dict[str, str]:
    """The name of each skill's folder -> the skill's own name."""
    own = {setup.skill.skill.slug: setup.skill.skill.name} if setup.skill else {}
    if all(isinstance(backend, Local) for backend in setup.backends):
        return own  # That backend offers its model no other skill.
    in_workspace = {**setup.project_files, **case_files}
    files = [(name, source) for name, source in in_workspace.items() if _is_where_agents_look(name, setup)]
    files += [file for plugin in setup.plugins.values() for file in plugin.items() if file[0].endswith("/SKILL.md")]
    found = {PurePosixPath(name).parent.name: _name_in(source, PurePosixPath(name)) for name, source in files}
    return found | {other.skill.slug: other.skill.name for other in setup.other_skills} | own


def skills_in_workspace(workspace: Path, setup: Setup) -> dict[str, str]:
    """The same, for the skills that a workspace holds now, such as those that a hook put there."""
    homes = (".*/skills", *(backend.skills_dir for backend in setup.backends))
    files = (file for home in homes for file in workspace.glob(f"{home}/*/SKILL.md"))
    return installed_skills(setup, {file.relative_to(workspace).as_posix(): file for file in files})


def _is_where_agents_look(name: str, setup: Setup) -> bool:
    if not name.endswith("/SKILL.md"):
        return False
    homes = (".*/skills", *(backend.skills_dir for backend in setup.backends))
    return any(PurePosixPath(name).match(f"{home}/*/SKILL.md") for home in homes)


def _name_in(source: Path | bytes, place: PurePosixPath) -> str:
    if isinstance(source, Path):
        with suppress(ConfigError, OSError):
            name = Skill.load(source).name
            # With no name in the front matter, that is the name of the folder that it is copied from.
            return place.parent.name if name == source.parent.name else name
    return place.parent.name
