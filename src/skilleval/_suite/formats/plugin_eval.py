"""The cases of Claude Code's `plugin eval`."""

from __future__ import annotations

from pathlib import Path

from skilleval._suite.config import Config
from skilleval._suite.document import Findings


def detect(path: Path) -> bool:
    return False


def read(path: Path, findings: Findings) -> Config | None:
    raise NotImplementedError
