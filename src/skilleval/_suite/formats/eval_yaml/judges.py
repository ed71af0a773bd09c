"""The judges, thresholds and reward blocks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from attrs import fields_dict

from skilleval._core.errors import suggest
from skilleval._parsing.document import Node
from skilleval._parsing.reading import exists, upward
from skilleval._record.reward import Reward
from skilleval._record.thresholds import PAIRWISE, Threshold, limit_fault
from skilleval._suite.formats.eval_yaml.builtins import read_builtin
from skilleval._suite.formats.eval_yaml.reading import Reading, scale
from skilleval._suite.formats.eval_yaml.runner import read_judge_backend
from skilleval.judges import AgentJudge, InlineCheck, Rubric
from skilleval.judges._base import BaseJudge
from skilleval.judges._check import Condition, ModuleCheck, python_problems

_PROMPTS = ("llm_rubric", "prompt", "prompt_file")
_KEYS = (
    *("name", "description", "builtin", "check", "agent", *_PROMPTS, "module", "function", "arguments"),
    *("if", "feedback_type", "score_range", "samples", "context", "step", "model", "timeout"),
)
_AGENT_KEYS = ("runner", "allowed_tools", "context", "inputs", "timeout", "max_budget_usd")
_TYPES = ("bool", "int", "float")


def read_judges(block: Node, reading: Reading) -> dict[str, BaseJudge]:
    judges: dict[str, BaseJudge] = {}
    seen: dict[str, Node] = {}
    for node in block.items():
        reading.expect(node, _KEYS)
        name = node["name"].text() or node["builtin"].text() or node["name"].required_text("Give the judge a name.")
        if name and seen.setdefault(name, node) is not node:
            node["name"].complain(f'"{name}" is already the name on line {seen[name].value.line}. Change one.')
        if judge := _judge(node, name, reading):
            judges[name] = judge
    return judges


def _judge(node: Node, name: str, reading: Reading) -> BaseJudge | None:
    kind = node["feedback_type"].choice(_TYPES)
    options: dict[str, Any] = {"name": name, "score_range": scale(node["score_range"]), "when": _condition(node["if"])}
    if kind == "bool" and options["score_range"] is not None:
        node["score_range"].complain("a bool judge has no scale. Remove score_range, or change feedback_type.")
    if (timeout := node["timeout"].number(0)) is not None:
        options["timeout"] = timeout
    if step := node["step"].text():
        options["step"] = step
    if name == PAIRWISE and any(node[key].is_set for key in ("builtin", "check", "agent", "module")):
        node["name"].complain("pairwise is reserved for the judge that compares two runs, which takes only a prompt.")
        return None
    if node["builtin"].is_set:
        return read_builtin(node, options, _model_options(node, reading))
    if node["check"].is_set or (node["module"].is_set and not any(node[key].is_set for key in ("agent", *_PROMPTS))):
        for key in ("model", "samples", "context"):
            if node[key].is_set:
                node[key].warn("only a model judge uses this, so it has no effect here.")
    if node["check"].is_set:
        code, arguments = node["check"].text() or "", node["arguments"].mapping()
        return node.build(InlineCheck, code, arguments=arguments, root=reading.root, **options)
    if node["agent"].is_set or any(node[key].is_set for key in _PROMPTS):
        return _model_judge(node, kind, options, reading)
    if node["module"].is_set:
        return _module_check(node, options, reading)
    if name != PAIRWISE:
        reading.block(
            node, f"this judge has nothing to judge with. Give it builtin, check, {', '.join(_PROMPTS)} or module."
        )
    return None


def _condition(node: Node) -> Condition | None:
    if not (expression := node.text()):
        return None
    expression = expression if not isinstance(node.plain(), bool) else str(node.plain())
    for fault in python_problems(expression.strip(), "eval"):
        node.complain(fault)
    return Condition(expression)


def _model_options(node: Node, reading: Reading) -> dict[str, Any]:
    return {
        "model": node["model"].text() or None,
        "samples": node["samples"].whole(1) or 1,
        "context": [reading.path(path) for path in node["context"].texts()],
    }


def _model_judge(node: Node, kind: str | None, options: dict[str, Any], reading: Reading) -> BaseJudge | None:
    source = node.first(*_PROMPTS)
    is_file = source.key.endswith("prompt_file")
    text = reading.text_of(source) if is_file else source.required_text("Say what the judge should look for.")
    if kind != "bool" and options["score_range"] is None and options["name"] != PAIRWISE:
        options["score_range"] = (1, 5)
        node["score_range"].warn("not declared, so this judge rates from 1 to 5. Declare it, or feedback_type: bool.")
    options |= _model_options(node, reading)
    options |= {"whole": kind != "float", "template": True, "arguments": node["arguments"].mapping()}
    if not text:
        return None
    agent = node["agent"]
    if not agent.is_set or agent.plain() is False:
        return node.build(Rubric, text, **options)
    if agent.plain() is not True:
        reading.expect(agent, _AGENT_KEYS)
    given = {
        "allow": agent["allowed_tools"].texts(),
        "references": [reading.path(path) for path in agent["context"].texts()],
        "inputs": agent["inputs"].texts(),
        "timeout": agent["timeout"].number(0),
        "max_budget_usd": agent["max_budget_usd"].number(0),
        "backend": read_judge_backend(agent["runner"], reading),
    }
    return node.build(
        AgentJudge, text, **options | {key: value for key, value in given.items() if value not in (None, [])}
    )


def _module_check(node: Node, options: Mapping[str, Any], reading: Reading) -> BaseJudge | None:
    module = node["module"].text() or ""
    function = node["function"].required_text("Name the function in the module.")
    stem = module.replace(".", "/").strip("/")
    places = (
        (folder, folder / name)
        for folder in (reading.root, *upward(reading.folder))
        for name in (f"{stem}.py", f"{stem}/__init__.py")
    )
    root, file = next((pair for pair in places if exists(pair[1])), (reading.root, None))
    return node.build(
        ModuleCheck, module, function, arguments=node["arguments"].mapping(), root=root, file=file, **options
    )


def read_thresholds(block: Node) -> dict[str, Threshold]:
    thresholds = {}
    for name, limits in block.fields().items():
        values = {}
        for key, limit in limits.fields().items():
            if (number := limit.number()) is not None and (fault := limit_fault(key, number)):
                limit.complain(fault)
            elif number is not None:
                values[key] = number
        thresholds[name] = Threshold(**values)
    return thresholds


def read_reward(block: Node, judges: Mapping[str, BaseJudge], reading: Reading) -> Reward | None:
    if not block.is_set:
        return None
    reading.expect(block, fields_dict(Reward))
    reward = block.build(
        Reward,
        judge=block["judge"].text(),
        normalize=bool(block["normalize"].flag()),
        formula=block["formula"].text(),
        weights={name: weight.number(0) or 0 for name, weight in block["weights"].fields().items()},
        raw=block["raw"].texts(),
        score_range=scale(block["score_range"]),
        gate=block["gate"].flag(),
    )
    for name in sorted(reward.judges - judges.keys() if reward and not reading.blockers else ()):
        block.complain(f'no judge is called "{name}". {suggest(name, judges)}')
    return reward
