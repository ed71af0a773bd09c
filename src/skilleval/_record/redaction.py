"""Keeping secrets out of the record."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from attrs import define

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|CREDS|COOKIE|AUTHORIZATION)(_|$)"
    r"|(^|_)(AUTH|PAT|PASS|DSN|HEADERS)(_|$)",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_NOT_A_SECRET = re.compile(r"/[\w.-]+(/[\w.-]+)+|https?://[^?@]*")
_SHORTEST_SECRET = 8
# The record is looked up by these. A password such as "postgres" must not rename the case "postgres-1".
_NAMES = frozenset(
    {"id", "case_id", "key", "transcript_key", "trial", "parent", "rescored_from", "path", "places", "scope"}
    | {"name", "tool", "model", "judge", "formula", "raw", "type", "kind", "role", "status", "ending", "state"}
)
_FREE_FORM = frozenset({"input", "annotations", "result", "hook_outputs", "payload"})


@define(repr=False)
class Redactor:
    """Replaces each known secret with the name of the variable that held it."""

    _secrets: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, variables: Iterable[tuple[str, str]]) -> Redactor:
        redactor = cls()
        redactor.add(variables)
        return redactor

    def add(self, variables: Iterable[tuple[str, str]]) -> None:
        found = {form: name for name, value in variables for form in _secret_forms(name, value)}
        self._secrets = tuple(sorted((dict(self._secrets) | found).items(), key=lambda pair: -len(pair[0])))

    def text(self, text: str) -> str:
        if len(text) >= _SHORTEST_SECRET:
            for secret, name in self._secrets:
                text = text.replace(secret, f"[redacted {name}]")
        return text

    def data(self, value: Any) -> Any:
        """Redacts every string in JSON data."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.data(each) for key, each in value.items()}
        return [self.data(each) for each in value] if isinstance(value, list | tuple) else value

    def record(self, value: Any, field: str = "") -> Any:
        """Redacts one of our own values as JSON, and leaves its keys and names as they are."""
        if not self._secrets or field in _FREE_FORM:
            return self.data(value)
        if isinstance(value, str):
            return value if field in _NAMES else self.text(value)
        if isinstance(value, dict):
            return {key: self.record(each, key) for key, each in value.items()}
        return [self.record(each, field) for each in value] if isinstance(value, list | tuple) else value

    def found_in(self, content: bytes) -> list[str]:
        return sorted({name for secret, name in self._secrets if secret.encode(errors="replace") in content})


def _secret_forms(name: str, value: str) -> Iterator[str]:
    secrets = _URL_PASSWORD.findall(value)
    if _SECRET_NAME.search(name) and not _NOT_A_SECRET.fullmatch(value):
        secrets.append(value.strip())
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            yield secret
            # As it would stand in a raw JSON log.
            yield json.dumps(secret)[1:-1]
