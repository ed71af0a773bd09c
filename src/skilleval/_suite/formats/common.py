"""What several readers need."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from skilleval._core.case import Case
from skilleval._parsing.document import NO_LINE, Node
from skilleval._parsing.reading import upward
from skilleval._parsing.skill import skill_file


def enclosing_skill(file: Path) -> Path | None:
    return next((folder for folder in upward(file.parent) if skill_file(folder)), None)


def unique_cases(found: Iterable[tuple[Node, Case | None]]) -> list[Case]:
    """The cases that could be built, with a complaint at each repeated id."""
    first: dict[str, Node] = {}
    cases = []
    for node, case in found:
        if case is None:
            continue
        if case.id in first:
            other = first[case.id]
            place = f"of {other.key}" if other.value.line == NO_LINE else f"on line {other.value.line}"
            node["id"].complain(f'"{case.id}" is already the id {place}. Change one.')
        else:
            first[case.id] = node
            cases.append(case)
    return cases
