"""Finding the cases in a document of any shape, and telling such a document from its look-alikes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import frozen

from skilleval._parsing.document import Node
from skilleval._parsing.reading import EVAL_FOLDERS
from skilleval._parsing.skill import skill_file
from skilleval._suite.formats.loose import keys
from skilleval._suite.formats.loose.keys import Fields, is_filled, is_scalar, spelled

_LIST = r"(?:evals|evaluations|cases|tests|testcases|queries|scenarios|prompts|examples|tasks|questions|triggers)"
_CASES = re.compile(
    rf"(?!retired|disabled|skipped|removed|deprecated|archived)(?:\w+_)?{_LIST}|suites|groups|skills|expects"
)
_POSITIVE = re.compile(rf"(?:should_trigger|positives?|expected_matches)(?:_{_LIST})?")
_NEGATIVE = re.compile(rf"(?:should_not_trigger|shouldnt_trigger|negatives?|expected_no_matches)(?:_{_LIST})?")
_EVAL_NAME = re.compile(r"(?:^|_)(?:evals?|evaluations?|trigger(?:s|ing)?|(?:test)?cases|queries)(?:_|$)")
_RECORD_NAME = re.compile(r"(?:^|_)(?:results?|grading|timing|feedback|history|metadata|report)$|^benchmark$")
_KEY = re.compile(r'([A-Za-z][\w-]{0,40})"? ?:')
_START = 4000
_EVERYDAY = keys.names("answer reference expected checks criteria contains regex should must forbidden expect assert")
_TELLING = tuple(
    name for name in (*keys.FLAG, *keys.EXPECTED_SKILL, *keys.REFERENCE, *keys.CHECKS) if name not in _EVERYDAY
)


@frozen
class Entry:
    """One case as it is written, with what its place in the document says of it."""

    node: Node
    should_trigger: bool | None = None
    skill: str | None = None
    name: str | None = None
    """Its key, where the cases are a mapping."""
    around: tuple[Node, ...] = ()
    """The mappings that hold its list, outermost first."""

    @property
    def fields(self) -> Fields:
        return Fields(self.node)

    @property
    def has_prompt(self) -> bool:
        return _has_prompt(self.node) or (is_scalar(self.node) and self.should_trigger is not None)

    @property
    def is_validators(self) -> bool:
        """Whether it is a scenario in an eval.yaml of .NET's skill-validator."""
        is_scenario = self.node.path.name == "eval.yaml" and self.node.key.startswith("scenarios[")
        return is_scenario and not self.node.findings.as_released

    @property
    def has_flag(self) -> bool:
        return self.should_trigger is not None or self.fields.has(*keys.FLAG, *keys.OPPOSITE_FLAG)


def entries(document: Node) -> list[Entry]:
    if _has_prompt(document) and not case_lists(document):
        return [Entry(document)]
    return list(_within(document, None, None, ()))


def case_lists(node: Node) -> dict[str, Node]:
    """The keys of a mapping that hold cases."""
    return {name: field for name, field in Fields(node).present().items() if _holds_cases(name, field)}


def _holds_cases(name: str, node: Node) -> bool:
    if not (node.is_list or node.is_mapping):
        return False
    if _POSITIVE.fullmatch(name) or _NEGATIVE.fullmatch(name) or name in ("evals", "cases", "test_cases"):
        return True
    if not _CASES.fullmatch(name) or (name == "expects" and node.findings.as_released):
        return False
    if node.is_mapping and case_lists(node):
        return True
    inside = node.items() if node.is_list else node.fields().values()
    return any(_has_prompt(item) or _group_lists(item) for item in inside) or (name == "evaluations" and not inside)


def _group_lists(node: Node) -> bool:
    return node.is_mapping and not _has_prompt(node) and bool(case_lists(node))


def _within(node: Node, flag: bool | None, skill: str | None, around: tuple[Node, ...]) -> Iterator[Entry]:
    if lists := case_lists(node):
        for name, listed in lists.items():
            # "negative_cases" with checks of their own may be cases of bad input, which should still trigger.
            said = True if _POSITIVE.fullmatch(name) else False if _NEGATIVE.fullmatch(name) else flag
            is_vague = name.startswith(("positive", "negative")) and _has_checks(listed)
            yield from _within(listed, flag if is_vague else said, skill, (*around, node))
        return
    members: Sequence[tuple[str | None, Node]] = []
    if node.is_list:
        members = [(None, item) for item in node.items()]
    elif around:
        members = [(key, member) for key, member in node.fields().items() if not keys.is_remark(key)]
    for key, member in members:
        if _group_lists(member):
            yield from _within(member, flag, Fields(member).text(*keys.SKILL) or skill, around)
        elif member.is_list and key is not None:
            yield from _within(member, flag, skill, around)
        elif is_filled(member) and not (member.is_mapping and all(map(keys.is_remark, member.value.data))):
            yield Entry(member, flag, skill, key, around)


def _has_checks(node: Node) -> bool:
    return node.is_list and any(Fields(item).has(*keys.CHECKS, *keys.REFERENCE) for item in node.items())


def _has_prompt(node: Node) -> bool:
    if not node.is_mapping:
        return False
    return any(
        isinstance(value.data, str) and (spelled(key) in keys.PROMPT or keys.slip_for(key) in keys.PROMPT)
        for key, value in node.value.data.items()
    )


def is_named_like_evals(path: Path) -> bool:
    return bool(_EVAL_NAME.search(spelled(path.stem))) and not _RECORD_NAME.search(spelled(path.stem))


def was_meant_as_suite(path: Path, text: str) -> bool:
    """For a file from which no cases can be read: whether its name, its place and its keys are a suite's."""
    if _RECORD_NAME.search(spelled(path.stem)):
        return False
    is_named, is_in_evals = is_named_like_evals(path), path.parent.name.lower() in EVAL_FOLDERS
    is_table = path.suffix.lower() in (".csv", ".tsv")
    start = text.lstrip()[:_START]
    written = re.split(r"[,;\t|]", start.partition("\n")[0]) if is_table else _KEY.findall(start)
    names = {spelled(name.strip('" ')) for name in written}
    if is_named and (is_in_evals or (skill_file(path.parent) and spelled(path.stem) in ("cases", "evals"))):
        return True
    if not names.isdisjoint(keys.RESULTS):
        return False
    asks, checks = not names.isdisjoint(keys.PROMPT), not names.isdisjoint((*keys.CHECKS, *_TELLING))
    if is_named or is_in_evals:
        return "prompt" in names or (asks and checks) or not names.isdisjoint(_TELLING)
    return asks and not names.isdisjoint(_TELLING)


def may_be_cases(names: set[str], path: Path) -> bool:
    """Whether `look_like_cases` could be true of a file with these keys, at any depth. Change the two together."""
    if any("trigger" in name or _POSITIVE.fullmatch(name) or _NEGATIVE.fullmatch(name) for name in names):
        return True
    has_prompt = any(name in keys.PROMPT or keys.slip_for(name) in keys.PROMPT for name in names)
    is_placed = is_named_like_evals(path) or path.parent.name.lower() in EVAL_FOLDERS
    return is_placed or "prompt" in names or (has_prompt and not names.isdisjoint((*_TELLING, "evals")))


def look_like_cases(found: Sequence[Entry], path: Path) -> bool:
    """Whether these are things to ask an agent, and not results, a catalogue or some other data."""
    fields = [entry.fields for entry in found]
    is_named = is_named_like_evals(path)
    if not found or all(entry.has(*keys.RESULTS) for entry in fields):
        return False
    is_telling = any(entry.has(*_TELLING) for entry in fields)
    if not any(entry.has_prompt for entry in found):
        # Cases that lack their prompts are still claimed, so that the error can say so.
        names_skill = any(Fields(holder).has(*keys.SKILL) for holder in found[0].around)
        return (is_telling or names_skill) and path.stem.lower() == "evals"
    is_telling = is_telling or any(map(_is_in_telling_list, found))
    if is_telling and not _RECORD_NAME.search(spelled(path.stem)):
        return True
    if any(entry.has("output", "response", "score", "result") for entry in fields):
        return is_named and is_telling
    if all(entry.should_trigger is not None and entry.node.is_mapping for entry in found):
        return True
    is_bare = all(entry.has("prompt") and keys.KNOWN.issuperset(entry.present()) for entry in fields)
    return is_named or is_telling or is_bare or path.parent.name.lower() in EVAL_FOLDERS


def _is_in_telling_list(entry: Entry) -> bool:
    return bool(entry.around) and Fields(entry.around[-1]).has("evals", "should_trigger", "should_not_trigger")
