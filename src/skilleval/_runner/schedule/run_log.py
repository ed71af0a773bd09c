"""What the logger is told of a run. The words of a prompt, an agent or a judge are never logged."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from skilleval._core.attempt import Attempt
from skilleval._core.logs import shorten
from skilleval._core.wording import pluralize
from skilleval._io.logger import logger
from skilleval._record.trial import Trial
from skilleval._runner.job import Job
from skilleval._runner.plan.plan import Plan
from skilleval._runner.schedule.open_run import OpenRun

_LONGEST_REASON = 500


def planned(plan: Plan) -> None:
    extra = {"stage": "planned", "run_id": None, "case_id": None, "index": None}
    cases = pluralize(len(plan.cases), "case")
    logger.info("%r planned: %s, revision %s", plan.name, cases, plan.revision, extra=extra, stacklevel=2)


def run_opened(run: OpenRun) -> None:
    done, agent = len(run.recorder.trials), run.recorder.info.agent.name
    _log(logging.INFO, "opened", run.id, "%d of %d trials are done, and the agent is %r", done, run.planned, agent)


def agent_started(job: Job, retry: int) -> None:
    level, stage = (logging.INFO, "retried") if retry else (logging.DEBUG, "started")
    _log(level, stage, job.setup.run_id, "try %d", retry + 1, trial=(job.case_id, job.index))


def attempts_saved(run: OpenRun, attempts: Sequence[Attempt]) -> None:
    for attempt in attempts:
        trial = (attempt.case_id, attempt.index)
        _log(logging.DEBUG, "saved", run.id, "the agent ended as %s", attempt.ending, trial=trial)


def trial_judged(run: OpenRun, trial: Trial) -> None:
    _log(logging.INFO, "judged", run.id, "%s", trial.status, trial=(trial.case_id, trial.index))


def run_closed(run: OpenRun) -> None:
    info, done = run.recorder.info, len(run.recorder.trials)
    # The record's copy of the reason, which is redacted.
    reason = f" {shorten(info.stop_reason, _LONGEST_REASON)!r}" if info.stop_reason else ""
    _log(logging.INFO, "closed", run.id, "%s, with %d of %d trials.%s", info.state, done, run.planned, reason)


def _log(level: int, stage: str, run_id: str, text: str, *values: object, trial: tuple[str, int] | None = None) -> None:
    if not logger.isEnabledFor(level):
        return
    case_id, index = trial or (None, None)
    # As a repr, so that a line break in an id cannot start a false line in the log.
    subject = f"{run_id} {case_id!r} #{index}" if trial else run_id
    extra = {"stage": stage, "run_id": run_id, "case_id": case_id, "index": index}
    logger.log(level, f"%s %s: {text}", subject, stage, *values, extra=extra, stacklevel=3)
