"""An agent's reports of a tool call, turned into the names and arguments that all backends use."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from acp import schema
from attrs import define, field

from skilleval._core.events import ToolCall, ToolResult
from skilleval.backends._acp.known import KnownAgent
from skilleval.backends._programs.gemini.parser import TOOL_NAMES as GEMINI_NAMES
from skilleval.backends._programs.opencode.parser import TOOL_NAMES as OPENCODE_NAMES

TOOLS = tuple(dict.fromkeys(OPENCODE_NAMES.values()))

_BY_NAME = {**GEMINI_NAMES, **OPENCODE_NAMES, **{tool.lower(): tool for tool in TOOLS}, "list_directory": "Glob"}
_BY_KIND = {
    "execute": "Bash",
    "read": "Read",
    "edit": "Edit",
    "delete": "Edit",
    "move": "Edit",
    "search": "Grep",
    "fetch": "WebFetch",
}
_ARGUMENT_NAMES = {
    "filePath": "file_path",
    "filepath": "file_path",
    "oldString": "old_string",
    "newString": "new_string",
    "replaceAll": "replace_all",
    "cmd": "command",
}
_FILE_TOOLS = ("Read", "Write", "Edit")
_EXIT_CODE_NAMES = ("exit", "exit_code", "exitCode")
_QUOTED_NAME = re.compile(r'"([^"]+)"')

Update = schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate


@define
class Report:
    """All that the agent has said so far about one tool call."""

    id: str
    agent: KnownAgent
    mocks: Collection[str]
    """The full names of the task's mock tools."""
    name: str | None = None
    first_title: str = ""
    """Later titles describe the progress. The first is often the tool's name."""
    kind: str = "other"
    status: str = "pending"
    raw_input: Any = None
    raw_output: Any = None
    content: list[Any] = field(factory=list)
    paths: list[str] = field(factory=list)
    refusal: str | None = None
    was_asked: bool = False
    is_emitted: bool = False
    is_closed: bool = False

    def update(self, update: Update) -> None:
        """Takes in the fields that the update has."""
        self.name = update.name or self.name
        self.first_title = self.first_title or update.title or ""
        self.kind = update.kind or self.kind
        self.status = update.status or self.status
        self.raw_input = update.raw_input or self.raw_input
        self.raw_output = self.raw_output if update.raw_output is None else update.raw_output
        self.content = self.content if update.content is None else list(update.content)
        self.paths = [location.path for location in update.locations or ()] or self.paths

    def ask(self, update: schema.ToolCallUpdate) -> None:
        """Takes in a request for permission, whose input may be only a summary of what was reported before."""
        before, self.was_asked = self.raw_input, True
        self.update(update)
        if isinstance(before, dict) and isinstance(self.raw_input, dict):
            # The command that it asks about is the one that will run.
            asked = {key: value for key, value in self.raw_input.items() if key in ("command", "cmd")}
            self.raw_input = {**self.raw_input, **before, **asked}

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    def has_full_input(self) -> bool:
        """Whether it is a tool that we know, with its main argument. Any other call may turn out to be a mock's."""
        call = self.call()
        return call.name in TOOLS and bool(call.input.get("command") if call.name == "Bash" else call.input)

    def call(self) -> ToolCall:
        tool = self._tool()
        return ToolCall(tool, self._input(tool), id=self.id)

    def result(self) -> ToolResult:
        failed = self.status == "failed" or bool(self._tool() == "Bash" and self.exit_code())
        return ToolResult(self.refusal or self._output(), id=self.id, is_error=failed or bool(self.refusal))

    def exit_code(self) -> int | None:
        """A command's exit code. The protocol has no field for it, so it is None for many agents."""
        output = self.raw_output if isinstance(self.raw_output, dict) else {}
        for place in (output, output.get("metadata")):
            for name in _EXIT_CODE_NAMES:
                if isinstance(place, dict) and isinstance(place.get(name), int):
                    return int(place[name])
        return None

    def _tool(self) -> str:
        from_id = self.id.rpartition("__")[0] if self.agent.title_is_input else ""
        own = self.name or from_id or self.first_title
        for mock in self.mocks:
            if _letters(own) in (_letters(mock), _letters(mock.removeprefix("mcp__"))):
                return mock
        by_name, by_kind = _BY_NAME.get(own.lower()), _BY_KIND.get(self.kind)
        # The title of a command may be the command itself, such as "read".
        if by_name and by_kind != "Bash":
            return by_name
        # The kind says little about an MCP server's tool.
        return own if own.startswith("mcp__") else by_kind or own or self.kind

    def _input(self, tool: str) -> dict[str, Any]:
        raw = self.raw_input
        given = dict(raw) if isinstance(raw, dict) else {} if raw is None else {"input": raw}
        if tool not in TOOLS:
            return given
        renames = {**_ARGUMENT_NAMES, **({"name": "skill"} if tool == "Skill" else {})}
        renames |= {"path": "file_path"} if tool in _FILE_TOOLS else {}
        return dict(self._implied(tool)) | {renames.get(key, key): value for key, value in given.items()}

    def _implied(self, tool: str) -> Iterator[tuple[str, str]]:
        """The arguments that show in the call's other fields."""
        if tool in _FILE_TOOLS and self.paths:
            yield "file_path", self.paths[0]
        for part in self.content:
            if isinstance(part, schema.FileEditToolCallContent) and tool in ("Write", "Edit"):
                yield "file_path", part.path
                if tool == "Write":
                    yield "content", part.new_text
        if self.agent.title_is_input and tool == "Bash":
            yield "command", self.first_title
        if self.agent.title_is_input and tool == "Skill" and (name := _QUOTED_NAME.match(self.first_title)):
            yield "skill", name[1]

    def _output(self) -> str:
        parts = (part.content for part in self.content if isinstance(part, schema.ContentToolCallContent))
        text, raw = "\n".join(map(text_of, parts)), self.raw_output
        if text or raw is None:
            return text
        raw = raw.get("output", raw) if isinstance(raw, dict) else raw
        return raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)


def text_of(block: Any) -> str:
    """A content block as text. One that has none, such as a picture, is named."""
    inner = getattr(block, "resource", block)
    text = getattr(inner, "text", None)
    return text if isinstance(text, str) else f"[{getattr(inner, 'uri', None) or block.type}]"


def _letters(name: str) -> str:
    """Agents join a server's name to its tool's in many ways."""
    return re.sub(r"[\W_]+", "_", name)
