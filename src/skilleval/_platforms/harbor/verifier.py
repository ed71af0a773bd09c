"""The verifier of an exported task. It plays the agent's work back through a Runner, so a run's own code judges it."""

from __future__ import annotations

import filecmp
import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

from attrs import evolve, frozen

from skilleval._core.errors import SkillEvalError, describe
from skilleval._core.logs import NO_EXIT_CODES_NOTE, UNREADABLE_OUTPUT_NOTE, cut_notice
from skilleval._io.files import remove_tree
from skilleval._io.json_data import json_bytes
from skilleval._io.sync import in_thread
from skilleval._record.reward import Reward, as_reward, trial_score
from skilleval._record.trial import Trial
from skilleval._runner.runner import Runner
from skilleval._suite.config import Config
from skilleval.backends._base import Backend
from skilleval.backends._task import Task
from skilleval.export._atif_reader import MISSING_SUBAGENT_NOTE
from skilleval.export._atif_replay import REPLAYED_NOTE, AtifReplay

SUITE_FILE = "suite.json"

_SECONDS_TO_COPY = 3600


@frozen(kw_only=True)
class TaskSuite:
    """One case with its judges, as a task's tests/ folder has them."""

    config: Config
    reward: Reward | None
    """Apart from the config, because it may name judges that only other cases have."""
    skills: Collection[str]
    needs_trajectory: bool
    """Whether a judge would take an unseen reply for an empty one."""


def read_suite(tests: Path) -> TaskSuite:
    data = json.loads((tests / SUITE_FILE).read_bytes())
    config = Config.from_dict(data["config"] | {"root": tests}, trusted=True)
    inputs, project = tests / "inputs", tests / "project"
    files = {path.relative_to(inputs).as_posix(): path.read_bytes() for path in inputs.rglob("*") if path.is_file()}
    config = config.evolve(dataset=[evolve(config.dataset[0], files=files)], timeout=_SECONDS_TO_COPY)
    return TaskSuite(
        config=config.evolve(root=project, resources=".") if project.is_dir() else config,
        reward=as_reward(data["reward"]),
        skills=data["skills"],
        needs_trajectory=data["needs_trajectory"],
    )


def verify(tests: Path, *, workspace: Path, logs: Path) -> int:
    """Judges the agent's work, and gives an exit code. What cannot be measured gets no reward, and never 0."""
    results = logs / "verifier"
    results.mkdir(parents=True, exist_ok=True)
    for name in ("reward.txt", "reward.json", "ctrf.json"):
        (results / name).unlink(missing_ok=True)
    trajectory = logs / "agent" / "trajectory.json"
    seen = trajectory if trajectory.is_file() else None
    try:
        suite = read_suite(tests)
        if suite.needs_trajectory and not seen:
            raise SkillEvalError("The judges need the agent's reply and tool calls.")
        with tempfile.TemporaryDirectory() as runs:
            playback = _Playback(suite, workspace, seen)
            (trial,) = Runner(suite.config, backend=playback, runs_dir=runs, progress=False).run_sync().trials
        (results / "trial.json").write_bytes(json_bytes(trial.to_dict(), indent=2))
        reward = _reward(trial, suite.reward)
    except SkillEvalError as error:
        cause = "" if seen else f" The agent left no {trajectory}, so its reply and tool calls are unknown."
        sys.stderr.write(f"No reward: {describe(error)}{cause}\n")
        return 1
    (results / "ctrf.json").write_bytes(json_bytes(_ctrf(trial), indent=2))
    (results / "reward.json").write_bytes(json_bytes({"reward": reward}))
    return 0


def _reward(trial: Trial, formula: Reward | None) -> float:
    errors = [f"{name}: {score.error}" for name, score in trial.scores.items() if score.error is not None]
    if errors or trial.status == "error":
        raise SkillEvalError(" ".join(errors) or trial.error)
    reward = trial_score(trial.scores, formula) if trial.ending == "finished" else 0.0
    if reward is None:
        raise SkillEvalError("The judges that the score needs were skipped, or its formula cannot be worked out.")
    return reward


def _ctrf(trial: Trial) -> dict[str, object]:
    """The checks in the Common Test Report Format."""
    tests = [
        {"name": check.text, "status": "passed" if check.passed else "failed", "duration": 0, "message": check.reason}
        for check in trial.checks
    ]
    passed = sum(check.passed for check in trial.checks)
    counts = {"tests": len(tests), "passed": passed, "failed": len(tests) - passed}
    summary = counts | dict.fromkeys(("pending", "skipped", "other", "start", "stop"), 0)
    results = {"tool": {"name": "skilleval"}, "summary": summary, "tests": tests}
    return {"reportFormat": "CTRF", "specVersion": "0.0.0", "results": results}


class _Playback(Backend):
    """Does again what the agent did: its changes to the workspace, and the events of its trajectory."""

    def __init__(self, suite: TaskSuite, workspace: Path, trajectory: Path | None) -> None:
        self._workspace, self._skills = workspace, suite.skills
        self._replay = AtifReplay({suite.config.dataset[0].id: trajectory}) if trajectory else None
        self._notes = str(json.loads(trajectory.read_bytes()).get("notes")) if trajectory else ""

    async def __call__(self, task: Task, /) -> str:
        await in_thread(self._mirror, self._workspace, task.workspace)
        if self._replay is None:
            # Marked as cut, so that a check that depends on the reply or the events is an error.
            task.logs.notes.append(UNREADABLE_OUTPUT_NOTE)
            return cut_notice(0, "characters")
        reply = await self._replay(task)
        task.logs.notes.remove(REPLAYED_NOTE)
        if MISSING_SUBAGENT_NOTE in task.logs.notes:
            task.logs.notes.append(UNREADABLE_OUTPUT_NOTE)
        # Judges go by these notes to know what the events do not show.
        task.logs.notes += [note for note in (UNREADABLE_OUTPUT_NOTE, NO_EXIT_CODES_NOTE) if note in self._notes]
        return reply

    def _mirror(self, source: Path, target: Path) -> None:
        """Makes `target` like the folder `source`. An input that is the same stays, so that it counts as unchanged."""
        entries = {path.name: path for path in source.iterdir() if not self._is_skill(path)} if source.is_dir() else {}
        for old in list(target.iterdir()):
            new = entries.get(old.name)
            is_link = new is not None and new.is_symlink()
            if old.is_dir() and (new is None or is_link or not new.is_dir()):
                remove_tree(old)
            elif old.is_file() and (new is None or is_link or not filecmp.cmp(old, new, shallow=False)):
                old.unlink()
        for name, new in entries.items():
            self._copy(new, target / name)

    def _copy(self, source: Path, target: Path) -> None:
        mode = source.lstat().st_mode
        if stat.S_ISLNK(mode):
            link = source.readlink()
            target.symlink_to(os.path.relpath(link, source.parent) if link.is_relative_to(self._workspace) else link)
        elif stat.S_ISDIR(mode):
            target.mkdir(exist_ok=True)
            self._mirror(source, target)
        elif stat.S_ISREG(mode):
            (shutil.copymode if target.exists() else shutil.copy2)(source, target)

    def _is_skill(self, path: Path) -> bool:
        """Whether it is where an agent is given a skill, such as .claude/skills/tea."""
        parts = path.relative_to(self._workspace).parts
        return len(parts) == 3 and parts[0].startswith(".") and parts[1] == "skills" and parts[2] in self._skills
