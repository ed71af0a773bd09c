"""Tells what kind of file this is, from its first bytes and its name."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Literal

from skilleval._documents.errors import Damaged, Unreadable, past_limit

Format = Literal["Word file", "Excel file", "PowerPoint file", "PDF"]

MAX_FILE_BYTES = 100 * 2**20

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".docx", ".docm", ".dotx", ".dotm"), "Word file"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xltx", ".xltm"), "Excel file"),
    **dict.fromkeys((".pptx", ".pptm", ".potx", ".potm", ".ppsx", ".ppsm"), "PowerPoint file"),
    ".pdf": "PDF",
}
_ZIP = b"PK\x03\x04"
# The container of the formats before 2007, and of every encrypted office file.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_UNSUPPORTED = {
    **dict.fromkeys((".doc", ".xls", ".ppt"), _COMPOUND_FILE),
    **dict.fromkeys((".odt", ".ods", ".odp", ".xlsb"), _ZIP),
}


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def is_document(content: bytes, name: str) -> bool:
    """Whether this is an office file or a PDF, or has the name of one. It may still be damaged or unreadable."""
    return content.startswith(b"%PDF-") or suffix(name) in _FORMATS or _is_unsupported(content, name)


def is_pdf(content: bytes, name: str) -> bool:
    return content.startswith(b"%PDF-") or suffix(name) == ".pdf"


def document_format(content: bytes, name: str) -> Format:
    """The format of a file for which `is_document` is true. Raises Damaged or Unreadable."""
    if len(content) > MAX_FILE_BYTES:
        raise past_limit(name, f"{MAX_FILE_BYTES // 2**20} MB for a document")
    expected = _FORMATS.get(suffix(name), "PDF")
    if content.startswith(_COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") in content:
        raise Unreadable(f"{name} is encrypted, so it cannot be read.")
    if _is_unsupported(content, name):
        raise Unreadable(f"{name} is in a format that skilleval cannot open. It reads .docx, .xlsx, .pptx and PDF.")
    if not content:
        raise Damaged(f"{name} is not a readable {expected}: it is empty")
    if not (b"%PDF-" in content[:1024] if expected == "PDF" else content.startswith(_ZIP)):
        raise Damaged(f"{name} is not a readable {expected}: it only has the name of one")
    return expected


def _is_unsupported(content: bytes, name: str) -> bool:
    return suffix(name) in _UNSUPPORTED and content.startswith(_UNSUPPORTED[suffix(name)])
