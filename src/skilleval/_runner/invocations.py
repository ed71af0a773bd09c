"""What the agent is sent for a case, or for a batch of them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve, fields_dict

from skilleval._core.case import Case, as_strings
from skilleval._core.errors import ConfigError
from skilleval._io.text import encode, json_bytes, to_jsonable
from skilleval._io.yaml_text import yaml_text
from skilleval._runner.job import Invocation
from skilleval._suite.config import Config
from skilleval._suite.templates import case_fields, render
from skilleval.backends._base import Backend
from skilleval.backends._task import IfSupported, Settings

INPUT_FILES = ("input.yaml", "input.yml", "input.json")

_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


def invocation_for(config: Config, case: Case, backend: Backend, command: str | None) -> Invocation:
    """`command` is the name that invokes the skill, or None where there is no skill."""
    prompt, arguments = case.prompt, None
    if config.prompt is not None:
        prompt = render(config.prompt, case_fields(case))
    elif config.arguments is not None:
        text = render(config.arguments, case_fields(case))
        if command is None:
            prompt = (
                text or case.prompt or f"Do the task that is described in {', '.join(case.files) or 'this folder'}."
            )
        else:
            prompt, arguments = f"/{command} {text}".rstrip(), text
    if not prompt.strip():
        raise ConfigError("there is nothing to send. Give the case a prompt.")
    return evolve(conditions_for(config, case.overrides, backend), prompt=prompt, arguments=arguments)


def conditions_for(config: Config, overrides: Mapping[str, Any], backend: Backend) -> Invocation:
    """An invocation with no prompt yet."""
    return Invocation(
        prompt="",
        arguments=None,
        timeout=overrides.get("timeout", config.timeout),
        env=resolved_env({**config.env, **overrides.get("env", {})}),
        settings=settings_for(config, overrides, backend),
    )


def settings_for(config: Config, overrides: Mapping[str, Any], backend: Backend) -> Settings:
    chosen = {name: overrides.get(name, getattr(config, name)) for name in fields_dict(Settings)}
    chosen.update(allow=as_strings(chosen["allow"]), deny=as_strings(chosen["deny"]))
    return Settings(
        **{name: each for name, each in chosen.items() if name in backend.supports or not isinstance(each, IfSupported)}
    )


def resolved_env(env: Mapping[str, object]) -> dict[str, str]:
    resolved = {}
    for name, value in env.items():
        reference = _REFERENCE.fullmatch(str(value))
        text = os.environ.get(reference[1] or reference[2]) if reference else str(value)
        if text is not None:
            resolved[name] = text
    return resolved


def with_input(case: Case, shared: Mapping[str, Any]) -> Case:
    """The case with the config's `input` over its own, in its input file too."""
    if not shared:
        return case
    merged = {**case.input, **shared}
    files = {
        name: json_bytes(to_jsonable(merged)) if name.endswith(".json") else encode(yaml_text(merged))
        for name in case.files.keys() & INPUT_FILES
        if case.folder is not None
    }
    return evolve(case, input=merged, files={**case.files, **files})


def batch_entries(case: Case) -> list[Any]:
    """An input that is only a list of `entries` stands for that many entries of the batch."""
    entries = case.input.get("entries") if len(case.input) == 1 else None
    return list(entries) if isinstance(entries, list | tuple) else [case_fields(case)]


def batch_case(cases: Sequence[Case]) -> Case:
    """The one case that a batch amounts to."""
    entries = [entry for case in cases for entry in batch_entries(case)]
    order = [{"case_id": case.id, "entry_count": len(batch_entries(case))} for case in cases]
    files: dict[str, Path | bytes] = {
        "batch.yaml": encode(yaml_text(entries)),
        "case_order.yaml": encode(yaml_text(order)),
    }
    for case in cases:
        if case.overrides:
            raise ConfigError(f'case "{case.id}" has overrides, but a batch is one invocation. Set them on the config.')
        for name, source in case.files.items():
            if files.setdefault(name, source) != source:
                raise ConfigError(f'case "{case.id}" has its own {name}, but a batch has one workspace. Rename it.')
    first = entries[0] if entries and isinstance(entries[0], Mapping) else {}
    return evolve(cases[0], id="batch", prompt="Do each entry of batch.yaml.", input=first, files=files)
