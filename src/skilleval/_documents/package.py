"""An office file as a zip of XML parts that refer to each other."""

from __future__ import annotations

import io
import posixpath
import zipfile
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from lxml import etree

from skilleval._documents.errors import Unreadable, past_limit

MAX_EXPANDED_BYTES = 500 * 2**20
MAX_PARTS = 20_000
# For a part that is held in memory whole. Sheets are streamed.
MAX_XML_BYTES = 30 * 2**20

Element: TypeAlias = etree.Element


class Link(NamedTuple):
    """What one part refers to: another part or, if `is_external`, an address outside the file."""

    kind: str
    target: str
    is_external: bool


class Package:
    """An open office file. Raises Unreadable if it is encrypted or expands too far."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self.archive = zipfile.ZipFile(io.BytesIO(content))
        entries = self.archive.infolist()
        # zipfile never gives more than the size that an entry declares.
        if sum(entry.file_size for entry in entries) > MAX_EXPANDED_BYTES:
            raise past_limit(name, f"{MAX_EXPANDED_BYTES // 2**20} MB when unzipped")
        if len(entries) > MAX_PARTS:
            raise past_limit(name, f"{MAX_PARTS:,} parts")
        if any(entry.flag_bits & 1 for entry in entries):
            raise Unreadable(f"{name} is encrypted, so it cannot be read.")
        self._entries = {unquote(entry.filename).replace("\\", "/").lower(): entry for entry in entries}
        self._links: dict[str, dict[str, Link]] = {}

    def main_part(self, root_tag: str) -> tuple[str, Element]:
        for part in self.related("", "officeDocument"):
            root = self.xml(part)
            if tag(root) == root_tag:
                return part, root
        raise ValueError(f"it holds no {root_tag}")

    def has(self, part: str) -> bool:
        return part.lower() in self._entries

    def read(self, part: str) -> bytes:
        return self.archive.read(self._entry(part))

    def xml(self, part: str) -> Element:
        if self._entry(part).file_size > MAX_XML_BYTES:
            raise past_limit(self.name, f"{MAX_XML_BYTES // 2**20} MB of XML in one part ({part})")
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self.read(part), parser)

    def stream(self, part: str, *tags: str) -> Iterator[Element]:
        """The elements with these tags. Each is dropped when the next is asked for."""
        with self.archive.open(self._entry(part)) as source:
            wanted = [f"{{*}}{name}" for name in tags]
            for _, element in etree.iterparse(source, tag=wanted, resolve_entities=False, remove_comments=True):
                yield element
                element.clear()
                parent = element.getparent()
                while parent is not None and element.getprevious() is not None:
                    del parent[0]

    def links(self, part: str) -> dict[str, Link]:
        """What a part refers to, by id."""
        if part not in self._links:
            folder, file = posixpath.split(part)
            listing = posixpath.join(folder, "_rels", f"{file}.rels")
            entries = self.xml(listing) if self.has(listing) else ()
            self._links[part] = {entry.get("Id", ""): _link(entry, folder) for entry in entries}
        return self._links[part]

    def related(self, part: str, kind: str) -> list[str]:
        return [link.target for link in self.links(part).values() if link.kind == kind and not link.is_external]

    def _entry(self, part: str) -> zipfile.ZipInfo:
        if not self.has(part):
            raise ValueError(f"its part {part} is missing")
        return self._entries[part.lower()]


def _link(entry: Element, folder: str) -> Link:
    kind, target = entry.get("Type", "").rpartition("/")[2], entry.get("Target", "")
    if entry.get("TargetMode") == "External":
        return Link(kind, target, is_external=True)
    return Link(kind, posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/"), is_external=False)


def tag(element: Element) -> str:
    """The tag without its namespace, which differs between the strict and the usual form of the format."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str:
    """The value of an attribute in any namespace, or an empty string."""
    items = element.items() if element is not None else []
    return next((value for key, value in items if key.endswith(f"}}{name}")), "")


def children(element: Element) -> Iterator[Element]:
    """The child elements. Of content that is stored in several forms, only the first form."""
    for child in element:
        if tag(child) != "AlternateContent":
            yield child
        elif len(child):
            yield from children(child[0])
