"""What a file's name alone says about whether it can be read."""

from __future__ import annotations

from skilleval._documents.errors import Unreadable, require
from skilleval._documents.formats import is_document, suffix

# A file named .doc or .xls is often HTML or plain text, so only its content can tell.
_NEVER_READ = (".odt", ".ods", ".odp", ".xlsb", ".ppt")


def is_office_name(name: str) -> bool:
    """Whether it is the name of a Word, Excel or PowerPoint file in a format that can be read."""
    return is_document(b"", name) and suffix(name) != ".pdf"


def is_lock_file(name: str) -> bool:
    """Whether it is the file that Microsoft Office or LibreOffice keeps beside an open document."""
    return name.rpartition("/")[2].startswith(("~$", ".~lock."))


def name_problems(name: str | None) -> list[str]:
    """Why no file of this name could be read here, such as a missing extra."""
    if name is None:
        return []
    if suffix(name) in _NEVER_READ:
        return [f"{name} is in a format that skilleval cannot open. It reads .docx, .xlsx, .pptx and PDF."]
    try:
        if suffix(name) == ".pdf":
            require("pdf", f"Reading {name}", "pypdf")
        elif is_office_name(name):
            require("documents", f"Reading {name}", "lxml", "openpyxl")
    except Unreadable as error:
        return [str(error)]
    return []
