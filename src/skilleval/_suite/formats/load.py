"""From a path to a Config: find the file, tell its format from its content, and read it."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError, Problem, warn
from skilleval._core.paths import absolute
from skilleval._core.wording import format_list
from skilleval._io.files import StrPath, display_path
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.reading import parse, read_text
from skilleval._parsing.skill import skill_file
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats import eval_yaml, evals_json, harbor, native, plugin_eval, skillgate, tables, trigger_set
from skilleval._suite.formats.loose.entries import may_be_cases, was_meant_as_suite
from skilleval._suite.formats.loose.keys import spelled
from skilleval._suite.formats.other_tools import other_tool


class Format(NamedTuple):
    """A file format: how to recognise a document in it, and how to read one."""

    detect: Callable[[Node], bool]
    read: Callable[[Node], Config | None]
    """Notes each problem on its node. It may give None only after noting one."""


FORMATS = tuple(
    Format(module.detect, module.read) for module in (native, skillgate, eval_yaml, trigger_set, evals_json)
)

SUFFIXES = (".yaml", ".yml", ".json", ".jsonc", ".jsonl", ".ndjson", ".csv", ".tsv")
_USUAL_NAMES = ("cases.yaml", "cases.yml", "evals.json", "eval.yaml", "eval.yml")
ANY_SUITE = "skilleval"
_KEY = re.compile(r"""(?<![\w-])([A-Za-z][\w ?-]{0,40})["']?\s*:""")
_SUITE_KEYS = (
    "skilleval",
    "execution",
    "judges",
    "evals",
    "cases",
    "skill",
    "stimuli",
    "graders",
    "checklist",
    "prompts",
    "redteam",
)
_SUITE_BLOCK = re.compile(r'^(?:skilleval|execution|evals):|"(?:skilleval|evals)"\s*:|"should_trigger"', re.MULTILINE)


def load_config(path: StrPath) -> Config:
    if isinstance(path, Dataset | Case | list):
        raise ConfigError(f"{path!r:.60} is not a config or a path. Cases go in Config(dataset=...).")
    given = absolute(path)
    findings = Findings()
    try:
        config = _from_folder(given, findings) if given.is_dir() else _from_file(given, findings)
    except ConfigError as error:
        raise ConfigError(*findings.problems, *error.problems) from None
    except OSError as error:
        raise ConfigError(Problem(f"cannot be read: {error.strerror}.", str(error.filename or given))) from None
    return settled(config, findings, given)


def settled(config: Config | None, findings: Findings, path: Path) -> Config:
    """The config that a reader gave for `path`, once its problems are raised and its warnings are emitted."""
    findings.settle()
    assert config is not None
    left_out = (*config.dataset._origin.left_out, *findings.left_out)
    source = config.source or path
    return config.evolve(source=source, dataset=config.dataset._from(source=source, left_out=left_out))


def _from_file(path: Path, findings: Findings) -> Config | None:
    if path.name.upper() == "SKILL.MD" and path.is_file():
        return _from_folder(path.parent, findings)
    if path.name == harbor.TASK_FILE and path.is_file():
        return harbor.read(path.parent, findings)
    if path.is_file() and plugin_eval.detect(path):
        return plugin_eval.read(path, findings)
    text = read_text(path)
    if tables.detect(path, text):
        return tables.read(path, text, findings)
    document = parse(text, path, findings)
    if tool := other_tool(document):
        fix = f"Run it with {tool}, or write its cases as evals/evals.json."
        raise ConfigError(document.problem(f"this is a {tool} file, which skilleval does not read. {fix}"))
    reader = next((known.read for known in FORMATS if known.detect(document)), None)
    if reader is None:
        fix = 'It needs a list of cases, each with a "prompt", or the "execution" block of an eval.yaml.'
        raise ConfigError(document.problem(f"this is not an eval file in any known format. {fix}"))
    return reader(document)


def _from_folder(folder: Path, findings: Findings) -> Config | None:
    if harbor.is_task(folder):
        return harbor.read(folder, findings)
    files = [
        file for home in (folder / "evals", folder, folder / "eval") if home.is_dir() for file in sorted(home.iterdir())
    ]
    usual = sorted(
        (file for file in files if file.name in _USUAL_NAMES), key=lambda file: _USUAL_NAMES.index(file.name)
    )
    # The only candidate is parsed once, when it is loaded.
    candidates = [file for file in files if file.suffix.lower() in SUFFIXES]
    tools = (
        {}
        if candidates == usual[:1] and not plugin_eval.detect(folder)
        else {file: written_for(file) for file in candidates}
    )
    suites = usual + [file for file in files if file not in usual and tools.get(file)]
    if plugin_eval.detect(folder):
        suites = [suite for suite in suites if not plugin_eval.detect(suite)]
        suites.insert(len(usual), folder)
    # Another tool's file cannot be loaded. If there is nothing else, loading it gives the error that names the tool.
    suites = [suite for suite in suites if tools.get(suite) in (None, ANY_SUITE)] or suites[:1]
    if len(suites) > 1:
        others = format_list(
            "its plugin eval cases" if suite == folder else display_path(suite) for suite in suites[1:]
        )
        fix = f"Load {others} by path, or use discover()."
        warn(f"{display_path(folder)} has several suites, and {display_path(suites[0])} was loaded. {fix}")
    if suites:
        config = plugin_eval.read(folder, findings) if suites[0] == folder else _from_file(suites[0], findings)
        return config and config.evolve(source=suites[0])
    if eval_yaml.is_case_collection(folder):
        return Config(name=folder.name, dataset=eval_yaml.read_cases(folder, findings), hidden=(folder,))
    if harbor.task_folders(folder):
        return harbor.read(folder, findings)
    harbor.refuse_newer_layout(folder)
    fix = "Add evals/cases.yaml or evals/evals.json" if skill_file(folder) else "Give a skill's folder or an eval file"
    fault = f"holds no cases. {fix}, or use discover() to look deeper."
    if unread := [
        display_path(file) for file in files if file.parent.name == "evals" and file.suffix.lower() in SUFFIXES
    ]:
        fault += f" If they are in {format_list(unread)}, load that by its path to see what is wrong."
    raise ConfigError(Problem(fault, display_path(folder)))


def is_suite_file(path: Path) -> bool:
    """Whether the file holds cases, for skilleval or for another tool."""
    return written_for(path) is not None


def written_for(path: Path) -> str | None:
    """ANY_SUITE for a file in one of our formats, another tool's name for one of its own, and otherwise None.

    The content decides. A file that cannot be parsed counts if it has a suite's name or keys, to get it reported.
    """
    if path.suffix.lower() not in SUFFIXES:
        return None
    if not path.is_file():
        return ANY_SUITE if path.is_symlink() and not path.exists() and was_meant_as_suite(path, "") else None
    text = ""
    try:
        text = read_text(path, quiet=True)
        if tables.detect(path, text):
            return ANY_SUITE if tables.is_suite(path, text) else None
        if path.name not in _USUAL_NAMES and "eval" not in path.stem and not _may_hold_cases(path, text):
            return None
        document = parse(text, path, Findings())
    except ConfigError:
        is_suite = path.name in _USUAL_NAMES or _SUITE_BLOCK.search(text) or was_meant_as_suite(path, text)
        return ANY_SUITE if is_suite else None
    is_usual = path.name in _USUAL_NAMES and path.parent.name == "evals" and bool(skill_file(path.parent.parent))
    is_suite = is_usual or any(known.detect(document) for known in FORMATS)
    return other_tool(document) or (ANY_SUITE if is_suite else None)


def _may_hold_cases(path: Path, text: str) -> bool:
    """A quick look at the keys. Repositories are full of other YAML, and parsing it is slow."""
    names = {spelled(key) for key in set(_KEY.findall(text))}
    return not names.isdisjoint(_SUITE_KEYS) or {"dataset", "outputs"} <= names or may_be_cases(names, path)


def peek_config(path: Path, *, as_released: bool = False) -> Config | None:
    """As much of a suite as can be read. Its faults are for whoever runs that suite to hear of."""
    with suppress(ConfigError, OSError):
        findings = Findings(as_released=as_released)
        return _from_folder(path, findings) if path.is_dir() else _from_file(path, findings)
    return None
