"""Recording whether an uncertain call happened, as the user says. It is the work behind `Run.resolve`."""

from __future__ import annotations

import os
from typing import Any

from skilleval._core.errors import ConfigError
from skilleval._io.json_data import to_jsonable
from skilleval._record import manifest
from skilleval._record.recorder import Recorder
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run
from skilleval._record.uncertain import UncertainCall


def resolve(run: Run, call: UncertainCall, happened: bool, result: Any) -> None:
    recorder = Recorder(run.path.parent, run.path.name, Redactor.of(os.environ.items()))
    try:
        if not isinstance(call, UncertainCall) or all(effect.id != call._id for effect in recorder.journal.effects):
            raise ConfigError(f'{call!r:.80} is not a call of the run "{run.id}". Give one of run.uncertain.')
        recorder.journal.settle(
            call._id, "confirmed" if happened else "failed", to_jsonable(result) if happened else None
        )
        recorder.write_effects()
        if listed := manifest.read(run.path):
            manifest.write(run.path, {**listed, **recorder.folder.entries})
    finally:
        recorder.release()
