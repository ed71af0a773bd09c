"""Choosing the user's text files, and showing them to a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from skilleval._core.errors import ConfigError
from skilleval._core.logs import shorten
from skilleval._core.paths import absolute
from skilleval._core.wording import format_list
from skilleval._io.files import StrPath
from skilleval._io.text import decode, text_or_bytes
from skilleval._io.truncation import fair_share
from skilleval.improve._skill_text import SKILL_FILE
from skilleval.judges._evidence.framing import Exhibit, fenced

MOST_CHARACTERS = 120_000

_DOC_SUFFIXES = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc")
_MOST_FILES = 60
_LARGEST_FILE = 1_000_000
_LONGEST_LIST = 10_000


def docs_among(files: Mapping[str, Path], root: Path, wanted: Iterable[StrPath] | None = None) -> dict[str, Path]:
    """The prose files or, of the `wanted` paths, each file and the prose in each folder."""
    prose = {name: path for name, path in files.items() if path.suffix.lower() in _DOC_SUFFIXES}
    if wanted is None:
        return prose
    chosen: dict[str, Path] = {}
    for relative in wanted:
        place = absolute(root / relative)
        found = {name: path for name, path in files.items() if path == place}
        found |= {name: path for name, path in prose.items() if place in path.parents}
        if not found:
            fix = f"It gets {format_list(prose)}." if prose else "Check the path, and the config's resources."
            raise ConfigError(f"docs: the agent gets no document at {relative}. {fix}")
        chosen |= found
    return chosen


def by_relevance(files: Mapping[str, Path]) -> tuple[list[str], list[str]]:
    """The names of a skill's other files: those that SKILL.md names, and the rest with prose first. It blocks."""
    instructions = decode(files[SKILL_FILE].read_bytes())

    def is_named(name: str) -> bool:
        spellings = "|".join(map(re.escape, (name, name.rpartition("/")[2])))
        return re.search(rf"(?<![\w.-])(?:{spellings})(?![\w-])", instructions) is not None

    names = [name for name in _visible(files) if name != SKILL_FILE]
    names.sort(key=lambda name: not name.lower().endswith(_DOC_SUFFIXES))
    named = dict.fromkeys(filter(is_named, names))
    return list(named), [name for name in names if name not in named]


def exhibited(files: Mapping[str, Path]) -> str:
    """The text of a skill, or of documents, and then the names of the files that there is no room for. It blocks."""
    if SKILL_FILE in files:
        exhibits = _skill_exhibits(files)
        budget = sum(len(exhibit.text) for exhibit in exhibits)
    else:
        exhibits = [Exhibit(name, _text_of(files[name])) for name in _visible(files)[:_MOST_FILES]]
        budget = MOST_CHARACTERS
    shown = {exhibit.label for exhibit in exhibits}
    return "\n\n".join([*fenced(exhibits, budget), *listed([name for name in _visible(files) if name not in shown])])


def listed(names: Sequence[str]) -> list[str]:
    """The part of a request that names the files whose text is not shown."""
    return fenced([Exhibit("the names of the other files", "\n".join(names))], _LONGEST_LIST) if names else []


def _skill_exhibits(files: Mapping[str, Path]) -> list[Exhibit]:
    """SKILL.md is never cut. The files that it names share the room, and others are shown whole while they fit."""
    exhibits = [Exhibit(SKILL_FILE, decode(files[SKILL_FILE].read_bytes()))]
    named, others = by_relevance(files)
    texts = {name: _text_of(files[name]) for name in named[:_MOST_FILES]}
    share = fair_share(map(len, texts.values()), max(0, MOST_CHARACTERS - len(exhibits[0].text)))
    exhibits += [Exhibit(name, text if share is None else shorten(text, share)) for name, text in texts.items()]
    room = MOST_CHARACTERS - sum(len(exhibit.text) for exhibit in exhibits)
    for name in others[: _MOST_FILES - len(texts)]:
        text = _text_of(files[name])
        if len(text) <= room:
            exhibits.append(Exhibit(name, text))
            room -= len(text)
    return exhibits


def _visible(files: Mapping[str, Path]) -> list[str]:
    """Those nearest the top come first. A dot file, such as .env, may hold secrets."""
    return sorted(
        (name for name in files if not Path(name).name.startswith(".")), key=lambda name: (name.count("/"), name)
    )


def _text_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(_LARGEST_FILE)
    is_text = path.suffix in _DOC_SUFFIXES or isinstance(text_or_bytes(start), str)
    return decode(start, truncated=len(start) == _LARGEST_FILE) if is_text else "(not text)"
