"""Cutting text, and raw output kept within a fixed amount of memory.

Every cut leaves a mark. The redactor looks beside each mark for what remains of a secret.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from attrs import define, field

HEAD_BYTES = 4 * 2**20
TAIL_BYTES = 256 * 2**10

_CLIPPED = "[...]"
# A notice may stand in JSON or in a repr, or in text that was put on one line.
_SPACE = r"(?:\n|\\{1,4}n| )?"
CUT_MARK = re.compile(rf"{_SPACE}\[(?:\.\.\.(?: [\d,]+ \w+ cut by skilleval \.\.\.)?|[\d,]+ more characters)\]{_SPACE}")

UNREADABLE_OUTPUT_NOTE = "Some of the agent's output was cut or unreadable, so events may be missing."
HIDDEN_SKILL_USE_NOTE = "The agent may load a skill without showing it. If it always shows, give shows_skill_use=True."
NO_EXIT_CODES_NOTE = "The agent did not report the exit code of a command, so it is not known whether that failed."


def cut_notice(amount: int, unit: str) -> str:
    return f"\n[... {amount:,} {unit} cut by skilleval ...]\n"


def shorten(text: str, limit: int, notice: Callable[[int, str], str] = cut_notice) -> str:
    """Cuts the middle out of a long text, visibly."""
    if len(text) <= limit:
        return text
    tail = limit // 4
    return text[: limit - tail] + notice(len(text) - limit, "characters") + text[len(text) - tail :]


def start_of(text: str, limit: int) -> str:
    """The first characters of a text, to quote in a message."""
    return text if len(text) <= limit else text[:limit] + _CLIPPED


def end_of(text: str, limit: int) -> str:
    """The last characters of a text, to quote in a message."""
    return text if len(text) <= limit else _CLIPPED + text[-limit:]


@define
class Log:
    """The output of one stream, such as stdout. It keeps the first 4 MB and the last 256 KB.

    Attributes:
        size: How many bytes were written, including those that were not kept.
    """

    _head: bytearray = field(factory=bytearray, init=False, repr=False)
    _tail: bytes = field(default=b"", init=False, repr=False)
    size: int = field(default=0, init=False)

    def write(self, chunk: bytes) -> None:
        """Adds bytes to the log.

        Args:
            chunk: The next bytes of the stream.
        """
        self.size += len(chunk)
        room = HEAD_BYTES - len(self._head)
        self._head += chunk[:room]
        if len(chunk) > room:
            self._tail = (self._tail + chunk[room:])[-TAIL_BYTES:]

    def text(self) -> str:
        """The log as text, with a notice in the place of any bytes that were not kept."""
        cut = self.size - len(self._head) - len(self._tail)
        notice = cut_notice(cut, "bytes").encode() if cut else b""
        return (self._head + notice + self._tail).decode("utf-8", "replace")

    def ending(self, characters: int = 600) -> str:
        """The end of the log, to quote in a message.

        Args:
            characters: How many characters to keep.

        Returns:
            The text, which starts with "[...]" if it was cut.
        """
        return end_of(self.text().strip(), characters)


@define
class Logs:
    """What a backend reports about an invocation, besides its events. The backend fills it in through `task.logs`.

    Attributes:
        stdout: The standard output of the agent's process.
        stderr: The standard error of the agent's process.
        exit_code: The exit code of the agent's process, if there is one.
        model: The model that really answered, if the agent reports it.
        models: Any other models that answered, such as those of sub-agents.
        notes: Remarks to add to the trial's notes.
    """

    stdout: Log = field(factory=Log)
    stderr: Log = field(factory=Log)
    exit_code: int | None = None
    model: str | None = None
    models: list[str] = field(factory=list, kw_only=True)
    notes: list[str] = field(factory=list)
