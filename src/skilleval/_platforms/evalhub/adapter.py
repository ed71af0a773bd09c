"""One EvalHub job: check what it asks for, run the suite, and report."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from evalhub.adapter import (
    DefaultCallbacks,
    FrameworkAdapter,
    JobCallbacks,
    JobResults,
    JobSpec,
    JobStatusUpdate,
    MessageInfo,
)
from evalhub.models.api import EvaluationResult, JobPhase, JobStatus

from skilleval._core.errors import ConfigError, Problem, SkillEvalError, raise_problems, require_int, suggest
from skilleval._core.logs import shorten
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import StrPath
from skilleval._record.gate import gate_reasons
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._runner.runner import Runner
from skilleval._runner.schedule.options import KeywordsWithoutBackend
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval.backends._base import AnyBackend
from skilleval.export._writing import printable

_PARAMETERS = ("trials", "cases")
_LONGEST_MESSAGE = 4000


class Adapter(FrameworkAdapter):
    """A job may choose among the provider's suites, agents and cases. Nothing in it is taken as a path or as code."""

    def __init__(
        self,
        suites: Mapping[str, Config | StrPath],
        agents: Mapping[str, AnyBackend | str] | Callable[[str, str], AnyBackend],
        max_trials: int,
        options: KeywordsWithoutBackend,
    ) -> None:
        try:
            super().__init__()
        except (OSError, ValueError) as error:
            raise ConfigError(f"There is no job to run. Let EvalHub start this program. {error}") from None
        self._suites, self._agents, self._max_trials, self._options = suites, agents, max_trials, options

    def serve(self) -> Run:
        """Runs the job. In local mode EvalHub does not notice that a process has ended, so each fault is reported."""
        callbacks = DefaultCallbacks.from_adapter(self)
        try:
            callbacks.report_results(self.run_benchmark_job(self.job_spec, callbacks))
        except BaseException as error:
            # Nothing has redacted another exception's text, so that is not sent.
            text = str(error) if isinstance(error, SkillEvalError) else f"{type(error).__name__}. See the job's log."
            callbacks.report_status(JobStatusUpdate(status=JobStatus.FAILED, error_message=_message(text, "failed")))
            raise
        return self._run

    def run_benchmark_job(self, config: JobSpec, callbacks: JobCallbacks) -> JobResults:
        job, started = config, time.monotonic()
        callbacks.report_status(JobStatusUpdate(status=JobStatus.RUNNING, phase=JobPhase.LOADING_DATA))
        raise_problems(self._problems(job))
        runner = self._runner(job)
        cases = _chosen_cases(job, runner.config.dataset)

        callbacks.report_status(JobStatusUpdate(status=JobStatus.RUNNING, phase=JobPhase.RUNNING_EVALUATION))
        run = self._run = runner.run_sync(trials=job.parameters.get("trials"), cases=cases)

        metrics = _checked_metrics(job, run)
        notes = [*self._notes(job, run, len(runner.config.dataset)), *run.notes]
        warning = _message(" ".join(notes), "notes") if notes else None
        callbacks.report_status(
            JobStatusUpdate(status=JobStatus.RUNNING, phase=JobPhase.POST_PROCESSING, warning_message=warning)
        )
        return JobResults(
            id=job.id,
            benchmark_id=job.benchmark_id,
            benchmark_index=job.benchmark_index,
            model_name=job.model.name,
            results=[EvaluationResult(metric_name=name, metric_value=value) for name, value in metrics.items()],
            num_examples_evaluated=run.tally.measured,
            duration_seconds=time.monotonic() - started,
            additional_info=_details(run, notes),
        )

    def _problems(self, job: JobSpec) -> Iterator[Problem]:
        most = require_int("max_trials", self._max_trials)
        if "backend" in self._options:
            yield Problem("the job's model chooses the backend. List yours in agents.", key="backend")
        if job.benchmark_id not in self._suites:
            yield Problem(_not_offered(job.benchmark_id, self._suites), key="benchmark")
        if isinstance(self._agents, Mapping) and job.model.name not in self._agents:
            yield Problem(_not_offered(job.model.name, self._agents), key="model.name")
        for name in sorted(job.parameters.keys() - {*_PARAMETERS}):
            yield Problem(f"unknown parameter. {suggest(name[:60], _PARAMETERS)}", key=f"parameters.{name:.60}")
        trials, cases = job.parameters.get("trials", 1), job.parameters.get("cases")
        if type(trials) is not int or not 1 <= trials <= most:
            yield Problem(f"must be a whole number from 1 to {most}, not {trials!r:.60}.", key="parameters.trials")
        is_list_of_ids = isinstance(cases, list) and cases and all(type(case) in (str, int) for case in cases)
        if "cases" in job.parameters and not is_list_of_ids:
            yield Problem(f"must be a list of one or more case ids, not {cases!r:.60}.", key="parameters.cases")
        if job.num_examples is not None and job.num_examples < 1:
            yield Problem(f"must be 1 or more, not {job.num_examples}.", key="parameters.num_examples")

    def _runner(self, job: JobSpec) -> Runner:
        agents, model = self._agents, job.model
        options: dict[str, Any] = {
            **self._options,
            "backend": agents[model.name] if isinstance(agents, Mapping) else agents(model.name, model.url),
            "payload": {**(self._options.get("payload") or {}), "evalhub_job": job.id},
        }
        # With no backend, the Runner would choose one, and its results would go under this model's name.
        if not options["backend"]:
            raise ConfigError(Problem(f"this provider has no agent for {model.name!r:.60}.", key="model.name"))
        return Runner(self._suites[job.benchmark_id], **options)

    def _notes(self, job: JobSpec, run: Run, cases_in_suite: int) -> Iterator[str]:
        count = len(record_of(run).cases)
        if count < cases_in_suite:
            yield f"The job ran {count} of the suite's {cases_in_suite} cases."
        if run.tally.errors:
            yield f"The rates leave out {pluralize(run.tally.errors, 'error')}, which the suite's thresholds allow."
        if job.model.url and isinstance(self._agents, Mapping):
            yield "The provider used its own agent for the model's name, and not the job's URL."
        settings = {"experiment": job.experiment_name, "exports": job.exports, "model.auth": job.model.auth}
        if unused := [name for name, value in settings.items() if value]:
            yield f"These settings of the job were not applied: {format_list(unused)}."


def _not_offered(name: str, offered: Mapping[str, object]) -> str:
    return f"this provider does not offer {name!r:.60}. {suggest(name[:60], offered)}"


def _chosen_cases(job: JobSpec, dataset: Dataset) -> Dataset:
    """Only the suite's own cases can be chosen, and never a draft."""
    ids = [str(case) for case in job.parameters.get("cases", ())]
    known = {case.id for case in dataset}
    if unknown := [repr(case)[:60] for case in ids if case not in known]:
        raise ConfigError(Problem(f"the suite has no case {format_list(unknown)}.", key="parameters.cases"))
    return dataset.filter(ids=ids or None)[: job.num_examples]


def _checked_metrics(job: JobSpec, run: Run) -> dict[str, float]:
    """The run's metrics. EvalHub passes a job on one number, so a run with gaps must not give it any."""
    _, unmeasured = gate_reasons(run)
    if unmeasured:
        raise SkillEvalError(f"The run {run.id} could not be measured. {' '.join(unmeasured)}")
    metrics = {name: value for name, value in _metrics(run).items() if value is not None}
    # EvalHub would leave this benchmark out, and pass the job on its other ones.
    if job.primary_score and job.primary_score.metric not in metrics:
        raise SkillEvalError(
            f"The run {run.id} has no {job.primary_score.metric!r:.60}, which is the primary score. "
            f"It has: {', '.join(metrics)}. {' '.join(run.notes)}".strip()
        )
    return metrics


def _metrics(run: Run) -> dict[str, float | None]:
    is_whole_cost = not run.cost_is_partial and not any(trial.reused_from for trial in run.trials)
    metrics: dict[str, float | None] = {
        "gate_passed": int(run.gate.passed),
        "pass_rate": run.pass_rate,
        "mean_score": run.tally.mean,
        "passed": run.tally.passed,
        "measured": run.tally.measured,
        "errors": run.tally.errors,
        "estimated_cost_usd" if run.cost_is_estimate else "cost_usd": run.cost_usd if is_whole_cost else None,
    }
    for name, tally in run.judges.items():
        metrics[f"judge/{name}/errors"] = tally.errors
        # The gate does not see the errors of a judge that only records, so its rate could rest on a few trials.
        if not tally.errors:
            metrics[f"judge/{name}/pass_rate"] = tally.pass_rate
            metrics[f"judge/{name}/mean"] = tally.mean
    return metrics


def _details(run: Run, notes: list[str]) -> dict[str, Any]:
    return {
        "run_id": run.id,
        "revision": run.info.revision,
        "agent": run.info.agent.name,
        "model": run.info.agent.model,
        "gate_reasons": [printable(reason) for reason in run.gate.reasons],
        "notes": [printable(note) for note in notes],
    }


def _message(text: str, code: str) -> MessageInfo:
    return MessageInfo(message=printable(shorten(text, _LONGEST_MESSAGE)), message_code=f"skilleval_{code}")
