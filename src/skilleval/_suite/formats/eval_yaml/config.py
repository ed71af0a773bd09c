"""The top level of an eval.yaml, with its execution, dataset and outputs blocks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skilleval._collect.output import Output
from skilleval._core.case import Case
from skilleval._core.errors import ConfigError
from skilleval._core.paths import as_workspace_path
from skilleval._io.files import display_path, repository_root
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.reading import EVAL_FOLDERS, exists, locate, read_document, upward
from skilleval._parsing.skill import skill_file
from skilleval._record.thresholds import PAIRWISE
from skilleval._suite.config import MODES, Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.eval_yaml.cases import read_cases
from skilleval._suite.formats.eval_yaml.judges import read_judges, read_reward, read_thresholds
from skilleval._suite.formats.eval_yaml.lifecycle import read_hooks, read_steps
from skilleval._suite.formats.eval_yaml.mock_tools import read_mock_tools
from skilleval._suite.formats.eval_yaml.reading import Reading, texts_by_name
from skilleval._suite.formats.eval_yaml.runner import (
    advisory_settings,
    read_models,
    read_permissions,
    read_runner,
    read_traces,
)
from skilleval._suite.formats.eval_yaml.tool_rules import read_tool_rules
from skilleval._suite.templates import check_template
from skilleval.backends._task import IfSupported

_KEYS = (
    *("name", "description", "version", "skill", "arguments", "execution", "dataset", "outputs", "judges"),
    *("thresholds", "reward", "runner", "models", "permissions", "traces", "hooks", "inputs", "generation"),
    *("mlflow", "matrix", "mock_tools"),
)
_EXECUTION_KEYS = ("mode", "skill", "prompt", "arguments", "timeout", "max_budget_usd", "parallelism", "env", "steps")
_RESOURCES = ("scripts", "skills", ".context", "CLAUDE.md", ".claude", ".mcp.json")


def detect(document: Node) -> bool:
    execution = document["execution"]
    if any(key in execution for key in _EXECUTION_KEYS):
        return True
    blocks = (
        "path" in document["dataset"],
        document["judges"].is_list,
        document["outputs"].is_list,
        "skill" in document,
    )
    return sum(blocks) >= (1 if document.path.stem == "eval" else 2) and "cases" not in document


def read(document: Node) -> Config | None:
    folder = document.path.parent
    cases_folder = _cases_folder(document)
    reading = Reading(folder, _root(folder, cases_folder), hidden=[document.path, document.path.with_suffix(".md")])
    if folder.name in EVAL_FOLDERS:
        reading.hidden.append(folder)
    reading.expect(document, _KEYS)
    fields = read_runner(document["runner"], reading) | read_models(document["models"], reading)
    reading.plugins = fields["plugins"]
    execution = _execution(document, reading)
    fields |= execution | {"env": fields["env"] | execution["env"]} | read_permissions(document["permissions"], reading)
    fields |= advisory_settings(document, fields)
    judges = read_judges(document["judges"], reading)
    reading.expect(document["inputs"], ("tools",))
    is_repo = document["runner"]["workspace_mode"].choice(("repo", "isolated")) == "repo"
    cases = _cases(document["dataset"], cases_folder, fields["mode"], reading)
    if not document.findings.as_released:
        fields |= _implied_skill(folder, fields, cases)
    return document.build(
        Config,
        **fields,
        name=document["name"].text() or ("" if fields["skill"] else document.path.stem),
        dataset=cases,
        outputs=[output for item in document["outputs"].items() if (output := _output(item, reading))],
        reward=read_reward(document["reward"], judges, reading),
        pairwise=judges.pop(PAIRWISE, None),
        judges=judges.values(),
        thresholds=read_thresholds(document["thresholds"]),
        traces=read_traces(document["traces"], reading),
        resources=["."] if is_repo else [name for name in _RESOURCES if exists(reading.root / name)],
        generation=document["generation"].mapping(),
        matrix=_matrix(document["matrix"], reading),
        mlflow=_mlflow(document["mlflow"], reading),
        hooks=read_hooks(document["hooks"], reading),
        tools=read_mock_tools(document["mock_tools"], reading),
        tool_rules=read_tool_rules(document["inputs"]["tools"], reading),
        root=reading.root,
        hidden=tuple(reading.hidden),
        blockers=tuple(reading.blockers),
    )


def _cases_folder(document: Node) -> Path | None:
    path = document["dataset"]["path"].text()
    return locate(path, list(upward(document.path.parent))) if path else None


def _root(folder: Path, cases_folder: Path | None) -> Path:
    """The project's folder: the repository, or else the nearest one that the file's paths can start from."""
    if repository := repository_root(folder):
        return repository
    start = next((place.parent for place in list(upward(folder))[:2] if place.name in EVAL_FOLDERS), folder)
    holders = (place for place in upward(start) if cases_folder is None or cases_folder.is_relative_to(place))
    return next(holders, start)


def _execution(document: Node, reading: Reading) -> dict[str, Any]:
    node = document["execution"]
    reading.expect(node, _EXECUTION_KEYS)
    if document["skill"].text() and not node["skill"].text():
        document["skill"].warn("a top-level skill is deprecated. Move it to execution.skill.")
    skill = node["skill"].text() or document["skill"].text() or None
    prompt = node["prompt"].text() or None
    arguments = node["arguments"] if "arguments" in node else document["arguments"]
    if skill and prompt:
        node["prompt"].complain("execution.skill and execution.prompt are mutually exclusive. Keep one of them.")
        prompt = None
    elif prompt and arguments.text():
        arguments.warn("prompt mode has no arguments, so these have no effect.")
    for template in (node["prompt"], arguments):
        template.build(check_template, template.text() or "")
    timeout, budget = node["timeout"].number(0), node["max_budget_usd"].number(0)
    fields: dict[str, Any] = {
        "mode": node["mode"].choice(MODES) or "case",
        "skill": skill and reading.skill(skill),
        # With no skill to pass them to, as with a cli runner, the arguments are all that is sent.
        "prompt": _valid(prompt or (None if skill else arguments.text())),
        "arguments": (_valid(arguments.text()) or "") if skill else None,
        "timeout": 3600 if timeout is None else timeout,
        "max_budget_usd": IfSupported(100) if budget is None else budget,
        "concurrency": node["parallelism"].whole(1) or 1,
        "env": texts_by_name(node["env"]),
    }
    if steps := read_steps(node["steps"], reading):
        if prompt or arguments.text():
            node["steps"].complain("each step has its own prompt or arguments. Move execution's into a step.")
        first = next((step.skill for step in steps if step.skill), None)
        fields |= {"steps": steps, "skill": fields["skill"] or first, "prompt": None, "arguments": None}
    return fields


def _implied_skill(folder: Path, fields: Mapping[str, Any], cases: Sequence[Case]) -> dict[str, Any]:
    """The skill that holds a file with nothing to send. agent-eval-harness is told it on the command line."""
    home = folder.parent if folder.name in EVAL_FOLDERS else folder
    has_request = fields["skill"] or fields["prompt"] or fields.get("steps") or any(case.prompt for case in cases)
    if has_request or not cases or fields["mode"] == "batch" or not skill_file(home):
        return {}
    return {"skill": home, "arguments": ""}


def _matrix(node: Node, reading: Reading) -> dict[str, Any]:
    if not node.is_set:
        return {}
    reading.expect(node, ("factors", "replications"))
    factors = {name: [level.plain() for level in levels.items()] for name, levels in node["factors"].fields().items()}
    if not factors or not all(factors.values()):
        node["factors"].complain("give each factor a list of levels, such as model: [a, b].")
    return {"factors": factors, "replications": node["replications"].whole(1) or 1}


def _mlflow(node: Node, reading: Reading) -> dict[str, Any] | None:
    if not node.plain():
        return None
    reading.expect(node, ("experiment", "tracking_uri", "tags"))
    return {key: node[key].text() or None for key in ("experiment", "tracking_uri")} | {
        "tags": texts_by_name(node["tags"])
    }


def _valid(template: str | None) -> str | None:
    """A broken template has been reported at its line already."""
    try:
        check_template(template or "")
    except ConfigError:
        return None
    return template or None


def _cases(node: Node, folder: Path | None, mode: str, reading: Reading) -> Sequence[Case]:
    reading.expect(node, ("path", "schema", "workspace"))
    reading.expect(node["workspace"], ("files",))
    listed = node["workspace"]["files"]
    extra_files = [path for item in listed.items() if (path := item.build(as_workspace_path, item.text()))]
    if extra_files and mode == "batch":
        listed.leave_out("a batch has one workspace, so the cases' own files are not copied.")
    if folder is not None and exists(folder) and folder.is_file() and folder != node.path:
        cases = node["path"].build(_cases_in_file, folder, as_released=node.findings.as_released)
        return [] if cases is None else cases
    if folder is None or not exists(folder) or not folder.is_dir():
        missing = f"{display_path(folder)} is not a folder" if folder else "missing"
        fault = f"{missing}, so there are no cases. Name the folder that has one sub-folder for each case."
        node["path"].warn(fault)
        reading.block(node["path"], fault)
        return []
    reading.hidden.append(folder)
    return read_cases(folder, node.findings, extra_files, batch=mode == "batch")


def _cases_in_file(path: Path, *, as_released: bool) -> Dataset:
    from skilleval._suite.formats.load import peek_config

    if path.suffix in (".yaml", ".yml", ".json") and detect(read_document(path, Findings())):
        raise ConfigError(f"{display_path(path)} is a config. Name its folder of cases, or a file of cases.")
    released = peek_config(path, as_released=True) if as_released else None
    return Dataset.load(path) if released is None else released.dataset._from(hidden=released.hidden)


def _output(node: Node, reading: Reading) -> Output | None:
    reading.expect(node, ("path", "tool", "schema", "batch_pattern", "types"))
    path = node["path"].text()
    return node.build(
        Output,
        path or None,
        tool=node["tool"].text() or None,
        schema=node["schema"].text() or "",
        batch_pattern=node["batch_pattern"].text() or None,
        types=texts_by_name(node["types"]),
    )
