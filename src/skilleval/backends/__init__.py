"""Backends run an agent on a task. Any callable of a Task is one."""

import typing as _typing

from skilleval._core.lazy import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from skilleval._core.errors import AgentFailed, TransientError
    from skilleval.backends._acp.backend import ACP
    from skilleval.backends._agent.backend import Agent
    from skilleval.backends._base import Backend
    from skilleval.backends._command import Command
    from skilleval.backends._local import Local
    from skilleval.backends._oracle import Oracle
    from skilleval.backends._programs.claude_code.backend import ClaudeCode
    from skilleval.backends._programs.codex.backend import Codex
    from skilleval.backends._programs.gemini.backend import Gemini
    from skilleval.backends._programs.opencode.backend import OpenCode
    from skilleval.backends._task import Settings
else:
    __getattr__, __dir__ = _lazy_names(
        __name__,
        {
            "_core.errors": ["AgentFailed", "TransientError"],
            "backends._task": ["Settings"],
            "backends._acp.backend": ["ACP"],
            "backends._agent.backend": ["Agent"],
            "backends._base": ["Backend"],
            "backends._programs.claude_code.backend": ["ClaudeCode"],
            "backends._programs.codex.backend": ["Codex"],
            "backends._command": ["Command"],
            "backends._programs.gemini.backend": ["Gemini"],
            "backends._local": ["Local"],
            "backends._oracle": ["Oracle"],
            "backends._programs.opencode.backend": ["OpenCode"],
        },
    )

__all__ = [
    "ACP",
    "Agent",
    "AgentFailed",
    "Backend",
    "ClaudeCode",
    "Codex",
    "Command",
    "Gemini",
    "Local",
    "OpenCode",
    "Oracle",
    "Settings",
    "TransientError",
]
