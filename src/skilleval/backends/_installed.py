"""The agent program to use when none was chosen."""

from __future__ import annotations

import shutil

from skilleval.backends._base import Backend
from skilleval.backends._claude_code import ClaudeCode

_IN_ORDER_OF_CHOICE = (ClaudeCode,)


def installed_program() -> Backend | None:
    """The first agent program on PATH. Entering it tells whether it is signed in."""
    return next((program() for program in _IN_ORDER_OF_CHOICE if shutil.which(program.command)), None)
