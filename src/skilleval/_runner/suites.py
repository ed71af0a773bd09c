"""Running many suites in one call."""

from __future__ import annotations

import glob
import os
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Unpack

from attrs import evolve

from skilleval._core.errors import SkillEvalError, require_int
from skilleval._core.paths import safe_name
from skilleval._io.files import StrPath, display_path, sha256
from skilleval._io.sync import in_thread, sync_twin
from skilleval._io.text import encode
from skilleval._record.run import Run
from skilleval._runner.green_runs import GreenRuns
from skilleval._runner.plan.backend_choice import installed_backend, to_backend
from skilleval._runner.plan.released_runs import began_in_release
from skilleval._runner.run_set import RunSet
from skilleval._runner.runner import Runner
from skilleval._runner.schedule.open_run import OpenRun, checked_run_id, new_run_id
from skilleval._runner.schedule.options import RunnerKeywords
from skilleval._runner.schedule.scheduler import Scheduler
from skilleval._suite.config import Config
from skilleval._suite.discovery import Suites, discover
from skilleval._suite.released import as_released


async def run_all(
    suites: StrPath | Iterable[Config | StrPath] = ".",
    *,
    trials: int | None = None,
    skip_green: bool = False,
    run_id: str | None = None,
    retry_errors: bool = False,
    **options: Unpack[RunnerKeywords],
) -> RunSet:
    """Runs many suites under one concurrency limit and one cost ceiling.

    A suite that cannot start does not stop the others, but it keeps the gate from being green. A key that is refused
    during the run stops them all.

    Args:
        suites: A folder to search for suites, or a list of configs and paths. The search follows links to skills,
            plugins and `evals` folders, and a skill that several paths lead to runs once. Templates and other tools'
            files do not run and do not affect the gate. The summary and the report name them.
        trials: The number of trials of each case, as for `Runner.run`.
        skip_green: Whether to skip a suite that is unchanged and already green. The newest run in `runs_dir` or the
            store with the same revision, agent and judges must be green, be whole and have at least as many trials. The
            files that its hooks and mocks name must be the same too. A rescored run does not count, and a new version
            of the agent program is not a change.
        run_id: The start of each run's id. Give the same one again to resume.
        retry_errors: Whether to run the trials that ended in `error` again, when resuming.
        **options: The keyword arguments of `Runner`.

    Returns:
        The runs, and the suites that were skipped or refused.

    Raises:
        ConfigError: An argument is not valid, or a path in the list does not load.
        UnavailableError: The store cannot be used.
    """
    shared = Runner(Config(), **options)
    prefix = checked_run_id(run_id or new_run_id("all"))
    least_trials = 1 if trials is None else require_int("trials", trials)
    found, passed_over = await in_thread(_load_suites, suites)
    configs = await in_thread(_configs_to_run, found, shared.runs_dir, prefix)
    store = shared._options.store
    if store is not None:
        await in_thread(store.check)
    earlier = await in_thread(GreenRuns, shared.runs_dir, store) if skip_green else None
    # One of each kind, so that a program is looked for and checked once.
    given = options.get("backend") and shared._chosen_backend()
    named, installed = cache(to_backend), cache(installed_backend)
    to_run: dict[str, OpenRun] = {}
    green: dict[str, Run] = {}
    refused: dict[str, str] = {}
    for name, config in configs.items():
        try:
            own = named(config.backend) if isinstance(config.backend, str) and not given else config.backend
            runner = shared.evolve(config, backend=given or own or installed())
            own_id = f"{prefix}-{_slug(name)}"
            await runner._fetch(own_id)
            own_trials = runner._trials(own_id, trials, default=1)
            plan = await runner._plan(config)
        except SkillEvalError as error:
            refused[name] = str(error)
            continue
        run, notes = await in_thread(earlier.find, plan, least_trials) if earlier else (None, [])
        if run:
            green[name] = run
        else:
            plan = evolve(plan, notes=(*plan.notes, *notes))
            to_run[name] = OpenRun(plan, own_id, own_trials, retry_errors=retry_errors)
    scheduler = Scheduler(list(to_run.values()), shared._options, shared._concurrency, prefix, independent=True)
    made = await scheduler.run() if to_run else []
    refused |= {name: scheduler.refused[open_run] for name, open_run in to_run.items() if open_run in scheduler.refused}
    runs = green | dict(zip((name for name in to_run if name not in refused), made, strict=True))
    result = RunSet({name: runs[name] for name in configs if name in runs}, tuple(green), refused)
    result._passed_over.update({display_path(file): reason for file, reason in passed_over.items()})
    result._passed_over.update(earlier.unreadable if earlier else {})
    return result


run_all_sync = sync_twin(run_all)


def _load_suites(suites: StrPath | Iterable[Config | StrPath]) -> tuple[list[Config], dict[Path, str]]:
    """The configs, and the files that the search for them passed over."""
    found = discover(suites) if isinstance(suites, str | os.PathLike) else suites
    configs = [suite if isinstance(suite, Config) else Config.load(suite) for suite in found]
    return configs, found.passed_over if isinstance(found, Suites) else {}


def _configs_to_run(found: list[Config], runs_dir: Path, prefix: str) -> dict[str, Config]:
    """The configs by name. One whose run 0.1.0 began has the name and the meaning that it had then."""
    configs = _by_name(found)
    if not any(began_in_release(folder) for folder in runs_dir.glob(f"{glob.escape(prefix)}-*")):
        return configs
    released = _by_name([as_released(config) for config in found])
    pairs = zip(configs.items(), released.items(), strict=True)
    return dict(old if began_in_release(runs_dir / f"{prefix}-{_slug(old[0])}") else new for new, old in pairs)


def _by_name(configs: list[Config]) -> dict[str, Config]:
    counts = Counter(config.name for config in configs)
    named: dict[str, Config] = {}
    for config in configs:
        name = (
            f"{config.name} ({display_path(config.source)})"
            if counts[config.name] > 1 and config.source
            else config.name
        )
        named[f"{name} #{len(named) + 1}" if name in named else name] = config
    return named


def _slug(name: str) -> str:
    is_plain = name == safe_name(name) == name.lower() and len(name) <= 60 and len(encode(name)) <= 200
    return name if is_plain else f"{safe_name(name).partition('~')[0][:40]}-{sha256(encode(name))[:6]}"
