"""The files outside a skill's folder that its SKILL.md refers to, such as ../../references/heat.md."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from skilleval._core.paths import memory_folder_of
from skilleval._io.files import repository_root
from skilleval._parsing.skill import upward_links
from skilleval._suite.admission import Admission

_AGENT_SETTINGS = re.compile(r"(settings|config|hooks|opencode)(\.local)?\.(jsonc?|toml)")


def outside_links(body: str, folder: Path) -> dict[str, Path]:
    """Each path in `body` that leads out of the skill's `folder` to something that exists, and where it leads."""
    if memory_folder_of(folder):
        return {}
    targets = {link: Path(os.path.normpath(folder / link)) for link in upward_links(body)}
    return {link: path for link, path in targets.items() if os.path.exists(path) and not path.is_relative_to(folder)}  # noqa: PTH110


def linked_files(body: str, folder: Path, admission: Admission, is_tested: Callable[[Path], bool]) -> dict[str, Path]:
    """The linked files that can be staged, by their links.

    A link may go up two folders. One that goes further would put the file among the agent's work.
    """
    top, repository = folder.parent.parent, repository_root(folder)
    if repository is not None and not top.is_relative_to(repository):
        top = repository
    wanted = {
        link: path
        for link, path in outside_links(body, folder).items()
        if path.is_file() and path.is_relative_to(top) and _is_plain(link)
    }
    if not wanted:
        return {}
    # The walk starts at the top, since any folder on the way may be one that holds answers.
    on_the_way = {place for path in wanted.values() for place in (path, *path.parents)}
    admitted = admission.project_files(top, ["."], lambda path: path not in on_the_way or is_tested(path))
    return {link: path for link, path in wanted.items() if path.relative_to(top).as_posix() in admitted}


def _is_plain(link: str) -> bool:
    """Whether the file is neither hidden, nor one that would install a skill or configure the agent."""
    parts = [part for part in link.split("/") if part != ".."]
    is_hidden = any(part.startswith(".") for part in parts)
    return not is_hidden and parts[-1].upper() != "SKILL.MD" and not _AGENT_SETTINGS.fullmatch("/".join(parts))
