"""The texts that Contains and Regex look through, and what is missing from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeGuard

from attrs import define, field

from skilleval._collect.omissions import explain, kept_parts, lost_events, lost_messages, lost_reply
from skilleval._collect.outputs import DamagedOutput, attempt_in, read_with
from skilleval._core.events import Event, Message, ToolCall, ToolResult
from skilleval._core.logs import cut_notice
from skilleval._core.score import Score
from skilleval._documents import NotText, Unreadable, is_lock_file, is_pdf, searchable_text, unread_parts
from skilleval.judges._content import compact_json
from skilleval.judges._context import Context
from skilleval.judges._file_names import file_names, is_main_work
from skilleval.judges._redacted import redaction_doubts
from skilleval.judges._unseen import omitted_files, undecided, unseen_events

_GAP = cut_notice(0, "characters")
"""Marks a place where something of unknown length may be missing."""


@define
class Searched:
    """Some texts of one trial. A text that was cut is in several parts."""

    texts: dict[str, list[str]] = field(factory=dict)
    """Place -> the parts of its text."""
    unseen: list[str] = field(factory=list)
    """Why a match may have been missed."""
    damaged: list[str] = field(factory=list)
    """Files that give no text through the agent's own fault."""
    pdfs: set[str] = field(factory=set)
    """The places where a line end may stand for a space."""
    recorded: set[str] = field(factory=set)
    """The places whose text comes from the transcript, where secrets are redacted."""

    def doubts(self, sought: str, answer: Callable[[Sequence[str]], object]) -> list[str]:
        """The redacted secrets that may change the `answer` of a search."""
        texts = (self.texts[place] for place in self.recorded)
        return [doubt for parts in texts for doubt in redaction_doubts(parts, sought, answer)]

    def unless_missed(self, passed: bool, found: str) -> Score:
        """The score for a result that one more match could change."""
        if passed and self.damaged:
            return Score(False, self.damaged[0])
        if self.unseen:
            return undecided(found, self.unseen)
        return Score(passed, ". ".join([found, *self.damaged[:1]]))

    def add(self, place: str, text: str) -> None:
        """Adds text from the transcript, which shows its own cuts."""
        self.texts[place] = kept_parts(text)
        self.recorded.add(place)
        if len(self.texts[place]) > 1 and not self.unseen:
            self.unseen.append(f"Some of {place} was cut, because it is too long.")


def output(ctx: Context, path: str | None, *, all_messages: bool) -> Searched:
    """The file at `path` or, with no path, the reply and every file that has text."""
    searched = reply(ctx, all_messages=all_messages) if path is None else Searched()
    for name in ctx.outputs.files if path is None else [path]:
        if path is None and is_lock_file(name):
            continue
        try:
            searched.texts[name] = [read_with(searchable_text, ctx.outputs, name)]
            searched.unseen += read_with(unread_parts, ctx.outputs, name)
            if read_with(is_pdf, ctx.outputs, name):
                searched.pdfs.add(name)
        except NotText:
            searched.damaged += [] if path is None else [f"{name} has no text that can be read"]
        except DamagedOutput as error:
            # An empty scratch file hides no text.
            if path is not None or ctx.outputs.files.read_bytes(name) or is_main_work(ctx, name):
                searched.damaged.append(str(error))
        except Unreadable as error:
            searched.unseen.append(str(error))
    if path is None:
        searched.unseen += map(explain, omitted_files(ctx))
    return searched


def reply(ctx: Context, *, all_messages: bool) -> Searched:
    """The last message or, with `all_messages`, everything that the main agent said."""
    outputs, searched = ctx.outputs, Searched()
    attempt = attempt_in(outputs)
    if all_messages:
        searched.unseen += map(explain, (*lost_events(attempt), *lost_messages(attempt)))
        said = [event.text for event in ctx.transcript if _is_said(event)]
        if not said or outputs.reply not in said[-1]:
            said.append(outputs.reply)
        text = _GAP.join(["", *said, ""]) if searched.unseen else outputs["conversation"]
        searched.add("what the agent said", text)
    elif omission := lost_reply(attempt, lambda: ctx.transcript):
        searched.unseen.append(explain(omission))
    else:
        searched.add("the reply", outputs.reply)
    return searched


def _is_said(event: Event) -> TypeGuard[Message]:
    return isinstance(event, Message) and event.role == "assistant" and event.parent is None


def created_names(ctx: Context) -> Searched:
    names, unknown = file_names(ctx, created=True)
    if not unknown:
        return Searched({"the file names": ["\n".join(names)]})
    # Other names may stand between any two of these.
    return Searched({"the file names": ["", *names, ""]}, [*map(explain, unknown)])


def trace(ctx: Context) -> Searched:
    """The transcript in the shape of Claude Code's JSON lines, whichever agent ran."""
    attempt = attempt_in(ctx.outputs)
    searched = Searched(unseen=[*unseen_events(ctx), *map(explain, lost_messages(attempt))])
    blocks = filter(None, (_block(event, has_results=not lost_messages(attempt)) for event in ctx.transcript))
    records: list[object] = [{"type": role, "message": {"role": role, "content": [block]}} for role, block in blocks]
    records.append({"type": "result", "result": _GAP if lost_reply(attempt, lambda: ctx.transcript) else attempt.reply})
    lines = list(map(compact_json, records))
    searched.add("the trace", _GAP.join(["", *lines]) if searched.unseen else "\n".join(lines))
    return searched


def _block(event: Event, *, has_results: bool) -> tuple[str, dict[str, object]] | None:
    if isinstance(event, Message):
        kind = "thinking" if event.role == "reasoning" else "text"
        return "user" if event.role == "user" else "assistant", {"type": kind, kind: event.text}
    if isinstance(event, ToolCall):
        return "assistant", {"type": "tool_use", "id": event.id, "name": event.name, "input": event.input}
    if isinstance(event, ToolResult):
        content = event.content if has_results else _GAP
        return "user", {"tool_use_id": event.id, "type": "tool_result", "content": content, "is_error": event.is_error}
    return None
