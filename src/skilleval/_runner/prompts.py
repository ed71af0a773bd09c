"""What the agent is sent for a case, a batch or a step."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import asdict, evolve

from skilleval._core.case import Case
from skilleval._core.errors import ConfigError
from skilleval._core.values import as_strings
from skilleval._io.json_data import json_bytes, to_jsonable
from skilleval._io.text import encode
from skilleval._io.yaml_text import yaml_text
from skilleval._runner.job import AgentRequest, PlannedStep
from skilleval._suite.config_parts import RequestSpec
from skilleval._suite.steps import Step, for_each_path
from skilleval._suite.templates import case_fields, render
from skilleval.backends._base import Backend
from skilleval.backends._task import AdvisoryBudget, AdvisoryModel, IfSupported, Settings

INPUT_FILES = ("input.yaml", "input.yml", "input.json")

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_RETURNS = "When you are done, end with only one JSON object, which fits this JSON Schema: {}"


def case_request(spec: RequestSpec, case: Case, backend: Backend, command: str | None) -> AgentRequest:
    """The request for a case. `command` is the name that invokes the skill, or None where there is no skill."""
    prompt, arguments = case.prompt, None
    if spec.prompt is not None:
        prompt = render(spec.prompt, case_fields(case))
    elif spec.arguments is not None:
        text = render(spec.arguments, case_fields(case))
        if command is None:
            place = ", ".join(case.files) or "this folder"
            prompt = text or case.prompt or f"Do the task that is described in {place}."
        else:
            prompt, arguments = f"/{command} {text}".rstrip(), text
    if not prompt.strip():
        raise ConfigError("there is nothing to send. Give the case a prompt.")
    return evolve(blank_request(spec, case.overrides, backend), prompt=prompt, arguments=arguments)


def blank_request(spec: RequestSpec, overrides: Mapping[str, Any], backend: Backend) -> AgentRequest:
    """A request with its timeout, variables and settings, and no prompt yet."""
    return AgentRequest(
        timeout=overrides.get("timeout", spec.timeout),
        env=_resolve_variables({**spec.env, **overrides.get("env", {})}),
        settings=_settings(spec.settings, overrides, backend),
    )


def _settings(shared: Settings, overrides: Mapping[str, Any], backend: Backend) -> Settings:
    chosen: dict[str, Any] = {}
    for name, default in asdict(shared, recurse=False).items():
        value = overrides.get(name, default)
        if name in backend.supports or not isinstance(value, IfSupported | AdvisoryBudget | AdvisoryModel):
            chosen[name] = as_strings(value) if name in ("allow", "deny") else value
    return Settings(**chosen)


def _resolve_variables(env: Mapping[str, object]) -> dict[str, str]:
    resolved = {}
    for name, value in env.items():
        variable = _VARIABLE.fullmatch(str(value))
        text = os.environ.get(variable[1] or variable[2]) if variable else str(value)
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
    """One case that holds the entries and files of all the cases of a batch."""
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


def step_values(reply: str, exit_code: int, files: Sequence[str], result: Mapping[str, Any]) -> dict[str, Any]:
    """What later templates see as `steps.<id>`."""
    return {"output": reply, "exit_code": exit_code, "files": files, "result": result, **result}


def fill_template(template: str, fields: Mapping[str, Any], variables: Mapping[str, Any]) -> str:
    item = {"item": variables["item"]} if "item" in variables else {}
    return render(template, {**fields, **item}, **variables)


def step_request(planned: PlannedStep, fields: Mapping[str, Any], variables: Mapping[str, Any]) -> AgentRequest:
    step = planned.step
    text = fill_template(step.prompt or step.arguments or "", fields, variables)
    if planned.command is None and not text:
        text = "Do the task that is described in this folder."
    if step.returns is not None:
        text = f"{text}\n\n{_RETURNS.format(json.dumps(to_jsonable(step.returns), ensure_ascii=False))}".lstrip()
    if planned.command is None:
        return evolve(planned.request, prompt=text)
    return evolve(planned.request, prompt=f"/{planned.command} {text}".rstrip(), arguments=text)


def items_of(step: Step, fields: Mapping[str, Any], earlier: Mapping[str, Any]) -> Sequence[Any]:
    value: Any = {**earlier, "input": fields}
    for key in for_each_path(step):
        value = value if isinstance(value, _Unknown) else value.get(key) if isinstance(value, Mapping) else None
    if not isinstance(value, list | tuple | _Unknown):
        raise ConfigError(f'for_each: "{step.for_each}" is not a list. Name one that an earlier step returns.')
    return [value] if isinstance(value, _Unknown) else value


def check_templates(steps: Sequence[PlannedStep], fields: Mapping[str, Any]) -> str:
    """Fills every step's templates, with placeholders for what earlier steps will return. Gives the first prompt."""
    earlier: dict[str, Any] = {}
    prompts = []
    for planned in steps:
        step = planned.step
        try:
            items = items_of(step, fields, earlier) if step.for_each else ()
            for item in [{"item": value} for value in items] if step.for_each else [{}]:
                prompts.append(step_request(planned, fields, {"steps": earlier, **item}).prompt)
            for template in (step.persona or "", *(() if callable(step.replies) else step.replies)):
                fill_template(template, fields, {"steps": earlier})
        except ConfigError as error:
            # Arithmetic on a placeholder fails, but that is not a fault in the template.
            if not earlier or not isinstance(error.__context__, TypeError):
                raise ConfigError(f"step {step.id}: {error}") from None
        declared = None if step.returns is None else step.returns.get("properties")
        earlier[step.id] = step_values(_Unknown(), 0, _Unknown(), dict.fromkeys(declared or ["output"], _Unknown()))
        if step.returns is not None and not declared:
            earlier[step.id] = _Unknown()
    return prompts[0] if prompts else ""


class _Unknown(str):
    """A placeholder for any value, with any attributes and items."""

    def __getattr__(self, name: str) -> _Unknown:
        if name.startswith(("_", "unsafe_", "alters_", "jinja_")):
            raise AttributeError(name)
        return self

    def __getitem__(self, key: object) -> _Unknown:
        return self

    def __iter__(self) -> Iterator[_Unknown]:
        yield self
