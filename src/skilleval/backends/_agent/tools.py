"""The tools that the built-in agent has for one task."""

from __future__ import annotations

import errno
import inspect
import shutil
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, NotRequired, TypedDict

import anyio
from attrs import evolve

from skilleval._core.chat import Image, ToolSpec
from skilleval._core.errors import suggest
from skilleval._core.events import SkillLoaded, ToolCall, ToolResult
from skilleval._core.logs import Log, shorten
from skilleval._core.tools import BoundTool
from skilleval._io.capacity import is_out_of_descriptors
from skilleval._io.schema import violations
from skilleval._io.sync import in_thread
from skilleval.backends._agent.file_tools import MOST_CHARACTERS, FileTools, ToolError
from skilleval.backends._agent.rules import Rules
from skilleval.backends._agent.skills import InstalledSkill
from skilleval.backends._task import Task, container_of, path_for_agent, run_confined
from skilleval.backends._tools.schema import description_of, input_schema_of

_LONGEST_COMMAND_MS = 600_000


class _Option(TypedDict):
    label: str


class _Question(TypedDict):
    question: str
    options: NotRequired[list[_Option]]


class Toolbox:
    """The built-in and configured tools of one task. The docstrings of the tools are sent to the model."""

    def __init__(
        self,
        task: Task,
        rules: Rules,
        skills: Mapping[str, InstalledSkill],
        configured: Iterable[BoundTool],
        *,
        shell: bool,
    ) -> None:
        self._task, self._rules = task, rules
        offered = (skill for skill in skills.values() if not skill.is_for_user_only)
        self.skills = {skill.name: skill for skill in offered if rules.permits_skill(skill.name)}
        files = FileTools(task.workspace.resolve(), rules, path_for_agent(task, task.workspace))
        built_in: dict[str, Callable[..., Any] | None] = {"Read": files.read, "Glob": files.glob, "Grep": files.grep}
        if not task.read_only:
            built_in |= {"Write": files.write, "Edit": files.edit, "Bash": self._bash if shell else None}
            built_in["Skill"] = self._skill if self.skills else None
            built_in["AskUserQuestion"] = self._ask_user if task.guard else None
        self._built_in = {
            name: function for name, function in built_in.items() if function is not None and rules.offers(name)
        }
        self._configured = {
            tool.spec.name: tool for tool in configured if not task.read_only and rules.offers(tool.spec.name)
        }
        self.specs = {
            name: ToolSpec(name, description_of(function), input_schema_of(function) | {"additionalProperties": True})
            for name, function in self._built_in.items()
        } | {name: tool.spec for name, tool in self._configured.items()}

    async def use(self, call: ToolCall) -> tuple[ToolResult, Image | None]:
        """Carries out a call, and records it with its result. A picture goes to the model beside the result."""
        self._task.emit(call)
        try:
            outcome = await self._outcome(call)
        except ToolError as error:
            outcome = ToolResult(str(error), is_error=True)
        image = outcome if isinstance(outcome, Image) else None
        if not isinstance(outcome, ToolResult):
            outcome = ToolResult(outcome if isinstance(outcome, str) else "The picture is attached.")
        # A skill is given whole, since it is what is being evaluated.
        content = (
            outcome.content if call.name == "Skill" else shorten(outcome.content, MOST_CHARACTERS, _notice_to_model)
        )
        self._task.emit(result := evolve(outcome, content=content, id=call.id))
        return result, image

    async def _outcome(self, call: ToolCall) -> ToolResult | str | Image:
        if call.name not in self.specs:
            raise ToolError(f'There is no tool called "{call.name:.100}". {suggest(call.name[:100], self.specs)}')
        guard = self._task.guard
        if guard and (refusal := await guard.refusal(call.name, call.input)):
            raise ToolError(refusal)
        if call.name in self._configured:
            return await self._configured[call.name].call(call.input)
        schema, tool = self.specs[call.name].parameters, self._built_in[call.name]
        # Models add fields that they know from other agents, and send null for those they leave out.
        given = {key: value for key, value in call.input.items() if key in schema["properties"] and value is not None}
        if wrong := violations(given, schema):
            raise ToolError(f"The input does not fit the tool's schema: {wrong}")
        try:
            outcome: ToolResult | str | Image = await (
                tool(**given) if inspect.iscoroutinefunction(tool) else in_thread(lambda: tool(**given))
            )
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT) or is_out_of_descriptors(error):
                raise  # The machine's fault, and not something for the model to work around.
            path = given.get("file_path", given.get("path", call.name))
            raise ToolError(f"{path:.200}: {error.strerror}") from None
        return outcome

    async def _skill(self, skill: Annotated[str, "Its name."], args: str = "") -> str:
        """Loads the instructions of one of the skills that are listed in the system prompt."""
        name = skill.strip().removeprefix("/")
        if name not in self.skills:
            raise ToolError(f'There is no skill called "{name:.100}". {suggest(name[:100], self.skills)}')
        self._task.emit(SkillLoaded(name))
        return self.skills[name].instructions(args)

    async def _bash(self, command: str, timeout: Annotated[float, "In milliseconds."] = 120_000) -> ToolResult:
        """Runs a command in a new shell that starts in the workspace. Nothing that it starts outlives it."""
        if not self._rules.permits_command(command):
            raise ToolError("Denied by the permission rules, which allow only certain commands, one at a time.")
        task, output = self._task, Log()
        container = container_of(task)
        if container is None:
            shell, kills = await in_thread(lambda: shutil.which("bash") or shutil.which("sh") or "sh"), 0
        else:
            shell, kills = await container.shell("command -v bash || echo /bin/sh"), container.memory_kills
        seconds = min(max(timeout, 1000), _LONGEST_COMMAND_MS) / 1000
        ending: str | None = f"The command was stopped after {seconds:g} s."
        with anyio.move_on_after(seconds):
            try:
                # One stream for both, so that the same command always reads the same.
                argv = [shell, "-c", f"exec 2>&1; {command}"]
                code = await run_confined(task, argv, env=task.env, stdout=output, stderr=output)
            except ValueError as error:
                raise ToolError(f"The command cannot be run: {error}") from None
            ending = f"Exit code {code}" if code else None
        if ending and container and container.memory_kills > kills:
            ending += "\nA process was killed for memory."
        text = "\n".join(filter(None, [ending, output.text().rstrip("\n")]))
        return ToolResult(text or "(no output)", is_error=ending is not None)

    async def _ask_user(self, questions: list[_Question]) -> str:
        """Asks the user, when the work cannot go on without their answer. Give the options where there are any."""
        assert self._task.guard is not None
        answers = []
        for question in questions:
            labels = [option["label"] for option in question.get("options", ())]
            answers.append(
                f"{question['question']}\nAnswer: {await self._task.guard.answer(question['question'], labels)}"
            )
        return "\n\n".join(answers) or "No question was asked."


def _notice_to_model(amount: int, unit: str) -> str:
    """Not the record's notice of a cut: the transcript holds all that the agent got, so a check misses nothing."""
    return f"\n[{amount:,} more {unit}]\n"
