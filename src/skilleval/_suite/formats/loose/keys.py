"""The many names that people give to each part of a case. Within a group, the first one present wins."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from skilleval._core.errors import nearest
from skilleval._parsing.document import Node


def names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ID = names("id eval_id case_id test_id")
PROMPT = names(
    "prompt query question task user_prompt user_query user_message user_input user_request request input "
    "instruction utterance"
)
FLAG = names("should_trigger skill_should_trigger should_activate should_invoke expected_trigger expect_trigger")
OPPOSITE_FLAG = names("should_not_trigger")
SKILL = names("skill_name skill")
TARGET_SKILL = names("target_skill skill_under_test tested_skill")
EXPECTED_SKILL = names("expected_skill expect_skill")
EXPECTED_SKILLS = names("expected_skills expect_skills")
FORBIDDEN_SKILLS = names("also_should_not_trigger should_not_trigger_skills forbidden_skills")
ALTERNATIVE_SKILLS = names("acceptable_alternative acceptable_alternatives acceptable_skills")
ACTIVATION = names("expect_activation")
REFERENCE = names(
    "expected_output ground_truth expected_answer expected_response expected_result expected_outcome "
    "reference_answer expected ideal reference answer"
)
FILES = names("files input_files attachments")
FIXTURES = names("fixture fixtures workspace")
TAGS = names("tags")

SENTENCES = names(
    "expectations assertions expected_behavior expected_behaviors expected_behaviour expected_behaviours "
    "grader_assertions expected_chat_output expected_repo_state expected_outputs expectation assertion assert "
    "asserts expect checks expected_checks criteria success_criteria pass_criteria acceptance_criteria "
    "evaluation_criteria grading_criteria rubric should must"
)
FORBIDDEN = names(
    "unexpected_behavior unexpected_behaviors unexpected_behaviour unexpected_behaviours unexpected_output "
    "must_not must_not_do should_not forbidden forbidden_behavior forbidden_behaviors forbidden_behaviour "
    "forbidden_actions forbidden_tool_actions anti_patterns"
)
CONTAINS = names("contains must_contain should_contain expected_contains output_contains")
LACKS = names("not_contains must_not_contain should_not_contain expected_not_contains output_not_contains")
MATCHES = names("regex must_match")
FILES_EXIST = names("files_exist")
FILES_ABSENT = names("files_not_exist")
PHRASED = {
    "logs_contain": "The transcript, tool calls and their results included, has this text in any letter case: ",
    "logs_not_contain": "The transcript, tool calls and their results included, nowhere has this text: ",
    "must_include": "The answer includes this: ",
    "should_include": "The answer includes this: ",
    "must_not_include": "The answer does not include this: ",
    "should_not_include": "The answer does not include this: ",
}
CHECKS = (*SENTENCES, *FORBIDDEN, *CONTAINS, *LACKS, *MATCHES, *FILES_EXIST, *FILES_ABSENT, *PHRASED)
KNOWN = frozenset((*ID, *PROMPT, *FLAG, *OPPOSITE_FLAG, *REFERENCE, *FILES, *FIXTURES, *TAGS, *CHECKS, *EXPECTED_SKILL))

RESULTS = names(
    "trigger_rate pass_rate passed pass triggered actual actual_output with_skill without_skill run_id grading"
)
"""Only a record of a finished run has these."""

_GUARDED = names(
    "prompt question should_trigger skill_should_trigger expected_output ground_truth files expectations "
    "assertions expected_behavior unexpected_behavior"
)
_LIKE_A_CHECK = re.compile(
    r"(?:^|_)(?:(?:un)?expect|assert|check|must|should|forbid|requir|allowed|disallow|prohibit|criteri|rubric|verif"
    r"|validat|grader|grading|judge|golden|contain|regex|threshold|pass_if|fail_if|keywords|min_|max_|triggers?$)"
)
_SHAPES_THE_RUN = re.compile(
    r"live_only|setup.*|pre_?conditions?|context|system|system_prompt|turns|messages|history|conversation"
    r"|follow_?ups?.*|env|environment|tools|mocks?|agent_config|model|timeout.*|skip|disabled|enabled|inputs?|cwd"
    r"|repo|file|.*_files?|fixtures?|workspace|sample|prompts?|query|question"
)


@lru_cache(maxsize=4096)
def spelled(key: str) -> str:
    """`Should Trigger?`, `shouldTrigger` and `should-trigger` are all should_trigger."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", key)))
    return "_".join(words).lower()


def is_remark(key: str) -> bool:
    return key.startswith(("_", "$", "//", "#"))


@lru_cache(maxsize=4096)
def slip_for(key: str) -> str | None:
    """The name that `key` misspells. A key that adds a word, like expected_output_zh, is another tool's own."""
    name = spelled(key)
    if name in KNOWN or is_remark(key) or name == "file":
        return None
    alike = [known for known in _GUARDED if abs(len(known) - len(name)) <= 2 and known.count("_") >= name.count("_")]
    shuffled = next((known for known in alike if sorted(known) == sorted(name)), None)
    return shuffled or nearest(name, alike, cutoff=0.86)


class Fields:
    """The keys of a mapping, however they are spelled. It remembers which have been used."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._written = list(node.value.data) if node.is_mapping else []
        self._keys: dict[str, str] = {}
        for key in self._written:
            if not is_remark(key) and (spelled(key) not in self._keys or key == spelled(key)):
                self._keys[spelled(key)] = key
        self._used: set[str] = set()
        self._applied: set[str] = set()

    def has(self, *wanted: str) -> bool:
        return not self._keys.keys().isdisjoint(wanted)

    def present(self, *wanted: str) -> dict[str, Node]:
        """The `wanted` keys in that order or, with none given, all of them."""
        return {name: self.node[self._keys[name]] for name in wanted or self._keys if name in self._keys}

    def use(self, name: str) -> Node:
        key = self._keys.get(name, name)
        self._used.add(key)
        return self.node[key]

    def apply(self, *wanted: str) -> dict[str, Node]:
        """Like `present`, for keys that take effect and also stay in the annotations, where 0.1.0 left them."""
        found = {} if self.node.findings.as_released else self.present(*wanted)
        self._applied.update(self._keys[name] for name in found)
        return found

    def is_applied(self, key: str) -> bool:
        return key in self._applied

    def scalar(self, *wanted: str) -> Node | None:
        """Uses the first of the keys that holds one value, and is not blank."""
        for name, node in self.present(*wanted).items():
            if is_scalar(node) and str(node.text()).strip():
                return self.use(name)
        return None

    def text(self, *wanted: str) -> str | None:
        node = self.scalar(*wanted)
        return None if node is None else node.text()

    def unused(self) -> dict[str, Node]:
        return {key: self.node[key] for key in self._written if key not in self._used}


def is_scalar(node: Node) -> bool:
    return node.is_set and not node.is_list and not node.is_mapping


def is_filled(node: Node) -> bool:
    return node.value.data not in (None, "", [], {})


def each_of(node: Node) -> list[Node]:
    """The items of a list, or a lone value as one."""
    return [item for item in (node.items() if node.is_list else [node]) if is_filled(item)]


def report_if_it_matters(key: str, node: Node) -> bool:
    """Reports an unused key whose author expects it to have an effect."""
    name = spelled(key)
    if is_remark(key) or not is_filled(node):
        return False
    if name == "trigger_keywords":
        return True  # It only explains a case.
    if (name in KNOWN and name not in (*ID, *PROMPT, *FIXTURES)) or _LIKE_A_CHECK.search(name):
        node.leave_out(
            "this looks like a check, but nothing applies it. It is kept in the annotations. "
            'To have it graded, write it as a sentence in a case\'s "expectations".'
        )
    elif _SHAPES_THE_RUN.fullmatch(name):
        node.leave_out(
            "this has no effect here, so the case may not test what it was written to. It is kept in the "
            'annotations. Put what the agent needs in a case\'s "prompt" or "files".'
        )
    else:
        return False
    return True
