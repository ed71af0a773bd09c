"""Finding a backend: by its name, or by what is installed."""

from __future__ import annotations

import inspect
import shutil
from collections.abc import Callable, Mapping
from typing import Any

from skilleval._core.errors import ConfigError, UnavailableError, describe, suggest
from skilleval.backends._base import Backend, as_backend
from skilleval.backends._local import Local
from skilleval.backends._programs.base import Program
from skilleval.backends._programs.claude_code.backend import ClaudeCode
from skilleval.backends._programs.codex.backend import Codex
from skilleval.backends._programs.gemini.backend import Gemini
from skilleval.backends._programs.opencode.backend import OpenCode

_ENTRY_POINT_GROUP = "skilleval.backends"
_IN_ORDER_OF_CHOICE: tuple[type[Program], ...] = (ClaudeCode, Codex, OpenCode, Gemini)
_BUILT_IN: Mapping[str, Callable[..., Any]] = {
    "claude-code": ClaudeCode,
    "codex": Codex,
    "opencode": OpenCode,
    "gemini": Gemini,
    "local": Local,
}


def installed_program() -> Backend | None:
    """The first agent program on PATH. Entering it tells whether it is signed in."""
    return next((program() for program in _IN_ORDER_OF_CHOICE if shutil.which(program.command)), None)


def backend_named(name: str, **options: Any) -> Backend:
    """A built-in backend, or one that a package registers. No package can take over a built-in name."""
    make = _BUILT_IN.get(name) or _registered(name)
    _check_options(name, make, options)
    made = make(**options)
    if not callable(made):
        raise ConfigError(f'The entry point for "{name}" must make a backend, but gave a {type(made).__name__}.')
    return as_backend(made)


def _registered(name: str) -> Callable[..., Any]:
    """The class or function that a package has registered under this name."""
    from importlib.metadata import entry_points

    known = entry_points(group=_ENTRY_POINT_GROUP)
    found = {point.value: point for point in known.select(name=name)}
    if not found:
        raise ConfigError(f'There is no backend called "{name}". {suggest(name, [*_BUILT_IN, *sorted(known.names)])}')
    if len(found) > 1:
        raise ConfigError(f'Several packages register "{name}" ({", ".join(sorted(found))}). Uninstall all but one.')
    (entry,) = found.values()
    try:
        make: Callable[..., Any] = entry.load()
    except Exception as error:
        raise UnavailableError(f'The backend "{name}" ({entry.value}) cannot be loaded: {describe(error)}') from error
    if not callable(make):
        raise ConfigError(f'The entry point for "{name}" ({entry.value}) must be a class or a function.')
    return make


def _check_options(name: str, make: Callable[..., Any], options: Mapping[str, Any]) -> None:
    signature = inspect.signature(make)
    try:
        signature.bind(**options)
    except TypeError as error:
        unknown = next((option for option in options if option not in signature.parameters), None)
        fix = f" {suggest(unknown, signature.parameters)}" if unknown else ""
        raise ConfigError(f'The backend "{name}" cannot take these options: {error}.{fix}') from None
