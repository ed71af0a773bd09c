"""The exception tree, and the located problems that a ConfigError lists."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable
from types import CoroutineType
from typing import Any

from attrs import frozen

from skilleval._core.data import Serializable

_MOST_PROBLEMS_SHOWN = 50


@frozen
class Problem(Serializable):
    """One fault in an input, with its place.

    Attributes:
        message: What is wrong, and how to fix it.
        file: The file that has the fault, if there is one.
        line: The line in that file, counted from 1.
        key: The place in the data, such as "cases[2].prompt".
    """

    message: str
    file: str | None = None
    line: int | None = None
    key: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        text = ": ".join(part for part in (place, self.key, self.message) if part)
        # It may quote half of a surrogate pair, which could be neither printed nor sent.
        return text.encode("utf-8", "backslashreplace").decode("utf-8")


class SkillEvalError(Exception):
    """The base class of skilleval's errors."""


class ConfigError(SkillEvalError, ValueError):
    """An input is wrong, such as an eval file or an argument. The message lists the first 50 faults.

    Args:
        *problems: The faults, as `Problem` objects or as text.

    Attributes:
        problems: Every fault that was found, each as a `Problem`.
    """

    def __init__(self, *problems: Problem | str) -> None:
        located = (Problem(problem) if isinstance(problem, str) else problem for problem in problems)
        self.problems: tuple[Problem, ...] = tuple(dict.fromkeys(located))
        lines = [str(problem) for problem in self.problems[:_MOST_PROBLEMS_SHOWN]]
        if len(self.problems) > len(lines):
            lines.append(f"... and {len(self.problems) - len(lines)} more, listed in .problems")
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.problems


class UnavailableError(SkillEvalError):
    """Something that the work needs is missing: an agent, a login, a judge model or an extra. It stops a run."""


class TransientError(SkillEvalError):
    """A temporary fault, such as a rate limit. The trial is tried again."""


class AgentFailed(SkillEvalError):
    """The agent gave up, or ran out of turns or budget. The trial is then `failed`, and not an `error`."""


class SkillEvalWarning(UserWarning):
    """A warning about something that does not stop the work, but may change what its result means."""


# Tracebacks show the path that users import them by.
SkillEvalError.__module__ = ConfigError.__module__ = UnavailableError.__module__ = "skilleval"
SkillEvalWarning.__module__ = "skilleval"
TransientError.__module__ = AgentFailed.__module__ = "skilleval.backends"


def warn(message: Problem | str) -> None:
    warnings.warn(str(message), SkillEvalWarning, stacklevel=2)


def raise_problems(problems: Iterable[Problem | str]) -> None:
    if found := list(problems):
        raise ConfigError(*found)


def check_awaited(value: object) -> None:
    """Names the usual reason why a coroutine stands where a result belongs."""
    if isinstance(value, CoroutineType):
        fix = "Put await before the call or, outside async code, use its _sync twin."
        raise ConfigError(f"{value.__qualname__}() was not awaited, so it has not run. {fix}")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    return next(iter(difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a name that is not one of `known`."""
    choices = list(known)
    if match := nearest(word, choices):
        return f'Did you mean "{match}"?'
    return f"Use one of: {', '.join(choices[:20])}." if choices else "There are none to choose from."


def first_error(error: BaseException) -> BaseException:
    """The first exception in a task group's nested ExceptionGroups, or the exception itself."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def describe(error: BaseException) -> str:
    """One readable message for any exception."""
    error = first_error(error)
    try:
        return str(error) if isinstance(error, SkillEvalError) else f"{type(error).__name__}: {error}"
    except Exception:  # its own __str__ is broken
        return type(error).__name__


def missing_extra(extra: str, purpose: str) -> UnavailableError:
    return UnavailableError(
        f'{purpose} needs the "{extra}" extra. In your skilleval checkout, run: pip install ".[{extra}]"'
    )


def require_int(name: str, value: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ConfigError(f"{name}: {value!r} must be a whole number, {least} or more.")
    return value
