"""Text as people save it, and JSON as we write it."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime
from typing import Any

_MARKED_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WINDOWS_1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}


def decode(data: bytes) -> str:
    """Reads UTF-8, UTF-16, UTF-32 or Windows-1252, whatever the locale, and gives plain newlines."""
    encoding = next((name for mark, name in _MARKED_ENCODINGS if data.startswith(mark)), None)
    if encoding is None and data[:200].count(0) * 3 > len(data[:200]):
        encoding = "utf-16-be" if data[:200:2].count(0) > data[1:200:2].count(0) else "utf-16-le"
    try:
        text = data.decode(encoding or "utf-8", "replace" if encoding else "strict")
    except UnicodeDecodeError:
        # Byte by byte, so that one pasted Windows character does not garble the UTF-8 around it.
        text = data.decode("utf-8", "surrogateescape").translate(_WINDOWS_1252)
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def text_or_bytes(data: bytes) -> str | bytes:
    """An agent's file: a str when it is exactly UTF-8 text, and untouched bytes otherwise."""
    if b"\0" in data or data.startswith(b"%PDF-"):
        return data
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data


def encode(text: str) -> bytes:
    """UTF-8 that cannot fail: a lone surrogate, as in an odd file name, becomes its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


def to_jsonable(value: Any) -> Any:
    """Any value as JSON data. What JSON cannot hold becomes its text."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return value if value - value == 0 else str(value)
    if isinstance(value, Mapping):
        return {str(key): to_jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_jsonable(each) for each in value]
    if isinstance(value, Set):
        return sorted((to_jsonable(each) for each in value), key=str)
    return str(value)


def json_bytes(data: Any, *, indent: int | None = None) -> bytes:
    return encode(json.dumps(data, ensure_ascii=False, indent=indent) + "\n")


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def fair_share(sizes: Iterable[int], room: int) -> int | None:
    """The length to cut at, such that short texts stay whole and long ones share the rest. None if all fit."""
    ordered = sorted(sizes)
    for position, size in enumerate(ordered):
        if size > (share := room // (len(ordered) - position)):
            return share
        room -= size
    return None
