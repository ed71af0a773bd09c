"""Backends run an agent on a task. Any callable of a Task is one."""

from skilleval._core.errors import AgentFailed, TransientError
from skilleval.backends._base import Backend

__all__ = ["AgentFailed", "Backend", "TransientError"]
