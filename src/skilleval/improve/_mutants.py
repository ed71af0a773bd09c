"""The ways in which a skill is broken on purpose."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, TypeAlias

from skilleval._io.text import encode
from skilleval.improve._skill_text import SKILL_FILE, Section, head_and_body, sections_of, with_description

Kind: TypeAlias = Literal["body", "description", "section", "file"]

_UNRELATED = "Catalogues medieval Icelandic knitting patterns."


class Break(NamedTuple):
    """One way to break a skill, and the changes to its files."""

    name: str
    kind: Kind
    changes: Mapping[str, bytes | None]
    section: Section | None = None


def breaks_of(text: str, files: Iterable[str]) -> Iterator[Break]:
    """`text` is SKILL.md's, and `files` are the names of all that the agent gets."""
    head, body = head_and_body(text)
    sections = sections_of(text)
    if body.strip():
        yield Break("empty body", "body", {SKILL_FILE: encode(head)})
    yield Break("unrelated description", "description", {SKILL_FILE: encode(with_description(text, _UNRELATED))})
    headings = Counter(part.heading for part in sections)
    # With no heading at all, the one section is the body.
    for section in sections if any(headings) else ():
        if not section.is_bare:
            name = section.heading or "the opening text"
            place = f" (line {section.line})" if headings[section.heading] > 1 else ""
            rest = "".join(other.text for other in sections if other is not section)
            yield Break(f"without {name}{place}", "section", {SKILL_FILE: encode(head + rest)}, section)
    yield from (Break(f"without {name}", "file", {name: None}) for name in files if name != SKILL_FILE)
