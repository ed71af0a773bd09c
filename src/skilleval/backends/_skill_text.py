"""The text of a skill as an agent uses it: its front matter, and its body with the arguments filled in."""

from __future__ import annotations

from skilleval._parsing.document import Value
from skilleval._parsing.frontmatter import FrontMatter

_PLACEHOLDER = "$ARGUMENTS"


def fill_arguments(text: str, arguments: str) -> str:
    """Replaces each $ARGUMENTS. Like Claude Code, it does so even at the start of a longer word."""
    return text.replace(_PLACEHOLDER, arguments)


def body_with_arguments(body: str, arguments: str) -> str:
    """A skill's body with the arguments filled in, or added at the end if it has no place for them."""
    if arguments and _PLACEHOLDER not in body:
        return f"{body}\n\nARGUMENTS: {arguments}"
    return fill_arguments(body, arguments)


def front_matter_text(front: FrontMatter, key: str) -> str:
    """One field of the front matter as text, which is empty if the field is missing."""
    return _as_text(front.fields.get(key))


def _as_text(value: Value | None) -> str:
    if value is None or value.data is None or isinstance(value.data, dict):
        return ""
    if isinstance(value.data, list):
        return f"[{', '.join(map(_as_text, value.data))}]"
    return str(value.written or value.data).strip()
