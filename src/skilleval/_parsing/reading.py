"""Finding and reading the user's files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem, warn
from skilleval._core.paths import memory_folder_of
from skilleval._io.fences import strip_fence
from skilleval._io.files import display_path, repository_root
from skilleval._io.text import decode_with_encoding
from skilleval._parsing.document import Findings, Node, ParseError, Value
from skilleval._parsing.parse_json import parse_json
from skilleval._parsing.parse_yaml import parse_yaml

MAX_FILE_BYTES = 64 * 2**20

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LOOKS_LIKE_JSON = re.compile(r'\s*(//|/\*|\{\s*("|//|/\*)|\[\s*(\{\s*"|//|/\*))')

EVAL_FOLDERS = ("eval", "evals")


def read_text(path: Path, *, quiet: bool = False) -> str:
    """The text of one of the user's files. Raises ConfigError if it cannot be read.

    `quiet` turns off the warning about its encoding, for a search that may not use the file.
    """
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
    return decode_file(data, path, quiet=quiet)


def decode_file(data: bytes, path: Path, *, quiet: bool = False) -> str:
    """The text in the bytes of the file at `path`. Unless `quiet`, it warns if they were read as Windows-1252."""
    text, is_unicode = decode_with_encoding(data)
    # Such a file is valid UTF-8, with a NUL beside each Latin letter. An occasional NUL is allowed.
    start = text[:200]
    if start.count("\0") > len(start) / 3:
        message = "is UTF-16 or UTF-32 without a byte order mark (BOM), or is not text. Save it as UTF-8."
        raise ConfigError(Problem(message, display_path(path)))
    if not is_unicode and not quiet:
        message = "is not UTF-8, so it was read as Windows-1252 and some letters may be wrong. Save it as UTF-8."
        warn(Problem(message, display_path(path)))
    return text


def parse(text: str, path: Path, findings: Findings) -> Node:
    """The root node of a JSON or YAML text. The content decides which it is, not the file's name."""
    try:
        return Node(_parse_either(strip_fence(text), path), path, findings)
    except ParseError as error:
        raise ConfigError(Problem(str(error), display_path(path), error.line)) from None


def _parse_either(text: str, path: Path) -> Value:
    named_json = path.suffix.lower() in (".json", ".jsonc")
    if named_json and not text.strip():
        raise ParseError("the file is empty. Save it again, or remove it.", 1)
    if _LOOKS_LIKE_JSON.match(text) or (named_json and text.lstrip()[:1] in ("{", "[")):
        try:
            return parse_json(text)
        except ParseError:
            if named_json:
                raise
    return parse_yaml(text)


def read_document(path: Path, findings: Findings) -> Node:
    """The root node of a JSON or YAML file. Raises ConfigError if it cannot be read or parsed."""
    return parse(read_text(path), path, findings)


def local_path(text: str) -> Path:
    """A path from a file, which may have been typed on Windows."""
    return Path(text.strip().replace("\\", "/").replace("\0", ""))


def exists(path: Path) -> bool:
    """Whether the path exists. Unlike Path.exists(), it does not raise for a name that is too long."""
    return os.path.exists(path)  # noqa: PTH110


def upward(folder: Path) -> Iterator[Path]:
    """A folder and its parents, as far as the repository's root. Outside one, as far as three levels up."""
    root = memory_folder_of(folder) or repository_root(folder)
    for level, current in enumerate((folder, *folder.parents)):
        yield current
        if current == root or (root is None and level == 3):
            return


def locate(text: str, folders: list[Path]) -> Path:
    """The path `text` under the first of `folders` that has it, or else under the first folder."""
    places = [Path(os.path.normpath(folder / local_path(text))) for folder in folders]
    return next((place for place in places if exists(place)), places[0])
