"""The earlier runs that let `skip_green` leave a suite out. Everything here blocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skilleval._core.errors import SkillEvalError
from skilleval._io.files import remove_tree
from skilleval._io.remote import RemoteFolder
from skilleval._record import manifest, wire
from skilleval._record.attempt_index import read_index
from skilleval._record.info import RunInfo
from skilleval._record.listing import runs_in_store
from skilleval._record.recorder import private_folder
from skilleval._record.run import Run
from skilleval._record.shared.download import StoredRun, continues
from skilleval._runner.plan.hashing import Hasher
from skilleval._runner.plan.plan import Plan
from skilleval._runner.schedule.reuse.indexing import changed_named_files
from skilleval._runner.schedule.shared_runs import copy_run
from skilleval._runner.schedule.stored_work import is_same_work


class GreenRuns:
    """The runs in `runs_dir` and in the store, listed once for one call."""

    def __init__(self, runs_dir: Path, store: RemoteFolder | None) -> None:
        self._runs_dir = runs_dir
        self.unreadable: dict[str, str] = {}
        """The runs in the store of which not even the suite is known, each with the reason."""
        local = list(_in_folder(runs_dir))
        found = [*local, *(self._only_in(store, local) if store else ())]
        self._by_revision: dict[str, list[tuple[RunInfo, Path | StoredRun]]] = defaultdict(list)
        for info, place in sorted(found, key=lambda pair: (pair[0].created_at, pair[0].updated_at), reverse=True):
            # A rescored run has its config's revision, though its agent may have run under another.
            if info.rescored_from is None:
                self._by_revision[info.revision].append((info, place))

    def find(self, plan: Plan, trials: int) -> tuple[Run | None, list[str]]:
        """The green run that stands for the plan, or else notes on a run that could not be used.

        Only the newest such run counts: a red one after a green one is news.
        """
        for info, place in self._by_revision[plan.revision]:
            is_same_agent = (info.agent.name, info.agent.model) == (plan.agent.name, plan.agent.model)
            if isinstance(place, StoredRun) and not is_same_agent:
                continue
            try:
                run = Run.load(self._copy(place) if isinstance(place, StoredRun) else place)
                if plan.held_back and run.info.held_back is None:
                    continue  # Its agent could see what is now held back.
                if is_same_work(run, plan) and not changed_named_files(Hasher(), read_index(run.path), plan):
                    manifest.check(run.path, run.info)
                    return run if run.gate.passed and run.info.trials_per_case >= trials else None, []
                if not run.gate.passed and is_same_agent:
                    break
            except SkillEvalError as error:
                # A damaged run may have been the red one.
                return None, [f'Not skipped, because the earlier run "{place.name}" cannot be used: {error}']
        return None, []

    def _only_in(self, store: RemoteFolder, local: list[tuple[RunInfo, Path]]) -> Iterator[tuple[RunInfo, StoredRun]]:
        same_start = defaultdict(list)
        for info, _ in local:
            same_start[info.created_at].append(info)
        for summary in runs_in_store(store):
            if summary.info is None:
                self.unreadable[summary.location] = f"skip_green cannot read this run. {summary.reason}"
            elif not any(continues(info, summary.info) for info in same_start[summary.info.created_at]):
                yield summary.info, StoredRun(store, summary.id)

    def _copy(self, stored: StoredRun) -> Path:
        """Under `runs_dir`, where it outlasts this process and a sandbox hides it from the agent."""
        if not (self._runs_dir / stored.name).exists():
            return copy_run(stored, self._runs_dir)
        folder = private_folder(self._runs_dir, stored.name) / "from-store" / stored.name
        remove_tree(folder)
        stored.download(folder)
        return folder


def _in_folder(runs_dir: Path) -> Iterator[tuple[RunInfo, Path]]:
    for file in runs_dir.glob("*/run.json"):
        with suppress(SkillEvalError):
            yield wire.read(file, RunInfo), file.parent
