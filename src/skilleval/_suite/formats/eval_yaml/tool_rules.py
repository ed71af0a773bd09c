"""The inputs.tools block."""

from __future__ import annotations

from skilleval._parsing.document import Node
from skilleval._suite.formats.eval_yaml.reading import Reading
from skilleval._suite.tool_rules import ToolRule

_KEYS = ("match", "prompt", "prompt_file", "patterns", "input_filters", "env_checks", "case_overrides")


def read_tool_rules(node: Node, reading: Reading) -> list[ToolRule]:
    """`node` is the list under inputs.tools."""
    return [rule for item in node.items() if (rule := _rule(item, reading))]


def _rule(node: Node, reading: Reading) -> ToolRule | None:
    if not node.is_mapping:
        node.complain("expected keys and values. Give match and prompt, or patterns.")
        return None
    _only(node, _KEYS, reading)
    from_file = reading.text_of(node["prompt_file"]) if node["prompt_file"].text() else None
    return node.build(
        ToolRule,
        node["patterns"].texts(),
        input_filters=node["input_filters"].texts(),
        env_checks={name: _wanted(check, reading) for name, check in node["env_checks"].fields().items()},
        case_overrides={question: _answer(answer) for question, answer in node["case_overrides"].fields().items()},
        match=(node["match"].text() or "").strip(),
        prompt="\n\n".join(text.strip() for text in (node["prompt"].text(), from_file) if text),
    )


def _wanted(node: Node, reading: Reading) -> list[str]:
    if not node.is_mapping:
        return node.texts()
    _only(node, ("must_contain",), reading)
    return node["must_contain"].texts()


def _answer(node: Node) -> str:
    return ", ".join(node.texts())


def _only(node: Node, known: tuple[str, ...], reading: Reading) -> None:
    """To pass over part of a rule could let through a call that it was meant to stop."""
    for extra in node.extras(known).values():
        reading.block(extra, f"unknown key, so this rule cannot be kept as written. Use one of: {', '.join(known)}.")
