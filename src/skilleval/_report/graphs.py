"""A sketch of the nodes and edges in a D2, Mermaid, DOT or JSON graph. Styles and groups are left out."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from attrs import define, field

from skilleval._report.wording import one_line

_MOST_NODES = 60
_MOST_EDGES = 150
_LONGEST_STATEMENT = 500
_HEIGHT, _ROW, _GAP, _LETTER, _MARGIN = 32, 84, 24, 7.6, 12

_ARROW = re.compile(r"\s*(<-+>|<-+|-\.+->|[-=]+>|-{2,})\s*(?:\|([^|]*)\|)?\s*")
_MERMAID_LABEL = re.compile(r" -- ([^>|-]+) -->")
_SHAPED = re.compile(r"""([\w.-]+)\s*[\[({]+"?(.*?)"?[\])}]+""")
_DOT_LABEL = re.compile(r'\blabel\s*=\s*(?:"([^"]*)"|(\w+))')
_KEYWORD = re.compile(
    r"(graph|flowchart|digraph|strict|subgraph|end|node|edge|style|classDef|class|direction)\b(?!\s*[-<=])"
)


class Node(NamedTuple):
    label: str
    x: float
    y: float
    width: float


class Edge(NamedTuple):
    path: str
    directed: bool
    label: str
    x: float
    y: float


class Sketch(NamedTuple):
    """The nodes and edges of a graph, placed for drawing."""

    nodes: list[Node]
    edges: list[Edge]
    width: float
    height: float


@define
class _Graph:
    labels: dict[str, str] = field(factory=dict)
    edges: list[tuple[str, str, str, bool]] = field(factory=list)
    """From, to, label, and whether it has a direction."""


def sketch(source: str) -> Sketch | None:
    """None when no edge can be made out, or there are too many to draw."""
    try:
        graph = _from_json(json.loads(source))
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        graph = _from_text(source)
    for start, end, *_ in graph.edges:
        graph.labels.setdefault(start, start)
        graph.labels.setdefault(end, end)
    return _laid_out(graph) if 0 < len(graph.edges) <= _MOST_EDGES and len(graph.labels) <= _MOST_NODES else None


def _from_json(data: Any) -> _Graph:
    graph = _Graph()
    for node in data.get("nodes", ()):
        named = node if isinstance(node, dict) else {"id": node}
        key = str(named.get("id", named.get("name")))
        graph.labels[key] = str(named.get("label", named.get("name", key)))
    for edge in data.get("edges") or data["links"]:
        ends = edge if isinstance(edge, dict) else {"from": edge[0], "to": edge[1]}
        start, end = (ends["from"], ends["to"]) if "from" in ends else (ends["source"], ends["target"])
        graph.edges.append((str(start), str(end), str(ends.get("label", "")), True))
    return graph


def _from_text(source: str) -> _Graph:
    is_dot = re.search(r"^[ \t]*(strict )?(di)?graph\b[^\n]{0,200}\{", source, re.MULTILINE) is not None
    is_mermaid = not is_dot and re.search(r"^[ \t]*(graph|flowchart)\b", source, re.MULTILINE) is not None
    graph = _Graph()
    for statement in _statements(source, is_dot):
        label = ""
        if is_mermaid:
            statement = _MERMAID_LABEL.sub(r" -->|\1|", statement)
        elif is_dot:
            statement, _, attributes = statement.partition("[")
            label = "".join(found.groups("")) if (found := _DOT_LABEL.search(attributes)) else ""
        else:
            statement, _, label = statement.partition("{")[0].partition(":")
        parts = _ARROW.split(statement)
        names = [_name(part, graph, is_mermaid) for part in parts[::3]]
        label = label.strip(' "')
        # In D2, a pair such as "shape: circle" looks just like a node with a label.
        if len(names) == 1 and "=" not in statement and not re.search(r"(^|\.)(shape|style|label|icon)\b", names[0]):
            graph.labels[names[0]] = label or graph.labels.get(names[0], names[0])
        for (start, end), arrow, own in zip(pairwise(names), parts[1::3], parts[2::3], strict=True):
            is_reversed = arrow[0] == "<" and arrow[-1] != ">"
            ends = (end, start) if is_reversed else (start, end)
            graph.edges.append((*ends, (own or label).strip(' "'), is_reversed or (arrow[0] != "<" and ">" in arrow)))
    return graph


def _statements(source: str, is_dot: bool) -> Iterator[str]:
    depth = 0
    for line in re.split(r"[\n;{}]" if is_dot else r"[\n;]", source):
        line = line.strip()[:_LONGEST_STATEMENT]
        is_setting = depth > 0 and not _ARROW.search(line)
        depth += line.count("{") - line.count("}")
        if line and not (is_setting or line.startswith(("#", "//", "%%", "```", "}")) or _KEYWORD.match(line)):
            yield line


def _name(text: str, graph: _Graph, is_mermaid: bool) -> str:
    if is_mermaid and (shaped := _SHAPED.fullmatch(text.strip())):
        graph.labels[shaped[1]] = shaped[2]
        return shaped[1]
    return text.strip().strip('"')


def _depths(graph: _Graph) -> dict[str, int]:
    """Each node's row: the longest way to it, not counting an edge that closes a loop."""
    depths: dict[str, int] = {}

    def depth(name: str) -> int:
        if name not in depths:
            depths[name] = -1
            depths[name] = 1 + max((depth(start) for start, end, *_ in graph.edges if end == name), default=-1)
        return depths[name]

    for name in reversed(graph.labels):
        depth(name)
    return depths


def _laid_out(graph: _Graph) -> Sketch:
    depths = _depths(graph)
    rows: dict[int, list[str]] = defaultdict(list)
    for name in graph.labels:
        rows[depths[name]].append(name)
    labels = {name: one_line(label, 28) for name, label in graph.labels.items()}
    widths = {name: round(len(label) * _LETTER) + 26 for name, label in labels.items()}
    spans = {depth: sum(widths[name] + _GAP for name in row) - _GAP for depth, row in rows.items()}
    has_detour = any(depths[end] - depths[start] != 1 for start, end, *_ in graph.edges)
    width = max(spans.values()) + 2 * _MARGIN + 120 * has_detour
    nodes: dict[str, Node] = {}

    def under_parents(name: str) -> float:
        return fmean([nodes[start].x for start, end, *_ in graph.edges if end == name and start in nodes] or [0])

    for depth in sorted(rows):
        left = (width - spans[depth]) / 2
        for name in sorted(rows[depth], key=under_parents):
            nodes[name] = Node(
                labels[name], left + widths[name] / 2, _MARGIN + depth * _ROW + _HEIGHT / 2, widths[name]
            )
            left += widths[name] + _GAP
    edges = [_edge(nodes[start], nodes[end], label, directed) for start, end, label, directed in graph.edges]
    return Sketch(list(nodes.values()), edges, width, max(rows) * _ROW + _HEIGHT + 2 * _MARGIN)


def _edge(start: Node, end: Node, label: str, directed: bool) -> Edge:
    if end.y - start.y == _ROW:
        top, bottom, middle = start.y + _HEIGHT / 2, end.y - _HEIGHT / 2, (start.y + end.y) / 2
        points = [(start.x, top), (start.x, middle), (end.x, middle), (end.x, bottom)]
    else:
        # Round the side, so as not to pass behind the rows between.
        side = 1 if end.y > start.y else -1
        first, last = (node.x + side * node.width / 2 for node in (start, end))
        bulge = side * (max(side * first, side * last) + 64)
        points = [(first, start.y - 6), (bulge, start.y - 6), (bulge, end.y + 6), (last, end.y + 6)]
    x, y = ((a + 3 * b + 3 * c + d) / 8 for a, b, c, d in zip(*points, strict=True))
    path = "M{} C{} {} {}".format(*(f"{across:.0f},{down:.0f}" for across, down in points))
    return Edge(path, directed, one_line(label, 22), x, y)
