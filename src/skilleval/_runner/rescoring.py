"""Judging a stored run again, as a new run beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from skilleval._collect.collector import Collector
from skilleval._core.attempt import Attempt
from skilleval._core.errors import SkillEvalError, warn
from skilleval._core.events import NO_USAGE
from skilleval._core.score import Score
from skilleval._core.wording import format_list
from skilleval._record import manifest
from skilleval._record.attempts import attempt_name, read_attempt
from skilleval._record.info import AgentInfo, RunInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._runner.arm import Arm, Work
from skilleval._runner.panel import Panel
from skilleval._runner.plan import PlannedCase, Planner
from skilleval._suite.config import Config
from skilleval.backends._base import as_backend


class Rescoring(Arm):
    """An arm whose attempts are copies of another run's. Building one blocks."""

    runs_agent = False

    def __init__(self, source: Run, config: Config, panel: Panel, runs_dir: Path) -> None:
        self._source = source
        known = {case.id: case for case in config.dataset}
        cases = [known.get(each.id) or each.as_case() for each in record_of(source).cases.values()]
        judging = config.evolve(
            dataset=cases,
            mode="case",
            hooks={phase: each for phase, each in config.hooks.items() if phase in ("before_scoring", "before_report")},
            blockers=[each for each in config.blockers if "judges" in str(each.key)],
        )
        planner = Planner(judging, as_backend(_no_agent), panel, Collector(source.info.outputs))
        planned = planner.judged_cases(has_skill=source.info.skill is not None)
        if edited := [
            each.info.id
            for each in planned
            if each.info.id in known and each.info.digest != record_of(source).cases[each.info.id].digest
        ]:
            warn(f"The agent saw another prompt or other fixtures for {format_list(edited)} than the config has now.")
        plan = planner.finish([self._as_it_ran(each) for each in planned], source.info.skill)
        self._files = [
            name for name in manifest.recorded_files(source.path) if not name.startswith(("results/", "hooks/"))
        ]
        self._origin = source.info.rescored_from or source.id
        super().__init__(plan, f"{self._origin}-rescored-{os.urandom(4).hex()}", source.info.trials_per_case)
        self._earlier = [source, *self._siblings(runs_dir)]
        self.may_have_attempts = True
        self._warn_of_uncollected(planned)

    def work(self, index: int) -> Iterator[Work]:
        for work in super().work(index):
            if (self._source.path / attempt_name(work.cases[0].info.trial_key(index))).is_file():
                yield work

    def stored_attempts(self, work: Work) -> list[Attempt] | None:
        attempt = read_attempt(self.store.folder.path, work.cases[0].info.trial_key(work.index))
        assert attempt is not None
        return [attempt]

    def known_scores(self, planned: PlannedCase, index: int) -> Mapping[str, Score]:
        """The model judgments that have not changed. Judges that cost nothing are always asked again."""
        known = {}
        for run in self._earlier:
            for trial in record_of(run).by_case.get(planned.info.id, ()):
                for name, seat in planned.judges.items():
                    score = trial.scores.get(name)
                    is_same = (
                        trial.index == index
                        and record_of(run).cases[trial.case_id].judges.get(name) == planned.info.judges[name]
                    )
                    if not is_same or score is None or score.value is None:
                        continue
                    is_paid = score.usage != NO_USAGE and run.info.judge_model == self.store.info.judge_model
                    if is_paid or seat.judge._model_use() in ("needs", "agent"):
                        known[name] = evolve(score, usage=NO_USAGE)
        return known

    def _as_it_ran(self, planned: PlannedCase) -> PlannedCase:
        stored = record_of(self._source).cases[planned.info.id]
        return evolve(planned, info=evolve(planned.info, key=stored.key, digest=stored.digest, prompt=stored.prompt))

    def _siblings(self, runs_dir: Path) -> Iterator[Run]:
        for path in sorted(runs_dir.iterdir() if runs_dir.is_dir() else ()):
            if path.name == self._origin or path.name.startswith(f"{self._origin}-rescored-"):
                with suppress(SkillEvalError):
                    yield Run.load(path)

    def _warn_of_uncollected(self, cases: list[PlannedCase]) -> None:
        declared = tuple(f"{each.path}/" for each in self._source.info.outputs if each.path)
        wanted = {path for each in cases for seat in each.judges.values() for path in seat.judge._reads()}
        kept = {name.split("/", 2)[2] for name in self._files if name.startswith("cases/")}
        if declared and (outside := sorted(each for each in wanted - kept if not f"{each}/".startswith(declared))):
            warn(
                f"The run did not collect {format_list(outside)}, "
                "so judges will find no such file even if it was written."
            )

    def _copied_files(self) -> Mapping[str, Path]:
        return {name: self._source.path / name for name in self._files}

    @property
    def agent(self) -> AgentInfo:
        return self._source.info.agent

    def _info(self, payload: Mapping[str, Any]) -> RunInfo:
        return evolve(super()._info(payload), rescored_from=self._origin, origin=self._source.info.origin)


def _no_agent(task: object) -> None:
    raise AssertionError("rescoring runs no agent")
