"""A transcript as a list of moments, with each tool call beside its result."""

from __future__ import annotations

import json
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

from skilleval._core.attempt import Attempt, StepRecord
from skilleval._core.events import Message, SkillLoaded, ToolCall, Transcript, with_results
from skilleval._report.wording import one_line, seconds

_KEPT_FAILED_CALLS = 3
_SPEAKERS = {"assistant": "Agent", "reasoning": "Reasoning", "user": "User"}
_TELLING_INPUTS = ("command", "file_path", "path", "pattern", "query", "url", "skill", "description")


class Moment(NamedTuple):
    """One entry of a transcript, as the report shows it."""

    kind: Literal["assistant", "reasoning", "user", "skill", "call", "failed-call", "step", "gap"]
    title: str
    gist: str = ""
    text: str = ""
    """A message, or a call's input."""
    result: str | None = None
    is_nested: bool = False


def all_moments(transcript: Transcript, attempt: Attempt) -> list[Moment]:
    """The last message is left out where it is the reply."""
    results = (result for _, result in with_results(transcript))
    found = []
    starts = ((step.first_event, step) for step in attempt.steps)
    for _, event in merge(starts, enumerate(transcript), key=itemgetter(0)):
        if isinstance(event, StepRecord):
            gist = f"{event.ending}, {seconds(event.duration)}"
            found.append(Moment("step", f"Step {one_line(event.id, 80)}", gist, event.prompt))
        elif isinstance(event, ToolCall):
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
    if found and (found[-1].kind, found[-1].text) == ("assistant", attempt.reply.strip()):
        found.pop()
    return found


def shortened(moments: list[Moment], most: int) -> list[Moment]:
    """The start and the end of a long timeline, and its last failed calls, which often explain a failure."""
    if len(moments) <= most + 1:
        return moments
    failed = [n for n, moment in enumerate(moments) if moment.kind == "failed-call"]
    kept = {*range(most // 2), *range(len(moments) - (most - most // 2), len(moments)), *failed[-_KEPT_FAILED_CALLS:]}
    shown: list[Moment] = []
    for is_kept, positions in groupby(range(len(moments)), key=kept.__contains__):
        part = [moments[n] for n in positions]
        shown += part if is_kept or len(part) == 1 else [Moment("gap", f"Cut: {len(part):,} events are not shown.")]
    return shown
