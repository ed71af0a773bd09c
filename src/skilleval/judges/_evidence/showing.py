"""What one judge has been shown of the evidence, and what it has not. Everything here blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from skilleval._core.chat import Image
from skilleval._core.wording import format_list, pluralize
from skilleval.judges._evidence.allotment import choose_pictures, excerpt, missing_spans, share_room
from skilleval.judges._evidence.framing import Exhibit, fenced
from skilleval.judges._evidence.parts import Part, PicturePart, Span, TextPart

_MOST_INDEXED = 60
_MOST_NOTED = 10


class Showing:
    """The evidence in one conversation with a judge. Parts are numbered from 1."""

    def __init__(self, parts: Sequence[Part], budget: int, *, with_images: bool = True) -> None:
        self.parts, self.budget, self.with_images = parts, budget, with_images
        self._numbers = {part: number for number, part in enumerate(parts, 1)}
        self._spans: dict[Part, list[Span]] = {}
        self._lengths: dict[Part, int] = {}
        self._pages: dict[Part, set[int]] = {}
        self.texts: list[str] = []
        """Every text that the judge has read."""
        self.images: list[Image] = []
        self._captions: list[str] = []
        limits = share_room(parts, budget)
        exhibits = {
            part: self._exhibit(part, limits[part]) for part in parts if isinstance(part, TextPart) and part in limits
        }
        self.blocks: dict[Part, str] = dict(zip(exhibits, fenced(list(exhibits.values())), strict=True))
        """The fenced text of each part that is in the first request."""
        self.texts += self.blocks.values()
        if with_images:
            self._attach()
        else:
            for part in parts:
                if isinstance(part, PicturePart):
                    part.lost = "the judge model does not take images"

    def part(self, number: int) -> Part | None:
        return self.parts[number - 1] if 1 <= number <= len(self.parts) else None

    def number(self, part: Part) -> int:
        return self._numbers[part]

    def saw_text(self, part: TextPart, length: int, spans: Sequence[Span]) -> None:
        self._lengths[part] = length
        self._spans.setdefault(part, []).extend(spans)

    def saw_page(self, part: PicturePart, page: int) -> None:
        self._pages.setdefault(part, set()).add(page)

    def give_up(self, images: Sequence[Image], reason: str) -> bool:
        """Marks the parts that hold these images as lost. Gives whether there were any."""
        found = False
        for part, pages in self._pages.items():
            if isinstance(part, PicturePart) and not part.lost:
                drawn = part.pictures(max(pages))
                if any(image in images for image in drawn):
                    part.lost, found = reason, True
        return found

    def withheld(self, part: Part) -> str:
        """What the judge has not seen of a part and could fetch. Empty if there is nothing."""
        if isinstance(part, TextPart):
            if part not in self._lengths:
                return "" if part.lost and not part.text() else "not shown"
            missing = sum(end - start for start, end in missing_spans(self._lengths[part], self._spans[part]))
            return f"{missing:,} of {self._lengths[part]:,} characters not shown" if missing else ""
        if not isinstance(part, PicturePart) or part.lost:
            return ""
        seen = self._pages.get(part, set())
        if part.count is None or not part.is_document:
            return "" if seen else "not attached"
        pages = [str(page) for page in range(1, part.count + 1) if page not in seen]
        return f"{len(pages)} of {pluralize(part.count, 'page')} not attached: {format_list(pages)}" if pages else ""

    def gap(self, part: Part) -> str:
        """What the judge has not seen of a part, for any reason. Empty if it saw all."""
        return "; ".join(filter(None, (self.withheld(part), part.lost)))

    def gaps(self) -> list[Part]:
        """The parts that the judge has not seen whole, the most important first."""
        return sorted(filter(self.gap, self.parts), key=lambda part: (part.rank, not part.lost, part.turn))

    def unseen(self) -> tuple[str, ...]:
        """The gaps, in words for the user."""
        gaps = self.gaps()
        more = [f"and {pluralize(len(gaps) - _MOST_NOTED, 'more part')}"] if len(gaps) > _MOST_NOTED else []
        return (*(f"{part.label} ({self.gap(part)})" for part in gaps[:_MOST_NOTED]), *more)

    def index_lines(self) -> Iterator[str]:
        for part in self.gaps():
            kind = "" if self.withheld(part) else " [cannot be fetched]"
            yield f"part {self.number(part)}: {part.label} ({self.gap(part)}){kind}"

    def appendix(self) -> list[str]:
        """The fenced list of the attached images and the index of the gaps, where there are any."""
        exhibits = [Exhibit("the attached images, in order", "\n".join(self._captions))] if self._captions else []
        if lines := list(self.index_lines()):
            if len(lines) > _MOST_INDEXED:
                lines[_MOST_INDEXED:] = [f"and {len(lines) - _MOST_INDEXED:,} more. Part 0 is the whole index."]
            exhibits.append(Exhibit("index of what you have not been shown", "\n".join(lines)))
        return fenced(exhibits)

    def _exhibit(self, part: TextPart, limit: int) -> Exhibit:
        text, spans = excerpt(part, limit)
        self.saw_text(part, len(part.text()), spans)
        label = f"part {self.number(part)}: {part.label}" if self.gap(part) else part.label
        return Exhibit(label, text.removesuffix("\n") or (f"(Not shown: {part.lost}.)" if part.lost else "(empty)"))

    def _attach(self) -> None:
        chosen = choose_pictures(self.parts)
        for part in sorted(chosen, key=self.number):
            for page, image in enumerate(chosen[part], 1):
                self.saw_page(part, page)
                self.images.append(image)
                place = f": page {page} of {part.count}" if part.is_document else ""
                self._captions.append(f"{len(self.images)}. {part.label}{place}")
