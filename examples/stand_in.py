"""A free stand-in for an agent, so that the examples run anywhere. For real results, use backends.ClaudeCode()."""

import asyncio
import re
from pathlib import Path

import skilleval as se
from skilleval import events

SKILL = Path(__file__).parent / "skills" / "office-guide"


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


async def agent(task: se.Task) -> str:
    """Answers a question about the office with the skill's closest fact."""
    await asyncio.sleep(0.02)
    if task.skill is None or "office" not in task.prompt:
        task.emit(events.Message("Nothing here helps with that."))
        return "I don't know."
    task.emit(events.SkillLoaded(task.skill.name))
    facts = [line.removeprefix("- ") for line in task.skill.body.splitlines() if line.startswith("- ")]
    return max(facts, key=lambda fact: len(words(fact) & words(task.prompt)))
