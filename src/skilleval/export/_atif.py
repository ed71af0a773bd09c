"""Writes a trial in ATIF, the trajectory format of Harbor."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from attrs import define, evolve, field

from skilleval._core.attempt import Attempt
from skilleval._core.events import Event, Message, SkillLoaded, ToolCall, ToolResult, Usage, known_sum, with_results
from skilleval._io.files import StrPath
from skilleval._io.json_data import json_bytes
from skilleval._record import wire
from skilleval._record.costs import is_agent_cost_partial
from skilleval._record.info import RunInfo
from skilleval._record.trial import Trial, attempt_of, key_of, location_of
from skilleval.export._writing import expect, write

Json = dict[str, Any]

VERSION = "ATIF-v1.8"
CACHE_WRITES = "cache_creation_input_tokens"
"""ATIF has no field for them. Harbor's own agents put them in `extra` under this name."""


def atif(trial: Trial, path: StrPath | None = None) -> dict[str, Any]:
    """Converts a trial to a trajectory in the Agent Trajectory Interchange Format (ATIF).

    A tool's result is in the step of its call, with `extra.is_error` if it failed. A loaded skill is a system step with
    `extra.skill_loaded`. Sub-agents are in `subagent_trajectories`. Usage is in `final_metrics`, where prompt tokens
    include cached ones. The status, the scores, the trigger and how the agent ended are in `extra.skilleval`.

    Args:
        trial: The trial, such as `run.trials[0]`.
        path: A file to write the trajectory to.

    Returns:
        The trajectory, as JSON data.

    Raises:
        ConfigError: `trial` is not a `Trial`, or the file cannot be written.
    """
    expect(trial, Trial, "a Trial, such as run.trials[0]")
    info = wire.read(location_of(trial).folder / "run.json", RunInfo)
    outputs = trial.outputs
    agent = _known(
        name=info.agent.name, version=info.agent.version or "unknown", model_name=trial.model or info.agent.model
    )
    ours = _known(
        case_id=trial.case_id,
        trial=trial.index,
        status=trial.status,
        score=trial.score,
        triggered=trial.triggered,
        ending=trial.ending,
        error=trial.error,
        cost_is_partial=is_agent_cost_partial([trial]) or None,
        cost_is_estimate=trial.usage.cost_is_estimate or None,
        scores={
            name: _known(value=score.value, label=score.label, reason=score.reason or None, error=score.error)
            | ({} if score.scored else {"scored": False})
            for name, score in trial.scores.items()
        },
    )
    attempt = evolve(attempt_of(trial), reply=outputs.reply, notes=trial.notes, usage=trial.usage)
    data = trajectory_of(f"{info.id}/{key_of(trial)}", attempt, outputs.transcript, agent, ours)
    if path is not None:
        write(path, json_bytes(data, indent=2))
    return data


def trajectory_of(id: str, attempt: Attempt, events: Sequence[Event], agent: Json, ours: Json) -> Json:
    """An attempt as a trajectory. `agent` is ATIF's field, and `ours` goes under `extra.skilleval`."""
    main = _Agent(id)
    main.step("user", attempt.prompt)["timestamp"] = attempt.started_at or None
    _Steps(main, events).build()
    if attempt.reply != next((step["message"] for step in reversed(main.steps) if _is_speech(step)), ""):
        main.step("agent", attempt.reply)["extra"] = {"is_reply": True}
    trajectory = main.as_trajectory(agent) | _known(
        session_id=main.id,
        notes="\n".join(attempt.notes) or None,
        final_metrics=_totals(attempt.usage, len(main.steps)),
        extra={"skilleval": ours},
    )
    # Strict JSON readers, Harbor's among them, refuse a lone surrogate.
    data: Json = json.loads(json.dumps(trajectory, ensure_ascii=False).encode("utf-8", "replace"))
    return data


@define
class _Agent:
    """The steps of the main agent, or of one sub-agent."""

    id: str
    steps: list[Json] = field(factory=list)
    children: list[_Agent] = field(factory=list)

    def step(self, source: str, message: str = "") -> Json:
        self.steps.append({"step_id": len(self.steps) + 1, "source": source, "message": message})
        return self.steps[-1]

    def open_step(self, *, unless: Sequence[str]) -> Json:
        """The agent's latest step while it has none of these fields, and otherwise a new one."""
        is_open = self.steps and self.steps[-1]["source"] == "agent" and not any(map(self.steps[-1].get, unless))
        return self.steps[-1] if is_open else self.step("agent")

    def as_trajectory(self, agent: Json) -> Json:
        subagent = {"name": agent["name"], "version": agent["version"]}
        return _known(
            schema_version=VERSION,
            trajectory_id=self.id,
            agent=agent,
            steps=[_known(**step) for step in self.steps],
            subagent_trajectories=[child.as_trajectory(subagent) for child in self.children] or None,
        )


@define
class _Call:
    """ATIF wants a result in the same step as its call, however late it came."""

    id: str
    agent: _Agent
    step: Json
    result: Json | None = None

    def answer(self, **fields: object) -> None:
        if self.result is None:
            self.result = {"source_call_id": self.id}
            self.step.setdefault("observation", {"results": []})["results"].append(self.result)
        self.result |= fields


class _Steps:
    def __init__(self, main: _Agent, events: Sequence[Event]) -> None:
        self._main, self._events = main, events
        self._agents: dict[str | None, _Agent] = {None: main}
        self._uses = Counter(event.id for event in events if isinstance(event, ToolCall))
        self._taken = {*self._uses, *(event.parent for event in events if isinstance(event, Message | ToolCall))}
        self._latest: dict[str | None, _Call] = {}
        self._answered: dict[int, _Call] = {}

    def build(self) -> None:
        results = (result for _, result in with_results(self._events))
        for position, event in enumerate(self._events):
            if isinstance(event, Message):
                self._message(event)
            elif isinstance(event, ToolCall):
                self._answered[id(next(results))] = self._call(event, position)
            elif isinstance(event, ToolResult):
                self._result(event)
            elif isinstance(event, SkillLoaded):
                self._main.step("system", f"Loaded the skill {event.name}.")["extra"] = {"skill_loaded": event.name}

    def _message(self, message: Message) -> None:
        agent = self._agent(message.parent)
        if message.role == "reasoning":
            agent.step("agent")["reasoning_content"] = message.text
        elif message.role == "assistant":
            agent.open_step(unless=("message", "tool_calls"))["message"] = message.text
        else:
            agent.step("user" if message.role == "user" else "system", message.text)

    def _call(self, event: ToolCall, position: int) -> _Call:
        agent = self._agent(event.parent)
        name = event.id
        if not name or self._uses[name] > 1:
            name = f"call_{position}"
            while name in self._taken:
                name += "_"
        step = agent.open_step(unless=("observation",))
        step.setdefault("tool_calls", []).append(
            {"tool_call_id": name, "function_name": event.name, "arguments": dict(event.input)}
        )
        self._latest[event.id] = _Call(name, agent, step)
        return self._latest[event.id]

    def _result(self, event: ToolResult) -> None:
        result = _known(content=event.content, extra={"is_error": True} if event.is_error else None)
        if call := self._answered.get(id(event)):
            call.answer(**result)
        else:
            self._main.step("system")["observation"] = {"results": [result]}

    def _agent(self, parent: str | None) -> _Agent:
        if parent is not None and parent not in self._agents:
            call = self._latest.get(parent)
            self._agents[parent] = agent = _Agent(parent)
            (call.agent if call else self._main).children.append(agent)
            if call:
                call.answer(subagent_trajectory_ref=[{"trajectory_id": parent}])
        return self._agents[parent]


def _is_speech(step: Json) -> bool:
    return step["source"] == "agent" and bool(step["message"])


def _totals(usage: Usage, steps: int) -> Json:
    parts = (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    return _known(
        total_prompt_tokens=None if usage.input_tokens is None else known_sum(parts),
        total_completion_tokens=usage.output_tokens,
        total_cached_tokens=usage.cache_read_tokens,
        total_cost_usd=usage.cost_usd,
        total_steps=steps,
        extra=_known(**{f"total_{CACHE_WRITES}": usage.cache_write_tokens}, turns=usage.turns) or None,
    )


def _known(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
