"""Telling the reader of a run what was kept from the agent, and what reaches it all the same."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from skilleval._core.wording import format_list
from skilleval._io.files import display_path
from skilleval._parsing.skill import Skill, quotes_skill, skill_file
from skilleval._record.exposure import GIVEN_ANSWERS, GIVEN_SKILL
from skilleval._runner.job import JobSpec, Setup
from skilleval._suite.admission import Admission

_MOST_NAMED = 50
_LARGEST_SEARCHED = 2**20


def leak_warnings(admission: Admission, setup: Setup, specs: Sequence[JobSpec]) -> Iterator[str]:
    """What the author should hear of before the run, since it is not what the suite asks for."""
    if held := admission.held_back_fixtures:
        yield f"Held back from the fixtures: {_listed(held)}. To give the agent one of them, name that file itself."
    if named := admission.named_answers:
        yield f"{GIVEN_ANSWERS}, because they are named as fixtures: {_listed(named)}."
    if setup.withheld_skill is not None and (names := list(_copies_of(setup.withheld_skill, setup, specs))):
        yield f"{GIVEN_SKILL}, so a comparison may understate what the skill does: {format_list(names)}."


def leak_notes(admission: Admission) -> Iterator[str]:
    """What is left out as a matter of course, and needs no warning."""
    if admission.held_back:
        yield f"Held back from the agent: {_listed(admission.held_back)}."


def held_back_paths(admission: Admission) -> tuple[str, ...]:
    return tuple(sorted(map(display_path, {*admission.held_back, *admission.held_back_fixtures})))


def _listed(kinds: Mapping[Path, str]) -> str:
    by_kind = defaultdict(list)
    for path, kind in kinds.items():
        by_kind[kind].append(display_path(path))
    return "; ".join(f"{format_list(paths, _MOST_NAMED)} ({kind})" for kind, paths in by_kind.items())


def _copies_of(skill: Skill, setup: Setup, specs: Sequence[JobSpec]) -> Iterator[str]:
    """The names of the staged files that hold the skill's instructions, or that are files which those refer to."""
    folders = [setup.project_files, *setup.plugins.values(), *(other.files for other in setup.other_skills)]
    sources = {source: name for files in (*folders, *(spec.files for spec in specs)) for name, source in files.items()}
    own_file, place = skill_file(skill.path), skill.path.resolve()
    # An older version has its own copy of these, so only a baseline with no skill gains from them.
    mentioned = re.findall(r"[\w-]+(?:/[\w.-]*\w)+|[\w-]+\.md", skill.body) if setup.skill is None else ()
    parts = {place / name for name in mentioned}
    names = {Path(name).name for name in mentioned}
    for source, name in sources.items():
        is_part = isinstance(source, Path) and source.name in names and source.resolve() in parts
        if is_part or source == own_file or quotes_skill(_text_of(source), skill):
            yield name


def _text_of(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return source.decode(errors="replace")
    with suppress(OSError):
        if source.stat().st_size <= _LARGEST_SEARCHED:
            return source.read_bytes().decode(errors="replace")
    return ""
