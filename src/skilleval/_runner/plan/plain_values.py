"""Values with no parts as JSON data, without what differs from one run or machine to the next."""

from __future__ import annotations

import enum
import functools
import os
import re
import string
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

from skilleval._record.redaction import Redactor

_SECRET_NAME = re.compile(
    r"((api|access|private|secret)[_-]?key|token|secret|password|credentials?|authorization)$", re.I
)
_LOCATION_NAME = re.compile(r"(^|_)(url|endpoint|host|server|dir|folder|path|root)$", re.I)
_PORT_NAME = re.compile(r"(^|[_$])port$", re.I)
_VARYING_TEXT = re.compile(
    r"(?<=://)[^/@\s]*@"  # a login in a URL
    r"|(?:(?<=localhost)|(?<=127\.0\.0\.1)|(?<=\[::1\])):\d+"
    r"|(?<=--port)[ =]\d+"
    r"|(?<=-key)[ =]\S+|(?<=-token)[ =]\S+|(?<=Bearer) [\w.~+/=-]+"
)
_ID_NAME = re.compile(r"(^|_)(id|uuid|session)$", re.I)
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_DAY = 86_400
ABSENT = object()
"""Stands for no value, since None is one."""


class PlainValues:
    """Makes values plain. An agent's texts also lose their ports and folders."""

    def __init__(self, *, is_agent: bool) -> None:
        self._is_agent = is_agent

    def plain(self, name: str, value: Any) -> object:
        """The value as JSON data, or ABSENT if it has parts."""
        if isinstance(value, str | int) and (
            _PORT_NAME.search(name) or (isinstance(value, str) and _SECRET_NAME.search(name))
        ):
            return None
        if isinstance(value, PurePath):
            return self._portable(str(value))
        if isinstance(value, string.Template):
            return value.template
        if _is_of_this_process(name, value):
            return None
        if isinstance(value, str):
            return (
                self._portable(value) if self._is_agent or _LOCATION_NAME.search(name) else self._redactor.text(value)
            )
        if isinstance(value, enum.Enum) or type(value).__module__ in ("datetime", "decimal", "fractions", "uuid"):
            return str(value)
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, range):
            return repr(value)
        if type(value).__module__.partition(".")[0] in ("numpy", "pandas"):
            return _table_text(value)
        return value if isinstance(value, bytes | int | float | None) else ABSENT

    def _portable(self, text: str) -> str:
        """Text without secrets, the ports of this machine, and the folders that differ between machines and runs."""
        text = _VARYING_TEXT.sub("", self._redactor.text(text))
        for folder in (sys.prefix, str(Path.cwd())):
            text = text.replace(folder, "") if len(folder) > 1 else text
        # The first folder in the temporary one has a random name. pytest's has two more.
        temporary = rf"{re.escape(tempfile.gettempdir())}[/\\](pytest-of-[^/\\]+[/\\][^/\\]+[/\\])?[^/\\\s\"']+"
        return re.sub(temporary, "", text).replace(str(Path.home()), "~")

    @functools.cached_property
    def _redactor(self) -> Redactor:
        return Redactor.of(os.environ.items())


def _is_of_this_process(name: str, value: object) -> bool:
    """A time at which something was just made, or a random id for it."""
    if isinstance(value, float):
        return 0 <= time.time() - value < _DAY
    if isinstance(value, datetime):
        return 0 <= time.time() - value.timestamp() < _DAY
    return bool(_ID_NAME.search(name) and _UUID.fullmatch(str(value))) if isinstance(value, str | UUID) else False


def _table_text(value: Any) -> object:
    if isinstance(value, type) or callable(value):
        return getattr(value, "__name__", "")
    return value.to_csv() if hasattr(value, "to_csv") else repr(value.tolist()) if hasattr(value, "tolist") else ""
