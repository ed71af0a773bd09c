"""Where a chart's marks go, in percent of its area, so that it fits any width while its text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from skilleval._report import wording as say
from skilleval._report.blocks import Tone

# In pixels, for a chart with numbered points: its height, its least and greatest width, and a number with its ring.
_HEIGHT = 240
_WIDTHS = (200, 1400)
_MARK = 30


class MeasuredChange(NamedTuple):
    """A change in score, with its interval."""

    label: str
    delta: float
    interval: tuple[float, float]
    tone: Tone


class Bar(NamedTuple):
    """A change and the ends of its interval, as positions in a chart."""

    change: MeasuredChange
    low: float
    middle: float
    high: float


class Forest(NamedTuple):
    """Intervals around zero."""

    bars: list[Bar]
    ticks: list[tuple[float, str]]
    zero: float


class Point(NamedTuple):
    """One mark in a scatter or line chart."""

    label: str
    x: float
    y: float
    tone: Tone = "plain"
    is_marked: bool = False
    title: str = ""
    offset: tuple[int, int] = (0, 0)
    """How far its number is drawn from it, in pixels, to stay clear of the others."""


class Plot(NamedTuple):
    """A scatter or line chart, ready to draw."""

    points: list[Point]
    line: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    caption: str
    is_numbered: bool = False
    """Points that may lie close together get numbers and a key, since their labels would overlap."""


def forest(changes: Sequence[MeasuredChange]) -> Forest | None:
    if not changes:
        return None
    ends = [end * 100 for change in changes for end in (*change.interval, change.delta)]
    margin = max(1, (max(*ends, 0) - min(*ends, 0)) / 10)
    ticks, place = _axis(max(-100, min(*ends, -margin)), min(100, max(*ends, margin)))
    bars = [
        Bar(change, *(place(value * 100) for value in (change.interval[0], change.delta, change.interval[1])))
        for change in changes
    ]
    return Forest(bars, [(place(tick), f"{tick:+g}" if tick else "0") for tick in ticks], place(0))


def trend(points: Sequence[Point], caption: str, unit: str = "%") -> Plot | None:
    """Of rates in their order. Each point's x is its position."""
    if not points:
        return None
    first, span = points[0].x - 0.5, points[-1].x - points[0].x + 1
    placed = [
        point._replace(x=round(100 * (point.x - first) / span, 2), y=round(100 - point.y * 100, 2)) for point in points
    ]
    every = math.ceil(len(points) / 7)
    ticks = [(point.x, say.clipped(point.label, 10)) for point in placed[::-every]]
    labelled = [
        new._replace(label=say.points(old.y) + unit if len(points) <= 10 or old.is_marked else "")
        for old, new in zip(points, placed, strict=True)
    ]
    return Plot(labelled, placed, ticks, [(100 - n, f"{n}{unit}") for n in (0, 50, 100)], caption)


def against_cost(points: Sequence[Point], caption: str) -> Plot | None:
    """Of scores against dollars. The line joins the marked points."""
    if len(points) < 2 or not any(point.x for point in points):
        return None
    least, most = min(point.x for point in points), max(point.x for point in points)
    margin = max(most - least, most / 10) / 10
    ticks, place = _axis(max(0, least - margin), most + margin)
    placed = _spread([point._replace(x=place(point.x), y=round(100 - point.y * 100, 2)) for point in points])
    line = sorted((point for point in placed if point.is_marked), key=lambda point: point.x)
    x_ticks = [(place(tick), "$" + f"{tick:.8f}".rstrip("0").rstrip(".")) for tick in ticks]
    return Plot(placed, line, x_ticks, [(100 - n, str(n)) for n in range(0, 101, 25)], caption, is_numbered=True)


def _spread(points: Sequence[Point]) -> list[Point]:
    """Gives each point's number the nearest place where it covers no other. Marked points choose first."""
    reach = range(-len(points), len(points) + 1)
    offsets = sorted(
        ((across * _MARK, down * _MARK) for across in reach for down in range(-4, 5)),
        key=lambda offset: (math.hypot(offset[0] * 1.5, offset[1]), -offset[1]),
    )
    placed: dict[int, Point] = {}
    for position, point in sorted(enumerate(points), key=lambda pair: not pair[1].is_marked):
        choices = (point._replace(offset=offset) for offset in offsets)
        free = (moved for moved in choices if not any(_overlap(moved, other) for other in placed.values()))
        placed[position] = next(filter(_is_inside, free), point)
    return [placed[position] for position in range(len(points))]


def _centre(point: Point, width: int) -> tuple[float, float]:
    return point.x * width / 100 + point.offset[0], point.y * _HEIGHT / 100 + point.offset[1]


def _is_inside(point: Point) -> bool:
    x, y = _centre(point, _WIDTHS[0])
    return 0 <= x <= _WIDTHS[0] and 0 <= y <= _HEIGHT


def _overlap(one: Point, other: Point) -> bool:
    """Whether two numbers touch at any width of the chart."""
    narrow, wide = (_centre(one, width)[0] - _centre(other, width)[0] for width in _WIDTHS)
    across = 0 if narrow * wide <= 0 else min(abs(narrow), abs(wide))
    return math.hypot(across, _centre(one, 0)[1] - _centre(other, 0)[1]) < _MARK - 0.5


def _axis(low: float, high: float) -> tuple[list[float], Callable[[float], float]]:
    """Round ticks that cover the range, and where a value lies among them."""
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * n for n in (1, 2, 2.5, 5, 10) if (high - low) / (power * n) <= 5 + 1e-9)
    ticks = [n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
    return ticks, lambda value: round(min(100, max(0, 100 * (value - ticks[0]) / (ticks[-1] - ticks[0]))), 2)
