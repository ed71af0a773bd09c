"""Backends run an agent on a task. Any callable of a Task is one."""

from skilleval._core.errors import AgentFailed, TransientError
from skilleval.backends._base import Backend
from skilleval.backends._claude_code import ClaudeCode
from skilleval.backends._command import Command
from skilleval.backends._local import Local

__all__ = ["AgentFailed", "Backend", "ClaudeCode", "Command", "Local", "TransientError"]
