"""Reading a provider's error response: what went wrong, and whether waiting may help."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import frozen

_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_error|billing_hard_limit|spend_limit|credit.balance|api usage limits"
)
_NO_SUCH_MODEL = re.compile(r"model_not_found|not a valid model|invalid model")
# A request can fail after its 200 was sent. These codes in the body then stand for a status.
_STATUS_OF_CODE = {"server_error": 500, "api_error": 500, "overloaded_error": 529, "rate_limit_exceeded": 429}


@frozen
class Fault:
    """One failed attempt. `status` is None when no usable response came."""

    status: int | None
    message: str
    labels: str = ""
    """The error's type, code and parameter."""
    retry_after: float | None = None

    def __str__(self) -> str:
        return self.message if self.status is None else f"HTTP {self.status}: {self.message}"

    @property
    def text(self) -> str:
        return f"{self.labels} {self.message}".lower()

    @property
    def is_temporary(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500

    @property
    def permanent_cause(self) -> str | None:
        """What the user must fix, if every other request would fail in the same way."""
        if self.status == 402 or (self.status in (400, 403, 429) and _NO_CREDIT.search(self.text)):
            return "The account is out of credit or quota."
        if self.status in (401, 403):
            return "Check the API key, and that it may use this model."
        if self.status == 404 or (self.status == 400 and _NO_SUCH_MODEL.search(self.text)):
            return "Check the model's name and the base URL."
        if self.status is not None and (300 <= self.status < 400 or self.status == 405):
            return "Check the base URL."
        return None


def read_fault(status: int, headers: Mapping[str, str], body: Any, text: str) -> Fault:
    """The Fault in an error response. `body` is its JSON, if it has any."""
    error = (body.get("error") or body) if isinstance(body, dict) else text
    if not isinstance(error, dict):
        error = {"message": error}
    if 200 <= status < 300:
        code = error.get("code") or error.get("type")
        status = code if isinstance(code, int) else _STATUS_OF_CODE.get(str(code), 400)
    labels = " ".join(str(error[key]) for key in ("type", "code", "param") if error.get(key))
    return Fault(status, str(error.get("message") or text or "no explanation"), labels, retry_after(headers))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait."""
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0)
    return None
