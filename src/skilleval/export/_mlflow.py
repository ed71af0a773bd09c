"""A run in MLflow Tracking."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from attrs import asdict

from skilleval._core.errors import UnavailableError, describe, missing_extra
from skilleval._io.files import sha256
from skilleval._io.text import encode
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import Tally
from skilleval.export._writing import expect, printable

_MOST_LABELS = 50
_IDENTITY_TAG = "skilleval.identity"
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


def mlflow(
    run: Run,
    *,
    experiment: str | None = None,
    tracking_uri: str | None = None,
    tags: Mapping[str, object] | None = None,
) -> str:
    """Logs a run's parameters, metrics and report to MLflow. It needs the `mlflow` extra.

    Logging the same run again updates it. An unfinished run has the status `KILLED`. MLflow's active run is not used.

    - Parameters: `name`, `revision`, `skill`, `skill_digest`, `agent`, `agent_version`, `model`, `judge_model`, `cases`
      and `skilleval_version`.
    - Metrics: `pass_rate`, `passed`, `measured`, `errors` and `mean`, for the run and under `judge/<name>/`. Also
      `exit_code`, `trials_per_case`, tokens, `turns`, the agent's `cost_usd`, `judge_cost_usd` and `total_cost_usd`.
      What is unknown is left out.
    - Tags: yours, `skilleval.gate`, the commit and the CI job.
    - The artifact `report.html`. A local store keeps it under `./mlruns`.

    Args:
        run: The run. For a comparison, give `comparison.candidate`.
        experiment: The name of the experiment. The default is `MLFLOW_EXPERIMENT_NAME`, or else the suite's name.
        tracking_uri: The tracking server or store. The default is MLflow's own.
        tags: More tags for the run.

    Returns:
        MLflow's id for the run.

    Raises:
        ConfigError: `run` is not a `Run`.
        UnavailableError: The extra is not installed, or something went wrong in MLflow.
    """
    expect(run, Run, "a Run, such as comparison.candidate")
    try:
        import mlflow as library  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        raise missing_extra("mlflow", "Logging to MLflow") from None
    name = experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or run.info.name
    with tempfile.TemporaryDirectory() as folder:
        report = run.report(Path(folder, "report.html"))
        try:
            client = library.MlflowClient(tracking_uri)
            logged = _found_or_created(client, _experiment_id(client, name), run)
            _update(library.entities, client, logged, run, tags or {})
            client.log_artifact(logged.info.run_id, str(report))
            status = "FINISHED" if run.state == "finished" else "KILLED"
            client.set_terminated(logged.info.run_id, status, _milliseconds(run.info.updated_at))
        except Exception as error:
            # Its stores raise their own drivers' errors, which can quote the address with its password.
            cause = _LOGIN_IN_URL.sub("", describe(error))
            raise UnavailableError(f"{cause} (while logging {run.path} to MLflow)") from None
    return str(logged.info.run_id)


def _experiment_id(client: Any, name: str) -> str:
    if (found := client.get_experiment_by_name(name)) is None:
        try:
            return str(client.create_experiment(name))
        except Exception:
            # Another job may have created it meanwhile.
            if (found := client.get_experiment_by_name(name)) is None:
                raise
    if found.lifecycle_stage != "active":
        raise UnavailableError(f'The experiment "{name}" is deleted. Restore it, or name another.')
    return str(found.experiment_id)


def _found_or_created(client: Any, experiment_id: str, run: Run) -> Any:
    # A chosen id such as "nightly" comes back, so it does not tell runs apart.
    identity = sha256(encode(f"{run.id} {run.info.created_at} {run.info.revision}"))
    found = client.search_runs([experiment_id], f"tags.`{_IDENTITY_TAG}` = '{identity}'", max_results=1)
    if found:
        return found[0]
    return client.create_run(experiment_id, _milliseconds(run.info.created_at), {_IDENTITY_TAG: identity}, run.id)


def _update(entities: Any, client: Any, logged: Any, run: Run, tags: Mapping[str, object]) -> None:
    now = int(time.time() * 1000)
    own_tags = {
        "skilleval.gate": ("green", "red", "could not measure")[run.gate.exit_code],
        "skilleval.ci_job": run.info.origin.ci_job,
        "mlflow.source.git.commit": run.info.origin.git_commit,
    }
    client.log_batch(
        logged.info.run_id,
        metrics=[
            entities.Metric(name, float(value), now, 0)
            for name, value in _metrics(run).items()
            if value is not None and logged.data.metrics.get(name) != value
        ],
        params=[entities.Param(*pair) for pair in _texts(_parameters(run)) if pair[0] not in logged.data.params],
        tags=[entities.RunTag(*pair) for pair in _texts({**own_tags, **tags})],
    )


def _parameters(run: Run) -> dict[str, object]:
    """MLflow never lets one change, so what a resumed run can change is among the metrics."""
    info = run.info
    return {
        "name": info.name,
        "revision": info.revision,
        "skill": info.skill and info.skill.name,
        "skill_digest": info.skill and info.skill.digest,
        "agent": info.agent.name,
        "agent_version": info.agent.version,
        "model": info.agent.model,
        "judge_model": info.judge_model,
        "cases": len(record_of(run).cases),
        "skilleval_version": info.skilleval_version,
    }


def _metrics(run: Run) -> dict[str, float | None]:
    metrics = {
        **_counts(run.tally),
        "exit_code": run.gate.exit_code,
        "trials_per_case": run.info.trials_per_case,
        **asdict(run.usage),
        "reused_trials": sum(trial.reused_from is not None for trial in run.trials) or None,
        "total_cost_usd": run.cost_usd,
        "cost_is_partial": None if run.cost_usd is None else run.cost_is_partial,
        "cost_is_estimate": run.cost_is_estimate or None,
        "judge_cost_usd": run.judge_usage.cost_usd,
    }
    for judge, tally in run.judges.items():
        metrics |= {f"judge/{_key(judge)}/{name}": value for name, value in _counts(tally).items()}
    return metrics


def _counts(tally: Tally) -> dict[str, float | None]:
    counts = {"passed": tally.passed, "measured": tally.measured, "errors": tally.errors, "mean": tally.mean}
    labels = {f"label/{_key(label)}": count for label, count in list(tally.labels.items())[:_MOST_LABELS]}
    return {"pass_rate": tally.pass_rate, **counts, **labels}


def _key(name: str) -> str:
    """In the few characters that MLflow allows. One that had to change gets a hash, so that none collide."""
    safe = re.sub(r"[^\w -]+", "_", name)[:150]
    return name if safe and safe == name else f"{safe}-{sha256(encode(name))[:6]}"


def _texts(values: Mapping[str, object]) -> list[tuple[str, str]]:
    return [(str(name), printable(str(value))) for name, value in values.items() if value is not None]


def _milliseconds(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp).timestamp() * 1000)
