"""The skills and instruction files that the built-in agent finds in its workspace. Reading them blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from skilleval._io.text import decode
from skilleval.backends._task import Task
from skilleval.backends._tools.files import open_inside

_MOST_BYTES = 2**20
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*\n?", re.DOTALL | re.MULTILINE)
_DESCRIPTION = re.compile(r"^description[ \t]*:(.*(?:\n(?:[ \t].*)?$)*)", re.MULTILINE)
_VARIABLE = re.compile(r"\$ARGUMENTS\b|\$\{CLAUDE_SKILL_DIR\}")


@frozen
class InstalledSkill:
    name: str
    """Its folder's, which is what agents call it by."""
    description: str
    body: str
    folder: str

    def instructions(self, arguments: str) -> str:
        body = _VARIABLE.sub(lambda found: arguments if found[0] == "$ARGUMENTS" else self.folder, self.body)
        given = f"\n\nARGUMENTS: {arguments}" if arguments and not re.search(r"\$ARGUMENTS\b", self.body) else ""
        return f'Follow the skill "{self.name}". Paths to its own files are under {self.folder}/.\n\n{body}{given}'


def installed_skills(task: Task, skills_dir: str) -> dict[str, InstalledSkill]:
    found = {each.name: each for each in _in_folder(task.workspace, skills_dir)}
    if (own := task.skill) is not None:
        found[own.slug] = InstalledSkill(own.slug, own.description, own.body, f"{skills_dir}/{own.slug}")
    return dict(sorted(found.items()))


def text_in(workspace: Path, name: str) -> str | None:
    try:
        with open_inside(workspace, name, "rb") as file:
            return decode(file.read(_MOST_BYTES))
    except OSError:
        return None


def _in_folder(workspace: Path, skills_dir: str) -> Iterator[InstalledSkill]:
    for folder in (workspace / skills_dir).glob("*"):
        if (text := text_in(workspace, f"{skills_dir}/{folder.name}/SKILL.md")) is not None:
            front = _FRONT_MATTER.match(text)
            description, body = (_description(front[1]), text[front.end() :]) if front else ("", text)
            yield InstalledSkill(folder.name, description, body.strip("\n"), f"{skills_dir}/{folder.name}")


def _description(front_matter: str) -> str:
    """Read alone, and as plain text if it is not YAML, since agents load skills whose front matter is broken."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if (found := _DESCRIPTION.search(front_matter)) is None:
        return ""
    with suppress(YAMLError, RecursionError):
        if isinstance(text := YAML(typ="base", pure=True).load(f"description: {found[1]}")["description"], str):
            return text.strip()
    return " ".join(found[1].split())
