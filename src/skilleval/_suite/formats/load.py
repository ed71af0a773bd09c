"""From a path to a Config: find the file, tell its format from its content, and read it."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from skilleval._core.errors import ConfigError, Problem
from skilleval._io.files import StrPath, shown
from skilleval._suite.config import Config
from skilleval._suite.document import Findings, Node
from skilleval._suite.formats import eval_yaml, evals_json, skillgate
from skilleval._suite.reading import read_document


class Format(NamedTuple):
    detect: Callable[[Node], bool]
    read: Callable[[Node], Config | None]
    """Notes each problem on its node. It may give None only after noting one."""


FORMATS = (
    Format(skillgate.detect, skillgate.read),
    Format(eval_yaml.detect, eval_yaml.read),
    Format(evals_json.detect, evals_json.read),
)
_USUAL_FILES = ("evals/cases.yaml", "evals/evals.json", "eval.yaml", "eval/eval.yaml")


def load_config(path: StrPath) -> Config:
    given = Path(os.path.normpath(Path(path).absolute()))
    findings = Findings()
    document = read_document(_suite_file(given) if given.is_dir() else given, findings)
    reader = next((each.read for each in FORMATS if each.detect(document)), None)
    if reader is None:
        raise ConfigError(document.problem("this is no eval file that skilleval knows. See docs/cases.md."))
    config = reader(document)
    findings.settle()
    assert config is not None
    return config


def _suite_file(folder: Path) -> Path:
    for name in _USUAL_FILES:
        if (folder / name).is_file():
            return folder / name
    raise ConfigError(Problem(f"holds no cases. Add one of {', '.join(_USUAL_FILES)}.", shown(folder)))
