"""Choosing the user's text files, and showing them to a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from skilleval._core.errors import ConfigError
from skilleval._core.paths import absolute
from skilleval._core.wording import format_list
from skilleval._io.files import StrPath
from skilleval._io.text import decode, text_or_bytes
from skilleval.improve._skill_text import SKILL_FILE
from skilleval.judges._evidence import Exhibit, fenced

MOST_CHARACTERS = 120_000

_DOC_SUFFIXES = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc")
_MOST_FILES = 60
_LARGEST_FILE = 1_000_000


def docs_among(files: Mapping[str, Path], root: Path, wanted: Iterable[StrPath] | None = None) -> dict[str, Path]:
    """The prose files or, of the `wanted` paths, each file and the prose in each folder."""
    prose = {name: path for name, path in files.items() if path.suffix.lower() in _DOC_SUFFIXES}
    if wanted is None:
        return prose
    chosen: dict[str, Path] = {}
    for each in wanted:
        place = absolute(root / each)
        found = {name: path for name, path in files.items() if path == place}
        found |= {name: path for name, path in prose.items() if place in path.parents}
        if not found:
            fix = f"It gets {format_list(prose)}." if prose else "Check the path, and the config's resources."
            raise ConfigError(f"docs: the agent gets no document at {each}. {fix}")
        chosen |= found
    return chosen


def exhibited(files: Mapping[str, Path]) -> str:
    """The files' text, cut to fit, with those nearest the top first. It blocks."""
    # A dot file, such as .env, may hold secrets.
    visible = (name for name in files if not Path(name).name.startswith("."))
    names = sorted(visible, key=lambda name: (name != SKILL_FILE, name.count("/"), name))
    exhibits = []
    for name in names[:_MOST_FILES]:
        with files[name].open("rb") as file:
            start = file.read(_LARGEST_FILE)
        is_text = name == SKILL_FILE or files[name].suffix in _DOC_SUFFIXES or isinstance(text_or_bytes(start), str)
        text = decode(start, truncated=len(start) == _LARGEST_FILE) if is_text else "(not text)"
        exhibits.append(Exhibit(name, text))
    if rest := names[_MOST_FILES:]:
        exhibits.append(Exhibit("the names of the other files", "\n".join(rest)))
    return "\n\n".join(fenced(exhibits, MOST_CHARACTERS))
