"""Whether a secret, which the record holds only as "[redacted NAME]", could change what a search finds."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_MARK = re.compile(r"\[redacted ([^\[\]\n]{1,200})\]")
_WORD = re.compile(r"[\w+/=-]{12,}")

_spellings_of: ContextVar[Callable[[str], Sequence[str]]] = ContextVar("spellings_of", default=lambda name: ())


@contextmanager
def knowing_secrets(spellings_of: Callable[[str], Sequence[str]]) -> Iterator[None]:
    """Tells the searches in this block which texts are redacted under each variable's name."""
    token = _spellings_of.set(spellings_of)
    try:
        yield
    finally:
        _spellings_of.reset(token)


def redaction_doubts(parts: Sequence[str], sought: str, answer: Callable[[Sequence[str]], object]) -> list[str]:
    """A sentence for each redacted secret that may change the `answer` of a search for `sought` in a text's parts."""
    names = dict.fromkeys(name for part in parts for name in _MARK.findall(part))
    if not names:
        return []
    as_stored = answer(parts)

    def may_change(name: str) -> bool:
        spellings = _spellings_of.get()(name)
        # The variable may have held another key when the agent ran.
        if not spellings or _holds_a_key(sought):
            return True
        restored = ([part.replace(f"[redacted {name}]", spelling) for part in parts] for spelling in spellings)
        return any(answer(text) != as_stored for text in restored)

    return [f"The secret {name} was redacted from the text, and may match." for name in names if may_change(name)]


def without_marks(parts: Sequence[str]) -> list[str]:
    """The parts of a text, also split at each redacted secret."""
    return [piece for part in parts for piece in _MARK.split(part)[::2]]


def _holds_a_key(sought: str) -> bool:
    words = _WORD.findall(sought.replace("\\", ""))
    return any(len(re.findall(r"\d", word)) >= 3 and re.search(r"[A-Za-z]", word) for word in words)
