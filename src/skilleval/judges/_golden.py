"""Comparing an output with the expected file."""

from __future__ import annotations

import difflib
import json
import unicodedata
from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import Any, Literal

from attrs import evolve, field, frozen

from skilleval._collect.omissions import explain
from skilleval._core.errors import ConfigError, suggest
from skilleval._core.logs import shorten
from skilleval._core.paths import absolute, as_workspace_path
from skilleval._core.score import Score
from skilleval._documents import (
    Damaged,
    NotText,
    Unreadable,
    content_difference,
    is_lock_file,
    is_office_name,
    name_problems,
    read_lines,
    searchable_text,
)
from skilleval._io.files import display_path
from skilleval._io.text import decode, decode_if_text, encode
from skilleval.judges import _searched
from skilleval.judges._base import BaseJudge, ModelUse
from skilleval.judges._content import parse_json
from skilleval.judges._context import Context
from skilleval.judges._evidence.framing import Exhibit
from skilleval.judges._file_names import file_names, unwritten
from skilleval.judges._reference import judge_against_reference
from skilleval.judges._unseen import undecided

KINDS = ("text", "json", "bytes")
_LONGEST_DIFF = 4000
_MOST_LINES_DIFFED = 2000


def _check_kind(judge: object, attribute: object, kind: str | None) -> None:
    if kind is not None and kind not in KINDS:
        raise ConfigError(f'kind: "{kind}" is not a kind of golden. {suggest(kind, KINDS)}')


@frozen
class Golden(BaseJudge):
    """Passes if an output equals a golden, which is a file with the expected content. A mismatch fails with a diff.

    What "equals" means depends on `kind`:

    - "json" is the default for a .json golden. The parsed values must be equal. Key order and spacing do not matter, 1
      equals 1.0, and true does not equal 1.
    - With no `kind`, a Word, Excel or PowerPoint golden is compared by its content. The text and its order, headings,
      lists, comments, tracked changes, typed values (to 15 digits), formulas, chart data and the bytes of pictures must
      be the same. Fonts, colours, layout, number formats, spacing, stored results, the letter case of formulas, page
      numbers, the author and the dates of saving may differ.
    - "bytes" is the default for any other binary golden. The files must be identical.
    - "text" is the default for the rest. Line ends, a BOM, trailing white space and the way that accents are stored may
      differ.

    Prose and PDFs rarely match exactly. So if you have set a judge model, it grades a text or PDF that does not match,
    with the golden as the reference answer.

    Args:
        expected: The golden file. The agent never gets it.
        path: The file in the workspace to compare. By default it is the collected file with the golden's name, or else
            the only collected file, or else the reply.
        kind: How to compare.
        exact: Never ask the judge model about a mismatch.
        optional: Pass if the agent did not write the file at `path`.
    """

    expected: Path = field(converter=absolute)
    path: str | None = field(default=None, converter=as_workspace_path)
    kind: Literal["text", "json", "bytes"] | None = field(default=None, kw_only=True, validator=_check_kind)
    exact: bool = field(default=False, kw_only=True)
    optional: bool = field(default=False, kw_only=True)
    name: str = field(default="golden", kw_only=True)

    def __call__(self, ctx: Context, /) -> Score | Awaitable[Score]:
        if failure := unwritten(ctx, self.path):
            is_excused = self.optional and failure.error is None
            return Score(True, f"{self.path} is optional, and was not written.") if is_excused else failure
        path, unseen = (self.path, []) if self.path else self._likely_output(ctx)
        if unseen:
            return undecided(f"nothing can be compared with {self.expected.name}", unseen)
        actual = ctx.outputs.files.read_bytes(path) if path else encode(ctx.outputs.reply)
        expected = self.expected.read_bytes()
        try:
            difference = self._difference(expected, actual, path or "the reply")
        except Damaged as error:
            return Score(False, f"{path or 'The reply'} differs from {self.expected.name}: {error}")
        if difference is None:
            return Score(True, f"{path or 'The reply'} matches {self.expected.name}")
        mismatch = f"{path or 'The reply'} differs from {self.expected.name}: {difference}"
        if ctx.model is not None and self._is_prose(expected) and _is_pdf(expected) == _is_pdf(actual):
            reference, answer = _text_of(expected, self.expected.name), _text_of(actual, path or "the reply")
            if reference and answer and answer.strip():
                return _against_reference(ctx, reference, Exhibit(path or "the reply", answer), mismatch)
        return Score(False, mismatch)

    def _difference(self, expected: bytes, actual: bytes, name: str) -> str | None:
        kind = self._kind(expected)
        if kind == "content":
            is_alike = name.lower().endswith(self.expected.suffix.lower())
            return content_difference(expected, actual, name if is_alike else self.expected.name)
        if kind == "text":
            return _text_difference(_words(expected, self.expected.name), _words(actual, name))
        return (_json_difference if kind == "json" else _bytes_difference)(expected, actual)

    def _is_prose(self, expected: bytes) -> bool:
        return not self.exact and (self._kind(expected) == "text" or _is_pdf(expected))

    def _model_use(self) -> ModelUse:
        return "may" if self.expected.is_file() and self._is_prose(self.expected.read_bytes()) else "none"

    def _likely_output(self, ctx: Context) -> tuple[str | None, list[str]]:
        """The file to compare, or None for the reply. Also what is missing, if that keeps it from being known."""
        files, unknown = file_names(ctx)
        files = [path for path in files if not is_lock_file(path)]
        namesakes = [path for path in files if path.rpartition("/")[2] == self.expected.name]
        if len(namesakes) == 1:
            unknown = [
                omission
                for omission in unknown
                if omission.part == "folder" or omission.path.endswith(self.expected.name)
            ]
        path = next((found[0] for found in (namesakes, files) if len(found) == 1), None)
        return path, [*map(explain, unknown), *([] if path else _searched.reply(ctx, all_messages=False).unseen)]

    def _kind(self, expected: bytes) -> str:
        if self.kind is not None:
            return self.kind
        if self.expected.suffix.lower() == ".json":
            return "json"
        if _is_office_file(expected, self.expected.name):
            return "content"
        return "bytes" if _is_pdf(expected) or decode_if_text(expected) is None else "text"

    def _problems(self) -> Iterable[str]:
        if not self.expected.is_file():
            yield f"the golden {display_path(self.expected)} does not exist. Create it, or correct the path."
        elif self._kind(expected := self.expected.read_bytes()) == "json":
            try:
                parse_json(decode(expected))
            except ValueError as error:
                yield f'the golden {display_path(self.expected)} is not JSON ({error}). Correct it, or use kind "text".'
        elif self.kind != "bytes" and _is_office_file(expected, self.expected.name):
            try:
                read_lines(expected, display_path(self.expected), calculate=False)
            except (Damaged, Unreadable) as error:
                yield f'the golden cannot be compared by its content, only with kind "bytes". {error}'
        elif self._kind(expected) == "text" and is_office_name(self.path or ""):
            yield from name_problems(self.path)

    def _sources(self) -> Iterable[Path]:
        return [self.expected]


async def _against_reference(ctx: Context, reference: str, answer: Exhibit, mismatch: str) -> Score:
    verdict = await judge_against_reference(ctx, reference, answer)
    return evolve(verdict, reason=f"Judged against the golden as a reference: {verdict.reason}\n{mismatch}")


def _is_pdf(content: bytes) -> bool:
    return content.startswith(b"%PDF-")


def _is_office_file(content: bytes, name: str) -> bool:
    return is_office_name(name) and decode_if_text(content[:1024], truncated=True) is None


def _words(content: bytes, name: str) -> bytes:
    """What is compared as text: an office file's words, and any other file as it is."""
    return encode(searchable_text(content, name)) if _is_office_file(content, name) else content


def _text_of(content: bytes, name: str) -> str | None:
    try:
        return searchable_text(content, name)
    except (Damaged, NotText):
        return None


def _bytes_difference(expected: bytes, actual: bytes) -> str | None:
    if expected == actual:
        return None
    shorter = min(len(expected), len(actual))
    offset = next((n for n in range(shorter) if expected[n] != actual[n]), shorter)
    return f"first at byte {offset:,}; expected {len(expected):,} bytes, got {len(actual):,}"


def _text_difference(expected: bytes, actual: bytes) -> str | None:
    texts = (unicodedata.normalize("NFC", decode(content)) for content in (expected, actual))
    wanted, got = ([line.rstrip() for line in text.rstrip().split("\n")] for text in texts)
    return None if wanted == got else _diff(wanted, got)


def _json_difference(expected: bytes, actual: bytes) -> str | None:
    wanted = parse_json(decode(expected))
    try:
        got = parse_json(decode(actual))
    except ValueError as error:
        return f"it is not JSON ({error})"
    if _same_json(wanted, got):
        return None
    return _diff(
        *(json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False).split("\n") for value in (wanted, got))
    )


def _same_json(left: Any, right: Any) -> bool:
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same_json(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _diff(expected: list[str], actual: list[str]) -> str:
    # difflib is quadratic, so a long file is shown from its first difference only.
    start = 0
    if max(len(expected), len(actual)) > _MOST_LINES_DIFFED:
        pairs = enumerate(zip(expected, actual, strict=False))
        start = next((n for n, (left, right) in pairs if left != right), min(len(expected), len(actual)))
    window = slice(start, start + _MOST_LINES_DIFFED)
    labels = [f"{side} (from line {start + 1})" if start else side for side in ("expected", "actual")]
    lines = difflib.unified_diff(expected[window], actual[window], labels[0], labels[1], lineterm="", n=2)
    return "\n" + shorten("\n".join(lines), _LONGEST_DIFF)
