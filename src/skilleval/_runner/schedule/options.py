"""A Runner's options."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

from attrs import field, frozen

from skilleval._collect.collector import Collector
from skilleval._containers.container import Container
from skilleval._core.errors import ConfigError, require_int
from skilleval._io.files import StrPath
from skilleval._io.progress import is_watched
from skilleval._io.remote import RemoteFolder
from skilleval._runner.execute.executor import Executor, local_executor
from skilleval._runner.execute.ray.executor import RayExecutor
from skilleval._runner.job import Sandbox
from skilleval._runner.plan.judge_models import AnyModel
from skilleval._runner.schedule.agent_events import OnAgentEvent
from skilleval._runner.schedule.progress import OnEvent
from skilleval.backends._base import AnyBackend

DEFAULT_MAX_AGE = timedelta(days=7)


class KeywordsWithoutBackend(TypedDict, total=False):
    """The keywords of `Runner`, for a function that chooses the backend itself."""

    judge_model: AnyModel | None
    collector: Collector | None
    runs_dir: StrPath
    concurrency: int | None
    max_cost_usd: float | None
    retries: int
    sandbox: bool | Container | Sandbox
    executor: Executor | str | None
    progress: bool | None
    on_event: OnEvent | None
    on_agent_event: OnAgentEvent | None
    keep_workspaces: bool
    payload: Mapping[str, Any] | None
    reuse: bool | timedelta
    store: StrPath | None


class RunnerKeywords(KeywordsWithoutBackend, total=False):
    """The keywords of `Runner`, for the functions that pass them on."""

    backend: AnyBackend | str | None


def _as_executor(given: Executor | str | None) -> Executor:
    if given is None or given == "local":
        return local_executor
    if given == "ray":
        return RayExecutor()
    if isinstance(given, str | type) or not callable(given):
        raise ConfigError(f'executor: {given!r} is not an executor. Give "local", "ray" or RayExecutor(...).')
    return given


def _as_folder(given: StrPath) -> Path:
    # Path("s3://bucket") has only one slash left. A Windows drive has only one letter.
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]", os.fspath(given)):
        raise ConfigError("runs_dir: is a URL. Use a local folder, and give the URL as store=.")
    return Path(given).absolute()


def _as_store(given: StrPath | RemoteFolder | None) -> RemoteFolder | None:
    return given if isinstance(given, RemoteFolder | None) else RemoteFolder(given)


@frozen(kw_only=True)
class RunOptions:
    """Where and how runs happen: a Runner's keywords, checked."""

    backend: AnyBackend | str | None
    judge_model: AnyModel | None
    collector: Collector | None
    runs_dir: Path = field(converter=_as_folder)
    concurrency: int | None
    max_cost_usd: float | None
    retries: int
    sandbox: bool | Container | Sandbox
    executor: Executor = field(converter=_as_executor)
    progress: bool | None
    on_event: OnEvent | None
    on_agent_event: OnAgentEvent | None
    keep_workspaces: bool
    payload: Mapping[str, Any] | None
    reuse: bool | timedelta
    store: RemoteFolder | None = field(converter=_as_store)

    def __attrs_post_init__(self) -> None:
        if self.store and self.store.local_path and self.store.local_path.resolve() == self.runs_dir.resolve():
            raise ConfigError("store: is the same folder as runs_dir. Leave it out, or choose another.")
        backend, ceiling = self.backend, self.max_cost_usd
        if not isinstance(backend, str | None) and (not callable(backend) or isinstance(backend, type)):
            raise ConfigError(f"backend: must be like backends.ClaudeCode(), or a function of a Task, not {backend!r}.")
        if not isinstance(self.collector, Collector | None):
            raise ConfigError(f"collector: must be a skilleval.Collector([...]), not {self.collector!r:.60}.")
        if ceiling is not None and not (isinstance(ceiling, int | float) and 0 <= ceiling <= math.inf):
            raise ConfigError(f"max_cost_usd: must be a number of dollars, not {ceiling!r}.")
        if not isinstance(self.sandbox, bool | Container) and not callable(self.sandbox):
            raise ConfigError(
                "sandbox: give True, a Container, or a function from a command line and a workspace to a command line."
            )
        if not (self.on_agent_event is None or callable(self.on_agent_event)):
            raise ConfigError(f"on_agent_event: must be a function of an AgentEvent, not {self.on_agent_event!r:.60}.")
        require_int("retries", self.retries, least=0)
        if not isinstance(self.reuse, bool | timedelta) or (self.max_age or timedelta()) < timedelta():
            raise ConfigError(
                f"reuse: must be True, False or an age limit such as timedelta(days=30), not {self.reuse!r:.60}."
            )

    @property
    def max_age(self) -> timedelta | None:
        """How old an attempt may be to be reused. None when nothing is reused."""
        if isinstance(self.reuse, timedelta):
            return self.reuse
        return DEFAULT_MAX_AGE if self.reuse else None

    @property
    def shows_bar(self) -> bool:
        return is_watched() if self.progress is None else self.progress
