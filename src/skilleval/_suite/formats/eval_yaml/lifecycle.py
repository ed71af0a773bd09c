"""The steps and hooks blocks."""

from __future__ import annotations

from typing import Any

from skilleval._core.errors import suggest
from skilleval._parsing.document import Node
from skilleval._suite.formats.eval_yaml.reading import Reading, texts_by_name
from skilleval._suite.formats.eval_yaml.runner import read_runner
from skilleval._suite.hooks import PHASES, Hook
from skilleval._suite.steps import ON_FAILURE, Step

_STEP_KEYS = (
    *("id", "name", "description", "skill", "prompt", "arguments", "env", "timeout", "max_budget_usd", "runner"),
    *("on_failure", "returns", "for_each", "replies", "persona", "max_replies"),
)
_HOOK_KEYS = ("command", "timeout", "description", "on_failure", "condition")


def read_steps(block: Node, reading: Reading) -> list[Step]:
    return [step for node in block.items() if (step := _step(node, reading))]


def _step(node: Node, reading: Reading) -> Step | None:
    reading.expect(node, _STEP_KEYS)
    overrides: dict[str, Any] = read_runner(node["runner"], reading)
    if overrides.pop("plugins") or node["runner"]["workspace_mode"].is_set:
        reading.block(node["runner"], "steps share one workspace. Move plugin_dirs and workspace_mode to the top.")
    backend = overrides.pop("backend")
    overrides |= {key: node[key].number(0) for key in ("timeout", "max_budget_usd")}
    overrides["env"] |= texts_by_name(node["env"])
    skill = node["skill"].text()
    return node.build(
        Step,
        node["id"].required_text("Give the step an id.") or "unnamed",
        node["prompt"].text() or None,
        skill=reading.skill(skill) if skill else None,
        arguments=node["arguments"].text() or None,
        returns=node["returns"].mapping() if node["returns"].is_set else None,
        for_each=node["for_each"].text() or None,
        replies=node["replies"].texts(),
        persona=node["persona"].text() or None,
        max_replies=node["max_replies"].whole(1) or 10,
        on_failure=node["on_failure"].choice(ON_FAILURE) or "fail",
        backend=backend if node["runner"]["type"].is_set else None,
        overrides={key: value for key, value in overrides.items() if value not in (None, {})},
    )


def read_hooks(block: Node, reading: Reading) -> dict[str, list[Hook]]:
    for phase, node in block.extras(PHASES).items():
        reading.block(node, f"this is not a phase. {suggest(phase, PHASES)}")
    return {phase: [hook for node in block[phase].items() if (hook := _hook(node, reading))] for phase in PHASES}


def _hook(node: Node, reading: Reading) -> Hook | None:
    if not node.is_mapping:
        return node.build(Hook, node.text())
    reading.expect(node, _HOOK_KEYS)
    timeout = node["timeout"].number()
    return node.build(
        Hook,
        node["command"].text(),
        timeout=120 if timeout is None else timeout,
        description=node["description"].text() or "",
        on_failure=node["on_failure"].choice(ON_FAILURE) or "fail",
        condition=node["condition"].text() or None,
    )
