"""Reads a Word file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from skilleval._documents.content import NUMBERED, Line, join, label, plain, row, section, titled
from skilleval._documents.drawings import read_linked
from skilleval._documents.errors import Unreadable
from skilleval._documents.package import Element, Package, attribute, children, tag

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_CHANGES = {"ins": "inserted", "moveTo": "inserted", "del": "deleted", "moveFrom": "deleted"}
_MARKS = {"footnoteReference": "footnote", "endnoteReference": "endnote", "commentReference": "comment"}
# Each program fills these fields in for itself.
_CHANGING_FIELD = re.compile(r"\s*(PAGE|NUMPAGES|SECTIONPAGES|PAGEREF|DATE|TIME|SAVEDATE|PRINTDATE|FILENAME)\b", re.I)


def read_word(package: Package) -> Iterator[Line]:
    part, root = package.main_part("document")
    prefixes = _Prefixes(package, part)
    body = _Story(package, part, prefixes)
    yield from body.blocks(root)
    for kind in ("header", "footer"):
        stories = [
            _Story(package, related, prefixes).blocks(package.xml(related)) for related in package.related(part, kind)
        ]
        # Sections of a document often repeat one header, and programs store them in different orders.
        distinct = sorted({tuple(line for line in story if line.shown.strip()) for story in stories})
        yield from titled(kind.capitalize(), (line for story in distinct for line in story))
    for kind in _MARKS.values():
        for notes in package.related(part, f"{kind}s"):
            yield from _notes(_Story(package, notes, prefixes), kind, body.marks)


def _notes(story: _Story, kind: str, marks: dict[str, list[str]]) -> Iterator[Line]:
    """Footnotes, endnotes or comments, numbered in the order in which the text refers to them."""
    root = story.package.xml(story.part)
    notes = {attribute(note, "id"): note for note in root if attribute(note, "type") in ("", "normal")}
    ids = [*marks.get(kind, []), *(notes if kind == "comment" else ())]
    for number, note_id in enumerate(dict.fromkeys(ids), 1):
        if note_id in notes:
            title, author = f"{kind.capitalize()} {number}", attribute(notes[note_id], "author")
            yield section(title)._replace(shown=f"{title}, by {author}" if author else title)
            yield from story.blocks(notes[note_id])


class _Prefixes:
    """Tells headings, bulleted items and numbered items from other paragraphs."""

    def __init__(self, package: Package, part: str) -> None:
        def by_id(kind: str, name: str, key: str) -> dict[str, Element]:
            found = (item for source in package.related(part, kind) for item in package.xml(source).iterfind(name))
            return {attribute(item, key): item for item in found}

        self._styles = by_id("styles", "{*}style", "styleId")
        self._lists = by_id("numbering", "{*}num", "numId")
        self._definitions = by_id("numbering", "{*}abstractNum", "abstractNumId")

    def of(self, paragraph: Element) -> str:
        style = self._styles.get(_setting(paragraph, "pPr/pStyle"))
        # The ids of styles are translated, and their names are not.
        heading = re.fullmatch(r"heading ([1-9])|title", _setting(style, "name").lower())
        if heading:
            return "#" * int(heading[1] or 1) + " "
        sources = [paragraph]
        while style is not None and style not in sources:
            sources.append(style)
            style = self._styles.get(_setting(style, "basedOn"))
        list_id, level = (
            next(filter(None, (_setting(source, f"pPr/numPr/{name}") for source in sources)), "0")
            for name in ("numId", "ilvl")
        )
        if list_id == "0":
            return ""
        return "- " if self._number_format(list_id, level) in ("", "bullet", "none") else NUMBERED

    def _number_format(self, list_id: str, level: str) -> str:
        instance = self._lists.get(list_id)
        definition = self._definition(list_id)
        if list_style := _setting(definition, "numStyleLink"):
            definition = self._definition(_setting(self._styles.get(list_style), "pPr/numPr/numId"))
        levels = (item for source in (instance, definition) if source is not None for item in source.iter("{*}lvl"))
        formats = (item.find(".//{*}numFmt") for item in levels if attribute(item, "ilvl") == level)
        return attribute(next(formats, None), "val")

    def _definition(self, list_id: str) -> Element | None:
        return self._definitions.get(_setting(self._lists.get(list_id), "abstractNumId"))


def _setting(element: Element | None, path: str) -> str:
    """The value of the element at a path such as "pPr/pStyle", or an empty string."""
    return "" if element is None else attribute(element.find("{*}" + path.replace("/", "/{*}")), "val")


class _Story:
    """Reads one flow of text: the body, a header or the notes."""

    def __init__(self, package: Package, part: str, prefixes: _Prefixes) -> None:
        self.package = package
        self.part = part
        self.marks: dict[str, list[str]] = {}
        self._prefixes = prefixes
        self._open_fields: list[str] = []

    def blocks(self, element: Element) -> Iterator[Line]:
        for child in children(element):
            name = tag(child)
            if name == "p":
                yield from self._paragraph(child)
            elif name == "tr":
                yield self._row(child)
            elif name == "altChunk":
                raise Unreadable(f"{self.package.name} holds text in another format (altChunk), which cannot be read.")
            else:
                yield from self.blocks(child)

    def _row(self, element: Element) -> Line:
        cells = []
        for cell in element.xpath("*[local-name()='tc'] | *[local-name()='sdt']/*/*[local-name()='tc']"):
            cells.append(join(self.blocks(cell), "\n"))
            span = int(attribute(cell.find("{*}tcPr/{*}gridSpan"), "val") or 1)
            cells += [Line("")] * min(span - 1, 63)
        if element.find("{*}trPr/{*}del") is not None:
            return row([label("[deleted row]"), *cells])._replace(words="")
        return row(cells)

    def _paragraph(self, element: Element) -> Iterator[Line]:
        floating: list[Line] = []
        line = join(self._inline(element, floating))
        if line.shown.strip():
            yield join([label(self._prefixes.of(element)), line])
        yield from floating

    def _inline(self, element: Element, floating: list[Line]) -> Iterator[Line]:
        """The pieces of a paragraph. Text boxes and pictures go to `floating`, so that they do not split a sentence."""
        for child in children(element):
            name = tag(child)
            if name in ("t", "delText"):
                text = child.text or ""
                yield Line(text, text) if any(map(_CHANGING_FIELD.match, self._open_fields)) else plain(text)
            elif name in _CHARACTERS:
                yield plain(_CHARACTERS[name])
            elif name in _CHANGES:
                yield from self._change(child, floating)
            elif name in _MARKS:
                ids = self.marks.setdefault(_MARKS[name], [])
                ids.append(attribute(child, "id"))
                yield label(f"[{_MARKS[name]} {len(ids)}]")
            elif name in ("fldChar", "instrText", "fldSimple"):
                yield from self._field(child, floating)
            elif name == "txbxContent":
                floating += [label("[text box]"), *self.blocks(child)]
            elif name in ("blip", "imagedata", "chart", "relIds", "OLEObject"):
                floating += read_linked(self.package, self.part, child)
            elif name not in ("pPr", "rPr"):
                yield from self._inline(child, floating)
                link = self.package.links(self.part).get(attribute(child, "id")) if name == "hyperlink" else None
                if link:
                    yield Line(f" <{link.target}>", "", f" <{link.target.rstrip('/')}>")

    def _change(self, element: Element, floating: list[Line]) -> Iterator[Line]:
        change = _CHANGES[tag(element)]
        inside: list[Line] = []
        line = join(self._inline(element, inside))
        if line.shown:
            marked = join([label(f"[{change}: "), line, label("]")])
            yield marked._replace(words="") if change == "deleted" else marked
        if change == "deleted" and inside:
            inside = [join([label("[deleted:"), *inside, label("]")], " ")._replace(words="")]
        floating += inside

    def _field(self, element: Element, floating: list[Line]) -> Iterator[Line]:
        if tag(element) == "fldSimple":
            line = join(self._inline(element, floating))
            yield line._replace(compared="") if _CHANGING_FIELD.match(attribute(element, "instr")) else line
        elif attribute(element, "fldCharType") == "begin":
            self._open_fields.append("")
        elif self._open_fields and attribute(element, "fldCharType") == "end":
            self._open_fields.pop()
        elif self._open_fields:
            self._open_fields[-1] += element.text or ""
