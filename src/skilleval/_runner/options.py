"""A Runner's options, and what follows from them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from skilleval._collect.collector import Collector
from skilleval._core.errors import ConfigError, require_int
from skilleval._io.files import StrPath, repository_root
from skilleval._io.progress import is_watched
from skilleval._runner.cluster.executor import RayExecutor
from skilleval._runner.executor import Executor, local_executor
from skilleval._runner.panel import AnyModel
from skilleval._runner.progress import OnEvent
from skilleval._runner.sandbox import Bubblewrap, Sandbox, check_bubblewrap
from skilleval._runner.session import Conditions
from skilleval._suite.config import Config
from skilleval.backends._base import AnyBackend

DEFAULT_CONCURRENCY = 4


class Options(TypedDict, total=False):
    backend: AnyBackend | str | None
    judge_model: AnyModel | None
    collector: Collector | None
    runs_dir: StrPath
    concurrency: int | None
    max_cost_usd: float | None
    retries: int
    sandbox: bool | Sandbox
    executor: Executor | str | None
    progress: bool | None
    on_event: OnEvent | None
    keep_workspaces: bool
    payload: Mapping[str, Any] | None


def conditions_of(options: Options, config: Config) -> Conditions:
    """`options` are complete, as a Runner keeps them."""
    backend, ceiling, concurrency = options["backend"], options["max_cost_usd"], options["concurrency"]
    if not isinstance(backend, str | None) and (not callable(backend) or isinstance(backend, type)):
        raise ConfigError(f"backend: {backend!r} is not one. Give backends.ClaudeCode(), or a function of a Task.")
    if not isinstance(options["collector"], Collector | None):
        raise ConfigError(f"collector: {options['collector']!r:.60} is not one. Give skilleval.Collector([...]).")
    if ceiling is not None and not (isinstance(ceiling, int | float) and 0 <= ceiling <= math.inf):
        raise ConfigError(f"max_cost_usd: {ceiling!r} will not do. Give a number of dollars.")
    if not isinstance(options["sandbox"], bool) and not callable(options["sandbox"]):
        raise ConfigError("sandbox: give True, or a function from a command line and a workspace to a command line.")
    return Conditions(
        runs_dir=Path(options["runs_dir"]).absolute(),
        concurrency=require_int(
            "concurrency", config.concurrency or DEFAULT_CONCURRENCY if concurrency is None else concurrency
        ),
        max_cost_usd=ceiling,
        retries=require_int("retries", options["retries"], least=0),
        show_bar=is_watched() if options["progress"] is None else options["progress"],
        on_event=options["on_event"],
        keep_workspaces=options["keep_workspaces"],
        payload=options["payload"] or {},
        executor=_executor(options["executor"]),
    )


def sandbox_for(given: bool | Sandbox, config: Config, runs_dir: Path, answers: frozenset[Path]) -> Sandbox | None:
    if not isinstance(given, bool):
        return given
    if not given:
        return None
    check_bubblewrap()
    skill = config.load_skill()
    folders = [each.resolve() for each in (config.root, *([skill.path] if skill else []))]
    # The agent's login is in the home folder, which must stay in sight.
    projects = {each for folder in folders for each in (folder, repository_root(folder)) if each}
    hidden = {each for each in projects if not Path.home().resolve().is_relative_to(each)}
    return Bubblewrap(frozenset(hidden | answers | {runs_dir.resolve()}))


def _executor(given: Executor | str | None) -> Executor:
    if given is None or given == "local":
        return local_executor
    if given == "ray":
        return RayExecutor()
    if isinstance(given, str | type) or not callable(given):
        raise ConfigError(f'executor: {given!r} is not one. Give "local", "ray" or RayExecutor(...).')
    return given
