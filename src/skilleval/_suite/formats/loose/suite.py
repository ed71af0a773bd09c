"""Entries as a Config: their ids, their skill and their drafts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skilleval._core.errors import ConfigError
from skilleval._core.wording import format_list
from skilleval._parsing.document import Node
from skilleval._parsing.reading import upward
from skilleval._parsing.skill import Skill
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.common import enclosing_skill, unique_cases
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.cases import read_case
from skilleval._suite.formats.loose.entries import Entry, case_lists
from skilleval._suite.formats.loose.keys import Fields, spelled
from skilleval._suite.formats.loose.routing import SuiteSkills, alternative_skills, expected_skills, forbidden_skills
from skilleval._suite.formats.plugin_layout import bundled_with
from skilleval._suite.skill_search import skill_folder, skills_in, skills_near

_NOT_SKILL_NAMES = keys.names("eval evals evaluations test tests testing cases prompts queries trigger triggers")
_EVAL_WORD = rf"(?:{'|'.join(_NOT_SKILL_NAMES)})"
_EVAL_WORDS = re.compile(rf"^(?:{_EVAL_WORD}[-_])+|(?:[-_]{_EVAL_WORD})+$")


def read_suite(document: Node, found: Sequence[Entry]) -> Config | None:
    file = document.path
    as_released = document.findings.as_released
    skill_keys = keys.SKILL if as_released or enclosing_skill(file) else (*keys.SKILL, *keys.TARGET_SKILL)
    declared = (Fields(document).text(*skill_keys) or "").strip() or None
    named = _distinct([entry.skill or entry.fields.text(*skill_keys) for entry in found])
    expected = _distinct([name for entry in found for name in expected_skills(entry.fields)])
    forbidden = _distinct([name for entry in found for name in forbidden_skills(entry.fields)])
    if len(named) > 1:
        document.warn(_several_skills(named))
    declared = declared or (named[0] if len(named) == 1 else None)
    skill = None if len(named) > 1 and not declared else _find_skill(file, declared, as_released=as_released)
    if skill is None and len(expected) == 1:
        skill = _folder_of(expected[0], file) or expected[0]
    home = skill if isinstance(skill, Path) else None
    above = file.parent.parent if spelled(file.parent.name) in _NOT_SKILL_NAMES else file.parent
    root = home if home and home in file.parents else above
    folders = list(dict.fromkeys([root, file.parent, *([home] if home else []), *upward(file.parent)]))
    is_catalogue = skill is None and len(named) < 2 and bool(expected or forbidden) and not as_released
    alternatives = [
        name for entry in found if expected_skills(entry.fields) for name in alternative_skills(entry.fields)
    ]
    mentioned = _distinct([*expected, *forbidden, *alternatives])
    own_names = {*_names_of(skill, mentioned), *([declared] if declared else [])}
    folders_by_name = {name: _folder_of(name, file) for name in mentioned if name not in own_names and not as_released}
    # Such as "plugin:name", or the name of a link.
    own_names |= {name for name, folder in folders_by_name.items() if home and folder and folder.samefile(home)}
    siblings = {name: folder for name, folder in folders_by_name.items() if folder and name not in own_names}
    bundled = bundled_with(home) if home and siblings else []
    other_skills = [folder for folder in dict.fromkeys(siblings.values()) if folder.resolve() not in bundled]
    skills = SuiteSkills(own_names, [*filter(None, [home]), *siblings.values()], siblings.keys())
    if is_catalogue:
        other_skills = _as_catalogue(other_skills)
        skills = SuiteSkills(
            own_names, catalogue=mentioned, installed=_distinct([*mentioned, *_names_under(other_skills)])
        )

    holders = {id(node.value): node for located in found for node in located.around}
    inherited = {key: dict(_shared_annotations(node)) for key, node in holders.items()}
    built = []
    for entry, case_id in zip(found, case_ids(found), strict=True):
        shared = {key: value for node in entry.around for key, value in inherited[id(node.value)].items()}
        built.append((entry.node, read_case(entry, case_id, folders=folders, skills=skills, inherited=shared)))
    cases = unique_cases(built)
    drafts = {case.id for case in cases if is_draft(case.annotations)}
    dataset = Dataset(
        (case for case in cases if case.id not in drafts), drafts=[case for case in cases if case.id in drafts]
    )
    dataset = dataset._from(
        declared_skill=declared, missing_skill=None if skill or as_released else _missing_skill(file, named)
    )
    name = file.stem if is_catalogue else ""
    return document.build(
        Config, name=name, skill=skill, other_skills=other_skills, dataset=dataset, root=root, hidden=(file,)
    )


def _several_skills(names: list[str]) -> str:
    return (
        f"the cases name {len(names)} skills ({format_list(names, 3)}), and a run tests one. Each case is tagged with "
        "its own, so pick one: config.evolve(skill=NAME, dataset=config.dataset.filter(tags=NAME))."
    )


def _missing_skill(file: Path, named: list[str]) -> str | None:
    """Why a suite that names no single skill should not run without one. None if it may."""
    if len(named) > 1:
        return _several_skills(named)
    nearby = _distinct([folder.name for folder in skills_near(file.parent)])
    if not nearby:
        return None
    return (
        f"the file does not say which skill it tests, and its repository has {format_list(nearby, 3)}. "
        'Add "skill_name", or use config.evolve(skill=NAME). To test the agent alone, use evolve(prompt="{prompt}").'
    )


def _as_catalogue(skills: list[Path]) -> list[Path]:
    """A skill in a skills/ folder brings the whole folder, since its users have its neighbours too."""
    return list(dict.fromkeys(skill.parent if skill.parent.name == "skills" else skill for skill in skills))


def _names_under(folders: list[Path]) -> Iterator[str]:
    """The names of the skills that these folders install. One that cannot be read is left for the run to report."""
    for folder in folders:
        with suppress(ConfigError):
            yield from (Skill.load(skill).name for skill in skills_in(folder))


def _distinct(names: Sequence[str | None]) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in names if name))


def is_draft(annotations: Mapping[str, Any]) -> bool:
    return any(spelled(key) == "status" and str(value).strip().lower() == "draft" for key, value in annotations.items())


def _shared_annotations(holder: Node) -> Iterator[tuple[str, Any]]:
    """The keys beside a list of cases that were meant to have an effect on them."""
    lists = case_lists(holder)
    for key, node in holder.fields().items():
        if spelled(key) in lists:
            continue
        if node.is_list and any(Entry(item).has_prompt for item in node.items()):
            node.leave_out('these look like cases, but are not run. To run them, move them into the list of "evals".')
        elif keys.report_if_it_matters(key, node):
            yield key, node.plain()


def case_ids(found: Sequence[Entry]) -> list[str]:
    """The ids as written. A case with none takes its name, if that is unique, or else its position."""
    written = [(entry.fields.text(*keys.ID) or entry.name or "").strip() for entry in found]
    # Each list may count from 1 again.
    homes = [entry.node.key.rpartition("[")[0] for entry in found]
    lists = Counter(case_id for case_id, _ in set(zip(written, homes, strict=True)))
    ids = [
        f"{entry.skill or home}-{case_id}" if case_id and lists[case_id] > 1 else case_id
        for entry, case_id, home in zip(found, written, homes, strict=True)
    ]
    names = [(entry.fields.text("name", "eval_name") or "").strip() for entry in found]
    uses, taken = Counter(names), set(ids)
    for position, name in enumerate(names):
        if not ids[position]:
            chosen = name if name and uses[name] == 1 else str(position + 1)
            while chosen in taken:
                chosen = f"case-{chosen}"
            taken.add(chosen)
            ids[position] = chosen
    return ids


def _find_skill(file: Path, declared: str | None, *, as_released: bool) -> Path | str | None:
    enclosing = enclosing_skill(file)

    def find(name: str) -> Path | None:
        folder = _folder_of(name, file)
        # 0.1.0 knew only the skills above the file by their front matter.
        is_new = folder is not None and folder not in file.parents and not name.rstrip("/").endswith(folder.name)
        return None if as_released and is_new else folder

    # A file that was copied from another skill often keeps the old name.
    if enclosing in file.parents[:2]:
        return enclosing
    if declared:
        return find(declared) or enclosing or declared
    # As in trigger-tests/tea-eval.json, evals/tea/evals.json and testing/tea/evals/evals.json.
    places = [spelled(folder.name).rpartition("_")[2] for folder in file.parents[:3]]
    stem = file.name.partition(".")[0]
    guesses = [stem, stem if as_released else _EVAL_WORDS.sub("", stem), *(folder.name for folder in file.parents[:2])]
    if not set(places).isdisjoint(_NOT_SKILL_NAMES):
        for guess in guesses:
            if guess and spelled(guess) not in _NOT_SKILL_NAMES and (folder := find(guess)):
                return folder
    # With no skill at all, the run would quietly measure the bare agent. With a name, it says what is missing.
    is_in_skills = places[0] == "evals" and places[-1] == "skills"
    return enclosing or (file.parent.parent.name if is_in_skills else None)


def _folder_of(name: str, file: Path) -> Path | None:
    """A name that is ambiguous or unusable is left for the run to report."""
    with suppress(ConfigError, OSError, ValueError):
        return skill_folder(name, file.parent)
    return None


def _names_of(skill: Path | str | None, mentioned: Sequence[str]) -> Iterator[str]:
    """What the skill goes by. Its front matter is slow to parse, so it is read only for a name that may be there."""
    if isinstance(skill, Path):
        yield skill.name
        if any(name != skill.name for name in mentioned):
            with suppress(ConfigError):
                yield Skill.load(skill).name
    elif skill:
        yield skill
