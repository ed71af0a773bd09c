"""Finding an edit that copies a case's answers into the skill."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from skilleval._collect.keys import annotated_files
from skilleval._core.case import Case
from skilleval._io.text import decode
from skilleval._suite.lint import has_phrase
from skilleval.judges import Contains, Golden

_ANSWER_KEY = re.compile(r"expect(?!ed_files)|answer|gold|reference", re.IGNORECASE)
_SHORTEST_ANSWER = 3
_SHORTEST_LINE = 30
_CASES_IN_A_RULE = 3


class Giveaways:
    """The phrases that belong to one case or two: their prompts and answers. Making it blocks."""

    def __init__(self, cases: Sequence[Case], original: Mapping[str, str]) -> None:
        wanted = {case.id: {_squeezed(text) for text in _wanted_strings(case)} for case in cases}
        wanted_by = Counter(text for strings in wanted.values() for text in strings)
        # What many cases ask for is a rule, such as a sign-off, and a skill has to be able to state it.
        least = min(_CASES_IN_A_RULE, max(2, sum(map(bool, wanted.values())) // 2 + 1))
        known = _squeezed("\n".join(original.values()))
        self._owners = {
            phrase: case.id
            for case in cases
            for phrase in sorted({*wanted[case.id], *map(_squeezed, _passages(case))})
            if len(phrase) >= _SHORTEST_ANSWER and wanted_by[phrase] < least and not has_phrase(known, phrase)
        }

    def pasted(self, texts: Mapping[str, str]) -> tuple[str, str] | None:
        """A case's id and the phrase of it that the texts have gained."""
        text = _squeezed("\n".join(texts.values()))
        return next(((case_id, phrase) for phrase, case_id in self._owners.items() if has_phrase(text, phrase)), None)


def _squeezed(text: str) -> str:
    return " ".join(text.casefold().split())


def _wanted_strings(case: Case) -> Iterator[str]:
    for judge in case.judges:
        if isinstance(judge, Contains) and not judge.absent:
            yield from judge.strings
    files = dict(annotated_files(case))
    for key, value in case.annotations.items():
        if _ANSWER_KEY.search(str(key)) and key not in files:
            values = value if isinstance(value, list | tuple) else [value]
            yield from (str(wanted) for wanted in values if type(wanted) in (str, int, float))


def _passages(case: Case) -> Iterator[str]:
    if len(case.prompt) >= _SHORTEST_LINE:
        yield case.prompt
    files: list[Path] = [judge.expected for judge in case.judges if isinstance(judge, Golden)]
    answers = [case.reference or ""]
    for file in (*files, *(path for _, path in annotated_files(case))):
        with suppress(OSError):  # the runner reports it
            answers.append(decode(file.read_bytes()))
    for answer in answers:
        yield answer
        yield from (line for line in answer.splitlines() if len(line.strip()) >= _SHORTEST_LINE)
