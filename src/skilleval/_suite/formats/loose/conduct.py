"""Checks of what the agent does on its way: the tools that it uses, and the skill's files that it runs or reads."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from skilleval._parsing.reading import EVAL_FOLDERS, exists, local_path
from skilleval._suite.formats.loose.keys import Fields, each_of, is_scalar, names

# These are sentences for a model, because each agent has its own names for tools and its own ways to run a script.
_TOOLS = {
    **dict.fromkeys(names("expect_tools expected_tools"), "The agent calls this tool, or one of the same purpose: "),
    **dict.fromkeys(names("reject_tools forbidden_tools"), "The agent calls no tool of this name or purpose: "),
}
_SKILL_FILES = {
    "expected_script": "The agent runs this script of the skill: ",
    "expected_references": "The agent reads this file of the skill: ",
}


def conduct_sentences(fields: Fields, skills: Sequence[Path]) -> list[str]:
    """An expectation for each tool and file that the case names. A key that cannot be checked stays unapplied."""
    sentences = []
    for name, node in fields.present(*_TOOLS, *_SKILL_FILES).items():
        items = [item for item in each_of(node) if item.value.data not in ("None", "none")]
        texts = [item.value.data.strip() for item in items if is_scalar(item) and isinstance(item.value.data, str)]
        are_given = (any(_is_given(text, skill) for skill in skills) for text in texts)
        is_checkable = len(texts) == len(items) and (name in _TOOLS or all(are_given))
        if is_checkable and fields.apply(name):
            sentences += [(_TOOLS | _SKILL_FILES)[name] + text for text in texts]
    return sentences


def _is_given(name: str, skill: Path) -> bool:
    """Whether the agent gets this file. Some suites use the same keys for a model answer, which it never sees."""
    # The path may start at the repository's root.
    path = local_path(name.rpartition(f"/{skill.name}/")[2])
    if path.is_absolute() or not path.parts or path.parts[0] in (*EVAL_FOLDERS, ".."):
        return False
    return exists(skill / path) or exists(skill / "scripts" / path)
