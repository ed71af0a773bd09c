"""Warnings about what a skill needs and will not get from this run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from skilleval._core.wording import format_list
from skilleval._parsing.frontmatter import FrontMatter, split_front_matter
from skilleval._parsing.reading import read_text
from skilleval._runner.job import Setup, StagedSkill
from skilleval._runner.plan.plan import PlannedCase
from skilleval.backends._base import Backend, arguments_of
from skilleval.backends._skill_text import front_matter_flag, front_matter_text

_SCRIPT_SUFFIXES = (".sh", ".py", ".js", ".mjs", ".ts", ".rb", ".ps1")


def unmet_needs(setup: Setup, cases: Sequence[PlannedCase], *, is_invoked: bool) -> Iterator[str]:
    """`is_invoked` says whether the config invokes the skill by name."""
    staged = setup.skill
    if staged is None or "SKILL.md" not in staged.files:
        return
    name, front = staged.skill.name, split_front_matter(read_text(staged.files["SKILL.md"], quiet=True))
    if not is_invoked and front_matter_flag(front, "disable-model-invocation"):
        checked = [case.info.id for case in cases if case.info.should_trigger is not None]
        effect = f" The trigger checks of {format_list(checked)} then measure nothing." if checked else ""
        yield (
            f"{name} has disable-model-invocation, so an agent that honours it never chooses the skill.{effect} "
            "Remove that line, or invoke the skill with the config's arguments."
        )
    if all(_lacks_shell(backend, setup) for backend in setup.backends) and (reason := _shell_use(staged, front)):
        yield f"{name} {reason}, but the agent has no shell. Give Runner(sandbox=True), or Agent(shell=True)."


def _lacks_shell(backend: Backend, setup: Setup) -> bool:
    """Only the built-in agent has a `shell` argument. With None, it has a shell in a sandbox."""
    shell = arguments_of(backend).get("shell", True)
    return setup.sandbox is None if shell is None else not shell


def _shell_use(staged: StagedSkill, front: FrontMatter) -> str | None:
    scripts = [name for name in staged.files if name.endswith(_SCRIPT_SUFFIXES) and name in staged.skill.body]
    if scripts:
        return f"refers to {format_list(scripts)}"
    if re.search(r"\bBash\b", front_matter_text(front, "allowed-tools")):
        return "has Bash in its allowed-tools"
    return "has shell commands" if re.search(r"^\s*```(bash|sh|shell)\s*$", staged.skill.body, re.MULTILINE) else None
