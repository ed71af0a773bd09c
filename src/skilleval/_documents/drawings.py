"""Shapes, tables, pictures, charts and diagrams, which all three office formats store in the same way."""

from __future__ import annotations

from collections.abc import Iterator

from skilleval._documents.content import NUMBERED, Line, join, label, picture, plain, row
from skilleval._documents.formulas import normal_formula, normal_number
from skilleval._documents.package import Element, Package, attribute, children, tag

_CHART_AXES = ("cat", "xVal", "val", "yVal", "bubbleSize")


def read_drawing(package: Package, part: str, element: Element) -> Iterator[Line]:
    """Everything under `element`, which is in `part`, in stored order."""
    for child in children(element):
        name = tag(child)
        if name == "p":
            yield paragraph(child)
        elif name == "tr":
            yield row([join(read_drawing(package, part, cell), "\n") for cell in child.iterfind("{*}tc")])
        elif name in ("blip", "imagedata", "chart", "relIds", "oleObj", "OLEObject"):
            yield from read_linked(package, part, child)
        else:
            yield from read_drawing(package, part, child)


def read_linked(package: Package, part: str, element: Element) -> Iterator[Line]:
    """The picture, chart, diagram or object that `element` refers to."""
    ids = (attribute(element, name) for name in ("embed", "id", "dm", "link"))
    link = package.links(part).get(next(filter(None, ids), ""))
    if link is None:
        return
    if link.is_external:
        yield label(f"[link to {link.target}, not followed]")
    elif link.kind == "image" and not package.has(link.target):
        yield label("[picture, missing from the file]")
    elif link.kind == "image":
        descriptions = element.xpath("../../*/*[local-name()='cNvPr']/@descr")
        yield picture(package.read(link.target), "".join(descriptions))
    elif link.kind in ("chart", "chartEx"):
        yield from _chart(package.xml(link.target), in_workbook=tag(element.getroottree().getroot()) == "wsDr")
    elif link.kind == "diagramData":
        yield label("[diagram]")
        yield from map(paragraph, package.xml(link.target).iter("{*}p"))
    else:
        yield label("[embedded object, not read]")


def paragraph(element: Element) -> Line:
    parts = []
    for child in element.iter("{*}t", "{*}br"):
        text = "\n" if tag(child) == "br" else child.text or ""
        parent = child.getparent()
        # A field is a slide number or a date, which each program fills in for itself.
        parts.append(Line(text, text) if parent is not None and tag(parent) == "fld" else plain(text))
    line = join(parts)
    is_numbered = element.find("{*}pPr/{*}buAutoNum") is not None
    return join([label(NUMBERED), line]) if is_numbered and line.shown.strip() else line


def _chart(root: Element, *, in_workbook: bool) -> Iterator[Line]:
    kinds = [tag(plot).removesuffix("Chart") for plot in root.iterfind(".//{*}plotArea/*") if "Chart" in tag(plot)]
    yield label(f"[{' and '.join(dict.fromkeys(kinds))} chart]" if kinds else "[chart]")
    series_names = [name.text for name in root.iterfind(".//{*}ser/{*}tx//{*}v")]
    for element in root.iter("{*}title"):
        title = join(map(paragraph, element.iter("{*}p")), " ")
        # A chart of one series has that series' name as its title, which only some programs write out.
        if [title.shown] != series_names or in_workbook:
            yield title
    for series in root.iter("{*}ser"):
        name = _chart_data(series.find("{*}tx"), in_workbook=in_workbook)
        for axis in _CHART_AXES:
            data = _chart_data(series.find(f"{{*}}{axis}"), in_workbook=in_workbook)
            if data:
                heading = name if axis not in ("cat", "xVal") else []
                yield row([join(heading, " "), *data])


def _chart_data(source: Element | None, *, in_workbook: bool) -> list[Line]:
    if source is None:
        return []
    reference = source.findtext(".//{*}f")
    # In a workbook the cells are the data. The chart's own copy of them may be missing or old.
    if in_workbook and reference:
        return [Line(reference, "", normal_formula(reference).replace("$", ""))]
    values = [value.text or "" for value in source.iter("{*}v")]
    return [plain(normal_number(value)) for value in values]
