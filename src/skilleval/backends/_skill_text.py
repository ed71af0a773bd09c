"""The text of a skill as an agent uses it: its front matter, and its body with the arguments filled in."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from skilleval._parsing.frontmatter import FrontMatter, field_text


def fill_arguments(text: str, arguments: str, names: Sequence[str] = ()) -> str:
    """Replaces $ARGUMENTS, $ARGUMENTS[n], $n and each $name in `names`, as Claude Code does."""
    return _filled(text, arguments, names)[0]


def body_with_arguments(body: str, arguments: str, names: Sequence[str] = ()) -> str:
    """A skill's body with the arguments filled in, or added at the end if it has no place for them."""
    text, has_place = _filled(body, arguments, names)
    return f"{text}\n\nARGUMENTS: {arguments}" if arguments and not has_place else text


def argument_names(front: FrontMatter) -> tuple[str, ...]:
    """The names that the front matter gives to the first arguments."""
    return tuple(name for name in re.findall(r"[\w-]+", front_matter_text(front, "arguments")) if not name.isdigit())


def _filled(text: str, arguments: str, names: Sequence[str]) -> tuple[str, bool]:
    """The text with its placeholders replaced, and whether any was."""
    words, has_place = _words(arguments), False
    named = "|".join(map(re.escape, names)) or "(?!)"
    # $ARGUMENTS counts even at the start of a longer word. One backslash before a placeholder keeps it as text.
    placeholder = (
        rf"(?P<escape>(?<!\\)\\)?\$(?:ARGUMENTS\[(?P<index>\d{{1,9}})\]|(?P<name>{named})(?![\[\w])|ARGUMENTS"
        r"|(?P<number>0|[1-9]\d{0,8})(?!\w|\.\d))"
    )

    def replace(found: re.Match[str]) -> str:
        nonlocal has_place
        index = found["index"] or found["number"]
        if found["escape"] or (index and int(index) >= len(words)):
            return found[0].removeprefix("\\")
        has_place = True
        if found["name"]:
            return dict(zip(names, words, strict=False)).get(found["name"], "")
        return words[int(index)] if index else arguments

    return re.sub(placeholder, replace, text), has_place


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:
        return arguments.split()


def front_matter_flag(front: FrontMatter, key: str, *, default: bool = False) -> bool:
    """A yes-or-no field. As in Claude Code, any value but those that mean yes means no."""
    return front_matter_text(front, key).lower() in ("true", "yes", "on", "1") if key in front.fields else default


def front_matter_text(front: FrontMatter, key: str) -> str:
    """One field of the front matter as text, which is empty if the field is missing."""
    return field_text(front.fields.get(key))
