"""Reading a whole suite from a mapping: skilleval's own format, with the config's fields beside the cases."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from skilleval._collect.output import Output
from skilleval._core.errors import ConfigError, suggest
from skilleval._core.paths import absolute
from skilleval._io.memory_files import content_of
from skilleval._io.type_schema import schema_of
from skilleval._parsing.document import Findings, Node
from skilleval._parsing.python_data import DataLimits, data_node, file_content
from skilleval._parsing.skill import Skill
from skilleval._record.reward import Reward
from skilleval._record.thresholds import Threshold
from skilleval._suite.config import Config
from skilleval._suite.dataset import Dataset
from skilleval._suite.formats.common import unique_cases
from skilleval._suite.formats.memory import untrusted
from skilleval._suite.formats.memory.untrusted_text import screen_requests
from skilleval._suite.formats.native.read import fits, is_object, read_case, read_judge
from skilleval._suite.formats.native.schema import CONTENT, VERSION
from skilleval._suite.hooks import Hook
from skilleval._suite.steps import Step
from skilleval._suite.tool_rules import ToolRule
from skilleval.judges import Rubric

_FILE_KEYS = ("$schema", "skilleval", "cases", "drafts")
_FOR_READERS = ("dataset", "source", "blockers")
_TEXT = {"type": "string"}
_TEXTS = {"type": ["string", "array"], "items": _TEXT}
_SKILL_FILES = {"type": "object", "additionalProperties": CONTENT | {"type": ["string", "object"]}}
_SCHEMAS: Mapping[str, Mapping[str, Any]] = {
    **dict.fromkeys(("allow", "deny", "resources", "folders", "traces", "plugins", "hidden"), _TEXTS),
    **dict.fromkeys(("root", "backend"), _TEXT),
    "thresholds": {"type": "object", "additionalProperties": schema_of(Threshold)},
    "tools": {"type": "array", "items": {"not": {}}},
}
"""For the fields whose annotation does not say what their data looks like."""
_LISTS_OF: Mapping[str, type] = {"outputs": Output, "steps": Step, "tool_rules": ToolRule}


def read_config(data: Mapping[str, Any], *, trusted: bool) -> Config:
    """The config that `data` describes. Raises ConfigError with every problem."""
    if not isinstance(trusted, bool):
        raise ConfigError(f"trusted: must be True or False, not {trusted!r:.60}.")
    if not isinstance(data, Mapping):
        raise ConfigError(f'A suite must be a mapping, such as {{"cases": [...]}}, not {type(data).__name__}.')
    findings = Findings()
    if trusted:
        root = data.get("root")
        document = data_node(data, findings, DataLimits(), absolute(root) if isinstance(root, str | Path) else Path())
    else:
        document = untrusted.screened(data_node(_with_skill_content(data), findings, untrusted.LIMITS, Path()))
    if document["skilleval"].is_set and document["skilleval"].plain() != VERSION:
        document["skilleval"].complain(f"this skilleval reads version {VERSION}. Give that number, or upgrade.")
    cases, drafts = ([(node, read_case(node)) for node in document[key].items()] for key in ("cases", "drafts"))
    pinned, unpinned = unique_cases(cases), unique_cases(drafts)
    dataset = document.build(Dataset, pinned, drafts=unpinned) or Dataset()
    settings = _settings(document)
    if findings.problems and "skill" not in settings:
        settings.pop("arguments", None)  # Its skill may be what was wrong.
    config = document.build(Config, dataset=dataset, **settings)
    if config is not None and not trusted:
        screen_requests(document, config, [*cases, *drafts])
    # After another problem, the cases may only have been misspelled or refused.
    if not trusted and not cases and not findings.problems:
        document["cases"].complain('there is nothing to run. Give a case, such as {"id": "a", "prompt": "..."}.')
    findings.settle()
    assert config is not None
    return config


def _with_skill_content(data: Mapping[str, Any]) -> dict[str, Any]:
    """The data with each skill from `Skill.from_files` as its files, so that it is screened like any other."""

    def files(skill: object) -> object:
        return content_of(skill.path) or skill if isinstance(skill, Skill) else skill

    changed = {"skill": files(data["skill"])} if "skill" in data else {}
    if isinstance(data.get("other_skills"), list | tuple):
        changed["other_skills"] = [files(skill) for skill in data["other_skills"]]
    return {**data, **changed}


def _settings(document: Node) -> dict[str, Any]:
    """The config's fields that could be read. Each is tried alone, so that one fault does not hide the next."""
    known = [name for name in attrs.fields_dict(Config) if name not in _FOR_READERS]
    settings = {}
    for name, node in document.fields().items():
        if name not in (*known, *_FILE_KEYS):
            fix = 'Give the cases as "cases".' if name == "dataset" else suggest(name, [*_FILE_KEYS[1:], *known])
            node.complain(f"unknown key. {fix}")
        elif name in known and node.is_set:
            value = _setting(name, node)
            # Arguments are wrong without a skill.
            alone: dict[str, Any] = {} if name == "arguments" else {name: value}
            if value is not None and document.build(Config, **alone) is not None:
                settings[name] = value
    return settings


def _setting(name: str, node: Node) -> Any:
    if name == "skill":
        return _skill(node)
    if name == "other_skills":
        return [skill for item in _listed(node) if (skill := _skill(item))]
    if name == "judges":
        return [judge for item in node.items() if (judge := read_judge(item))]
    if name == "pairwise":
        judge = read_judge(node)
        if judge is None or isinstance(judge, Rubric):
            return judge
        node.complain('only a Rubric can judge pairs. Give {"type": "Rubric", "text": "..."}.')
        return None
    if name == "reward":
        return _instance(Reward, node)
    if name in _LISTS_OF:
        return [made for item in _listed(node) if (made := _instance(_LISTS_OF[name], item))]
    if name == "hooks":
        hooks = {phase: [_instance(Hook, item) for item in _listed(items)] for phase, items in node.fields().items()}
        return {phase: list(filter(None, items)) for phase, items in hooks.items()}
    if not fits(node, _SCHEMAS.get(name) or _field_schema(name)):
        return None
    if name == "hidden":
        return tuple(absolute(node.path.parent / path) for path in node.texts())
    return node.plain()


@cache
def _field_schema(name: str) -> Mapping[str, Any]:
    schema = schema_of(typing.get_type_hints(Config)[name])
    # Null never gets here, and an error about one type is clearer than one about a choice of types.
    return schema["anyOf"][0] if "anyOf" in schema else schema


def _listed(node: Node) -> list[Node]:
    return node.items() if node.is_list else [node]


def _instance(kind: type, node: Node) -> Any:
    """An object of an attrs class, from a mapping of its fields. An output or a hook may be only its text."""
    if is_object(node):
        return node.plain()
    if kind in (Output, Hook) and isinstance(node.value.data, str):
        return node.build(kind, node.plain())
    return node.build(kind, **node.mapping()) if fits(node, _class_schema(kind)) else None


@cache
def _class_schema(kind: type) -> Mapping[str, Any]:
    schema = schema_of(kind)
    # These also take a lone text or a mapping, which their own constructors check.
    loose = {"replies": _TEXTS, "patterns": {}, "input_filters": {}, "env_checks": {}, "case_overrides": {}}
    schema["properties"] |= {name: loose[name] for name in loose.keys() & schema["properties"].keys()}
    return schema


def _skill(node: Node) -> Any:
    """A skill's files as a Skill. Its name or its path stays as it is."""
    if is_object(node) or isinstance(node.value.data, str):
        return node.plain()
    if not fits(node, _SKILL_FILES):
        return None
    files = {name: file_content(file) if file.is_mapping else file.plain() for name, file in node.fields().items()}
    return node.build(Skill.from_files, files)
