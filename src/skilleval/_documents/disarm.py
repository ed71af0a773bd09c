"""Copies an office file without its macros and outside links, so that LibreOffice's settings are not the only guard."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path

from lxml import etree

from skilleval._documents.package import Element, Package, tag

# Macros, controls, embedded objects and queries. An embedded object keeps the picture that stands for it.
_ACTIVE_PART = re.compile(r"vbaProject|activeX|embeddings/|externalLinks/|connections\.xml|queryTables/", re.I)
_ACTIVE_LINKS = ("aFChunk", "oleObject", "control", "vbaProject", "externalLink", "connections", "queryTable")


def write_disarmed(package: Package, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as copy:
        for part in dict.fromkeys(package.archive.namelist()):
            if _ACTIVE_PART.search(part):
                continue
            if part.lower().endswith(".rels"):
                copy.writestr(part, etree.tostring(_without_outside_links(package.xml(part))))
            elif re.fullmatch(r"word/[^/]+\.xml", part, re.I):
                copy.writestr(part, etree.tostring(_without_linking_fields(package.xml(part))))
            else:
                copy.writestr(part, package.archive.read(part))


def _without_outside_links(links: Element) -> Element:
    for link in list(links):
        kind = link.get("Type", "").rpartition("/")[2]
        is_outside = link.get("TargetMode") == "External" or ":" in link.get("Target", "")
        if kind in _ACTIVE_LINKS or (is_outside and kind != "hyperlink"):
            links.remove(link)
    return links


def _without_linking_fields(root: Element) -> Element:
    """Blanks every field instruction but those for page numbers. The stored results of the fields stay."""
    for element in root.iter("{*}instrText", "{*}fldSimple"):
        if tag(element) == "instrText":
            element.text = _page_field(element.text or "")
        for key, value in element.items():
            if key.endswith("}instr"):
                element.set(key, _page_field(value))
    return root


def _page_field(instruction: str) -> str:
    match = re.match(r"\s*(PAGE|NUMPAGES)\b", instruction)
    return f" {match[1]} " if match else ""
