"""An agent that is built on the Claude Agent SDK, as a backend. Needs `claude-agent-sdk`.

se.Runner("skills/tea", backend=ClaudeSDK(env={"ANTHROPIC_API_KEY": key})).run_sync()
"""

import subprocess
from collections.abc import Iterator

import anyio
import claude_agent_sdk as sdk

import skilleval as se
from skilleval import backends, events


class ClaudeSDK(backends.Backend):
    """Runs one query in the workspace. Put your own tools, hooks and sub-agents in its options."""

    supports = frozenset({"model", "system_prompt", "max_turns"})

    def __init__(self, model: str | None = None, *, env: dict[str, str] | None = None) -> None:
        self.model, self.env, self.version = model, env or {}, sdk.__version__

    async def __call__(self, task: se.Task) -> str | None:
        # The agent looks for skills up to the top of the repository. This keeps out those above the workspace.
        await anyio.run_process(["git", "init", "-q"], cwd=task.workspace, env=task.env, stdin=subprocess.DEVNULL)
        options = sdk.ClaudeAgentOptions(
            cwd=task.workspace,
            env={**task.env, **self.env, "CLAUDE_CONFIG_DIR": str(task.workspace.parent / ".claude-sdk")},
            setting_sources=["project"],
            allowed_tools=["Skill", "Read", "Write", "Edit", "Bash"],
            permission_mode="dontAsk",
            model=self.model or task.settings.model,
            max_turns=task.settings.max_turns,
            system_prompt={"type": "preset", "preset": "claude_code", "append": task.settings.system_prompt or ""},
            # Only the echo of the prompt shows that "/skill" was expanded.
            extra_args={"replay-user-messages": None},
        )
        async with sdk.ClaudeSDKClient(options) as client:
            await client.query(task.prompt)
            async for message in client.receive_response():
                for event in events_in(message, task):
                    task.emit(event)
        return reply_of(message)


def events_in(message: sdk.Message, task: se.Task) -> Iterator[events.Event]:
    if isinstance(message, sdk.ResultMessage):
        for usage in (message.model_usage or {}).values():
            yield events.Usage(
                input_tokens=usage["inputTokens"],
                output_tokens=usage["outputTokens"],
                cache_read_tokens=usage["cacheReadInputTokens"],
                cache_write_tokens=usage["cacheCreationInputTokens"],
                cost_usd=usage["costUSD"] or None,
            )
    elif isinstance(message, sdk.UserMessage) and isinstance(message.content, str):
        if task.skill and f"<command-name>/{task.skill.slug}</command-name>" in message.content:
            yield events.SkillLoaded(task.skill.name)
    elif isinstance(message, sdk.AssistantMessage | sdk.UserMessage):
        for block in message.content:
            if isinstance(block, sdk.TextBlock) and isinstance(message, sdk.AssistantMessage):
                yield events.Message(block.text, parent=message.parent_tool_use_id)
            elif isinstance(block, sdk.ToolUseBlock):
                yield events.ToolCall(block.name, block.input, id=block.id, parent=message.parent_tool_use_id)
            elif isinstance(block, sdk.ToolResultBlock):
                parts = block.content if isinstance(block.content, list) else [{"text": block.content or ""}]
                text = "\n".join(part.get("text", "") for part in parts)
                yield events.ToolResult(text, id=block.tool_use_id, is_error=bool(block.is_error))


def reply_of(result: sdk.Message) -> str | None:
    if not isinstance(result, sdk.ResultMessage):
        raise RuntimeError("The agent ended without a result.")
    if not result.is_error:
        return result.result
    said, status = result.result or result.subtype, result.api_error_status or 0
    if result.subtype == "error_max_turns":
        raise backends.AgentFailed(said)
    if status in (401, 403):
        raise se.UnavailableError(said)
    raise backends.TransientError(said) if status == 429 or status >= 500 else RuntimeError(said)
