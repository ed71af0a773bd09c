"""Reads Word, Excel, PowerPoint, PDF, HTML and plain files for checks, judges and the report.

Every function blocks, and may be called from many threads at once. `name` is the file's path: its ending says what
the file should be, and errors start with it.
"""

from skilleval._documents.content import Line
from skilleval._documents.difference import content_difference
from skilleval._documents.errors import Damaged, NotText, Unreadable
from skilleval._documents.formats import is_document
from skilleval._documents.pages import page_images
from skilleval._documents.pdf import page_count
from skilleval._documents.reader import has_uncalculated, read_lines, read_text, searchable_text

__all__ = [
    "Damaged",
    "Line",
    "NotText",
    "Unreadable",
    "content_difference",
    "has_uncalculated",
    "is_document",
    "page_count",
    "page_images",
    "read_lines",
    "read_text",
    "searchable_text",
]
