"""Listing stored runs. It reads one small file of each run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, get_args

from skilleval._core.errors import ConfigError, SkillEvalError, UnavailableError, suggest
from skilleval._core.paths import absolute
from skilleval._io.files import StrPath
from skilleval._io.remote import RemoteFolder, is_url
from skilleval._record import manifest, wire
from skilleval._record.info import RunInfo
from skilleval._record.recorder import is_being_written
from skilleval._record.shared.download import CLAIM, INCOMPLETE, UPLOADING, StoredRun, continues, run_names
from skilleval._record.shared.heartbeat import LIVE, Beat
from skilleval._record.summary import RunState, RunSummary, summary_of

_MARKS_OF_A_RUN = ("run.json", "suite.json", manifest.NAME, UPLOADING)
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
    """Lists the runs in a folder or a store, the newest first. It reads no trial, and it blocks.

    A run that cannot be read is listed last, as "damaged". Only `state` filters it out.

    Args:
        location: A `runs_dir`, or the URL of a store. One that does not exist yet has no runs.
        name: Only the runs of the suite with this name.
        skill: Only the runs of the skill with this name.
        state: Only the runs in this state.
        since: Only the runs that began at this time or later, or at most this long ago.
        payload: Only the runs whose `payload` has these keys and values.

    Returns:
        A summary of each run.

    Raises:
        ConfigError: The location is not a folder, or a filter is wrong.
        UnavailableError: The store cannot be reached.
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

    if is_url(location):
        store = RemoteFolder(location)
        found = _with_live_runs(store, runs_in_store(store))
    else:
        found = list(_runs_in_folder(absolute(location)))
    unknown = datetime.min.replace(tzinfo=UTC)
    return sorted(filter(matches, found), key=lambda summary: (summary.created_at or unknown, summary.id), reverse=True)


def _runs_in_folder(runs_dir: Path) -> Iterator[RunSummary]:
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
            if any((folder / name).exists() for name in _MARKS_OF_A_RUN):
                yield _summary_in(folder)
        except SkillEvalError as error:
            yield _damaged(folder.name, str(folder), str(error), f"{runs_dir}{os.sep}")
        except OSError as error:
            reason = f"{error.filename} cannot be read ({error.strerror}). Restore it from a copy."
            yield _damaged(folder.name, str(folder), reason, f"{runs_dir}{os.sep}")


def _damaged(name: str, location: str, reason: str, parent: str) -> RunSummary:
    """The reason names files from the run's folder on, since a service sends it to its clients."""
    return summary_of(name, location, None, "damaged", reason.replace(parent, ""))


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


def runs_in_store(store: RemoteFolder) -> list[RunSummary]:
    """The runs that have been uploaded, wholly or in part. It makes two requests for each."""
    store.check()
    children = store.children()
    if children.get("run.json") is False:
        raise ConfigError(f"{store} is one run. Open it with Run.load(), or list the folder above it.")
    stored = [StoredRun(store, name) for name in run_names(children)]
    return list(filter(None, store.map(_summary_of_stored, stored)))


def _summary_of_stored(stored: StoredRun) -> RunSummary | None:
    children = stored.store.children(stored.name)
    if not children.keys() & _MARKS_OF_A_RUN:
        return None
    try:
        info = stored.info()
        if info is not None and info.state == "running" and stored.store.local_path:
            return _summary_in(stored.store.local_path / stored.name)
        if manifest.NAME not in children:
            return summary_of(stored.name, stored.url, info or stored.info(CLAIM), "incomplete", INCOMPLETE)
    except UnavailableError:
        raise
    except SkillEvalError as error:
        return _damaged(stored.name, stored.url, str(error), f"{stored.store}/")
    if info is None or "suite.json" not in children:
        reason = f"{'suite.json' if info else 'run.json'} is missing. Upload it again with run.upload()."
        return summary_of(stored.name, stored.url, info, "damaged", reason)
    return summary_of(stored.name, stored.url, info, info.state, info.stop_reason)


def _with_live_runs(store: RemoteFolder, uploaded: list[RunSummary]) -> list[RunSummary]:
    """Adds the runs that are under way on some machine, and those whose machine went silent."""
    names = [f"{LIVE}/{name}" for name in store.children(LIVE) if not name.startswith(".")]
    found = list(uploaded)
    for name, content in zip(names, store.map(store.read, names), strict=True):
        if content is None:
            continue  # It has just ended.
        try:
            beat = wire.parse(content, Beat, f"{store}/{name}")
        except SkillEvalError as error:
            found.append(_damaged(name, store.url_of(name), str(error), f"{store}/"))
            continue
        info, url = beat.info, StoredRun(store, beat.info.id).url
        earlier = [summary for summary in found if summary.info and continues(info, summary.info)]
        if beat.is_recent:
            found = [summary for summary in found if summary not in earlier]
            found.append(summary_of(info.id, url, info, "running", None))
        elif not any(summary.info and _stands_for(summary.info, info) for summary in found):
            reason = f"It was never uploaded. Its machine was last heard from at {beat.seen_at}."
            found.append(summary_of(info.id, url, info, "incomplete", reason))
    return found


def _stands_for(listed: RunInfo, killed: RunInfo) -> bool:
    """Whether it is the same run, or a later try of the same job."""
    is_later_try = (listed.id, listed.name) == (killed.id, killed.name) and listed.created_at > killed.created_at
    return is_later_try or listed.created_at == killed.created_at


def _earliest(since: datetime | timedelta | None) -> datetime | None:
    if isinstance(since, timedelta):
        return datetime.now(UTC) - since
    if not isinstance(since, datetime | None):
        raise ConfigError(f"since: must be a datetime, or an age such as timedelta(days=7), not {since!r:.60}.")
    return since and since.astimezone(UTC)
