"""Opening the user's files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import display_path, repository_root
from skilleval._io.text import decode
from skilleval._parsing.document import Findings, Node, Unreadable, Value
from skilleval._parsing.parse_json import parse_json
from skilleval._parsing.parse_yaml import parse_yaml

MAX_FILE_BYTES = 64 * 2**20

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Five letters in a row that are not UTF-8, or four of Shift JIS's kana. No Western word has so many accents.
_FOREIGN_RUN = re.compile("[\udcb0-\udcff]{5}|(?:[\udc82\udc83][^ ]){4}")
_LOOKS_LIKE_JSON = re.compile(r'\s*(//|/\*|\{\s*("|//|/\*)|\[\s*(\{\s*"|//|/\*))')


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            fault = "is not a file" if path.exists() else "does not exist"
            raise ConfigError(Problem(f"{fault}. Check the path.", display_path(path)))
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ConfigError(Problem(f"is over the limit of {MAX_FILE_BYTES >> 20} MB. Split it.", display_path(path)))
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(Problem(f"cannot be read: {error.strerror}.", display_path(path))) from None
    if data.startswith(_WORKBOOK_MARKS):
        raise ConfigError(Problem('is a workbook or an archive, not text. Save it as "CSV UTF-8".', display_path(path)))
    if (line := _line_in_other_encoding(data)) is not None:
        raise ConfigError(
            Problem("is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.", display_path(path), line)
        )
    return decode(data)


def _line_in_other_encoding(data: bytes) -> int | None:
    """Cyrillic, Greek or CJK text in a legacy encoding would be read as Windows-1252, and turn to nonsense."""
    if data.isascii() or b"\0" in data:
        return None
    text = data.decode("utf-8", "surrogateescape")
    found = _FOREIGN_RUN.search(text)
    return text.count("\n", 0, found.start()) + 1 if found else None


def parse(text: str, path: Path, findings: Findings) -> Node:
    """JSON or YAML, by what the text is rather than by what the file is called."""
    try:
        return Node(_parse_either(unfenced(text), path), path, findings)
    except Unreadable as error:
        raise ConfigError(Problem(str(error), display_path(path), error.line)) from None


def unfenced(text: str) -> str:
    """Without the Markdown fence that text pasted from a chat comes in. Each line keeps its number."""
    opening = re.match(r"(\s*+)```\w*+ *+(?=\n)", text)
    if opening is None or not text.rstrip().endswith("\n```"):
        return text
    return opening[1] + text[opening.end() :].rstrip().removesuffix("```")


def _parse_either(text: str, path: Path) -> Value:
    named_json = path.suffix.lower() in (".json", ".jsonc")
    if named_json and not text.strip():
        raise Unreadable("the file is empty. Save it again, or remove it.", 1)
    if _LOOKS_LIKE_JSON.match(text) or (named_json and text.lstrip()[:1] in ("{", "[")):
        try:
            return parse_json(text)
        except Unreadable:
            if named_json:
                raise
    return parse_yaml(text)


def read_document(path: Path, findings: Findings) -> Node:
    return parse(read_text(path), path, findings)


def local_path(text: str) -> Path:
    """A path from a file, which may have been typed on Windows."""
    return Path(text.strip().replace("\\", "/").replace("\0", ""))


def exists(path: Path) -> bool:
    """Path.exists() raises for a name that is too long."""
    return os.path.exists(path)  # noqa: PTH110


def upward(folder: Path) -> Iterator[Path]:
    """A folder and its parents, as far as the repository's root. Outside one, as far as three levels up."""
    root = repository_root(folder)
    for level, each in enumerate((folder, *folder.parents)):
        yield each
        if each == root or (root is None and level == 3):
            return


def locate(text: str, folders: list[Path]) -> Path:
    """The first place where the path exists. If there is none, the first place that it could be."""
    places = [Path(os.path.normpath(folder / local_path(text))) for folder in folders]
    return next((place for place in places if exists(place)), places[0])
