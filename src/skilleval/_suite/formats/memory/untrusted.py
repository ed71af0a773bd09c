"""What a suite from a stranger may hold. Everything is allowed by name, so a field that is added later is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TypeAlias

import attrs

from skilleval._core.errors import nearest
from skilleval._parsing.document import NO_LINE, REFUSED, Node, Value
from skilleval._parsing.python_data import DataLimits, file_content
from skilleval._suite.formats.memory.untrusted_text import NOT_ALLOWED, file_faults, path_fault
from skilleval._suite.formats.native.schema import judge_types
from skilleval._suite.templates import is_jinja
from skilleval.judges._pattern_syntax import expanded_size

Rule: TypeAlias = Callable[[Node], Value | None]
"""Gives what is allowed of a value, or None if nothing is. It records a problem for whatever it refuses."""

LIMITS = DataLimits(depth=32, values=100_000, size=32 * 2**20, key_length=1000, takes_objects=False)
_MOST_CASES = 1000
_MOST_JUDGES = 50
_MOST_FILES = 1000
_MOST_ITEMS = 100
_MOST_SKILLS = 20
_LONGEST_NAME = 200
_LONGEST_TEXT = 100_000
_LONGEST_PATTERN = 1000
_MOST_REPEATS = 10_000
_LARGEST_SCHEMA = 2000

_TOOL_RULE = re.compile(r"[A-Za-z][\w*-]*(\([^()\n\0]*\))?")
# These load another schema, or take time that doubles with each level and cannot be stopped.
_SCHEMA_KEYS_REFUSED = ("$ref", "$dynamicRef", "$recursiveRef", "unevaluatedItems", "unevaluatedProperties")


def _refuse(node: Node, message: str) -> Value | None:
    node.complain(message)
    return None


def _anything(node: Node) -> Value | None:
    """For plain data. Its type is checked when it is read."""
    return node.value


def _text(longest: int) -> Rule:
    def rule(node: Node) -> Value | None:
        if isinstance(node.value.data, str) and len(node.value.data) > longest:
            return _refuse(node, f"has {len(node.value.data):,} characters. Shorten it to {longest:,}.")
        return node.value

    return rule


def _number(least: float, most: float) -> Rule:
    def rule(node: Node) -> Value | None:
        number = node.value.data
        if isinstance(number, bool) or not isinstance(number, int | float) or not least <= number <= most:
            return _refuse(node, f"must be a number from {least:,g} to {most:,g} in an untrusted suite.")
        return node.value

    return rule


def _list(rule: Rule, most: int = _MOST_ITEMS) -> Rule:
    def each_item(node: Node) -> Value | None:
        if not node.is_list:
            return rule(node)
        if len(node.value.data) > most:
            return _refuse(node, f"has {len(node.value.data):,} items. Keep at most {most:,}.")
        # A refused item leaves a gap, so that the problems of later items name the right position.
        return Value([rule(item) or REFUSED for item in node.items()], NO_LINE)

    return each_item


def _fields(rules: Mapping[str, Rule]) -> Rule:
    def each_field(node: Node) -> Value | None:
        if not node.is_mapping:
            return _refuse(node, "expected keys and values. Give a mapping.")
        allowed = {}
        for name, field in node.fields().items():
            if name not in rules:
                match = nearest(name[:60], rules, cutoff=0.8)
                fix = f'Did you mean "{match}"?' if match else f"Remove it. Allowed here: {', '.join(rules)}."
                field.complain(f"{NOT_ALLOWED}. {fix}")
            elif field.is_set and (value := rules[name](field)) is not None:
                allowed[name] = value
        return Value(allowed, NO_LINE)

    return each_field


def _template(node: Node) -> Value | None:
    if isinstance(node.value.data, str) and is_jinja(node.value.data):
        return _refuse(node, f"Jinja is {NOT_ALLOWED}. Write a field as {{name}}, with single braces.")
    return _text(_LONGEST_TEXT)(node)


def _path(node: Node) -> Value | None:
    fault = path_fault(node.value.data) if isinstance(node.value.data, str) else None
    return _refuse(node, fault) if fault else node.value


def _output(node: Node) -> Value | None:
    return _fields(_OUTPUT)(node) if node.is_mapping else _path(node)


def _deny_rule(node: Node) -> Value | None:
    if not isinstance(node.value.data, str) or not _TOOL_RULE.fullmatch(node.value.data):
        return _refuse(node, 'this is not one tool rule. Write it like "WebFetch" or "Bash(git *)".')
    return _text(_LONGEST_NAME)(node)


def _content(node: Node) -> Value | None:
    if not node.is_mapping:
        return _refuse(node, f'a path is {NOT_ALLOWED}. Give the content, as {{"text": "..."}} or {{"base64": "..."}}.')
    return node.value


def _files(*, is_skill: bool) -> Rule:
    def rule(node: Node) -> Value | None:
        if not node.is_mapping:
            return _refuse(
                node, f"a name or a path is {NOT_ALLOWED}. Give a mapping from each file's name to its content."
            )
        if len(node.value.data) > _MOST_FILES:
            return _refuse(node, f"has {len(node.value.data):,} files. Keep at most {_MOST_FILES:,}.")
        files = {name: file for name, file in node.fields().items() if is_skill or _content(file)}
        contents = {name: _bytes_of(file) for name, file in files.items()}
        faults = list(file_faults(contents, is_skill=is_skill))
        for name, fault in faults:
            node[name].complain(fault)
        return None if faults else Value({name: file.value for name, file in files.items()}, NO_LINE)

    return rule


def _bytes_of(file: Node) -> bytes:
    return file_content(file) if file.is_mapping else (file.text() or "").encode("utf-8", "backslashreplace")


def _pattern(node: Node) -> Value | None:
    if _text(_LONGEST_PATTERN)(node) is None:
        return None
    # A pattern that cannot be parsed is reported by its judge.
    with suppress(re.error, OverflowError, RecursionError, TypeError, ValueError):
        if isinstance(node.value.data, str) and expanded_size(node.value.data) > _MOST_REPEATS:
            return _refuse(node, f"this pattern repeats more than {_MOST_REPEATS:,} times. Use smaller counts.")
    return node.value


def _schema(node: Node) -> Value | None:
    parts = list(_walk(node))
    if len(parts) > _LARGEST_SCHEMA:
        return _refuse(node, f"has {len(parts):,} values. Keep at most {_LARGEST_SCHEMA:,}.")
    refused = [part for key, part in parts if key in _SCHEMA_KEYS_REFUSED]
    for part in refused:
        part.complain(f"{NOT_ALLOWED}. Write the schema out in full, without it.")
    return None if refused else node.value


def _walk(node: Node) -> Iterator[tuple[str, Node]]:
    for item in node.items() if node.is_list else ():
        yield "", item
        yield from _walk(item)
    for key, child in node.fields().items() if node.is_mapping else ():
        yield key, child
        yield from _walk(child)


def _judge(node: Node) -> Value | None:
    if not node.is_mapping:
        return _refuse(node, 'expected a judge. Give one such as {"type": "Contains", "strings": ["tea"]}.')
    kind = node["type"].value.data
    if not isinstance(kind, str) or kind not in _JUDGES:
        if isinstance(kind, str) and kind not in judge_types() and (match := nearest(kind[:60].title(), _JUDGES)):
            return _refuse(node["type"], f'there is no judge "{kind:.60}". Did you mean "{match}"?')
        fault = f"{kind:.60} is {NOT_ALLOWED}" if isinstance(kind, str) else "a judge needs a type"
        return _refuse(node["type"], f"{fault}. Use one of: {', '.join(_JUDGES)}.")
    allowed = _fields({"type": _anything, **_JUDGES[kind], **_EVERY_JUDGE})(node)
    assert allowed is not None
    required = [field.name for field in attrs.fields(judge_types()[kind]) if field.default is attrs.NOTHING]
    was_refused = any(node[name].is_set and name not in allowed.data for name in required)
    return None if was_refused else allowed


def _plain(names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), _anything)


_NAME, _PROSE = _text(_LONGEST_NAME), _text(_LONGEST_TEXT)
_EVERY_JUDGE = {"name": _NAME, "weight": _number(0, 10**6), "timeout": _number(1, 300), "score_range": _anything}
_SAMPLES = _number(1, 5)
_JUDGES: Mapping[str, Mapping[str, Rule]] = {
    "Budget": _plain("max_tokens max_cost_usd max_steps"),
    "Contains": {"strings": _list(_PROSE), "path": _path, **_plain("ignore_case absent all_messages")},
    "Expectations": {"sentences": _list(_PROSE), "samples": _SAMPLES},
    "FileExists": {"globs": _list(_NAME), **_plain("absent created")},
    "Golden": {"expected": _content, "path": _path, **_plain("kind exact optional")},
    "JsonSchema": {"schema": _schema, "path": _path},
    "MinPages": {"path": _path, **_plain("pages optional")},
    "NoToolErrors": {},
    "Regex": {"pattern": _pattern, "path": _path, **_plain("ignore_case absent times target all_messages")},
    "Rubric": {"text": _PROSE, "context": _list(_content, 20), "samples": _SAMPLES, "whole": _anything},
    "SkillUsed": {"skill": _NAME, "alternatives": _list(_NAME), "absent": _anything},
    "ToolCalled": {"tool": _NAME, "input_pattern": _pattern, **_plain("times min_times max_times input")},
    "ToolOrder": {"tools": _list(_NAME), "input_patterns": _list(_pattern), "first": _anything},
}
_OUTPUT = {"path": _path, "tool": _NAME, "schema": _PROSE}
_TIMEOUT = _number(1, 3600)
_CASE = {
    "id": _NAME,
    "prompt": _PROSE,
    "input": _anything,
    "files": _files(is_skill=False),
    "annotations": _anything,
    "expectations": _list(_PROSE),
    "reference": _PROSE,
    "judges": _list(_judge, _MOST_JUDGES),
    "should_trigger": _anything,
    "tags": _list(_NAME),
    # Nothing else, since a case's setting would replace one that the host adds to the config.
    "overrides": _fields({"timeout": _TIMEOUT}),
}
_SUITE = {
    **_plain("$schema skilleval"),
    "name": _NAME,
    "skill": _files(is_skill=True),
    "other_skills": _list(_files(is_skill=True), _MOST_SKILLS),
    "prompt": _template,
    "cases": _list(_fields(_CASE), _MOST_CASES),
    "drafts": _list(_fields(_CASE), _MOST_CASES),
    "judges": _list(_judge, _MOST_JUDGES),
    "pairwise": _judge,
    "thresholds": _anything,
    "reward": _fields(_plain("judge normalize weights raw score_range gate")),
    "outputs": _list(_output),
    "folders": _list(_path),
    "deny": _list(_deny_rule),
    "timeout": _TIMEOUT,
    "max_turns": _number(1, 200),
    "system_prompt": _PROSE,
}


def screened(document: Node) -> Node:
    """The document without what is refused. Each refusal is one of its problems, so the rest is read only for more."""
    return attrs.evolve(document, value=_fields(_SUITE)(document) or Value({}, NO_LINE))
