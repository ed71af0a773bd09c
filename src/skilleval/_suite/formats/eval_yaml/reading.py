"""What the readers of eval.yaml's blocks share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from attrs import define, field

from skilleval._core.errors import ConfigError, Problem
from skilleval._parsing.document import Node
from skilleval._parsing.reading import locate, read_text, upward
from skilleval._suite.skill_search import skill_folder


@define
class Reading:
    """One eval.yaml being read."""

    folder: Path
    root: Path
    blockers: list[Problem] = field(factory=list)
    hidden: list[Path] = field(factory=list)
    plugins: list[Path] = field(factory=list)

    def block(self, node: Node, message: str) -> None:
        self.blockers.append(node.problem(message))

    def expect(self, node: Node, known: Iterable[str]) -> None:
        """A slip is refused. Any other unknown key is a fork's, which the user should know does nothing here."""
        for extra in node.extras(known).values():
            extra.leave_out("unknown key, which has no effect.")

    def path(self, text: str) -> Path:
        """These files are written to be read from the project's root, or else from beside the config."""
        return locate(text, [self.root, *upward(self.folder)])

    def skill(self, name: str) -> str | Path:
        """The name as written, unless a skill beside the file or in a plugin is not the one that it would find."""
        places = (skill_folder(name, folder, search=False) for folder in (self.folder, *self.plugins))
        near = next(filter(None, places), None)
        return name if near is None or near == skill_folder(name, self.root, search=False) else near

    def text_of(self, node: Node) -> str | None:
        """The content of a file of eval material. One that is missing stops the run, not the load."""
        path = self.path(node.text() or "")
        self.hidden.append(path)
        try:
            return read_text(path)
        except ConfigError as error:
            self.block(node, str(error))
            return None


def texts_by_name(node: Node) -> dict[str, str]:
    return {name: entry.text() or "" for name, entry in node.fields().items()}


def scale(node: Node) -> list[float] | None:
    ends = [item.number() for item in node.items()]
    return [end for end in ends if end is not None] if node.is_list else None
