"""Reads Word, Excel, PowerPoint, PDF, HTML and plain files for checks, judges and the report.

Every function blocks, and may be called from many threads at once. `name` is the file's path: its ending says what
the file should be, and errors start with it.
"""

from skilleval._documents.content import NEVER_CALCULATED, Line
from skilleval._documents.difference import content_difference
from skilleval._documents.errors import Damaged, NotText, Unreadable
from skilleval._documents.formats import is_document, is_pdf
from skilleval._documents.html import is_html, without_embedded_data
from skilleval._documents.names import is_lock_file, is_office_name, name_problems
from skilleval._documents.pages import office_page_count, page_count_problems, page_images
from skilleval._documents.pdf import page_count, unwrapped
from skilleval._documents.reader import has_uncalculated, read_lines, read_text, searchable_text, unread_parts
from skilleval._documents.unpacking import unpacked

__all__ = [
    "NEVER_CALCULATED",
    "Damaged",
    "Line",
    "NotText",
    "Unreadable",
    "content_difference",
    "has_uncalculated",
    "is_document",
    "is_html",
    "is_lock_file",
    "is_office_name",
    "is_pdf",
    "name_problems",
    "office_page_count",
    "page_count",
    "page_count_problems",
    "page_images",
    "read_lines",
    "read_text",
    "searchable_text",
    "unpacked",
    "unread_parts",
    "unwrapped",
    "without_embedded_data",
]
