"""What a backend reports with `task.emit`, and what a Runner's `on_event` and `on_agent_event` are told."""

from skilleval._core.events import Event, Message, SkillLoaded, ToolCall, ToolResult, Usage
from skilleval._runner.schedule.agent_events import AgentEvent
from skilleval._runner.schedule.progress import Progress, RunFinished, RunStarted, TrialFinished, TrialStarted

__all__ = [
    "AgentEvent",
    "Event",
    "Message",
    "Progress",
    "RunFinished",
    "RunStarted",
    "SkillLoaded",
    "ToolCall",
    "ToolResult",
    "TrialFinished",
    "TrialStarted",
    "Usage",
]
