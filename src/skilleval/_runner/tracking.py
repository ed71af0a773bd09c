"""The config's `mlflow` block."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from importlib.util import find_spec

from skilleval._core.errors import describe, missing_extra, warn
from skilleval._io.sync import call
from skilleval._record.run import Run
from skilleval._suite.config import Config


def check_tracking(config: Config) -> None:
    if config.mlflow is not None and find_spec("mlflow") is None:
        raise missing_extra("mlflow", "The config's mlflow block (which config.evolve(mlflow=None) leaves out)")


async def track(run: Run, config: Config) -> None:
    """The run is safe on disk by now, so a failure is only a warning."""
    if config.mlflow is None:
        return
    try:
        # The block names an export, which is a layer above: it is looked up as a plug-in would be.
        await call(partial(import_module("skilleval.export").mlflow, run, **config.mlflow))
    except Exception as error:
        warn(f"The run is saved, but MLflow did not take it: {describe(error)} Try export.mlflow(run) later.")
