"""Shows a cell's number as its format says, in US English: the common formats for amounts, rates and dates."""

from __future__ import annotations

import re
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+|(?<=;)(?=;|$)')
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|[#0?][#0?,]*(?:\.[#0?]*,*)?|\.[#0?]+|.')
_DATE_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|AM/PM|y+|m+|d+|h+|s+|.', re.I)
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


class _Pattern(NamedTuple):
    before: str
    digits: str
    after: str
    is_percent: bool


def show_number(number: str, code: str) -> str | None:
    """None for the General format, and for one that is not supported: fractions, exponents and conditions."""
    value = Decimal(number)
    sections = _SECTION.findall(code) or [""]
    index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    pattern = _parse(sections[index])
    if pattern is None or not value.is_finite():
        return None
    digits = _digits(abs(value) * (100 if pattern.is_percent else 1), pattern.digits) if pattern.digits else ""
    sign = "-" if value < 0 and index == 0 and digits.strip("0.,") else ""
    return f"{sign}{pattern.before}{digits}{pattern.after}".strip()


@lru_cache(256)
def _parse(section: str) -> _Pattern | None:
    tokens = _TOKEN.findall(section)
    places = [index for index, token in enumerate(tokens) if re.match(r"\.?[#0?]", token)]
    if len(places) > 1 or "@" in tokens or re.search(r"general|\[[<>=]", section, re.I):
        return None
    texts = [_literal(token) for token in tokens]
    if not places:
        return _Pattern("".join(texts), "", "", is_percent=False)
    place = places[0]
    return _Pattern("".join(texts[:place]), tokens[place], "".join(texts[place + 1 :]), "%" in tokens)


def _digits(value: Decimal, pattern: str) -> str:
    # Each comma at the end divides by a thousand.
    trimmed = pattern.rstrip(",")
    whole, _, fraction = trimmed.partition(".")
    scaled = value.scaleb(-3 * (len(pattern) - len(trimmed)))
    rounded = scaled.quantize(Decimal(1).scaleb(-len(fraction)), context=_ROUNDING)
    left, _, right = format(rounded, ",f" if "," in whole else "f").partition(".")
    left = left.lstrip("0").rjust(whole.count("0"), "0")
    right = right.rstrip("0").ljust(fraction.count("0"), "0")
    return f"{left}.{right}" if right else left


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if len(token) == 1:
        return token
    return {'"': token[1:-1], "\\": token[1:], "_": " "}.get(token[0], "")


def show_date(moment: datetime, code: str) -> str:
    tokens = _DATE_TOKEN.findall(_SECTION.findall(code)[0])
    fields = [token.lower() for token in tokens if token[0].lower() in "ymdhs"]
    hour = (moment.hour % 12 or 12) if "am/pm" in code.lower() else moment.hour
    shown, position = [], 0
    for token in tokens:
        letter = token[0].lower()
        if letter not in "ymdhs":
            shown.append(("AM" if moment.hour < 12 else "PM") if token.upper() == "AM/PM" else _literal(token))
            continue
        follows_hour = position > 0 and fields[position - 1][0] == "h"
        position += 1
        is_minute = follows_hour or (position < len(fields) and fields[position][0] == "s")
        if letter == "y":
            shown.append(str(moment.year)[-2 if len(token) <= 2 else 0 :])
        elif letter in "md" and len(token) > 2:
            word = _MONTHS[moment.month - 1] if letter == "m" else _DAYS[moment.weekday()]
            shown.append(word[:3] if len(token) == 3 else word)
        else:
            numbers = {"m": moment.minute if is_minute else moment.month, "d": moment.day, "h": hour}
            shown.append(str(numbers.get(letter, moment.second)).zfill(len(token)))
    return "".join(shown).strip()
