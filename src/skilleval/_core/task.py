"""What a backend is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import field, fields, frozen

from skilleval._core.events import Event
from skilleval._core.logs import Logs

if TYPE_CHECKING:
    from skilleval._suite.skill import Skill


class IfSupported(float):
    """A format's default for a setting. Nobody asked for it, so a backend that cannot honour it may run."""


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
    """Tool patterns such as "Read" or "Bash(git *)". When given, other tools are refused."""
    deny: Sequence[str] = ()

    def in_use(self) -> set[str]:
        return {each.name for each in fields(Settings) if getattr(self, each.name) not in (None, (), [])}


@frozen(kw_only=True)
class Task:
    """One piece of work for an agent. It never holds annotations, goldens or expectations."""

    prompt: str
    workspace: Path
    skill: Skill | None = None
    """The copy that is staged in the workspace."""
    case_id: str = ""
    trial: int = 1
    env: Mapping[str, str] = field(factory=dict, repr=False)
    """The whole environment for a child process: an allow-list of yours, plus the config's `env`."""
    arguments: str | None = None
    """Set when the skill is invoked explicitly; `prompt` is then "/<skill> <arguments>"."""
    input: Mapping[str, Any] = field(factory=dict, repr=False)
    inputs: Sequence[str] = ()
    """The workspace paths of the case's input files."""
    timeout: float | None = None
    settings: Settings = Settings()
    read_only: bool = False
    """True when the agent serves as a judge model, and should get no tools but those that read."""
    logs: Logs = field(factory=Logs, repr=False)
    """Raw output to keep with the transcript."""
    emit: Callable[[Event], None] = field(default=lambda event: None, repr=False)
    """Records something the agent did. It may be called from any thread."""
