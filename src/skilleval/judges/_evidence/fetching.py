"""The read-only tools with which a judge fetches what did not fit. They reach the evidence and nothing else."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from skilleval._core.chat import Image, ToolSpec, Turn
from skilleval._core.events import ToolCall, ToolResult
from skilleval.judges._evidence.framing import Exhibit, fenced
from skilleval.judges._evidence.parts import Part, PicturePart, TextPart
from skilleval.judges._evidence.showing import Showing
from skilleval.models._json_reply import closed_object

MOST_ROUNDS = 6

_MOST_CALLS_IN_A_ROUND = 10
_SMALLEST_ROUND = 1000
_MOST_IMAGES_FETCHED = 12
_LAST_PAGE_DRAWN = 200
_MOST_MATCHES = 30
_AROUND_A_MATCH = 150

_NUMBER, _TEXT = {"type": "integer"}, {"type": "string"}
TOOLS = (
    ToolSpec(
        "read_part",
        "Reads a part of the evidence from a character offset. Part 0 is the index.",
        closed_object(part=_NUMBER, offset=_NUMBER),
    ),
    ToolSpec(
        "search",
        "Finds a literal text, in any letter case, and gives each match's offset. Part 0 searches every part.",
        closed_object(text=_TEXT, part=_NUMBER),
    ),
    ToolSpec(
        "see_page",
        "Shows a page of a part as an image. Pages count from 1, and an image file has one.",
        closed_object(part=_NUMBER, page=_NUMBER),
    ),
)
FETCH_SCHEMA = {
    "type": "array",
    "items": closed_object(
        tool={"type": "string", "enum": [tool.name for tool in TOOLS]},
        part=_NUMBER,
        offset=_NUMBER,
        page=_NUMBER,
        text=_TEXT,
    ),
}
"""The same calls as a field of the answer, for a model that cannot call tools."""


class _BadCall(Exception):
    """The call cannot be served. The message is for the judge."""


def calls_in(answer: object) -> list[ToolCall]:
    """The calls in an answer's "fetch" field."""
    asked = answer.get("fetch") if isinstance(answer, dict) else None
    items = asked if isinstance(asked, list) else []
    return [ToolCall(str(item.get("tool")), item) for item in items if isinstance(item, dict)]


class Fetcher:
    """Serves one judge's calls. Its methods block."""

    def __init__(self, showing: Showing) -> None:
        self._showing = showing
        self._round_size = max(showing.budget, _SMALLEST_ROUND)
        self._room = 0
        self._images: list[Image] = []
        self.rounds_left = MOST_ROUNDS

    def answer(self, calls: Sequence[ToolCall], *, as_text: bool) -> Turn:
        """The next user turn. With `as_text` the results are in its text, since no tool was really called."""
        self.rounds_left -= 1
        self._room, first_image = self._round_size, len(self._images)
        results = [self._result(call, position) for position, call in enumerate(calls)]
        images = self._images[first_image:]
        text = f"Turns left for fetching: {self.rounds_left}."
        if not self.rounds_left:
            text = "You cannot fetch any more. Give your answer now."
        if as_text:
            return Turn("user", "\n\n".join([*(result.content for result in results), text]), images=images)
        return Turn("user", text, images=images, tool_results=results)

    def _result(self, call: ToolCall, position: int) -> ToolResult:
        tools = {"read_part": self._read, "search": self._search, "see_page": self._see}
        try:
            if call.name not in tools:
                raise _BadCall(f"There is no such tool. The tools are {', '.join(tools)}.")
            if position >= _MOST_CALLS_IN_A_ROUND or self._room <= 0:
                raise _BadCall("This turn has no room for more. Ask again in the next.")
            exhibit, is_error = tools[call.name](call.input), False
        except _BadCall as error:
            exhibit, is_error = Exhibit("the call failed", str(error)), True
        self._room -= len(exhibit.text)
        self._showing.texts.append(exhibit.text)
        return ToolResult(fenced([exhibit])[0], id=call.id, is_error=is_error)

    def _read(self, arguments: Mapping[str, Any]) -> Exhibit:
        number, start = _whole(arguments, "part"), _whole(arguments, "offset")
        part = self._text_part(number) if number else None
        text = part.text() if part else "\n".join(self._showing.index_lines())
        if start > len(text):
            raise _BadCall(f"Part {number} has only {len(text):,} characters.")
        end = min(len(text), start + min(self._room, self._round_size // 2))
        if part:
            self._showing.saw_text(part, len(text), [(start, end)])
        label = part.label if part else "the index"
        return Exhibit(f"part {number}: {label}, from offset {start} to {end} of {len(text)}", text[start:end])

    def _search(self, arguments: Mapping[str, Any]) -> Exhibit:
        wanted, number = arguments.get("text"), _whole(arguments, "part")
        if not isinstance(wanted, str) or not wanted:
            raise _BadCall('Give the "text" to look for.')
        pattern = re.compile(re.escape(wanted), re.IGNORECASE)
        lines: list[str] = []
        count, size, unsearched = 0, 0, []
        for part in [self._text_part(number)] if number else self._showing.parts:
            text = part.text() if isinstance(part, TextPart) else ""
            place = f"part {self._showing.number(part)}"
            unsearched += [place] if part.lost and not isinstance(part, PicturePart) else []
            for match in pattern.finditer(text):
                count += 1
                if isinstance(part, TextPart) and len(lines) < _MOST_MATCHES and size < self._room:
                    start, end = max(0, match.start() - _AROUND_A_MATCH), min(len(text), match.end() + _AROUND_A_MATCH)
                    self._showing.saw_text(part, len(text), [(start, end)])
                    lines.append(f"[{place}: {part.label}, from offset {start}]\n{text[start:end]}")
                    size += len(lines[-1])
        summary = f"Matches: {count:,}. Shown: {len(lines)}."
        if unsearched:
            summary += f" Some or all of these could not be searched: {', '.join(unsearched[:_MOST_MATCHES])}."
        return Exhibit("search results", "\n\n".join([summary, *lines]))

    def _see(self, arguments: Mapping[str, Any]) -> Exhibit:
        number, page = _whole(arguments, "part"), _whole(arguments, "page") or 1
        part = self._part(number)
        if not isinstance(part, PicturePart):
            raise _BadCall(f"Part {number} has no pictures. The pages of a document are a part of their own.")
        if len(self._images) >= _MOST_IMAGES_FETCHED or page > _LAST_PAGE_DRAWN:
            raise _BadCall(f"You can fetch {_MOST_IMAGES_FETCHED} images, of the first {_LAST_PAGE_DRAWN} pages.")
        images = () if part.lost else part.pictures(page)
        if len(images) < page:
            raise _BadCall(f"Part {number} cannot be shown: {part.lost or f'its last page is {part.count}'}.")
        self._images.append(images[page - 1])
        self._showing.saw_page(part, page)
        return Exhibit(f"part {number}: {part.label}", f"Page {page} of {part.count} is attached.")

    def _part(self, number: int) -> Part:
        part = self._showing.part(number)
        if part is None:
            raise _BadCall(f"There is no part {number}. The last is {len(self._showing.parts)}.")
        return part

    def _text_part(self, number: int) -> TextPart:
        part = self._part(number)
        if isinstance(part, PicturePart):
            raise _BadCall(f"Part {number} has no text. Use see_page.")
        if not isinstance(part, TextPart) or (not part.text() and part.lost):
            raise _BadCall(f"Part {number} cannot be fetched: {part.lost}.")
        return part


def _whole(arguments: Mapping[str, Any], name: str) -> int:
    value = arguments.get(name) or 0
    if not re.fullmatch(r"[0-9]{1,12}", str(value)):
        raise _BadCall(f'"{name}" must be a whole number, 0 or more.')
    return int(value)
