"""The Backend base class, and the adapter that makes a backend of a plain function."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Any, Self, TypeAlias

from skilleval._containers.image import Image
from skilleval._core.errors import ConfigError, Problem
from skilleval._io.sync import call
from skilleval.backends._task import Settings, Task
from skilleval.models._http import HttpModel
from skilleval.models._local import Local


class Backend(ABC):
    """The base class of backends. A backend runs an agent on a task.

    Any function of a `Task` is also a backend. Subclass this to tell the runner what your agent can do, and implement
    `__call__`. To get ready before anything is spent, and to set `version`, implement `__aenter__` and `__aexit__`.

    Attributes:
        skills_dir: The folder of the workspace in which the agent looks for skills.
        supports: The fields of `Settings` that the backend honours, and any of "tools", "tool_rules", "plugins",
            "conversation" and "sandbox". A config that needs anything else is refused before the run.
        trigger_caveat: A warning to show when the agent is left to choose the skill.
        shows_skill_use: False if the backend's events cannot show whether the skill was loaded.
        model: The name of the model, if the backend was given one.
        version: The version of the agent. It is known once the backend has been entered.
        env: The variables that the backend adds for the agent. Secrets among them are redacted from the record.
    """

    skills_dir: str = ".claude/skills"
    supports: Collection[str] = frozenset()
    trigger_caveat: str | None = None
    shows_skill_use: bool = True
    model: str | None = None
    version: str | None = None
    env: Mapping[str, str] = {}
    _reads_ignored_files: bool = True
    """False when its tools refuse a file that git ignores."""
    _runs_in_container: bool = False
    """True when it starts every program with `run_confined`."""

    @property
    def name(self) -> str:
        """The name of the backend in records and messages."""
        return type(self).__name__

    def problems(self, settings: Settings) -> Iterable[str]:
        """Finds the values of supported settings that the backend cannot honour, such as one kind of deny rule.

        Args:
            settings: The settings that tasks will have.

        Returns:
            A message for each problem. If there is any, the run does not start.
        """
        return ()

    def _case_problems(self, input: Mapping[str, Any]) -> Iterable[str]:
        """What would keep it from running a case with this input. Each stops the run."""
        return ()

    def _refusal(self, option: str) -> str:
        """What to say of an option that is not in `supports`."""
        return f"the {self.name} backend cannot honour this. Remove it, or use a backend that can."

    def _arguments(self) -> dict[str, Any]:
        """What it was given that affects its work, besides its model. This is its part of the agent's identity."""
        return {"env": self.env}

    def _secrets(self) -> Iterable[tuple[str, str]]:
        """Names and values that may need redacting."""
        return self.env.items()

    def _for_containers(self) -> Self:
        """Itself, or a copy that needs no program on this machine."""
        return self

    async def _install_in(self, image: Image) -> Image:
        """The image, with what the agent needs in it. Raises ContainerError if the agent cannot work there."""
        return image

    async def __aenter__(self) -> Self:
        """Gets ready before anything is spent, or raises UnavailableError. Entries may overlap."""
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    @abstractmethod
    async def __call__(self, task: Task, /) -> str | None:
        """Runs the agent on one task. Many calls run at once, and each is cancelled at its timeout.

        Work in `task.workspace` with `task.env`, and report what the agent does with `task.emit`. Triggering is not
        measured for an agent that emits only `Usage`. An exception that is not listed below makes the trial an `error`,
        and is kept in `trial.traceback`.

        Args:
            task: The work to do.

        Returns:
            The agent's final reply, or None to use its last message.

        Raises:
            AgentFailed: The agent gave up. The trial is `failed`.
            TransientError: A temporary fault. The trial is tried again.
            UnavailableError: No trial can work, for example because the key was refused. The run stops.
        """


AnyBackend: TypeAlias = Callable[[Task], Awaitable[str | None] | str | None]


class Function(Backend):
    """A plain callable as a backend."""

    supports = frozenset(
        {"model", "subagent_model", "effort", "system_prompt", "max_turns", "max_budget_usd", "allow", "tools"}
    )

    def __init__(self, function: AnyBackend) -> None:
        if isinstance(function, HttpModel | Local):
            raise ConfigError(f"backend: {function.name} is a model, not an agent. Give backends.Agent(model).")
        if not _takes_one_argument(function):
            raise ConfigError("backend: a function is called with one argument, the Task.")
        self.function = function

    def _arguments(self) -> dict[str, Any]:
        return {"env": {}, "function": self.function}

    @property
    def name(self) -> str:
        return "function"

    async def __call__(self, task: Task, /) -> str | None:
        reply = await call(self.function, task)
        if reply is None or isinstance(reply, str):
            return reply
        raise TypeError(f"a backend must return its final reply as a str, or None, not {type(reply).__name__}")


def _takes_one_argument(function: AnyBackend) -> bool:
    try:
        # A decorator may supply the other arguments of the function that it wraps.
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        return False
    except ValueError:  # a builtin with no signature
        pass
    return True


def as_backend(backend: AnyBackend) -> Backend:
    """A Backend as it is, or a plain callable wrapped as one."""
    return backend if isinstance(backend, Backend) else Function(backend)


def unsupported_options(backend: Backend, options: Iterable[str]) -> list[Problem]:
    """A problem for each option that a config uses and the backend cannot honour."""
    return [Problem(backend._refusal(option), key=option) for option in options if option not in backend.supports]


def case_problems(backend: Backend, input: Mapping[str, Any]) -> Iterable[str]:
    """What would keep the backend from running a case with this input."""
    return backend._case_problems(input)


def reads_ignored_files(backend: Backend) -> bool:
    return backend._reads_ignored_files


def runs_in_container(backend: Backend) -> bool:
    return backend._runs_in_container


def for_containers(backend: Backend) -> Backend:
    return backend._for_containers()


async def install_in(backend: Backend, image: Image) -> Image:
    return await backend._install_in(image)


def secrets_of(backend: Backend) -> Iterable[tuple[str, str]]:
    """The names and values that the backend knows and that may need redacting."""
    return backend._secrets()


def arguments_of(backend: Backend) -> dict[str, Any]:
    return backend._arguments()
