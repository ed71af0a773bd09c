"""Decides how much of each part goes into a judge's first request. Everything here blocks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from skilleval._core.chat import Image
from skilleval._io.truncation import fair_share
from skilleval.judges._evidence.parts import CallsPart, Part, PicturePart, Rank, Span, TextPart

MOST_IMAGES = 8

_SMALLEST_EXCERPT = 600
# The tags around the first parts of a rank are free. Those around thousands of tiny files cannot be.
_PARTS_WITH_FREE_TAGS = 50
_TAG_LENGTH = 100
_ROOM_FOR_A_CALL = 200
_LONG_NOTICE = 70
_SHORT_NOTICE = 25


def share_room(parts: Sequence[Part], budget: int) -> dict[TextPart, int]:
    """The characters that each part may take. A part that is not in the result is left out.

    The work comes first, but it leaves up to a third for the inputs and results that it is checked against.
    """
    texts = sorted((part for part in parts if isinstance(part, TextPart)), key=lambda part: part.turn)
    ranked = {rank: [part for part in texts if part.rank == rank] for rank in Rank}
    listings = {
        part: min(len(part.text()), len(part.calls) * _ROOM_FOR_A_CALL, budget // 2)
        for part in ranked[Rank.SUPPORT]
        if isinstance(part, CallsPart)
    }
    room = max(0, budget - sum(listings.values()))
    reserved = _fit(ranked[Rank.SUPPORT], room // 3, listings)[1]
    limits: dict[TextPart, int] = dict(listings.items())
    for rank in Rank:
        shares, used = _fit(ranked[rank], room - (reserved if rank is Rank.WORK else 0), listings)
        is_whole = rank is not Rank.PROJECT or all(shares.get(part, -1) >= len(part.text()) for part in ranked[rank])
        if is_whole:
            limits |= {part: limits.get(part, 0) + share for part, share in shares.items()}
            room -= used
    return limits


def _fit(parts: Sequence[TextPart], room: int, given: dict[CallsPart, int]) -> tuple[dict[TextPart, int], int]:
    """Shares room between as many of the parts as can get a useful amount. Also gives how much they take."""
    sizes: dict[TextPart, int] = {}
    least = tags = 0
    for part in parts:
        tag = _TAG_LENGTH if len(sizes) >= _PARTS_WITH_FREE_TAGS else 0
        size = len(part.text()) - (given.get(part, 0) if isinstance(part, CallsPart) else 0)
        least += min(size, _SMALLEST_EXCERPT)
        if least + tags + tag > room and (sizes or (size and part.rank is not Rank.WORK)):
            break
        sizes[part] = size
        tags += tag
    share = fair_share(sizes.values(), max(0, room - tags))
    shares = {part: size if share is None else min(size, share) for part, size in sizes.items()}
    return shares, sum(shares.values()) + tags


def excerpt(part: TextPart, limit: int) -> tuple[str, list[Span]]:
    """About `limit` characters of a part with a notice at each cut, and the spans that they show."""
    text = part.text()
    if len(text) <= limit:
        return text, [(0, len(text))]
    if isinstance(part, CallsPart):
        pieces = [span for call in part.calls for span in call]
        share = (fair_share((end - start for start, end in pieces), limit) or 0) - _LONG_NOTICE
        if share >= _ROOM_FOR_A_CALL // 2:
            return _joined(text, [kept for span in pieces for kept in _ends(text, span, share, _LONG_NOTICE)])
        calls = [(asked[0], answered[1]) for asked, answered in part.calls]
        share = (fair_share((end - start for start, end in calls), limit) or 0) - _SHORT_NOTICE
        if share >= _SHORT_NOTICE:
            heads = [(start, end if end - start <= share + _SHORT_NOTICE else start + share) for start, end in calls]
            return _joined(text, heads, " [{count:,} cut at {offset}]\n")
    return _joined(text, _ends(text, (0, len(text)), limit))


def _ends(text: str, span: Span, limit: int, slack: int = 0) -> list[Span]:
    """The start and the end of a span. They stop at line ends where they can, since half a row would mislead."""
    start, end = span
    if end - start <= limit + slack:
        return [span]
    head, tail = start + limit - limit // 4, end - limit // 4
    line_end, line_start = text.rfind("\n", head - limit // 8, head), text.find("\n", tail, tail + limit // 8)
    return [(start, head if line_end < 0 else line_end), (tail if line_start < 0 else line_start + 1, end)]


def _joined(
    text: str,
    spans: list[Span],
    notice: str = "\n[... {count:,} characters cut by skilleval, from offset {offset} ...]\n",
) -> tuple[str, list[Span]]:
    pieces, position = [], 0
    for start, end in [*spans, (len(text), len(text))]:
        if start > position:
            pieces.append(notice.format(count=start - position, offset=position))
        pieces.append(text[start:end])
        position = end
    return "".join(pieces), spans


def missing_spans(length: int, spans: Iterable[Span]) -> list[Span]:
    """What the spans do not cover of a text."""
    missing, position = [], 0
    for start, end in [*sorted(spans), (length, length)]:
        if start > position:
            missing.append((position, start))
        position = max(position, end)
    return missing


def choose_pictures(parts: Sequence[Part]) -> dict[PicturePart, Sequence[Image]]:
    """The pictures to attach, the work's first. Each part gets one before any gets a second."""
    chosen: dict[PicturePart, Sequence[Image]] = {}
    room = MOST_IMAGES
    candidates = [part for part in parts if isinstance(part, PicturePart) and not (part.on_request or part.lost)]
    for rank in (Rank.WORK, Rank.SUPPORT, Rank.GENERATED):
        drawn: dict[PicturePart, Sequence[Image]] = {}
        for part in sorted(candidates, key=lambda part: part.turn):
            if part.rank is rank and len(drawn) < room and (images := part.pictures(MOST_IMAGES)):
                drawn[part] = images
        share = fair_share(map(len, drawn.values()), room)
        for part, images in drawn.items():
            chosen[part] = images[:share]
            room -= len(chosen[part])
    return chosen
