"""Which variables hold secrets, and how each secret may be spelled in a log."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|CREDS|COOKIE|AUTHORIZATION|WEBHOOK)(_|$)"
    r"|(^|_)(AUTH|PAT|PASS|DSN|HEADERS)(_|$)",
    re.IGNORECASE,
)
# API_KEY is the secret itself, while API_KEY_FILE and AUTH_URL may only say where it is.
_NAMES_THE_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|PASS)$|WEBHOOK", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_URL_PARAMETER = re.compile(r"[?&][\w-]*(?:key|token|secret|password|sig|signature)=([^&#\s]+)", re.IGNORECASE)
_AFTER_SCHEME = re.compile(r"\b(?:Bearer|Basic)(?: |%20)([\w.~+/=-]+)", re.IGNORECASE)
_PATH = re.compile(r"/[\w.-]+(/[\w.-]+)+")
_PLAIN_URL = re.compile(r"https?://[^?@]*")
_SHORTEST_SECRET = 8
_SHORTEST_LINE = 32


def secret_forms(name: str, value: str) -> list[str]:
    """Every text that gives away a secret in this variable. There are none for most variables."""
    secrets = (secret for secret in _secrets(name, value.strip()) if len(secret) >= _SHORTEST_SECRET)
    return [form for secret in secrets for form in _spellings(secret)]


def _secrets(name: str, value: str) -> Iterator[str]:
    if "://" in value:
        for secret in (*_URL_PASSWORD.findall(value), *_URL_PARAMETER.findall(value)):
            yield from (secret, unquote(secret))
    if _SECRET_NAME.search(name) and not _is_location(name, value):
        yield value
        yield from _AFTER_SCHEME.findall(value)
        # A private key has many lines, and a log may indent them or keep only some.
        yield from (line for line in value.split() if len(line) >= _SHORTEST_LINE and "\n" in value)


def _is_location(name: str, value: str) -> bool:
    if _PATH.fullmatch(value):
        # Base64 may start with a slash, but it has no dot.
        is_file = "." in value or os.path.exists(value)  # noqa: PTH110
        return is_file or not _NAMES_THE_SECRET.search(name)
    return bool(_PLAIN_URL.fullmatch(value)) and not _NAMES_THE_SECRET.search(name)


@lru_cache(maxsize=256)
def _spellings(secret: str) -> tuple[str, ...]:
    """As it is, quoted once, and then escaped again, as when a repr stands in a JSON log."""
    raw = secret.encode(errors="backslashreplace")
    quoted = [
        *_escaped(secret),
        *(quote(raw), quote(raw, safe=""), quote_plus(raw)),
        *(html.escape(secret), html.escape(secret, quote=False)),
        *(secret.replace("'", "'\"'\"'"), secret.replace("'", "'\\''")),
        repr(raw)[2:-1],
    ]
    return tuple(dict.fromkeys([secret, *quoted, *(again for form in quoted for again in _escaped(form))]))


def _escaped(text: str) -> Iterator[str]:
    as_json = json.dumps(text)[1:-1]
    yield from (as_json, as_json.replace("/", "\\/"), json.dumps(text, ensure_ascii=False)[1:-1])
    # Whether repr escapes an apostrophe depends on the quotes in the rest of the string.
    yield from (repr(text)[1:-1], repr(f'{text}"')[1:-2])
