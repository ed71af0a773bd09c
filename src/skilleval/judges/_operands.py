"""Checks on the arguments that several judges take."""

from __future__ import annotations

import re
from typing import Any

from attrs import Attribute

from skilleval._core.errors import ConfigError


def check_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise ConfigError(f"{pattern!r:.200} is not a Python regular expression: {error}.") from None


def check_count(judge: object, attribute: Attribute[Any], count: int | None) -> None:
    if count is not None and (isinstance(count, bool) or not isinstance(count, int) or count < 0):
        raise ConfigError(f"{attribute.name} must be a whole number, 0 or more, not {count!r}.")
