"""One conversation between a model and its tools."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from attrs import evolve

from skilleval._core.chat import Model, Reply, Request, Turn, as_turn, model_name
from skilleval._core.errors import AgentFailed, SkillEvalError
from skilleval._core.events import Message, ToolCall, ToolResult
from skilleval._core.wording import pluralize
from skilleval._io.sync import call
from skilleval._io.text import encode
from skilleval.backends._agent.tools import Toolbox
from skilleval.backends._task import IfSupported, Task
from skilleval.models._faults import is_context_overflow
from skilleval.models._images import ImagesTooLarge
from skilleval.models._journalled import ask_model

_T = TypeVar("_T")

DEFAULT_MAX_TURNS = 50

_WORKSPACE = "<skilleval:workspace>"
_CUT_SHORT = "The reply was cut at the token limit, so this call was not made. Work in smaller pieces."


class Loop:
    """A conversation that asks the model, runs the tools that it calls, and repeats."""

    def __init__(self, task: Task, model: Model, toolbox: Toolbox, base_request: Request, scope: str) -> None:
        """`base_request` has all that a request needs but its turns."""
        self._task, self._toolbox, self._base_request, self._scope = task, toolbox, base_request, scope
        self._model = _PathIndependentModel(model, str(task.workspace.resolve()))
        self._turns: list[Turn] = []
        self._spent = 0.0

    async def answer(self, message: str) -> str:
        """Works on what the user said until the model replies without calling a tool."""
        max_turns = DEFAULT_MAX_TURNS if self._task.settings.max_turns is None else self._task.settings.max_turns
        self._turns.append(Turn("user", message))
        for _ in range(max_turns):
            reply = await self._ask()
            if reply.stop == "refusal":
                raise AgentFailed(f"The model refused. {reply.text}".strip())
            if not reply.tool_calls:
                if reply.stop == "length":
                    raise AgentFailed("The reply was cut at the model's token limit. Raise the Agent's max_tokens.")
                return reply.text
            self._turns.append(await self._results(reply))
        raise AgentFailed(
            f"The agent had not finished after {pluralize(max_turns, 'turn')}. Raise max_turns to let it."
        )

    async def _ask(self) -> Reply:
        task, number = self._task, len(self._turns) // 2 + 1
        budget = task.settings.max_budget_usd
        if budget is not None and self._spent >= budget:
            raise AgentFailed(f"The agent used up its budget of ${budget:g}.")
        reply = await self._send(number)
        calls = [
            evolve(tool_call, id=tool_call.id or f"call_{number}_{n}") for n, tool_call in enumerate(reply.tool_calls)
        ]
        self._turns.append(as_turn(evolve(reply, tool_calls=calls)))
        self._spent += reply.usage.cost_usd or 0
        task.emit(evolve(reply.usage, turns=reply.usage.turns or 1))
        if reply.text:
            task.emit(Message(reply.text))
            task.logs.stdout.write(encode(f"{reply.text}\n"))
        if budget is not None and self._spent > budget:
            raise AgentFailed(f"The agent spent ${self._spent:.4g}, over its budget of ${budget:g}.")
        no_cost_note = "The model reported no cost, so max_budget_usd could not be enforced."
        if (
            reply.usage.cost_usd is None
            and not isinstance(budget, IfSupported | None)
            and no_cost_note not in task.logs.notes
        ):
            task.logs.notes.append(no_cost_note)
        return evolve(reply, tool_calls=calls)

    async def _send(self, number: int) -> Reply:
        while True:
            request = evolve(self._base_request, turns=tuple(self._turns))
            try:
                return await self._model.ask(request, self._task, f"{self._scope}/{number}")
            except ImagesTooLarge as error:
                turns = [_without_images(turn, error) for turn in self._turns]
                if turns == self._turns:
                    raise
                self._turns = turns
                self._task.logs.notes.append(f"The model did not see a picture that it read: {error}.")
            except SkillEvalError as error:
                # The agent has done nothing yet when its first request is too long.
                if number == 1 or not is_context_overflow(error):
                    raise
                raise AgentFailed(f"The conversation outgrew the model's context. {error}") from error

    async def _results(self, reply: Reply) -> Turn:
        if reply.stop == "length":
            cut = [ToolResult(_CUT_SHORT, id=tool_call.id, is_error=True) for tool_call in reply.tool_calls]
            self._task.logs.notes.append("A reply was cut at the token limit, so its tool calls were not made.")
            return Turn("user", tool_results=cut)
        # In order, so that a replay gives the same results.
        outcomes = [await self._toolbox.use(tool_call) for tool_call in reply.tool_calls]
        images = [image for _, image in outcomes if image]
        return Turn("user", tool_results=[result for result, _ in outcomes], images=images)


def _without_images(turn: Turn, error: ImagesTooLarge) -> Turn:
    notices = [
        f"[Picture {number} of this turn is not attached after all: it is too large to send.]"
        for number, image in enumerate(turn.images, 1)
        if image in error.images
    ]
    images = [image for image in turn.images if image not in error.images]
    return evolve(turn, text="\n".join([turn.text, *notices]).strip(), images=images) if notices else turn


class _PathIndependentModel:
    """A model whose journal entries have a placeholder in place of the workspace's path.

    A resumed trial has a new workspace, and must still find its earlier replies.
    """

    def __init__(self, model: Model, workspace: str) -> None:
        self._model, self._workspace = model, workspace
        self.name = model_name(model)

    async def ask(self, request: Request, task: Task, scope: str) -> Reply:
        reply = await ask_model(self, _replaced(request, self._workspace, _WORKSPACE), task._journal, scope)
        return _replaced(reply, _WORKSPACE, self._workspace)

    async def __call__(self, request: Request, /) -> Reply:
        reply: Reply = await call(self._model, _replaced(request, _WORKSPACE, self._workspace))
        return _replaced(reply, self._workspace, _WORKSPACE)


_HOLDS_TEXT: dict[type, tuple[str, ...]] = {
    Request: ("turns", "system"),
    Turn: ("text", "tool_calls", "tool_results"),
    Reply: ("text", "tool_calls"),
    ToolCall: ("input",),
    ToolResult: ("content",),
}


def _replaced(value: _T, old: str, new: str) -> _T:
    """A copy of a request or reply with `old` replaced in all its text."""
    found: Any = value
    if isinstance(value, str):
        found = value.replace(old, new)
    elif isinstance(value, Mapping):
        found = {key: _replaced(item, old, new) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        found = [_replaced(item, old, new) for item in value]
    elif names := _HOLDS_TEXT.get(type(value)):
        found = evolve(found, **{name: _replaced(getattr(value, name), old, new) for name in names})
    return found  # type: ignore[no-any-return]
