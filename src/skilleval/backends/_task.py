"""What a backend is given."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve, field, fields, frozen

from skilleval._containers.running import RunningContainer
from skilleval._core.effects import TrialJournal
from skilleval._core.events import Event, ToolCall, ToolResult
from skilleval._core.logs import Log, Logs
from skilleval._core.tools import BoundTool, Guard
from skilleval._io.process.run import OnLine, run_process
from skilleval._parsing.skill import Skill


class IfSupported(float):
    """A format's default for a setting. Nobody asked for it, so a backend that cannot honour it may run."""


class AdvisoryBudget(float):
    """A budget in a file whose own command does not take one. A backend that cannot honour it may run."""


class AdvisoryModel(str):
    """A model's name in a file whose own command does not take one. A backend that cannot honour it may run."""


@frozen(kw_only=True)
class Settings:
    """The config's settings for the agent. A backend lists those that it honours in `supports`.

    Attributes:
        model: The name of the model.
        subagent_model: The name of the model for sub-agents.
        effort: How much the model should reason, such as "high".
        system_prompt: Text to add to the agent's own system prompt.
        max_turns: The most turns that the agent may take.
        max_budget_usd: The most that the agent may spend on the task, in US dollars.
        allow: Tool patterns such as "Read" or "Bash(git *)". If there are any, other tools that need permission are
            refused.
        deny: Tool patterns that are always refused.
        permission_mode: Claude Code's permission mode.
        agent_settings: The content of the agent program's own settings file.
    """

    model: str | None = None
    subagent_model: str | None = None
    effort: str | None = None
    system_prompt: str | None = None
    max_turns: int | None = None
    max_budget_usd: float | None = None
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    permission_mode: str | None = None
    agent_settings: Mapping[str, Any] | None = None


def settings_in_use(settings: Settings) -> set[str]:
    """The names of the settings that have been given a value."""
    return {setting.name for setting in fields(Settings) if getattr(settings, setting.name) not in (None, (), [])}


OVERRIDABLE = ("timeout", "env", *(setting.name for setting in fields(Settings)))
"""The Config fields that one case or step may set for itself."""
CASE_OVERRIDABLE = (*OVERRIDABLE, "sandbox")


@frozen(kw_only=True)
class Task:
    """One piece of work that a backend is given. It never holds annotations, goldens or expectations.

    Attributes:
        prompt: What the user says to the agent.
        workspace: The folder to work in.
        skill: The copy of the skill in the workspace, or in its plugin among `plugins`. None if there is no skill.
        case_id: The id of the case.
        trial: The number of the trial, from 1.
        env: The whole environment for a child process: an allow-list of your variables, and the config's `env`. In a
            container it has none of your variables, and is added to those of the image.
        arguments: The skill's arguments, if it is invoked explicitly. `prompt` is then `/<skill> <arguments>`.
        input: The input fields of the case.
        inputs: The paths of the case's input files in the workspace.
        timeout: The number of seconds after which the task is cancelled.
        settings: The config's settings for the agent.
        read_only: True when the agent serves as a judge model. It should then get only tools that read.
        tools: The config's mock tools, for a backend that supports "tools". Use them through `call_tool`.
        guard: The config's tool rules, for a backend that supports "tool_rules".
        plugins: Copies of the plugin folders, for a backend that supports "plugins".
        next_message: For a backend that supports "conversation": an async function that takes the agent's reply and
            returns the user's next message, or None at the end. Any other backend is called again, with the earlier
            turns as text.
        sandbox: For a backend that supports "sandbox": a function that wraps a command line. See `confined`.
        logs: Raw output and notes to keep with the transcript. Put the model that answered in `logs.model`, and those
            of sub-agents in `logs.models`. They become `trial.models`, and a comparison says when they differ between
            its runs.
        emit: A function that records one event of the agent. It may be called from any thread.
    """

    prompt: str
    workspace: Path
    skill: Skill | None = None
    case_id: str = ""
    trial: int = 1
    env: Mapping[str, str] = field(factory=dict, repr=False)
    arguments: str | None = None
    input: Mapping[str, Any] = field(factory=dict, repr=False)
    inputs: Sequence[str] = ()
    timeout: float | None = None
    settings: Settings = Settings()
    read_only: bool = False
    tools: Sequence[BoundTool] = ()
    guard: Guard | None = None
    plugins: Sequence[Path] = ()
    next_message: Callable[[str], Awaitable[str | None]] | None = field(default=None, repr=False)
    sandbox: Callable[[Sequence[str]], Sequence[str]] | None = field(default=None, repr=False)
    _container: RunningContainer | None = field(default=None, repr=False)
    _journal: TrialJournal | None = field(default=None, alias="ledger", repr=False)
    _attach: Callable[[str, bytes], None] = field(default=lambda name, content: None, repr=False)
    logs: Logs = field(factory=Logs, repr=False)
    emit: Callable[[Event], None] = field(default=lambda event: None, repr=False)

    def confined(self, argv: Sequence[str]) -> Sequence[str]:
        """Wraps a command line so that it runs in the sandbox, if there is one.

        Args:
            argv: The program and its arguments.

        Returns:
            The command line to run.
        """
        return self.sandbox(argv) if self.sandbox else argv

    async def call_tool(self, name: str, input: Mapping[str, Any]) -> ToolResult:
        """Calls one of `tools` as an agent would. The tool rules apply, and the call and its result are recorded.

        Args:
            name: The full name of the tool, such as "mcp__shop__order".
            input: The input of the call.

        Returns:
            The result. It has `is_error` if the tool is unknown, or if the call was denied or failed.
        """
        call = ToolCall(name, input, id=os.urandom(8).hex())
        self.emit(call)
        tool = next((tool for tool in self.tools if tool.spec.name == name), None)
        refusal = f"There is no tool called {name}." if tool is None else None
        refusal = refusal or (await self.guard.refusal(name, input) if self.guard else None)
        result = ToolResult(refusal or "", is_error=True) if refusal or tool is None else await tool.call(input)
        self.emit(result := evolve(result, id=call.id))
        return result


def container_of(task: Task) -> RunningContainer | None:
    return task._container


def path_for_agent(task: Task, path: Path) -> Path:
    """A path as the agent knows it. In a container, the workspace is at the image's working folder."""
    if task._container is None or not path.is_relative_to(task.workspace):
        return path
    return Path(task._container.image.workdir, path.relative_to(task.workspace))


async def run_confined(
    task: Task,
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    stdout: Log,
    stderr: Log,
    stdin: bytes = b"",
    keep_stdin_open: bool = False,
    on_line: OnLine | None = None,
) -> int:
    """Runs a program in the task's workspace, inside its container or its sandbox, and gives its exit code."""
    if task._container is None:
        run = partial(run_process, task.confined(argv), cwd=task.workspace)
    else:
        run = partial(task._container.run, argv)
    return await run(
        env=env, stdout=stdout, stderr=stderr, stdin=stdin, keep_stdin_open=keep_stdin_open, on_line=on_line
    )
