"""What a step's templates can see, and what the agent is sent for it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve

from skilleval._core.errors import ConfigError
from skilleval._io.text import to_jsonable
from skilleval._runner.job import Invocation, PlannedStep
from skilleval._suite.steps import Step, for_each_path
from skilleval._suite.templates import render

_RETURNS = "When you are done, end with only one JSON object, which fits this JSON Schema: {}"


def step_values(reply: str, exit_code: int, files: Sequence[str], result: Mapping[str, Any]) -> dict[str, Any]:
    """What later templates see as `steps.<id>`."""
    return {"output": reply, "exit_code": exit_code, "files": files, "result": result, **result}


def filled(template: str, fields: Mapping[str, Any], variables: Mapping[str, Any]) -> str:
    item = {"item": variables["item"]} if "item" in variables else {}
    return render(template, {**fields, **item}, **variables)


def invocation_of(planned: PlannedStep, fields: Mapping[str, Any], variables: Mapping[str, Any]) -> Invocation:
    step = planned.step
    text = filled(step.prompt or step.arguments or "", fields, variables)
    if planned.command is None and not text:
        text = "Do the task that is described in this folder."
    if step.returns is not None:
        text = f"{text}\n\n{_RETURNS.format(json.dumps(to_jsonable(step.returns), ensure_ascii=False))}".lstrip()
    if planned.command is None:
        return evolve(planned.invocation, prompt=text)
    return evolve(planned.invocation, prompt=f"/{planned.command} {text}".rstrip(), arguments=text)


def items_of(step: Step, fields: Mapping[str, Any], earlier: Mapping[str, Any]) -> Sequence[Any]:
    value: Any = {**earlier, "input": fields}
    for key in for_each_path(step):
        value = value if isinstance(value, _Unknown) else value.get(key) if isinstance(value, Mapping) else None
    if not isinstance(value, list | tuple | _Unknown):
        raise ConfigError(f'for_each: "{step.for_each}" is not a list. Name one that an earlier step returns.')
    return [value] if isinstance(value, _Unknown) else value


def rehearse(steps: Sequence[PlannedStep], fields: Mapping[str, Any]) -> str:
    """Fills every template with stand-ins for what earlier steps will give. Gives the first prompt."""
    earlier: dict[str, Any] = {}
    prompts = []
    for planned in steps:
        step = planned.step
        try:
            items = items_of(step, fields, earlier) if step.for_each else ()
            for item in [{"item": each} for each in items] if step.for_each else [{}]:
                prompts.append(invocation_of(planned, fields, {"steps": earlier, **item}).prompt)
            for template in (step.persona or "", *(() if callable(step.replies) else step.replies)):
                filled(template, fields, {"steps": earlier})
        except ConfigError as error:
            # A stand-in cannot do sums, but that is no fault of the template.
            if not earlier or not isinstance(error.__context__, TypeError):
                raise ConfigError(f"step {step.id}: {error}") from None
        declared = None if step.returns is None else step.returns.get("properties")
        earlier[step.id] = step_values(_Unknown(), 0, _Unknown(), dict.fromkeys(declared or ["output"], _Unknown()))
        if step.returns is not None and not declared:
            earlier[step.id] = _Unknown()
    return prompts[0] if prompts else ""


class _Unknown(str):
    """Stands for any value, with any parts."""

    def __getattr__(self, name: str) -> _Unknown:
        if name.startswith(("_", "unsafe_", "alters_", "jinja_")):
            raise AttributeError(name)
        return self

    def __getitem__(self, key: object) -> _Unknown:
        return self

    def __iter__(self) -> Iterator[_Unknown]:
        yield self
