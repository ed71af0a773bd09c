"""Listing stored runs. It reads one small file of each run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, get_args

from skilleval._core.errors import ConfigError, SkillEvalError, suggest
from skilleval._core.paths import absolute
from skilleval._io.files import StrPath
from skilleval._record import manifest, wire
from skilleval._record.info import RunInfo
from skilleval._record.store import is_being_written
from skilleval._record.summary import RunState, RunSummary, summary_of

_KILLED = "Its process ended before the run was closed."


def runs(
    location: StrPath = "eval/runs",
    *,
    name: str | None = None,
    skill: str | None = None,
    state: RunState | None = None,
    since: datetime | timedelta | None = None,
    payload: Mapping[str, Any] | None = None,
) -> list[RunSummary]:
    """Lists the runs in a folder, the newest first. It reads no trial, and it blocks.

    A run that cannot be read is listed last, as "damaged". Only `state` filters it out.

    Args:
        location: A `runs_dir`. One that does not exist yet has no runs.
        name: Only the runs of the suite with this name.
        skill: Only the runs of the skill with this name.
        state: Only the runs in this state.
        since: Only the runs that began at this time or later, or at most this long ago.
        payload: Only the runs whose `payload` has these keys and values.

    Raises:
        ConfigError: The location is not a folder, or a filter is wrong.
    """
    if state is not None and state not in get_args(RunState):
        raise ConfigError(f"state: {state!r:.60} is not a state. {suggest(str(state), get_args(RunState))}")
    if not isinstance(payload, Mapping | None):
        raise ConfigError(f'payload: must be a dict such as {{"team": "docs"}}, not {payload!r:.60}.')
    earliest = _earliest(since)

    def matches(summary: RunSummary) -> bool:
        info = summary.info
        return state in (None, summary.state) and (
            info is None
            or (
                name in (None, info.name)
                and skill in (None, summary.skill)
                and (earliest is None or summary.created_at is None or summary.created_at >= earliest)
                and (payload or {}).items() <= info.origin.payload.items()
            )
        )

    return newest_first(list(filter(matches, runs_in_folder(absolute(location)))))


def newest_first(summaries: list[RunSummary]) -> list[RunSummary]:
    unknown = datetime.min.replace(tzinfo=UTC)
    return sorted(summaries, key=lambda summary: (summary.created_at or unknown, summary.id), reverse=True)


def runs_in_folder(runs_dir: Path) -> Iterator[RunSummary]:
    if (runs_dir / "run.json").is_file():
        raise ConfigError(f"{runs_dir} is one run. Open it with Run.load(), or list the folder above it.")
    try:
        folders = [Path(entry) for entry in os.scandir(runs_dir) if entry.is_dir()]
    except FileNotFoundError:
        return
    except OSError as error:
        raise ConfigError(f"{runs_dir} cannot be listed ({error.strerror}). Give a folder of runs.") from None
    for folder in folders:
        try:
            # Other folders, such as a history, may be kept among the runs.
            if any((folder / name).exists() for name in ("run.json", "suite.json", manifest.NAME)):
                yield _summary_in(folder)
        except SkillEvalError as error:
            yield summary_of(folder.name, str(folder), None, "damaged", str(error))
        except OSError as error:
            reason = f"{error.filename} cannot be read ({error.strerror}). Restore it from a copy."
            yield summary_of(folder.name, str(folder), None, "damaged", reason)


def _summary_in(folder: Path) -> RunSummary:
    info = wire.read(folder / "run.json", RunInfo)
    if not (folder / "suite.json").is_file():
        return summary_of(folder.name, str(folder), info, "damaged", "suite.json is missing. Restore it from a copy.")
    if info.state == "running":
        if is_being_written(folder):
            return summary_of(folder.name, str(folder), info, "running", None)
        # It may have been closed between the two looks.
        info = wire.read(folder / "run.json", RunInfo)
    if info.state == "running":
        return summary_of(folder.name, str(folder), info, "unfinished", _KILLED)
    return summary_of(folder.name, str(folder), info, info.state, info.stop_reason)


def _earliest(since: datetime | timedelta | None) -> datetime | None:
    if isinstance(since, timedelta):
        return datetime.now(UTC) - since
    if not isinstance(since, datetime | None):
        raise ConfigError(f"since: must be a datetime, or an age such as timedelta(days=7), not {since!r:.60}.")
    return since and since.astimezone(UTC)
