"""Opens up a zip or a PDF, so that a search for a secret sees what is compressed in it."""

from __future__ import annotations

import html
import io
import re
import zipfile
from collections.abc import Iterator

from skilleval._documents.errors import Unreadable, parsing, past_limit
from skilleval._documents.pdf import pdf_objects
from skilleval._documents.reader import searchable_text
from skilleval._io.text import decode, encode

MAX_UNPACKED_BYTES = 200 * 2**20
_MAX_DEPTH = 4
_TAG = re.compile(r"<[^<>]*>")


def unpacked(content: bytes, name: str = "The file") -> Iterator[bytes]:
    """The content, then each part inside it. Raises Damaged or Unreadable where it cannot go on."""
    return _Unpacker(name).parts(content, 0)


class _Unpacker:
    def __init__(self, name: str) -> None:
        self._name = name
        self._room = MAX_UNPACKED_BYTES

    def parts(self, content: bytes, depth: int) -> Iterator[bytes]:
        yield content
        if depth > _MAX_DEPTH:
            raise past_limit(self._name, f"{_MAX_DEPTH} files inside one another")
        if content.startswith(b"PK\x03\x04"):
            for member in self._members(content):
                yield from self.parts(member, depth + 1)
        elif content.startswith(b"%PDF-") or (not depth and b"%PDF-" in content[:1024]):
            for item in pdf_objects(content, self._name):
                self._spend(len(item))
                yield from self.parts(item, depth + 1)
            yield encode(searchable_text(content, "file.pdf"))
        elif content.startswith(b"\xd0\xcf\x11\xe0"):
            # The old office formats store much of their text as UTF-16.
            yield content.replace(b"\0", b"")
        elif depth and content[:8].lstrip(b"\xef\xbb\xbf").startswith(b"<"):
            # XML escapes some characters, and may split one word over several elements.
            source = decode(content)
            yield encode(html.unescape(source))
            yield encode(html.unescape(_TAG.sub("", source)))

    def _members(self, content: bytes) -> Iterator[bytes]:
        with parsing(self._name, "zip"), zipfile.ZipFile(io.BytesIO(content)) as archive:
            self._spend(sum(entry.file_size for entry in archive.infolist()))
            for entry in archive.infolist():
                if entry.flag_bits & 1:
                    raise Unreadable(f"{self._name} is encrypted, so it cannot be read.")
                yield archive.read(entry)

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise past_limit(self._name, f"{MAX_UNPACKED_BYTES // 2**20} MB when unpacked")
