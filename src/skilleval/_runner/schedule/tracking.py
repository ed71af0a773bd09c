"""Logging a run to MLflow, when the config has an `mlflow` block."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from skilleval._core.errors import describe, missing_extra, warn
from skilleval._io.sync import call
from skilleval._record.run import Run


def check_tracking(arguments: Mapping[str, Any] | None) -> None:
    if arguments is not None and find_spec("mlflow") is None:
        raise missing_extra("mlflow", "The config's mlflow block (which config.evolve(mlflow=None) leaves out)")


async def track(run: Run, arguments: Mapping[str, Any] | None) -> None:
    """Logs the run in MLflow. It is safe on disk by now, so a failure is only a warning."""
    if arguments is None:
        return
    from skilleval import export

    try:
        await call(export.mlflow, run, **arguments)
    except Exception as error:
        warn(f"The run is saved, but MLflow did not take it: {describe(error)} Try export.mlflow(run) later.")
