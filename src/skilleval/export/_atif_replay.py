"""Judging traces that were recorded elsewhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from attrs import fields_dict

from skilleval._core.attempt import MEASURED
from skilleval._core.case import Case
from skilleval._core.errors import AgentFailed, ConfigError, Problem, SkillEvalError, raise_problems
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath
from skilleval._suite.dataset import Dataset
from skilleval.backends._base import Backend
from skilleval.backends._task import Settings, Task
from skilleval.export._atif_reader import Trajectory, read_trajectory

Source: TypeAlias = StrPath | Mapping[str, Any]

REPLAYED_NOTE = "Replayed from a trajectory: there are no files, and the time is not the agent's."


class AtifReplay(Backend):
    """A backend that plays back ATIF trajectories, so that they can be judged. No agent runs, and no files are made.

    It reads any ATIF-v1. The files that a trajectory names for continuations and sub-agents are read from its own
    folder. System messages are left out, and an image becomes `[image: path]`. The skill counts as triggered if a skill
    tool loads it, or its `SKILL.md` is read. A trajectory that skilleval wrote keeps its crash or failure.

    A trial with no trajectory is an error, and a trial's time is that of the replay. A config with `steps` gets the
    whole trajectory at each step, so judge a trace without them.

    Args:
        trajectories: For each case's id, a file or a dict, or a list of them with one for each trial.

    Raises:
        ConfigError: A trajectory cannot be read, or there is none.
    """

    # A suite's settings steered the agent when it ran; they must not keep its traces from being judged.
    supports = frozenset({*fields_dict(Settings), "tools", "tool_rules", "plugins", "conversation", "sandbox"})

    def __init__(self, trajectories: Mapping[str, Source | Sequence[Source]]) -> None:
        if not isinstance(trajectories, Mapping) or not trajectories or "schema_version" in trajectories:
            raise ConfigError('Give a trajectory for each case, like AtifReplay({"cup": "trajectory.json"}).')
        self._traces: dict[str, list[Trajectory]] = {}
        problems: list[Problem] = []
        for case_id, given in trajectories.items():
            traces = self._traces[str(case_id)] = []
            sources: Sequence[object] = given if isinstance(given, list | tuple) and given else [given]
            for source in sources:
                try:
                    traces.append(read_trajectory(source, f"the trajectory for {case_id}"))
                except ConfigError as error:
                    problems += error.problems
        raise_problems(problems)
        every = [trace for traces in self._traces.values() for trace in traces]
        self.model = ", ".join(sorted({trace.model for trace in every if trace.model})) or None
        self.shows_skill_use = all(trace.shows_skill_use for trace in every)

    def _arguments(self) -> dict[str, Any]:
        return {"env": {}, "trajectories": self._traces}

    @property
    def dataset(self) -> Dataset:
        """A case for each id, with the prompt that its trajectory starts with."""
        return Dataset(
            Case(case_id, first.prompt if first.prompt.strip() else "(The trajectory has no prompt.)")
            for case_id, (first, *_) in self._traces.items()
        )

    async def __call__(self, task: Task, /) -> str:
        traces = self._traces.get(task.case_id, [])
        if task.trial > len(traces):
            raise SkillEvalError(f'No trajectory was given for trial {task.trial} of "{task.case_id}".')
        trace = traces[task.trial - 1]
        task.logs.model = trace.model
        task.logs.notes += [REPLAYED_NOTE]
        task.logs.notes += trace.notes
        if task.prompt.strip() not in trace.prompt:
            task.logs.notes.append(f"The trajectory starts with another prompt: {trace.prompt:.200}")
        for event in trace.events:
            task.emit(event)
        if trace.ending != "finished":
            fault = AgentFailed if trace.ending in MEASURED else SkillEvalError
            raise fault(trace.error or "The agent did not finish.")
        return trace.reply

    def __repr__(self) -> str:
        return f"<AtifReplay: {pluralize(len(self._traces), 'case')}>"
