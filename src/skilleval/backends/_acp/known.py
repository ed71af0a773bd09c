"""What is known about the agents that have been tested, beyond what the protocol says."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import field, frozen


@frozen(kw_only=True)
class KnownAgent:
    """How one agent behaves. The defaults are for an agent that has not been tested."""

    skills_dirs: tuple[str, ...] = ()
    """Where it looks for skills. Every skill that it loads from there shows in its tool calls."""
    env: Mapping[str, str] = field(factory=dict)
    title_is_input: bool = False
    """It sends no `rawInput`. A tool's name is in the call's id, and a command or a skill's name is in the title."""
    counts_last_request_only: bool = False
    counts_each_prompt_apart: bool = False
    leaves_thoughts_out_of_total: bool = False


_BY_NAME = {
    "gemini-cli": KnownAgent(
        skills_dirs=(".agents/skills", ".gemini/skills"),
        # In a folder that it does not trust, it loads no skills and no MCP servers.
        env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        title_is_input=True,
        counts_each_prompt_apart=True,
        leaves_thoughts_out_of_total=True,
    ),
    "OpenCode": KnownAgent(
        skills_dirs=(".agents/skills", ".claude/skills", ".opencode/skills"),
        env={"OPENCODE_DISABLE_AUTOUPDATE": "1"},
        counts_last_request_only=True,
    ),
}


def known_agent(name: str | None) -> KnownAgent:
    """What is known about the agent that gives itself this name."""
    return _BY_NAME.get(name or "", KnownAgent())
