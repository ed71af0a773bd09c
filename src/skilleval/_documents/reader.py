"""Chooses the reader for a file, and gives its text."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence

from skilleval._documents import libreoffice
from skilleval._documents.cache import Cache
from skilleval._documents.content import Document, Line, gather
from skilleval._documents.errors import NotText, parsing, require
from skilleval._documents.formats import Format, document_format, is_document
from skilleval._documents.html import is_html, read_html
from skilleval._documents.pdf import read_pdf
from skilleval._io.media import image_type
from skilleval._io.text import decode_if_text, text_or_bytes

_CONTROL = re.compile(r"[\x00-\x07\x0e-\x1a\x1c-\x1f]")

_documents: Cache[Document] = Cache(lambda document: document.size, max_size=50_000_000)


def read_text(content: bytes, name: str) -> str:
    """The file as text for a person or a model to read, with labels such as "[Slide 2]".

    Raises:
        Damaged: It is broken, or is not what its name says.
        NotText: It is an image or another binary file.
        Unreadable: An extra is missing, or the file is encrypted, past a limit or in an unsupported format.
    """
    if is_document(content, name):
        return "\n".join(line.text for line in read_lines(content, name)).strip("\n")
    text = _plain_text(content, name)
    return read_html(text) if is_html(name) else text


def searchable_text(content: bytes, name: str) -> str:
    """The document's own words, values and formulas, without labels or deleted text. Raises as `read_text` does.

    For HTML and plain text it is the source.
    """
    if is_document(content, name):
        return "\n".join(line.words for line in read_lines(content, name) if line.words)
    return _plain_text(content, name, exact=True)


def has_uncalculated(content: bytes, name: str) -> bool:
    """Whether this is a workbook with a formula whose result is not known. Raises Damaged or Unreadable."""
    return is_document(content, name) and read_document(content, name).has_uncalculated


def unread_parts(content: bytes, name: str) -> list[str]:
    """A sentence for each part of a document that `searchable_text` lacks. Raises Damaged or Unreadable."""
    if not is_document(content, name):
        return []
    return [f"{name} {part}" for part in read_document(content, name).unread]


def read_lines(content: bytes, name: str, *, calculate: bool = True, most_rows: int | None = None) -> Sequence[Line]:
    """The paragraphs and rows of an office file or a PDF. Raises Damaged or Unreadable.

    Without `calculate`, LibreOffice is not started. `most_rows` is for each sheet of a workbook.
    """
    document = read_document(content, name, calculate=calculate, most_rows=most_rows)
    return [line for line in document.lines if line.shown]


def read_document(content: bytes, name: str, *, calculate: bool = True, most_rows: int | None = None) -> Document:
    kind = document_format(content, name)
    # Before the cache, so that the result does not depend on what was read earlier.
    if kind == "PDF":
        require("pdf", f"Reading {name}", "pypdf")
    else:
        require("documents", f"Reading {name}", "lxml", "openpyxl")
    calculate = calculate and kind == "Excel file" and libreoffice.find_program() is not None
    key = (hashlib.sha256(content).digest(), kind, calculate, most_rows if kind == "Excel file" else None)
    return _documents.get(key, lambda: gather(_lines(content, name, kind, calculate, most_rows), name))


def _lines(content: bytes, name: str, kind: Format, calculate: bool, most_rows: int | None) -> Iterator[Line]:
    if kind == "PDF":
        yield from read_pdf(content, name)
        return
    from skilleval._documents.package import Package

    with parsing(name, kind):
        package = Package(content, name)
        if kind == "Excel file":
            from skilleval._documents.excel import read_excel

            yield from read_excel(package, calculate=calculate, most_rows=most_rows)
        elif kind == "Word file":
            from skilleval._documents.word import read_word

            yield from read_word(package)
        else:
            from skilleval._documents.powerpoint import read_powerpoint

            yield from read_powerpoint(package)


def _plain_text(content: bytes, name: str, *, exact: bool = False) -> str:
    """With `exact`, UTF-8 keeps its line ends."""
    stored = text_or_bytes(content)
    text = stored.lstrip("\ufeff") if exact and isinstance(stored, str) else decode_if_text(content)
    if text is None or (isinstance(stored, bytes) and _looks_binary(content, text)):
        raise NotText(f"{name} is a binary file of {len(content):,} bytes, with no text to read.")
    return text


def _looks_binary(content: bytes, text: str) -> bool:
    """For bytes that are not UTF-8. Any bytes decode as Windows-1252, but text has no such control characters."""
    return image_type(content) is not None or _CONTROL.search(text) is not None
