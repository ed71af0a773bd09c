"""What every export needs in order to put text in a file."""

from __future__ import annotations

import re
from pathlib import Path

from skilleval._core.errors import ConfigError, Problem, check_awaited
from skilleval._io.files import StrPath, display_path

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without terminal colours, and with an escape for each character that XML forbids or a terminal would obey."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text))


def write(path: StrPath, data: bytes, *, append: bool = False) -> Path:
    target = Path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("ab" if append else "wb") as file:
            file.write(data)
    except OSError as error:
        fault = f"cannot be written to: {error.strerror}. Give the path of a file."
        raise ConfigError(Problem(fault, display_path(target))) from None
    return target


def expect(value: object, kind: type, wanted: str) -> None:
    check_awaited(value)
    if not isinstance(value, kind):
        raise ConfigError(f"{value!r:.60} cannot be exported this way. Give {wanted}.")
