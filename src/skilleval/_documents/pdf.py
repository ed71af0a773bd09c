"""Reads the text of a PDF. It needs only pypdf."""

from __future__ import annotations

import hashlib
import html
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from skilleval._documents.content import Line, join, label, plain, section
from skilleval._documents.errors import Unreadable, parsing, past_limit, require
from skilleval._io.text import decode, encode

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 2000

_BUILDS_PATH = {b"m", b"l", b"c", b"v", b"y", b"re"}
_PAINTS_PATH = {b"S", b"s", b"f", b"F", b"f*", b"B", b"B*", b"b", b"b*"}
# Letters that were turned into outlines are many small shapes. A border or a background is a few.
_FEWEST_OUTLINES = 30
_ONLY_A_PAGE_NUMBER = re.compile(r"[\W\d]*(?:page[\W\d]*)?(?:of[\W\d]*)?", re.IGNORECASE)
_SHORTEST_WRAPPED_LINE = 40
_MOST_PARENTS = 50


def page_count(content: bytes, name: str = "The file") -> int:
    """The number of pages in a PDF. Raises Damaged or Unreadable."""
    with _opened(content, name) as reader:
        return len(reader.pages)


def read_pdf(content: bytes, name: str) -> Iterator[Line]:
    with _opened(content, name) as reader:
        if len(reader.pages) > MAX_PAGES:
            raise past_limit(name, f"{MAX_PAGES:,} pages")
        for number, page in enumerate(reader.pages, 1):
            yield section(f"Page {number}")
            yield from _page(page, number)
            yield from dict.fromkeys(_annotations(page))


def unwrapped(text: str) -> str:
    """The text of a PDF, with the lines joined that seem to be one paragraph: a full line, and the one after it."""
    lines = [line.strip() for line in text.split("\n")]
    pieces = []
    for number, line in enumerate(lines):
        longest_near = max(map(len, lines[max(0, number - 3) : number + 4]))
        is_full = len(line) >= max(_SHORTEST_WRAPPED_LINE, longest_near * 0.75)
        is_wrapped = is_full and any(lines[number + 1 : number + 2]) and not line.endswith((".", "!", "?", ":"))
        pieces += [line, " " if is_wrapped else "\n"]
    return "".join(pieces[:-1])


def pdf_objects(content: bytes, name: str) -> Iterator[bytes]:
    """Everything that a PDF stores but its images: page content, attachments, form fields and notes."""
    with _opened(content, name) as reader:
        from pypdf.generic import IndirectObject, StreamObject

        stored = [(number, generation) for generation, numbers in reader.xref.items() for number in numbers]
        for number, generation in [*stored, *((number, 0) for number in reader.xref_objStm)]:
            item = reader.get_object(IndirectObject(number, generation, reader)) if number else None
            if not isinstance(item, StreamObject):
                yield encode(repr(item))
            elif item.get("/Subtype") != "/Image":
                yield item.get_data()


@contextmanager
def _opened(content: bytes, name: str) -> Iterator[PdfReader]:
    require("pdf", f"Reading {name}", "pypdf")
    from pypdf import PdfReader, errors

    with parsing(name, "PDF"):
        try:
            yield PdfReader(io.BytesIO(content))
        except errors.FileNotDecryptedError:
            raise Unreadable(f"{name} is encrypted, so it cannot be read.") from None
        except errors.DependencyError as error:
            raise Unreadable(f"{name} is encrypted or packed in a way that needs another package: {error}") from None
        except getattr(errors, "LimitReachedError", ()) as error:
            raise past_limit(name, f"pypdf ({error})") from None


def _page(page: PageObject, page_number: int) -> Iterator[Line]:
    path: list[object] = []
    graphics: list[bytes] = []
    drawn_objects: list[bytes] = []

    def note_graphics(operator: bytes, operands: Any, matrix: list[float], _: object) -> None:
        if operator in _BUILDS_PATH:
            path.append([round(number, 1) for number in (*operands, *matrix) if isinstance(number, int | float)])
        elif operator in _PAINTS_PATH or operator == b"n":
            if operator != b"n":
                graphics.append(repr(path).encode())
            path.clear()
        elif operator == b"INLINE IMAGE":
            graphics.append(operands["data"])
            drawn_objects.append(operator)
        elif operator == b"Do":
            drawn_objects.append(operator)

    text = page.extract_text(visitor_operand_before=note_graphics)
    has_outlines = len(graphics) >= _FEWEST_OUTLINES
    images = sorted(_image_digests(page, set()))
    has_picture = b"INLINE IMAGE" in drawn_objects or bool(images and drawn_objects)
    is_scan = (has_picture or has_outlines) and _ONLY_A_PAGE_NUMBER.fullmatch(text)
    unread = f"has only pictures on page {page_number}, and text in a picture cannot be read." if is_scan else ""
    graphics += images
    shown = text.strip() or ("(This page has only pictures or drawings.)" if graphics else "(This page is empty.)")
    yield Line(shown, text, text, unread=unread)
    if graphics:
        yield Line("", "", f"[pictures and drawings {hashlib.sha256(b''.join(graphics)).hexdigest()[:12]}]")


def _annotations(page: PageObject) -> Iterator[Line]:
    """The form fields of a page, and its notes and added text."""
    listed = _entry(page, "/Annots")
    for reference in listed if isinstance(listed, list) else ():
        annotation = reference.get_object()
        kind = _entry(annotation, "/Subtype")
        if kind == "/Widget":
            yield _form_field(annotation)
        elif kind not in ("/Popup", "/Link"):
            rich_text = html.unescape(re.sub(r"<[^<>]*>", "", _as_text(_entry(annotation, "/RC"))))
            if text := _as_text(_entry(annotation, "/Contents")) or rich_text:
                yield join([label("[annotation] "), plain(text)])


def _form_field(widget: Any) -> Line:
    """A field takes its value from the nearest parent that has one, and a part of its name from each."""
    family = [widget]
    while len(family) < _MOST_PARENTS and (parent := _entry(family[-1], "/Parent")):
        family.append(parent)
    name = ".".join(filter(None, (_as_text(_entry(member, "/T")) for member in reversed(family))))
    values = (_entry(member, "/V") for member in family)
    value = next((value for value in values if value is not None), None)
    start = label(f'[form field "{name}"] ')
    if value == "/Off":
        return join([start, label("(not checked)")])
    text = _as_text(value)
    options = (option.get_object() for member in family for option in _entry(member, "/Opt") or ())
    # A choice may be stored as a code, and displayed as other text.
    displayed = {_as_text(option[0]): _as_text(option[-1]) for option in options if isinstance(option, list) and option}
    if displayed.get(text, text) != text:
        text = f"{displayed[text]} ({text})"
    return join([start, plain(text) if text else label("(empty)")])


def _entry(holder: Any, key: str) -> Any:
    """The value in a PDF dictionary, with references followed. None if there is none."""
    from pypdf.generic import NullObject

    value = holder[key] if isinstance(holder, dict) and key in holder else None
    return None if isinstance(value, NullObject) else value


def _as_text(value: Any) -> str:
    from pypdf.generic import NameObject, StreamObject

    if isinstance(value, list):
        return ", ".join(_as_text(item.get_object()) for item in value)
    if isinstance(value, StreamObject):
        value = value.get_data()
    if isinstance(value, bytes):
        value = decode(value)
    if isinstance(value, NameObject):
        return value[1:]
    return re.sub(r"\r\n?", "\n", value) if isinstance(value, str) else "(filled in)" if value else ""


def _image_digests(holder: Any, seen: set[int]) -> Iterator[bytes]:
    resources = holder["/Resources"] if "/Resources" in holder else {}  # noqa: SIM401 (get() does not follow references)
    for reference in resources["/XObject"].values() if "/XObject" in resources else ():
        item = reference.get_object()
        if id(item) not in seen:
            seen.add(id(item))
            if item.get("/Subtype") != "/Image":
                yield from _image_digests(item, seen)
            else:
                # As stored. To decode every image would take long, and some kinds need other programs.
                stored = io.BytesIO()
                item.write_to_stream(stored)
                yield hashlib.sha256(stored.getvalue().partition(b"\nstream\n")[2]).digest()
