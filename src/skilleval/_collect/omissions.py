"""What was cut, skipped or unreadable, so that no check takes it for absent."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

from skilleval._core.attempt import Attempt, Omission
from skilleval._core.paths import is_under

NOT_REGULAR = "they are links, pipes or devices"
PAST_EVENT_LIMIT = "they came past the limit on events"

_MOST_LISTED = 200
_CUT_NOTICE = re.compile(r"\[\.\.\. [\d,]+ (characters|bytes) cut by skilleval \.\.\.\]")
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
    """What is missing from an attempt. The runs of 0.1.0 say so only in their notes."""
    if attempt.omitted or attempt.workspace is not None:
        return attempt.omitted
    found = []
    for note in attempt.notes:
        if match := _NOT_COLLECTED_NOTE.fullmatch(note):
            found += [Omission("file", match[1], path) for path in match[2].split(", ")]
            if (match[3] or "").endswith("more"):
                found.append(Omission("folder", match[1]))
        elif note.endswith("events past the limit were not recorded."):
            found.append(Omission("events", PAST_EVENT_LIMIT))
    return tuple(found)


def hides(omission: Omission, path: str) -> bool:
    """Whether the file at `path`, or any file under it, may be among what was omitted."""
    if omission.part not in ("file", "folder"):
        return False
    return not omission.path or is_under(path, omission.path) or is_under(omission.path, path)


def was_cut(text: str) -> bool:
    """Whether the middle of a reply, an event or a log was cut out to fit a limit."""
    return _CUT_NOTICE.search(text) is not None
