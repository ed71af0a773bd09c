"""Reading a provider's error response: what went wrong, and whether waiting may help."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from attrs import frozen

from skilleval._core.errors import SkillEvalError

_NO_CREDIT = re.compile(
    r"insufficient_quota|billing_error|billing_hard_limit|spend_limit|credit.balance|api usage limits"
)
# Gemini names the quota, as in "GenerateRequestsPerDayPerProjectPerModel". The second is OpenRouter's.
_DAILY_QUOTA = re.compile(r"perdayper|free-models-per-day")
_ACCOUNT_BLOCKED = re.compile(
    r"organization_on_hold|billing_(required|unavailable)|inference_geo_required|cmek_(key_disabled|not_approved)"
)
_BAD_KEY = re.compile(r"api.key.(not.valid|invalid|expired)|pass a valid api key")
# OpenRouter gives 403 for one flagged input, and 404 when one request holds what the model cannot take.
_ONE_INPUT_REFUSED = re.compile(r"flagged|moderation|content.policy|no endpoints found that support image")
_CONTEXT_IS_FULL = re.compile(
    r"(prompt|input) is too long|context.?(length|window).?exceeded|maximum context length"
    r"|exceeds? (the )?(available )?context|input token count.{0,30}exceeds"
)
_NO_SUCH_MODEL = re.compile(r"model_not_found|not a valid model|invalid model")
# A request can fail after its 200 was sent. These codes in the body then stand for a status.
_STATUS_OF_CODE = {"server_error": 500, "api_error": 500, "overloaded_error": 529, "rate_limit_exceeded": 429}


def is_context_overflow(error: Exception) -> bool:
    """Whether a model refused a request because it holds more than the model's context."""
    return type(error) is SkillEvalError and bool(_CONTEXT_IS_FULL.search(str(error).lower()))


@frozen
class Fault:
    """One failed attempt. `status` is None when no usable response came."""

    status: int | None
    message: str
    labels: str = ""
    """The error's type, code and parameter."""
    retry_after: float | None = None
    should_retry: bool | None = None
    """What the server says, if it does."""

    def __str__(self) -> str:
        return self.message if self.status is None else f"HTTP {self.status}: {self.message}"

    @property
    def text(self) -> str:
        return f"{self.labels} {self.message}".lower()

    @property
    def is_temporary(self) -> bool:
        return bool(self.should_retry) or self.status is None or self.status in (408, 409, 429) or self.status >= 500

    @property
    def permanent_cause(self) -> str | None:
        """What the user must fix, if every other request would fail in the same way."""
        if self.should_retry or (self.status in (403, 404) and _ONE_INPUT_REFUSED.search(self.text)):
            return None
        if self.status in (400, 403, 429) and _ACCOUNT_BLOCKED.search(self.text):
            return "The account cannot make requests. Ask its administrator."
        if self.status == 402 or (self.status in (400, 403, 429) and _NO_CREDIT.search(self.text)):
            return "The account is out of credit or quota."
        if self.status == 429 and _DAILY_QUOTA.search(self.text):
            return "The daily quota is used up."
        if self.status in (401, 403) or (self.status == 400 and _BAD_KEY.search(self.text)):
            return "Check the API key, and that it may use this model."
        if self.status == 404 or (self.status == 400 and _NO_SUCH_MODEL.search(self.text)):
            return "Check the model's name and the base URL."
        if self.status is not None and (300 <= self.status < 400 or self.status == 405):
            return "Check the base URL."
        return None


def read_fault(status: int, headers: Mapping[str, str], body: Any, text: str) -> Fault:
    """The Fault in an error response. `body` is its JSON, if it has any."""
    if isinstance(body, list) and body:  # Gemini's errors come in a list.
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else text
    if not isinstance(error, dict):
        error = {"message": error}
    if 200 <= status < 300:
        code = error.get("code") or error.get("type")
        status = code if isinstance(code, int) else _STATUS_OF_CODE.get(str(code), 400)
    labels = _values(error, "type", "code", "param", "error_code") + _values(error.get("details"), "error_code")
    labels += _exceeded_quotas(error.get("details"))
    message = str(error.get("message") or text or "no explanation")
    # OpenRouter's own message may say only that the provider failed.
    if details := _values(error.get("metadata"), "provider_name", "reasons", "raw"):
        message += f" ({'; '.join(details)})"
    should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    return Fault(status, message, " ".join(labels), retry_after(headers), should_retry)


def _values(holder: Any, *keys: str) -> list[str]:
    return [str(holder[key]) for key in keys if holder.get(key)] if isinstance(holder, dict) else []


def _exceeded_quotas(details: Any) -> list[str]:
    """The quotas that Google's error names. Its message is the same for a minute's quota and a day's."""
    names = []
    for detail in details if isinstance(details, list) else ():
        violations = detail.get("violations") if isinstance(detail, dict) else None
        for violation in violations if isinstance(violations, list) else ():
            names += _values(violation, "quotaId")
    return names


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
