"""The skills and instruction files that the built-in agent finds in its workspace. Reading them blocks."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from attrs import evolve, frozen

from skilleval._io.text import decode
from skilleval._parsing.frontmatter import split_front_matter
from skilleval.backends._skill_text import argument_names, body_with_arguments, front_matter_flag, front_matter_text
from skilleval.backends._task import Task
from skilleval.backends._tools.files import open_inside

_MOST_BYTES = 2**20


@frozen
class InstalledSkill:
    """A skill in the workspace that the agent can load."""

    name: str
    """The name of its folder, which is what agents call it by."""
    description: str
    body: str
    folder: str
    argument_names: tuple[str, ...] = ()
    is_for_user_only: bool = False
    """Whether its front matter has `disable-model-invocation`, so that the model is not offered it."""

    def instructions(self, arguments: str) -> str:
        """What the model is sent when the skill is loaded."""
        body = body_with_arguments(
            self.body.replace("${CLAUDE_SKILL_DIR}", self.folder), arguments, self.argument_names
        )
        return f'Follow the skill "{self.name}". Paths to its own files are under {self.folder}/.\n\n{body}'


def installed_skills(task: Task, skills_dir: str) -> dict[str, InstalledSkill]:
    """The skills in the workspace by name, including the one under test."""
    found = {skill.name: skill for skill in _in_folder(task.workspace, skills_dir)}
    if (own := task.skill) is not None:
        staged = found.get(own.slug) or InstalledSkill(own.slug, "", "", f"{skills_dir}/{own.slug}")
        found[own.slug] = evolve(staged, description=own.description, body=own.body)
    return dict(sorted(found.items()))


def read_workspace_text(workspace: Path, name: str) -> str | None:
    """The text of a file in the workspace, or None if it cannot be read."""
    try:
        with open_inside(workspace, name, "rb") as file:
            start = file.read(_MOST_BYTES)
        return decode(start, truncated=len(start) == _MOST_BYTES)
    except OSError:
        return None


def _in_folder(workspace: Path, skills_dir: str) -> Iterator[InstalledSkill]:
    for folder in (workspace / skills_dir).glob("*"):
        if (text := read_workspace_text(workspace, f"{skills_dir}/{folder.name}/SKILL.md")) is not None:
            front = split_front_matter(text)
            description, body = front_matter_text(front, "description"), front.body
            yield InstalledSkill(
                folder.name,
                description,
                body.strip("\n"),
                f"{skills_dir}/{folder.name}",
                argument_names(front),
                front_matter_flag(front, "disable-model-invocation"),
            )
