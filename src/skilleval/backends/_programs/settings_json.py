"""The settings files of agent programs, which are JSON with comments."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skilleval._core.errors import UnavailableError

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")


def read_settings(path: Path) -> dict[str, Any]:
    try:
        return parse_settings(path.read_text(encoding="utf-8-sig"), str(path))
    except FileNotFoundError:
        return {}
    except (OSError, UnicodeError) as error:
        raise UnavailableError(f"{path} cannot be read, and the agent's login is set there: {error}") from None


def parse_settings(text: str, source: str) -> dict[str, Any]:
    try:
        settings = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise UnavailableError(f"{source} is not valid JSON, and the agent's login is set there: {error}") from None
    if not isinstance(settings, dict):
        raise UnavailableError(f"{source} must hold a JSON object.")
    return settings


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, and objects are merged key by key."""
    whole: dict[str, Any] = {}
    for name, value in (pair for layer in layers for pair in layer.items()):
        are_objects = isinstance(value, dict) and isinstance(whole.get(name), dict)
        whole[name] = merged(whole[name], value) if are_objects else value
    return whole
