"""Spotting e-mail addresses and phone numbers that could belong to someone."""

from __future__ import annotations

import re
from collections.abc import Iterator

_EMAIL = re.compile(r"(?<![\w.+-])([\w.+-]{1,64})@((?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24})\b")
_RESERVED_DOMAIN = re.compile(r"(^|\.)(example(\.\w+){0,2}|test|invalid|localhost|local|internal)$")
# icon@2x.png has the shape of an address.
_FILE_SUFFIXES = ("png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "txt", "service")
_NOBODY = ("git", "noreply", "no-reply")
_PHONE = re.compile(
    r"(?<![\w.+/-])(?:"
    r"\+[1-9](?:[ ().-]{0,2}\d){9,14}"
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1)\d{4}"
    r"|0[1-9]\d{1,3} \d{3,4} ?\d{3,4}"
    r")(?![\w-]|\.\d)"
)
_DECIMAL = re.compile(r"\+\d+\.\d+")
# The ranges that North America and the UK keep for fiction.
_FICTIONAL_PHONE = re.compile(r"(55501\d\d|(7700900|2079460|1632960)\d{3})$")


def personal_data(text: str) -> Iterator[str]:
    """At most one address and one number, each described without giving it away."""
    for match in _EMAIL.finditer(text):
        user, domain = match[1].lower(), match[2].lower()
        if not (user in _NOBODY or _RESERVED_DOMAIN.search(domain) or domain.rpartition(".")[2] in _FILE_SUFFIXES):
            yield f"an e-mail address at {domain} on line {_line(match)}. Use one at example.com."
            break
    for match in _PHONE.finditer(text):
        digits = re.sub(r"\D", "", match[0])
        if len(digits) >= 10 and not (_FICTIONAL_PHONE.search(digits) or _DECIMAL.fullmatch(match[0])):
            yield f"a phone number that ends in {digits[-2:]} on line {_line(match)}. Use one like 202-555-0142."
            break


def _line(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1
