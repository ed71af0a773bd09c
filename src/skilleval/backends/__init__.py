"""Backends run an agent on a task. Any callable of a Task is one."""

from skilleval._core.errors import AgentFailed, TransientError
from skilleval.backends._agent import Agent
from skilleval.backends._base import Backend
from skilleval.backends._claude_code import ClaudeCode
from skilleval.backends._codex import Codex
from skilleval.backends._command import Command
from skilleval.backends._gemini import Gemini
from skilleval.backends._local import Local
from skilleval.backends._opencode import OpenCode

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
    "TransientError",
]
