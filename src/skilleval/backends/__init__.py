"""Backends run an agent on a task. Any callable of a Task is one."""

import typing as _typing

from skilleval._core.lazy import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from skilleval._core.errors import AgentFailed, TransientError
    from skilleval._core.task import Settings
    from skilleval.backends._agent import Agent
    from skilleval.backends._base import Backend
    from skilleval.backends._claude_code import ClaudeCode
    from skilleval.backends._codex import Codex
    from skilleval.backends._command import Command
    from skilleval.backends._gemini import Gemini
    from skilleval.backends._local import Local
    from skilleval.backends._opencode import OpenCode
else:
    __getattr__, __dir__ = _lazy_names(
        __name__,
        {
            "_core.errors": ["AgentFailed", "TransientError"],
            "_core.task": ["Settings"],
            "backends._agent": ["Agent"],
            "backends._base": ["Backend"],
            "backends._claude_code": ["ClaudeCode"],
            "backends._codex": ["Codex"],
            "backends._command": ["Command"],
            "backends._gemini": ["Gemini"],
            "backends._local": ["Local"],
            "backends._opencode": ["OpenCode"],
        },
    )

__all__ = [
    "Agent",
    "AgentFailed",
    "Backend",
    "ClaudeCode",
    "Codex",
    "Command",
    "Gemini",
    "Local",
    "OpenCode",
    "Settings",
    "TransientError",
]
