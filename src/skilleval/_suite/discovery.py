"""Finding every suite in a repository."""

from __future__ import annotations

from pathlib import Path

from skilleval._core.errors import ConfigError, Problem, warn
from skilleval._io.files import StrPath, display_path
from skilleval._parsing.document import Findings
from skilleval._suite.config import Config
from skilleval._suite.formats import plugin_eval
from skilleval._suite.formats.load import is_suite_file, load_config
from skilleval._suite.skill_search import project_folders

# What lies in these is data for a suite, however much it looks like one.
_MATERIAL = frozenset({"fixtures", "goldens", "files", "outputs", "drafts"})
_CASE_FILES = frozenset({"input.yaml", "input.yml", "input.json", "prompt.md", "case.yaml"})


def discover(folder: StrPath = ".") -> list[Config]:
    """Every suite under `folder`, in any format. Each config's `source` is its file.

    A file that does not load is warned about, and stays in the list as a config that refuses to run.
    """
    top = Path(folder).resolve()
    if not top.is_dir():
        raise ConfigError(Problem("is not a folder. Give the repository's root.", display_path(top)))
    configs = []
    cases: set[Path] = set()
    for parent, names in project_folders(top):
        if (
            _MATERIAL.intersection(parent.relative_to(top).parts)
            or parent.parent in cases
            or (parent != top and _CASE_FILES.intersection(names))
        ):
            cases.add(parent)
            continue
        configs += [_loaded(parent / name) for name in names if is_suite_file(parent / name)]
        if parent.name == "evals" and plugin_eval.detect(parent):
            configs.append(_loaded(parent))
    return configs


def _loaded(path: Path) -> Config:
    try:
        if path.is_file():
            return load_config(path)
        findings = Findings()
        config = plugin_eval.read(path, findings)
        findings.settle()
        assert config is not None
        return config.evolve(source=path)
    except ConfigError as error:
        warn(f"A suite does not load, and will refuse to run. {error}")
        return Config(name=display_path(path), source=path, blockers=error.problems)
