"""A pydantic-ai agent as a backend. Needs `pydantic-ai-slim`, with the extra for your model's provider.

se.Runner("skills/tea", backend=PydanticAI("anthropic:claude-haiku-4-5")).run_sync()
"""

from collections.abc import Iterable

from pydantic_ai import Agent, ModelRetry
from pydantic_ai.exceptions import ModelAPIError, UsageLimitExceeded
from pydantic_ai.messages import RetryPromptPart, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

import skilleval as se
from skilleval import backends, events


class PydanticAI(backends.Backend):
    """Tells the model which skills there are, and gives it a tool that loads one."""

    supports = frozenset({"system_prompt"})

    def __init__(self, model: Model | str) -> None:
        self.chat = model
        self.model = model if isinstance(model, str) else model.model_name

    async def __call__(self, task: se.Task) -> str:
        files = sorted((task.workspace / self.skills_dir).glob("*/SKILL.md"))
        skills = {skill.name: skill for skill in (se.Skill.load(file.parent) for file in files)}
        listing = [f"Skill {name}: {skill.description}" for name, skill in skills.items()]
        agent = Agent(self.chat, instructions="\n".join([task.settings.system_prompt or "", *listing]))

        @agent.tool_plain(name="Skill")
        def load_skill(skill: str) -> str:
            """Gives the instructions of a skill."""
            if skill not in skills:
                raise ModelRetry(f"There is no skill called {skill}.")
            task.emit(events.SkillLoaded(skill))
            return skills[skill].body

        prompt = task.prompt
        if task.skill and task.arguments is not None:
            prompt = f"{load_skill(task.skill.name)}\n\n{task.arguments}"
        try:
            async with agent.iter(prompt) as run:
                async for node in run:
                    if Agent.is_call_tools_node(node):
                        emit_parts(task, node.model_response.parts)
                        task.emit(usage_of(node.model_response.usage))
                    elif Agent.is_model_request_node(node):
                        emit_parts(task, node.request.parts)
        except UsageLimitExceeded as error:
            raise backends.AgentFailed(str(error)) from error
        except ModelAPIError as error:
            status = getattr(error, "status_code", None)
            if status in (401, 403):
                raise se.UnavailableError(str(error)) from error
            if status is None or status == 429 or status >= 500:
                raise backends.TransientError(str(error)) from error
            raise
        assert run.result is not None  # The loop ends only once there is a result.
        return run.result.output


def emit_parts(task: se.Task, parts: Iterable[object]) -> None:
    for part in parts:
        if isinstance(part, TextPart):
            task.emit(events.Message(part.content))
        elif isinstance(part, ToolCallPart):
            task.emit(events.ToolCall(part.tool_name, part.args_as_dict(), id=part.tool_call_id))
        elif isinstance(part, ToolReturnPart):
            task.emit(events.ToolResult(part.model_response_str(), id=part.tool_call_id))
        elif isinstance(part, RetryPromptPart) and part.tool_name:
            task.emit(events.ToolResult(part.model_response(), id=part.tool_call_id, is_error=True))


def usage_of(usage: RequestUsage) -> events.Usage:
    # pydantic-ai counts cached tokens as input too.
    return events.Usage(
        input_tokens=usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        turns=1,
    )
