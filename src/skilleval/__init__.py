"""Evaluate Agent Skills and prompts with real agents."""

from skilleval._core.errors import ConfigError, SkillEvalError, SkillEvalWarning, UnavailableError
from skilleval._core.task import Task

__all__ = ["ConfigError", "SkillEvalError", "SkillEvalWarning", "Task", "UnavailableError"]
