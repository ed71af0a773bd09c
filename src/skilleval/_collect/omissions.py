"""What was cut, skipped or unreadable, so that no check takes it for absent."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence

from skilleval._core.attempt import Attempt, Omission
from skilleval._core.events import Transcript, last_message
from skilleval._core.logs import UNREADABLE_OUTPUT_NOTE
from skilleval._core.paths import is_under

NOT_REGULAR = "they are links, pipes or devices"
PAST_EVENT_LIMIT = "they came past the limit on events"

_MOST_LISTED = 200
_CUT_NOTICE = re.compile(r"\[\.\.\. [\d,]+ (?:characters|bytes) cut by skilleval \.\.\.\]")
# In JSON, the line ends around a notice are escaped.
_CUT = re.compile(rf"(?:\n|\\n){_CUT_NOTICE.pattern}(?:\n|\\n)")
_UNREADABLE_EVENTS = Omission("events", "a line of the agent's output was too long or unreadable")
_NOT_COLLECTED_NOTE = re.compile(r"Not collected, because (.*?): (.*?)( and [\d,]+ more| \(.*\))?")


def omissions(paths_by_reason: Mapping[str, Sequence[str]], folders: Collection[str] = ()) -> tuple[Omission, ...]:
    """One omission for each path. Very many become one, for the folder that holds them all."""
    found = []
    for reason, paths in paths_by_reason.items():
        for path in paths[:_MOST_LISTED]:
            found.append(Omission("folder" if path in folders else "file", reason, "" if path == "." else path))
        if rest := paths[_MOST_LISTED:]:
            found.append(Omission("folder", reason, posixpath.commonpath(map(posixpath.dirname, rest))))
    return tuple(found)


def omissions_of(attempt: Attempt) -> tuple[Omission, ...]:
    """What is missing from an attempt."""
    found = attempt.omitted if attempt.omitted or attempt.workspace is not None else _from_notes(attempt)
    if UNREADABLE_OUTPUT_NOTE in attempt.notes and _UNREADABLE_EVENTS not in found:
        return (*found, _UNREADABLE_EVENTS)
    return found


def _from_notes(attempt: Attempt) -> tuple[Omission, ...]:
    """The runs of 0.1.0 say what they lack only in their notes."""
    found: list[Omission] = []
    for note in attempt.notes:
        if match := _NOT_COLLECTED_NOTE.fullmatch(note):
            paths = match[2].split(", ")
            found += omissions({match[1]: paths}, folders=paths if match[1] == "they cannot be read" else ())
            if (match[3] or "").endswith("more"):
                found.append(Omission("folder", match[1]))
        elif note.endswith("events past the limit were not recorded."):
            found.append(Omission("events", PAST_EVENT_LIMIT))
    return tuple(found)


def lost_files(attempt: Attempt) -> list[Omission]:
    """The files and folders whose content is not known. A link has no content of its own, so it is not among them."""
    return [
        omission
        for omission in omissions_of(attempt)
        if omission.part in ("file", "folder") and omission.reason != NOT_REGULAR
    ]


def links_in(attempt: Attempt) -> list[str]:
    """The links, pipes and devices that stand where outputs were looked for."""
    return [
        omission.path
        for omission in omissions_of(attempt)
        if omission.part == "file" and omission.reason == NOT_REGULAR
    ]


def lost_events(attempt: Attempt) -> list[Omission]:
    return [omission for omission in omissions_of(attempt) if omission.part == "events"]


def lost_messages(attempt: Attempt) -> list[Omission]:
    return [omission for omission in omissions_of(attempt) if omission.part == "messages"]


def lost_reply(attempt: Attempt, read_transcript: Callable[[], Transcript]) -> Omission | None:
    """An agent that returns no reply gets its last message as one. Past the limit on events, that is not known."""
    for omission in lost_events(attempt):
        if omission.reason == PAST_EVENT_LIMIT and attempt.reply == last_message(read_transcript()):
            return omission
    return None


def explain(omission: Omission) -> str:
    """One sentence that says what is missing, and why."""
    subject = {
        "file": f"{omission.path} was",
        "folder": f"Files in {omission.path or 'the workspace'} were",
        "events": "Some of the agent's events were",
        "messages": "The agent's messages and tool results were",
    }[omission.part]
    return f"{subject} not kept, because {omission.reason}."


def kept_parts(text: str) -> list[str]:
    """A reply, an event or a log, split where something was cut out of it."""
    return _CUT.split(text) if was_cut(text) else [text]


def hides(omission: Omission, path: str) -> bool:
    """Whether the file at `path`, or any file under it, may be among what was omitted."""
    if omission.part not in ("file", "folder"):
        return False
    return not omission.path or is_under(path, omission.path) or is_under(omission.path, path)


def was_cut(text: str) -> bool:
    """Whether the middle of a reply, an event or a log was cut out to fit a limit."""
    return _CUT_NOTICE.search(text) is not None
