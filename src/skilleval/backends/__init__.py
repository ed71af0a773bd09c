"""Backends run an agent on a task. Any callable of a Task is one."""

from skilleval._core.errors import AgentFailed, TransientError
from skilleval.backends._base import Backend
from skilleval.backends._claude_code import ClaudeCode

__all__ = ["AgentFailed", "Backend", "ClaudeCode", "TransientError"]
