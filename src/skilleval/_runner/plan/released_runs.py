"""Choosing the config with which to go on with a run that 0.1.0 began."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from skilleval._core.errors import SkillEvalError
from skilleval._record import wire
from skilleval._record.info import RunInfo
from skilleval._suite.config import Config
from skilleval._suite.released import as_released


def began_in_release(folder: Path) -> bool:
    """Whether the folder holds a run that 0.1.0 began."""
    return _released_info(folder) is not None


def config_for_run(config: Config, folder: Path) -> Config:
    """The config for the run in this folder, if there is one. All of a run's trials follow one reading of its files."""
    info = _released_info(folder)
    return config if info is None else as_released(config, has_skill=info.skill is not None)


def _released_info(folder: Path) -> RunInfo | None:
    # A damaged record is reported when it is opened.
    with suppress(SkillEvalError):
        if (folder / "run.json").is_file():
            info = wire.read(folder / "run.json", RunInfo)
            return info if info.held_back is None else None
    return None
