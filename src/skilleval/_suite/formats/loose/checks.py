"""A case's checks. One with an operand becomes a judge, and every other a sentence for a model to grade."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from attrs import define, field

from skilleval import judges
from skilleval._core.score import TRIGGER
from skilleval._parsing.document import Node
from skilleval._record.thresholds import ALL_TRIALS
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.keys import Fields, each_of, is_filled, is_scalar, names, spelled
from skilleval.judges._context import Judge

_LABEL = names("text description assertion expectation criterion statement behavior check")
_TYPE = names("type kind")
_PATTERN = names("pattern patterns regex")
_OPERAND = (*_PATTERN, *names("phrase phrases value values substring needle keyword keywords expected"))
_PATH = names("path file filename file_path")
_REMARKS = names(
    "id name type kind trap passed evidence weight points severity priority critical required category dimension "
    "tags note notes comment reason rationale why"
)
_WHOLE_OUTPUT = names("output response reply stdout answer")
_SEARCH = re.compile(
    r"(?:(?:content|output|response|text|string|(?P<file>file))_)?(?:must_|should_|does_)?(?P<negated>not_|no_)?"
    r"(?P<verb>i?contains?|includes?|excludes?|substring|keywords?|regexp?|match|matches|pattern)"
    r"(?:_(?P<noun>pattern|regex|match|phrase|text|string|all|any|none|absent))?"
)
_EXISTENCE = re.compile(r"(?P<no>no_file)|files?_(?:(?P<negated>not_exists?|absent)|exists?|created)")
_PREFIXED = re.compile(r"(?:response|output|reply)_(?P<negated>not_)?contains: ?(?P<text>.+)")
_SAYS_NOT = re.compile(r"(?:\w+ ){0,2}(?:(?:should|must|does|do|will) ?(?:not|n['\u2019]t|never)|never)\b", re.I)
_NEGATION = "The agent must not do this: "


@define
class Checks:
    """Gathers the checks of one case, as judges and as sentences for a model."""

    sentences: list[str] = field(factory=list)
    judges: list[Judge] = field(factory=list)
    is_validators: bool = False
    """Whether the file is .NET skill-validator's, whose checks ignore letter case."""

    def add(self, name: str, node: Node) -> None:
        """Reads the value of the key `name`, which is one of keys.CHECKS."""
        for item in each_of(node):
            if item.is_list:
                self.add(name, item)
            elif item.is_mapping:
                self._add_object(name, item)
            elif (text := item.text() or "").strip():
                self._add_text(name, text, item)

    def _add_text(self, name: str, text: str, node: Node) -> None:
        if name in (*keys.CONTAINS, *keys.LACKS):
            self._add_judge(node, judges.Contains, text, absent=name in keys.LACKS, name=name)
        elif name in keys.MATCHES:
            self._add_judge(node, judges.Regex, text)
        elif name in (*keys.FILES_EXIST, *keys.FILES_ABSENT):
            anywhere = "**/" + text.strip().replace("\\", "/").removeprefix("./")
            self._add_judge(node, judges.FileExists, anywhere, absent=name in keys.FILES_ABSENT, name=name)
        elif name in keys.SENTENCES and not node.findings.as_released and (prefixed := _PREFIXED.fullmatch(text)):
            self._add_judge(node, judges.Contains, prefixed["text"], absent=bool(prefixed["negated"]))
        else:
            self.sentences.append(_opening(name) + text)

    def _add_judge(self, node: Node, make: Callable[..., Judge], *operands: str, **options: Any) -> None:
        if judge := node.build(make, *operands, **options):
            self.judges.append(judge)

    def _add_object(self, name: str, node: Node) -> None:
        fields = Fields(node)
        if not fields.has(*_LABEL, *_TYPE, *_OPERAND, "name", "id"):
            self._add_named(name, node)
            return
        label = fields.text(*_LABEL) or fields.text("name")
        kind = spelled(fields.text(*_TYPE) or "")
        negated = _is_negated(fields)
        if self._add_operands(fields, kind, label, absent=negated or name in (*keys.FORBIDDEN, *keys.LACKS)):
            for key, detail in _details(fields).items():
                detail.leave_out(f'"{key}" has no effect on this check. It is kept in the annotations.')
            return
        # Whatever else the object says may be part of the check, so the grader sees it.
        details = [f"{key}: {_as_text(detail)}" for key, detail in _details(fields).items()]
        if kind and (details or not label or _SEARCH.fullmatch(kind)):
            details.insert(0, f"type: {kind}")
        sentence = f"{label} ({'; '.join(details)})" if label and details else label or "; ".join(details)
        if sentence and negated:
            # In {"description": "Should not swear", "expected": false}, both say the same thing.
            says_not = _SAYS_NOT.match(sentence) and not node.findings.as_released
            self.sentences.append(sentence if says_not else _NEGATION + sentence)
        elif sentence:
            self.sentences.append(_opening(name) + sentence)
        else:
            node.complain('this check is empty. Give it a "text".')

    def _add_named(self, name: str, node: Node) -> None:
        """{"tone": "Is polite", "must_not": ["Swears"]}"""
        for key, member in node.fields().items():
            if spelled(key) in keys.CHECKS and not isinstance(member.value.data, bool):
                is_neutral = spelled(key) in keys.SENTENCES
                self.add(name if is_neutral else spelled(key), member)
            elif not keys.is_remark(key):
                self.sentences += [f"{_opening(name)}{key}: {_as_text(item)}" for item in each_of(member)]

    def _add_operands(self, fields: Fields, kind: str, label: str | None, *, absent: bool) -> bool:
        """Makes a judge if the object says exactly what to look for, and where."""
        target = next(iter(fields.present("target", "source", "in").items()), None)
        path = next(iter(fields.present(*_PATH).items()), None)
        if target and _as_text(target[1]).lower() not in _WHOLE_OUTPUT:
            return False
        options: dict[str, Any] = {"name": _judge_name(label)} if label else {}
        if self.is_validators and kind == "exit_success":
            # Despite its name, this asks only for some output.
            self._add_judge(fields.node, judges.Regex, r"\S", name=kind)
            return True
        if existence := _EXISTENCE.fullmatch(kind):
            operand = _operand(fields, (*_PATH, "value", "pattern"))
            if operand is None or not all(map(_is_workspace_path, operand[1])):
                return False
            fields.use(operand[0])
            absent = absent or bool(existence["no"] or existence["negated"])
            self._add_judge(fields.node, judges.FileExists, *operand[1], absent=absent, **options)
            return True
        search = _SEARCH.fullmatch(kind or "contains")
        operand = _operand(fields, _OPERAND if kind else (*_PATTERN, "phrase", "substring"))
        if search is None or operand is None:
            return False
        if path:
            if not _is_workspace_path(place := _as_text(path[1])) or "*" in place:
                return False
            options["path"] = place
        for used in filter(None, (target, path)):
            fields.use(used[0])
        negative = search["negated"] or search["verb"].startswith("exclude") or search["noun"] in ("none", "absent")
        ignore_case = _ignores_case(fields, search["verb"]) or (self.is_validators and kind.startswith("output_"))
        options |= {"absent": absent or bool(negative), "ignore_case": ignore_case}
        node, texts = fields.use(operand[0]), operand[1]
        if re.search("regex|match|pattern", kind) or (not kind and operand[0] in _PATTERN):
            patterns = texts
        elif operand[0] in _PATTERN:
            patterns = [_literal_or_pattern(text) for text in texts]
        elif search["noun"] == "any":
            patterns = [re.escape(text) for text in texts]
        else:
            self._add_judge(node, judges.Contains, *texts, **options)
            return True
        for pattern in ["|".join(patterns)] if search["noun"] == "any" else patterns:
            self._add_judge(node, judges.Regex, pattern, **options)
        return True


def _opening(name: str) -> str:
    return _NEGATION if name in (*keys.FORBIDDEN, *keys.LACKS, *keys.FILES_ABSENT) else keys.PHRASED.get(name, "")


def _operand(fields: Fields, wanted: tuple[str, ...]) -> tuple[str, list[str]] | None:
    for name, node in fields.present(*wanted).items():
        items = each_of(node)
        if items and all(is_scalar(item) and not isinstance(item.value.data, bool) for item in items):
            # Empty text is found everywhere, so it would make a check that cannot fail.
            texts = [text for item in items if (text := item.text())]
            return (name, texts) if texts else None
    return None


def _switch(fields: Fields, *wanted: str) -> bool | None:
    for name, node in fields.present(*wanted).items():
        if is_scalar(node) and (word := str(node.text()).strip().lower()) in ("true", "yes", "false", "no"):
            fields.use(name)
            return word in ("true", "yes")
    return None


def _is_negated(fields: Fields) -> bool:
    # In {"type": "contains", "expected": "no"}, the word is what to look for.
    expected = fields.present("expected").get("expected")
    is_operand = expected and isinstance(expected.value.data, str) and fields.has(*_TYPE)
    return bool(_switch(fields, "negate", "absent")) or (not is_operand and _switch(fields, "expected") is False)


def _ignores_case(fields: Fields, verb: str) -> bool:
    asked = _switch(fields, "ignore_case", "case_insensitive") or _switch(fields, "case_sensitive") is False
    flags = fields.present("flags").get("flags")
    if flags and flags.value.data == "i":
        fields.use("flags")
        return True
    return asked or verb.startswith("icontain")


def _details(fields: Fields) -> dict[str, Node]:
    unused = fields.unused().items()
    return {
        k: member for k, member in unused if is_filled(member) and spelled(k) not in _REMARKS and not keys.is_remark(k)
    }


def _literal_or_pattern(text: str) -> str:
    """For "type": "contains" with a "pattern", which some tools read as text and others as an expression."""
    either = f"{re.escape(text)}|{text}" if re.escape(text) != text else text
    try:
        re.compile(text if text.startswith("(?") else either)
    except (re.error, OverflowError, RecursionError):
        return re.escape(text)
    return text if text.startswith("(?") else either


def _is_workspace_path(text: str) -> bool:
    return bool(text.strip("./\\ ")) and not re.search(r"^[/\\~]|^\w:|[{$<\0]|\.\.", text)


def _judge_name(label: str) -> str:
    name = " ".join(label.split())
    return f"{name} check" if name in (TRIGGER, ALL_TRIALS) else name


def _as_text(node: Node) -> str:
    return node.text() or "" if is_scalar(node) else json.dumps(node.plain(), ensure_ascii=False)
