"""Reads the text of a PDF. It needs only pypdf."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from skilleval._documents.content import Line, section
from skilleval._documents.errors import Unreadable, parsing, past_limit, require
from skilleval._io.text import encode

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 2000

_BUILDS_PATH = {b"m", b"l", b"c", b"v", b"y", b"re"}
_PAINTS_PATH = {b"S", b"s", b"f", b"F", b"f*", b"B", b"B*", b"b", b"b*"}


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
            yield from _page(page)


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


def _page(page: PageObject) -> Iterator[Line]:
    path: list[object] = []
    graphics: list[bytes] = []

    def note_graphics(operator: bytes, operands: Any, matrix: list[float], _: object) -> None:
        if operator in _BUILDS_PATH:
            path.append([round(number, 1) for number in (*operands, *matrix) if isinstance(number, int | float)])
        elif operator in _PAINTS_PATH or operator == b"n":
            if operator != b"n":
                graphics.append(repr(path).encode())
            path.clear()
        elif operator == b"INLINE IMAGE":
            graphics.append(operands["data"])

    text = page.extract_text(visitor_operand_before=note_graphics)
    graphics += sorted(_image_digests(page, set()))
    shown = text.strip() or ("(This page has only pictures or drawings.)" if graphics else "(This page is empty.)")
    yield Line(shown, text, text)
    if graphics:
        yield Line("", "", f"[pictures and drawings {hashlib.sha256(b''.join(graphics)).hexdigest()[:12]}]")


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
