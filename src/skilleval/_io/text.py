"""Converting between bytes and text."""

from __future__ import annotations

import codecs
from typing import NamedTuple

# Latin-1 accepts any bytes, including the five that Windows-1252 leaves undefined. With it last, UnicodeDammit never
# goes on to an XML declaration or to chardet, so the result does not depend on which packages are installed.
_ENCODINGS = ("utf-8", "windows-1252", "iso-8859-1")
# UnicodeDammit treats an empty result as a failure, and logs a warning.
_EMPTY_FILES = (
    b"",
    codecs.BOM_UTF8,
    codecs.BOM_UTF16_LE,
    codecs.BOM_UTF16_BE,
    codecs.BOM_UTF32_LE,
    codecs.BOM_UTF32_BE,
)
_MAX_CHARACTER_BYTES = 4
_STRAY_BYTES = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(0x80, 0x100)}


class Decoded(NamedTuple):
    """Text that was read from bytes."""

    text: str
    is_unicode: bool
    """False if any byte was read as Windows-1252. Other legacy encodings look the same, so the text may be wrong."""


def decode_with_encoding(data: bytes) -> Decoded:
    """The same as `decode`, but it also says whether the bytes were in a Unicode encoding."""
    if data in _EMPTY_FILES:
        return Decoded("", is_unicode=True)
    from bs4.dammit import UnicodeDammit

    result = UnicodeDammit(data, user_encodings=_ENCODINGS)
    assert result.unicode_markup is not None and result.original_encoding is not None
    is_unicode = result.original_encoding.startswith("utf")
    # Byte by byte, so that one pasted Windows character does not garble the UTF-8 around it.
    text = result.unicode_markup if is_unicode else data.decode("utf-8", "surrogateescape").translate(_STRAY_BYTES)
    # Some tools add a second byte order mark, and DOS tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return Decoded(text.replace("\r\n", "\n").replace("\r", "\n"), is_unicode)


def decode(data: bytes, *, truncated: bool = False) -> str:
    """Reads UTF-8, Windows-1252, or UTF-16 or UTF-32 with a byte order mark. Every line end becomes a newline.

    Set `truncated` if `data` is only the start of a file. A character that was cut in two is then dropped.
    """
    if truncated:
        for dropped in range(min(_MAX_CHARACTER_BYTES, len(data))):
            decoded = decode_with_encoding(data[: len(data) - dropped])
            if decoded.is_unicode:
                return decoded.text
    return decode_with_encoding(data).text


def encode(text: str) -> bytes:
    """Text as UTF-8. It cannot fail: a lone surrogate, as in an odd file name, becomes its JSON escape."""
    return text.encode("utf-8", "backslashreplace")


def text_or_bytes(data: bytes) -> str | bytes:
    """A file's exact content: a str if it is UTF-8 text, and the same bytes otherwise."""
    if b"\0" in data or data.startswith(b"%PDF-"):
        return data
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data


def decode_if_text(data: bytes, *, truncated: bool = False) -> str | None:
    """The same as `decode`, but None for a binary file."""
    content = text_or_bytes(encode(decode(data, truncated=truncated)))
    return content if isinstance(content, str) else None
