"""Advice on a dataset: what loads and runs, but would measure the wrong thing."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import frozen

from skilleval._core.case import Case
from skilleval._core.data import Serializable
from skilleval._core.errors import ConfigError
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import display_path, file_sha256, sha256, source_files
from skilleval._io.text import decode_if_text
from skilleval._parsing.skill import Skill, quotes_skill
from skilleval._suite.personal_data import personal_data
from skilleval._suite.skill_search import find_skill
from skilleval.judges import Budget, Contains, FileExists, Golden
from skilleval.judges._base import source_files_of
from skilleval.judges._content import compact_json
from skilleval.judges._context import Judge
from skilleval.judges._files import glob_matches

if TYPE_CHECKING:
    from skilleval._suite.admission import Admission
    from skilleval._suite.dataset import DatasetOrigin

LARGEST_FIXTURE = 100_000
_MOST_BYTES_READ = 1_000_000

_EDGE_WORDS = "edge|corner case|boundary|empty|missing|zero|blank|null|invalid|malformed|corrupt|broken|ambiguous"
_EDGE_PROMPT = re.compile(rf"\b({_EDGE_WORDS}|(has|have|with|is|are) no|(does|do) not (exist|have))\b")
_EDGE_LABEL = re.compile(rf"\b({_EDGE_WORDS}|corner|no|none|without|unknown|absent|bad|quiet|unsupported)\b")
_FILE_NAME = re.compile(r"[\w./-]+\.[a-z]\w{0,4}\W*")


@frozen
class Finding(Serializable):
    """One piece of advice from `Dataset.lint`.

    Attributes:
        code: The kind of finding, such as "answer-in-prompt".
        case_id: The case that it is about, or None if it is about the whole dataset.
        message: What is wrong, and how to fix it.
    """

    code: str
    case_id: str | None
    message: str

    def __str__(self) -> str:
        return f"{'' if self.case_id is None else f'case {self.case_id}: '}{self.message} [{self.code}]"


@frozen
class _Content:
    size: int
    digest: str
    text: str
    """Empty for a binary file or a folder."""
    personal: tuple[str, ...]


def lint(
    cases: Sequence[Case], drafts: Sequence[Case], origin: DatasetOrigin, answers: Iterable[Path]
) -> list[Finding]:
    """`answers` is the eval material of the cases."""
    fixtures = {source for case in (*cases, *drafts) for source in case.files.values() if isinstance(source, Path)}
    return list(_Linter(origin, [*answers, *source_files_of(origin.judges)], fixtures).findings(cases, drafts))


class _Linter:
    def __init__(self, origin: DatasetOrigin, answers: Sequence[Path], fixture_paths: set[Path]) -> None:
        self._origin, self._answers, self._fixture_paths = origin, answers, fixture_paths
        # A dataset that no Config holds yet may well be meant for a skill.
        self._may_trigger = origin.skill is not None or origin.root is None
        self._contents: dict[Path | bytes, _Content | None] = {}
        self._reported: set[Path | bytes] = set()
        self._first_ids: dict[str, str] = {}

    def findings(self, cases: Sequence[Case], drafts: Sequence[Case]) -> Iterator[Finding]:
        for code, message in (*self._names(), *self._balance(cases, drafts), *self._goldens(self._origin.judges)):
            yield Finding(code, None, message)
        for n, case in enumerate((*cases, *drafts)):
            found = [*self._leaks(case), *self._fixtures(case), *self._goldens(case.judges), *self._repeats(case)]
            found += self._inputs(case)
            if n < len(cases) and not self._is_judged(case):
                found.append(("unjudged", "nothing judges it. Add a judge, an expectation or should_trigger."))
            yield from (Finding(code, case.id, message) for code, message in dict.fromkeys(found))

    def _names(self) -> Iterator[tuple[str, str]]:
        skill = self._origin.skill
        if skill is None:
            return
        try:
            loaded = skill if isinstance(skill, Skill) else find_skill(skill, self._origin.root or Path.cwd())
        except ConfigError as error:
            yield "missing-skill", str(error)
            return
        names = {"the folder": loaded.path.name, "SKILL.md": loaded.name}
        if declared := self._origin.declared_skill:
            names["the eval file"] = declared.rstrip("/").rpartition("/")[2].rpartition(":")[2]
        if len(set(names.values())) > 1:
            said = ", ".join(f'{place} says "{name}"' for place, name in names.items())
            yield "names-disagree", f"The skill's names disagree: {said}. Use one name everywhere."

    def _balance(self, cases: Sequence[Case], drafts: Sequence[Case]) -> Iterator[tuple[str, str]]:
        if not cases:
            if drafts:
                yield "only-drafts", f"Nothing will run: {pluralize(len(drafts), 'draft')} only. Set status: pinned."
            else:
                yield "no-cases", "There are no cases. Start with a main one, an edge and an unrelated prompt."
            return
        if self._may_trigger and not any(case.should_trigger is False for case in cases):
            yield "no-negative-case", "No case is negative. Add an unrelated prompt with should_trigger: false."
        tasks = [case for case in cases if case.should_trigger is not False and self._checks_the_work(case)]
        if tasks and not any(map(self._is_edge, tasks)):
            yield "no-edge-case", 'No case looks like an edge. Add one with empty or missing input, named "edge-...".'

    def _is_edge(self, case: Case) -> bool:
        label = re.sub(r"[\W_]+", " ", " ".join((case.id, *case.tags, str(case.annotations.get("name", "")))))
        if _EDGE_LABEL.search(label.lower()) or _EDGE_PROMPT.search(case.prompt.lower()):
            return True
        names = (source.stem for source in case.files.values() if isinstance(source, Path))
        return any(_EDGE_PROMPT.search(name.lower().replace("_", " ")) for name in names)

    def _checks_the_work(self, case: Case) -> bool:
        judges = (*self._origin.judges, *case.judges)
        return bool(case.expectations or case.reference) or any(not isinstance(judge, Budget) for judge in judges)

    def _is_judged(self, case: Case) -> bool:
        return self._checks_the_work(case) or (self._may_trigger and case.should_trigger is not None)

    def _leaks(self, case: Case) -> Iterator[tuple[str, str]]:
        answers = [case.reference or ""]
        for judge in (*self._origin.judges, *case.judges):
            if isinstance(judge, Contains) and not judge.absent:
                answers += judge.strings
            elif isinstance(judge, Golden) and (content := self._content(judge.expected)):
                answers.append(content.text if content.size <= 4 * len(case.prompt) + 100 else "")
        # "orders" in "Read orders.json" gives nothing away.
        prompt = " ".join(word for word in case.prompt.casefold().split() if not _FILE_NAME.fullmatch(word))
        for answer in answers:
            wanted = " ".join(answer.split())
            if len(wanted) > 1 and has_phrase(prompt, wanted.casefold()):
                fix = "Move it to a fixture, or check for something that the agent has to work out."
                yield "answer-in-prompt", f'the prompt already holds the answer "{wanted:.60}". {fix}'

    def _fixtures(self, case: Case) -> Iterator[tuple[str, str]]:
        written = {
            "the prompt": case.prompt,
            "the input": compact_json(case.input),
            "the expected answer": "\n".join((case.reference or "", *case.expectations)),
        }
        for place, text in written.items():
            yield from (("personal-data", f"{place} has {finding}") for finding in personal_data(text))
        for name, source in case.files.items():
            place = f"the fixture {name if isinstance(source, bytes) else display_path(source)}"
            content = self._content(source)
            if content is None:
                yield "missing-fixture", f"{place} does not exist or cannot be read. Create it, or correct the path."
            elif self._is_new(source):
                if content.size > LARGEST_FIXTURE:
                    fix = f"Cut it to what the case needs, under {LARGEST_FIXTURE:,}."
                    yield "oversized-fixture", f"{place} is {content.size:,} bytes. {fix}"
                yield from (("personal-data", f"{place} has {finding}") for finding in content.personal)

    def _inputs(self, case: Case) -> Iterator[tuple[str, str]]:
        """What the files that the agent is given would give away, or pass by themselves."""
        given = self._admission.case_files(case.files)
        for path, kind in given.named_answers.items():
            yield "answer-in-fixture", f"the fixture {display_path(path)} is given to the agent ({kind}). Remove it."
        if held := format_list(map(display_path, given.held_back)):
            yield "fixture-held-back", f"its fixtures take in {held}, which the agent will not get. Name only inputs."
        texts = {name: content.text for name, source in given.files.items() if (content := self._content(source))}
        for name, text in texts.items():
            if self._skill is not None and quotes_skill(text, self._skill):
                yield "skill-in-fixture", f"the fixture {name} holds the skill, so a baseline has it too. Remove it."
        for judge in (*self._origin.judges, *case.judges):
            if isinstance(judge, FileExists) and _passes_on_names(judge, texts):
                fix = "Check for a file that the agent has to write, or set created=True."
                yield "input-satisfies-check", f'the inputs alone satisfy the check "{judge.name}". {fix}'
            elif isinstance(judge, Contains) and _passes_on_texts(judge, texts):
                fix = "Give the path of a file that the agent has to write, or check for what it has to work out."
                yield "input-satisfies-check", f'the inputs alone satisfy the check "{judge.name}". {fix}'

    @cached_property
    def _skill(self) -> Skill | None:
        with suppress(ConfigError):
            return find_skill(self._origin.skill, self._origin.root or Path.cwd()) if self._origin.skill else None
        return None

    @cached_property
    def _admission(self) -> Admission:
        # The readers of other suites need Dataset, which needs this module.
        from skilleval._suite.admission import Admission
        from skilleval._suite.other_suites import answers_near

        homes = [self._origin.root or Path.cwd(), *([self._skill.path] if self._skill else [])]
        return Admission(self._answers, partial(answers_near, self._fixture_paths, (), ()), homes)

    def _goldens(self, judges: Sequence[Judge]) -> Iterator[tuple[str, str]]:
        for golden in (judge.expected for judge in judges if isinstance(judge, Golden)):
            place = f"the golden {display_path(golden)}"
            content = self._content(golden) if os.path.isfile(golden) else None  # noqa: PTH113
            if content is None:
                yield "missing-golden", f"{place} does not exist or cannot be read. Create it, or correct the path."
            elif self._is_new(golden):
                yield from (("personal-data", f"{place} has {finding}") for finding in content.personal)

    def _repeats(self, case: Case) -> Iterator[tuple[str, str]]:
        files = sorted(
            (name, content.digest if (content := self._content(source)) else str(source))
            for name, source in case.files.items()
        )
        settings = [sorted(mapping.items(), key=lambda pair: str(pair[0])) for mapping in (case.input, case.overrides)]
        first = self._first_ids.setdefault(compact_json([case.prompt.casefold().split(), files, settings]), case.id)
        if first != case.id:
            yield "duplicate", f'it gives the agent the same task as "{first}". Merge the two, or change one.'

    def _is_new(self, source: Path | bytes) -> bool:
        """A file that many cases share is reported once."""
        is_new = source not in self._reported
        self._reported.add(source)
        return is_new

    def _content(self, source: Path | bytes) -> _Content | None:
        if source not in self._contents:
            self._contents[source] = None
            with suppress(OSError, ValueError):
                self._contents[source] = _read(source)
        return self._contents[source]


def _passes_on_names(judge: FileExists, names: Iterable[str]) -> bool:
    if judge.absent or judge.created:
        return False
    return all(any(glob_matches(glob, name) or name.startswith(f"{glob}/") for name in names) for glob in judge.globs)


def _passes_on_texts(judge: Contains, texts: Mapping[str, str]) -> bool:
    fold = str.casefold if judge.ignore_case else str
    searched = [fold(text) for name, text in texts.items() if judge.path in (None, name)]
    return not judge.absent and all(any(fold(wanted) in text for text in searched) for wanted in judge.strings)


def _read(source: Path | bytes) -> _Content | None:
    if isinstance(source, bytes):
        return _examined(source[:_MOST_BYTES_READ], len(source), sha256(source))
    if source.is_dir():
        inner = {name: content for name, file in source_files(source) if (content := _read(file))}
        digest = compact_json({name: member.digest for name, member in inner.items()})
        personal = [f"a file, {name}, with {found}" for name, member in inner.items() for found in member.personal]
        return _Content(
            sum(member.size for member in inner.values()), sha256(ascii(digest).encode()), "", tuple(personal)
        )
    if not source.is_file():
        return None
    with source.open("rb") as file:
        return _examined(file.read(_MOST_BYTES_READ), source.stat().st_size, file_sha256(source))


def _examined(start: bytes, size: int, digest: str) -> _Content:
    text = decode_if_text(start, truncated=size > len(start)) or ""
    return _Content(size, digest, text if size <= LARGEST_FIXTURE else "", tuple(personal_data(text)))


def has_phrase(text: str, phrase: str) -> bool:
    """Whether the phrase is there other than as a part of a longer word or number."""
    start = text.find(phrase)
    while start >= 0:
        before, after = text[start - 1 : start], text[start + len(phrase) :][:1]
        if not (_joins(before, phrase[0]) or _joins(phrase[-1], after)):
            return True
        start = text.find(phrase, start + 1)
    return False


def _joins(left: str, right: str) -> bool:
    # Scripts that put no spaces between words start above this letter.
    return all(character.isalnum() and character < "\u0e00" for character in (left, right))
