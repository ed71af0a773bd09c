"""A Harbor task's own solution as an agent."""

from __future__ import annotations

from skilleval._core.errors import AgentFailed, SkillEvalError
from skilleval._core.harbor import SOLVE_SCRIPT, script_argv
from skilleval.backends._base import Backend
from skilleval.backends._task import Task, container_of


class Oracle(Backend):
    """Runs a Harbor task's `solution/solve.sh` in place of an agent, to show that the task can be solved.

    It uses no model and costs nothing. With any other backend, the solution never enters the container.

    With every backend, a task's reward is `scores["verifier.reward"]`, and `scores["solved"]` says whether it is 1. The
    other numbers of a `reward.json` are recorded as `verifier.<key>`.
    """

    shows_skill_use = False
    supports = frozenset({"sandbox"})
    _runs_in_container = True

    def __repr__(self) -> str:
        return "Oracle()"

    async def __call__(self, task: Task, /) -> str:
        container, logs = container_of(task), task.logs
        if container is None:
            raise SkillEvalError("The Oracle backend runs only Harbor tasks.")
        env = {"DEBIAN_FRONTEND": "noninteractive", **task.env}
        logs.exit_code = await container.run(script_argv(SOLVE_SCRIPT), env=env, stdout=logs.stdout, stderr=logs.stderr)
        if logs.exit_code:
            raise AgentFailed(f"The solution exited with code {logs.exit_code}. {logs.stderr.ending()}".strip())
        return logs.stdout.text()
