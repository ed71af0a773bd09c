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
    """How the agent should run. A backend lists the ones it honours in `supports`."""

    model: str | None = None
    subagent_model: str | None = None
    effort: str | None = None
    system_prompt: str | None = None
    """Added to the agent's own system prompt."""
    max_turns: int | None = None
    max_budget_usd: float | None = None
    allow: Sequence[str] = ()
    """Tool patterns such as "Read" or "Bash(git *)". When given, other tools that need permission are refused."""
    deny: Sequence[str] = ()
    permission_mode: str | None = None
    agent_settings: Mapping[str, Any] | None = None
    """What the agent program's own settings file would hold."""


def settings_in_use(settings: Settings) -> set[str]:
    """The names of the settings that have been given a value."""
    return {setting.name for setting in fields(Settings) if getattr(settings, setting.name) not in (None, (), [])}


OVERRIDABLE = ("timeout", "env", *(setting.name for setting in fields(Settings)))
"""The Config fields that one case or step may set for itself."""
CASE_OVERRIDABLE = (*OVERRIDABLE, "sandbox")


@frozen(kw_only=True)
class Task:
    """One piece of work for an agent. It never holds annotations, goldens or expectations."""

    prompt: str
    workspace: Path
    skill: Skill | None = None
    """The copy that is staged in the workspace, or in its plugin among `plugins`."""
    case_id: str = ""
    trial: int = 1
    env: Mapping[str, str] = field(factory=dict, repr=False)
    """The whole environment for a child process: an allow-list of yours, plus the config's `env`.

    In a container it has nothing of yours, and adds to the image's variables.
    """
    arguments: str | None = None
    """Set when the skill is invoked explicitly; `prompt` is then "/<skill> <arguments>"."""
    input: Mapping[str, Any] = field(factory=dict, repr=False)
    inputs: Sequence[str] = ()
    """The workspace paths of the case's input files."""
    timeout: float | None = None
    settings: Settings = Settings()
    read_only: bool = False
    """True when the agent serves as a judge model, and should get no tools but those that read."""
    tools: Sequence[BoundTool] = ()
    """The config's mock tools. Set only for a backend that supports "tools"."""
    guard: Guard | None = None
    """The config's tool rules. Set only for a backend that supports "tool_rules"."""
    plugins: Sequence[Path] = ()
    """Staged copies of plugin folders. Set only for a backend that supports "plugins"."""
    next_message: Callable[[str], Awaitable[str | None]] | None = field(default=None, repr=False)
    """Given the agent's reply, gives what the user says next, or None at the end.

    Set only for a backend that supports "conversation". Others are called again with the earlier turns as text.
    """
    sandbox: Callable[[Sequence[str]], Sequence[str]] | None = field(default=None, repr=False)
    """Wraps a command line so that it runs confined. Set only for a backend that supports "sandbox"."""
    _container: RunningContainer | None = field(default=None, repr=False)
    _journal: TrialJournal | None = field(default=None, alias="ledger", repr=False)
    _attach: Callable[[str, bytes], None] = field(default=lambda name, content: None, repr=False)
    logs: Logs = field(factory=Logs, repr=False)
    """Raw output to keep with the transcript."""
    emit: Callable[[Event], None] = field(default=lambda event: None, repr=False)
    """Records something the agent did. It may be called from any thread."""

    def confined(self, argv: Sequence[str]) -> Sequence[str]:
        """The command line to run for `argv`: in the sandbox, if there is one."""
        return self.sandbox(argv) if self.sandbox else argv

    async def call_tool(self, name: str, input: Mapping[str, Any]) -> ToolResult:
        """Uses one of `tools` as an agent would: the rules apply, and the call and its result are recorded."""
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
