"""skillgate's `judge` block: extra questions for a model, layered from project to pack to case."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from skilleval._core.errors import ConfigError
from skilleval._core.score import TRIGGER
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.reading import exists, read_document, upward
from skilleval._record.thresholds import ALL_TRIALS
from skilleval.judges import Rubric
from skilleval.judges._context import Judge

Questions: TypeAlias = Mapping[str, Judge | None]

_QUESTION_KEYS = ("id", "type", "ask", "instructions", "on_fail", "choices", "levels", "pass_if", "include_when")
_TYPES = {
    **dict.fromkeys(("predicate", "yes/no", "yesno"), "predicate"),
    **dict.fromkeys(("choice", "pick one", "pick_one"), "choice"),
    "score": "score",
}
_WARNS = ("warn", "warning", "warn only")
_ON_FAIL = ("block", "fail", "fail the check", *_WARNS)
_WITHOUT_EFFECT = {
    "on_fail": "skillgate's built-in questions are not asked",
    "min_confidence": "a judge model gives a verdict without a confidence",
    "score_no_trigger": "a case that should not trigger is asked no questions",
}
_USUAL_PROBABILITY = 0.8


def project_questions(pack: Path, findings: Findings) -> Questions:
    file = next((file for folder in upward(pack) if exists(file := folder / "skillgate.yaml")), None)
    try:
        return with_questions({}, read_document(file, findings)["judge"]) if file else {}
    except ConfigError as error:
        findings.problems += error.problems
        return {}


def with_questions(inherited: Questions, block: Node) -> Questions:
    block.extras(("extra_questions", *_WITHOUT_EFFECT))
    for key, reason in _WITHOUT_EFFECT.items():
        if block[key].plain():
            block[key].warn(f"has no effect, since {reason}. You can remove it.")
    questions = dict(inherited)
    for node in block["extra_questions"].items():
        if not node.is_mapping:
            node.complain("expected a question. Give it an id, a type and ask.")
            continue
        name = node["id"].required_text("Give the question an id.").strip()
        if name and name in questions:
            node["id"].complain(f'"{name}" is already a question of this case, its pack or its project. Change one.')
        questions[name] = _question(node, f"{name}_question" if name in (TRIGGER, ALL_TRIALS) else name)
    return questions


def _question(node: Node, name: str) -> Judge | None:
    node.extras(_QUESTION_KEYS)
    node["pass_if"].extras(("gte", "in"))
    ask = node.first("ask", "instructions").required_text("Write the question.").strip()
    node["type"].required_text("Use predicate, choice or score.")
    kind = _TYPES.get(node["type"].choice(_TYPES) or "")
    only_warns = node["on_fail"].choice(_ON_FAIL) in _WARNS
    needs_steps = node["include_when"].choice(("path_recorded", "always")) == "path_recorded"
    if not (kind and ask):
        return None
    lines = [ask]
    if kind == "predicate":
        passing = ["yes"]
        if node["pass_if"]["gte"].number() not in (None, _USUAL_PROBABILITY):
            node["pass_if"]["gte"].leave_out("has no effect: a judge model answers yes or no, without a probability.")
    else:
        answers, passing = _choices(node["choices"]) if kind == "choice" else _levels(node)
        lines += [f"The possible answers{', from lowest to highest' if kind == 'score' else ''}:"]
        lines += [f"- {answer}" for answer in answers]
        if kind == "score" and not passing:
            # With no bar to clear it is a rating, which is recorded and decides nothing.
            lines.append(f"Give the position of the answer, from 1 to {len(answers)}.")
            return node.build(Rubric, "\n".join(lines), name=name, score_range=(1, max(2, len(answers))), weight=0)
    inapplicable = "if the question does not apply" + (" or no tool calls were recorded" if needs_steps else "")
    condition = f"if the answer is {' or '.join(passing)}, or {inapplicable}"
    if only_warns:
        lines.append(f"Give 1 {condition}. Otherwise give 0.")
        return node.build(Rubric, "\n".join(lines), name=name, score_range=(0, 1), weight=0)
    return node.build(Rubric, "\n".join([*lines, f"Pass {condition}. Otherwise fail."]), name=name)


def _choices(node: Node) -> tuple[list[str], list[str]]:
    """Each answer as it is shown, and those that pass."""
    values, shown, passing = [], [], []
    for item in node.items():
        if item.is_mapping:
            item.extras(("value", "description", "pass"))
        value = f'"{(item["value"] if item.is_mapping else item).required_text("Name the choice.").strip()}"'
        description = item["description"].text()
        values.append(value)
        shown.append(f"{value}: {description}" if description else value)
        if item["pass"].flag():
            passing.append(value)
    if len(values) < 2:
        node.complain("a choice needs two or more answers. List them.")
    return shown, passing or values[:1]


def _levels(node: Node) -> tuple[list[str], list[str]]:
    """Each level, and those that pass. None are listed as passing where the question sets no bar."""
    levels = node["levels"].texts() if node["levels"].is_set else ["1", "2", "3", "4", "5"]
    if len(levels) < 2:
        node["levels"].complain("a score needs two or more levels. List them, lowest first.")
    least, among = node["pass_if"]["gte"].number(), node["pass_if"]["in"].texts()
    shown = [f'"{level}"' for level in levels]
    if least is None and not among:
        return shown, []
    try:
        numbers = [float(level) for level in levels]
    except ValueError:
        numbers = [*range(1, len(levels) + 1)]
    passing = [
        f'"{level}"'
        for level, number in zip(levels, numbers, strict=True)
        if (least is None or number >= least) and (not among or level in among)
    ]
    if not passing:
        node["pass_if"].complain(f"none of the levels {', '.join(levels)} would pass. Lower the threshold.")
    return shown, passing
