"""The parts of a SKILL.md, and copies of a folder with some files changed."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from skilleval._io.files import copy_file
from skilleval._parsing.frontmatter import split_front_matter

SKILL_FILE = "SKILL.md"

_DESCRIPTION = re.compile(r"""^["']?description["']?[ \t]*:.*\n(?:\n*[ \t].*\n)*""", re.MULTILINE)


class Section(NamedTuple):
    """A heading and the text up to the next heading of any level."""

    heading: str
    """Like "## Parking". Empty for the text before the first heading."""
    line: int
    text: str
    is_bare: bool
    """Whether it has nothing but its heading."""


def head_and_body(text: str) -> tuple[str, str]:
    """The front matter with its fences, and the rest."""
    body = split_front_matter(text).body
    if not text.endswith(body):  # words follow the closing fence on its line
        body = body.partition("\n")[2]
    return text[: len(text) - len(body)], body


def sections_of(text: str) -> list[Section]:
    """Joined, their texts are the body."""
    from markdown_it import MarkdownIt

    head, body = head_and_body(text)
    lines = re.findall(r"[^\n]*\n|[^\n]+", body)
    tokens = MarkdownIt().parse(body)
    starts = [("", 0, 0)] + [
        (f"{'#' * int(token.tag[1])} {' '.join(tokens[n + 1].content.split())}".strip(), token.map[0], token.map[1])
        for n, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    ends = [start for _, start, _ in starts[1:]] + [len(lines)]
    return [
        Section(heading, head.count("\n") + start + 1, "".join(lines[start:end]), not "".join(lines[below:end]).strip())
        for (heading, start, below), end in zip(starts, ends, strict=True)
        if start < end
    ]


def front_fields(text: str) -> dict[str, object]:
    def plain(data: object) -> object:
        if isinstance(data, dict):
            return {key: plain(value.data) for key, value in data.items()}
        return [plain(value.data) for value in data] if isinstance(data, list) else data

    return {key: plain(value.data) for key, value in split_front_matter(text).fields.items()}


def with_description(text: str, description: str) -> str:
    """The rest of the file stays as it was written, wherever its form allows."""
    head, body = head_and_body(text)
    line = f"description: {json.dumps(description, ensure_ascii=False)}\n"
    wanted = front_fields(text) | {"description": description}
    replaced = _DESCRIPTION.sub(lambda _: line, head, count=1)
    inserted = re.sub(r"(?<=\n)(?=---[^\n]*\n?\Z)", lambda _: line, head)
    for front_matter in (replaced, inserted):
        if front_fields(front_matter + body) == wanted:
            return front_matter + body
    fields = "".join(f"{key}: {json.dumps(value, ensure_ascii=False, default=str)}\n" for key, value in wanted.items())
    return f"---\n{fields}---\n{body}"


def write_copy(folder: Path, files: Mapping[str, Path], changes: Mapping[str, bytes | None]) -> Path:
    """None leaves a file out."""
    folder.mkdir(parents=True)
    for name, source in files.items():
        if (content := changes.get(name, b"")) is not None:
            copy_file(source, folder / name)
            if name in changes:
                (folder / name).write_bytes(content)
    return folder
