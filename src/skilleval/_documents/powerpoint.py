"""Reads a PowerPoint file."""

from __future__ import annotations

from collections.abc import Iterator

from skilleval._documents.content import Line, join, label, plain, section
from skilleval._documents.drawings import read_drawing
from skilleval._documents.package import Package, attribute

# Shapes of a notes page that the speaker did not write.
_PAGE_FURNITURE = ("sldImg", "sldNum", "dt", "hdr", "ftr")


def read_powerpoint(package: Package) -> Iterator[Line]:
    part, root = package.main_part("presentation")
    for number, entry in enumerate(root.iterfind("{*}sldIdLst/{*}sldId"), 1):
        slide_part = package.links(part)[attribute(entry, "id")].target
        slide = package.xml(slide_part)
        yield section(f"Slide {number}" + (" (hidden)" if slide.get("show") in ("0", "false") else ""))
        yield from read_drawing(package, slide_part, slide)
        for notes in package.related(slide_part, "notesSlide"):
            yield from _notes(package, notes)
        for comments in package.related(slide_part, "comments"):
            for text in package.xml(comments).iter("{*}text", "{*}txBody"):
                yield join([label("[comment] "), plain("".join(text.itertext()).strip())])


def _notes(package: Package, part: str) -> Iterator[Line]:
    for shape in package.xml(part).iter("{*}sp"):
        placeholder = shape.find(".//{*}ph")
        if placeholder is None or placeholder.get("type") not in _PAGE_FURNITURE:
            text = join(read_drawing(package, part, shape), "\n")
            if text.shown.strip():
                yield join([label("[notes] "), text])
