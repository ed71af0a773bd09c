"""Draws and counts the pages of a document."""

from __future__ import annotations

import hashlib
import io
import threading
from contextlib import closing

from skilleval._documents import libreoffice
from skilleval._documents.cache import Cache
from skilleval._documents.errors import Damaged, Unreadable, parsing, require
from skilleval._documents.formats import Format, document_format, is_document
from skilleval._documents.names import is_office_name, name_problems

LONG_SIDE_PIXELS = 1200

# pdfium must never be called from two threads at once, even for different documents.
_pdfium_lock = threading.Lock()
_pages: Cache[tuple[list[bytes], int]] = Cache(lambda pages: sum(map(len, pages[0])), max_size=30 * 2**20)


def page_images(content: bytes, name: str, most: int) -> tuple[list[bytes], int]:
    """The first `most` pages as PNG files, and the number of all pages. Raises Damaged or Unreadable.

    It is ([], 0) for a file that is not a document, and for an office file where LibreOffice is not installed.
    """
    if not is_document(content, name):
        return [], 0
    kind = document_format(content, name)
    if kind != "PDF" and libreoffice.find_program() is None:
        return [], 0
    require("documents", f"Drawing the pages of {name}", "pypdfium2", "PIL", "lxml", "openpyxl")
    key = (hashlib.sha256(content).digest(), kind, most)
    images, total = _pages.get(key, lambda: _draw(_as_pdf(content, name, kind), name, most))
    return list(images), total


def office_page_count(content: bytes, name: str) -> int:
    """The number of pages as LibreOffice lays them out. Raises Damaged or Unreadable."""
    document_format(content, name)
    if problems := page_count_problems(name):
        raise Unreadable(problems[0])
    return page_images(content, name, 0)[1]


def page_count_problems(name: str) -> list[str]:
    """Why the pages of a file of this name could not be counted here."""
    task = f"Counting the pages of {name}"
    try:
        if not is_office_name(name):
            require("pdf", task, "pypdf")
        elif libreoffice.find_program() is None:
            return [f"{task} needs LibreOffice. Install it, or have the agent write a PDF."]
        else:
            require("documents", task, "pypdfium2", "PIL")
    except Unreadable as error:
        return [str(error)]
    return name_problems(name)


def _as_pdf(content: bytes, name: str, kind: Format) -> bytes:
    if kind == "PDF":
        return content
    from skilleval._documents.cells import Workbook
    from skilleval._documents.excel import calculable
    from skilleval._documents.package import Package

    with parsing(name, kind):
        package = Package(content, name)
        if kind == "Excel file" and not calculable(Workbook(package)):
            raise Unreadable(f"{name} was not drawn: it uses outside data or recent Excel functions.")
        return libreoffice.convert(package, kind, "pdf")


def _draw(pdf: bytes, name: str, most: int) -> tuple[list[bytes], int]:
    import pypdfium2

    with _pdfium_lock:
        try:
            document = pypdfium2.PdfDocument(pdf)
        except pypdfium2.PdfiumError as error:
            if "password" in str(error).lower():
                raise Unreadable(f"{name} is encrypted, so it cannot be read.") from None
            raise Damaged(f"{name} is not a readable PDF: {error}") from None
        with closing(document), parsing(name, "PDF"):
            document.init_forms()
            images = []
            for index in range(min(most, len(document))):
                # Each is closed here, because the garbage collector would do it outside the lock.
                with closing(document[index]) as page:
                    scale = LONG_SIDE_PIXELS / max(page.get_size())
                    with closing(page.render(scale=scale)) as bitmap:
                        png = io.BytesIO()
                        bitmap.to_pil().save(png, "PNG")
                images.append(png.getvalue())
            return images, len(document)
