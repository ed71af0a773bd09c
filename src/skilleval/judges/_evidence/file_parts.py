"""One file as evidence: its text, its pages, and how it differs from the original."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from skilleval._collect.files import MAX_FILE_BYTES
from skilleval._collect.inputs import is_private
from skilleval._core.chat import Image
from skilleval._documents import Damaged, NotText, Unreadable, is_document, page_images, read_text
from skilleval._io.files import read_regular
from skilleval._io.media import image_type
from skilleval._io.pictures import CannotScale, scaled
from skilleval.judges._evidence.parts import Part, PicturePart, Rank, TextPart, Unavailable

LARGEST_IMAGE = 3_500_000
HOLDS_SECRET = "it may hold a secret, so no model is shown it"

_HEAD_BYTES = 16
# A larger workbook would take minutes to draw, and its first pages say little.
_LARGEST_DRAWN_WORKBOOK = 200_000
_MOST_LINES_MATCHED = 4000
_CONTEXT_LINES = 3


class File(NamedTuple):
    """A file that may become evidence. It is read only when it is needed."""

    path: str
    head: bytes
    """Its first bytes, which tell its kind."""
    read: Callable[[], bytes]
    """May raise Unavailable."""


def stored_file(path: str, source: Path | bytes) -> File:
    if isinstance(source, bytes):
        return File(path, source[:_HEAD_BYTES], lambda: source)

    def read() -> bytes:
        if is_private(source):
            raise Unavailable(HOLDS_SECRET)
        try:
            if source.stat().st_size > MAX_FILE_BYTES:
                raise Unavailable(f"it is over {MAX_FILE_BYTES // 2**20} MB")
            return read_regular(source)
        except OSError as error:
            raise Unavailable(f"its stored copy cannot be read ({error.strerror or 'not a file'})") from None

    try:
        with source.open("rb") as opened:
            return File(path, opened.read(_HEAD_BYTES), read)
    except OSError:
        return File(path, b"", read)


def file_parts(
    file: File, label: str, rank: Rank, *, is_output: bool = False, is_needed: bool = False
) -> Iterator[Part]:
    """With `is_needed`, reading it may raise Unreadable. Any other file that cannot be read is listed as unseen."""
    path = file.path if is_output else None
    if image_type(file.head):
        yield PicturePart(label, partial(_image, file), rank=rank, path=path)
        return
    yield TextPart(label, partial(file_text, file, is_needed=is_needed and rank <= Rank.SUPPORT), rank=rank, path=path)
    is_pdf = file.head.startswith(b"%PDF-")
    # An input is there for its facts, and only a PDF may hold them as pictures of text.
    if is_pdf or (is_output and is_document(file.head, file.path)):
        on_request = rank > Rank.SUPPORT or (not is_pdf and _is_large_workbook(file))
        pages = partial(_pages, file)
        yield PicturePart(f"pages of {label}", pages, rank=rank, path=path, is_document=True, on_request=on_request)


def file_text(file: File, *, is_needed: bool = False) -> str:
    content = file.read()
    try:
        return read_text(content, file.path)
    except Damaged as error:
        return f"(This file is damaged, and does not open. {error})"
    except NotText:
        raise Unavailable(f"it is a binary file of {len(content):,} bytes, with no text to read") from None
    except Unreadable as error:
        if is_needed:
            raise
        raise Unavailable(str(error).rstrip(".")) from None


def diff_part(original: File, edited: File, rank: Rank) -> TextPart:
    def load() -> str:
        try:
            before = file_text(original)
        except Unavailable as error:
            raise Unavailable(f"the original cannot be shown: {error}") from None
        lines = _diff(before.split("\n"), file_text(edited).split("\n"))
        return "\n".join(lines) or "(The text is the same. Something else changed, such as formatting or line ends.)"

    return TextPart(f"diff of {edited.path}, from the input to what the agent left", load, rank=rank, path=edited.path)


def _is_large_workbook(file: File) -> bool:
    try:
        return file.path.lower().endswith((".xlsx", ".xlsm")) and len(file.read()) > _LARGEST_DRAWN_WORKBOOK
    except Unavailable:
        return False


def _image(file: File, most: int) -> tuple[Sequence[Image], int]:
    content = file.read()
    try:
        return [scaled(Image(content, image_type(content) or ""), LARGEST_IMAGE)], 1
    except CannotScale as error:
        raise Unavailable(str(error)) from None


def _pages(file: File, most: int) -> tuple[Sequence[Image], int]:
    try:
        pages, count = page_images(file.read(), file.path, most)
    except Damaged:
        # Its text says so, and the fault is the agent's.
        return [], 0
    except Unreadable as error:
        raise Unavailable(str(error).rstrip(".")) from None
    if not count and not file.head.startswith(b"%PDF-"):
        raise Unavailable("LibreOffice is not installed, so they cannot be drawn")
    return [Image(page, "image/png") for page in pages], count


def _diff(old: list[str], new: list[str]) -> Iterator[str]:
    """A unified diff. difflib is quadratic, so it gets only the lines between the first and the last change."""
    if old == new:
        return
    if old[-1] == new[-1] == "":
        old, new = old[:-1], new[:-1]
    start = _equal_lines(old, new)
    end = min(_equal_lines(old[::-1], new[::-1]), len(old) - start, len(new) - start)
    start, end = max(0, start - _CONTEXT_LINES), max(0, end - _CONTEXT_LINES)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _MOST_LINES_MATCHED:
        yield from _changed_lines(old, new, start)
        return
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{start + old_start + 1},{old_end - old_start} +{start + new_start + 1},{new_end - new_start} @@"
        for kind, old_from, old_to, new_from, new_to in group:
            yield from (f"{' ' if kind == 'equal' else '-'}{line}" for line in islice(old, old_from, old_to))
            if kind != "equal":
                yield from (f"+{line}" for line in islice(new, new_from, new_to))


def _equal_lines(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((number for number, (left, right) in pairs if left != right), min(len(old), len(new)))


def _changed_lines(old: list[str], new: list[str], start: int) -> Iterator[str]:
    """A diff in one pass. It is always right, but where lines repeat or move it is not the shortest."""
    old_left, new_left = Counter(old), Counter(new)
    old_at = new_at = 0
    is_in_hunk = False
    while old_at < len(old) or new_at < len(new):
        has_both = old_at < len(old) and new_at < len(new)
        is_same = has_both and old[old_at] == new[new_at]
        if not is_same and not is_in_hunk:
            yield f"@@ -{start + old_at + 1} +{start + new_at + 1} @@"
        is_in_hunk = not is_same
        is_removed, is_added = old_at < len(old), new_at < len(new)
        if has_both and not is_same:
            is_surplus = old_left[old[old_at]] > new_left[old[old_at]]
            is_extra = new_left[new[new_at]] > old_left[new[new_at]]
            is_added = is_extra
            is_removed = is_surplus or not is_extra
        if is_removed:
            yield from [] if is_same else [f"-{old[old_at]}"]
            old_left[old[old_at]] -= 1
            old_at += 1
        if is_added:
            yield from [] if is_same else [f"+{new[new_at]}"]
            new_left[new[new_at]] -= 1
            new_at += 1
