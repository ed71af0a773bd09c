"""A transcript as a list of moments, with each tool call beside its result."""

from __future__ import annotations

import json
from typing import Literal, NamedTuple

from skilleval._core.events import Message, SkillLoaded, ToolCall, Transcript, with_results
from skilleval._report.wording import one_line

_SPEAKERS = {"assistant": "Agent", "reasoning": "Reasoning", "user": "User"}
_TELLING_INPUTS = ("command", "file_path", "path", "pattern", "query", "url", "skill", "description")


class Moment(NamedTuple):
    kind: Literal["assistant", "reasoning", "user", "skill", "call", "failed-call", "gap"]
    title: str
    gist: str = ""
    text: str = ""
    """A message, or a call's input."""
    result: str | None = None
    is_nested: bool = False


def moments(transcript: Transcript, reply: str, most: int) -> list[Moment]:
    """The start and the end of a long one. The last message is left out where it is the reply."""
    results = (result for _, result in with_results(transcript))
    found = []
    for event in transcript:
        if isinstance(event, ToolCall):
            result = next(results)
            telling = next((event.input[key] for key in (*_TELLING_INPUTS, *event.input) if key in event.input), "")
            found.append(
                Moment(
                    "failed-call" if result and result.is_error else "call",
                    one_line(event.name, 80),
                    one_line(str(telling), 90),
                    json.dumps(event.input, indent=2, ensure_ascii=False) if event.input else "",
                    result.content if result else None,
                    event.parent is not None,
                )
            )
        elif isinstance(event, SkillLoaded):
            found.append(Moment("skill", "Skill loaded", one_line(event.name, 90)))
        elif isinstance(event, Message) and event.text.strip():
            speaker = _SPEAKERS.get(event.role) or one_line(event.role, 40)
            kind: Literal["assistant", "reasoning", "user"] = (
                "user" if event.role == "user" else "reasoning" if event.role == "reasoning" else "assistant"
            )
            found.append(Moment(kind, speaker, text=event.text.strip(), is_nested=event.parent is not None))
    if found and (found[-1].kind, found[-1].text) == ("assistant", reply.strip()):
        found.pop()
    if len(found) > most + 1:
        found[most // 2 : -(most - most // 2)] = [Moment("gap", f"Cut: {len(found) - most:,} events are not shown.")]
    return found
