"""Telling a used-up subscription or quota, which stops a run, from a rate limit, which is worth another try."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from skilleval._core.errors import UnavailableError

USED_UP = re.compile(
    r"insufficient_quota|usage ?limit|credit balance|quota exceeded\. check your plan|out of credits"
    r"|spend(ing)? (cap|limit)|daily quota|exceeded your current quota.*platform\.openai\.com",
    re.I,
)
_NAMES_A_TIME = re.compile(r"\bresets?\b|try again (at|in)|retry (after|in)|regain access", re.I)


def quota_error(message: str, resets_at: float | None = None) -> UnavailableError:
    """The error for a used-up quota. `resets_at` is a Unix time, for a message that may not name one."""
    if _NAMES_A_TIME.search(message):
        when = ""
    elif resets_at and 0 < resets_at < 2**33:
        when = f" It resets at {datetime.fromtimestamp(resets_at, UTC):%Y-%m-%d %H:%M} UTC."
    else:
        when = " The program did not say when it resets."
    return UnavailableError(f"{message.rstrip('.')}. The subscription or quota is used up.{when}")
