"""Finding secrets in a file that may be compressed."""

from __future__ import annotations

from contextlib import suppress

from skilleval._documents import Damaged, Unreadable, is_document, unpacked
from skilleval._record.redaction import Redactor


def secrets_in_file(redactor: Redactor, content: bytes, name: str) -> list[str]:
    """The names of the secrets in a file. An office file or a PDF is searched inside, as far as it can be opened."""
    if redactor == Redactor() or not is_document(content, name):
        return redactor.found_in(content)
    found: set[str] = set()
    with suppress(Damaged, Unreadable):
        for part in unpacked(content, name):
            found.update(redactor.found_in(part))
    return sorted(found)
