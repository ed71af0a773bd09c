"""Calling a config's tools in one trial: check the input, journal the call, and save its files."""

from __future__ import annotations

import base64
import dataclasses
import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import anyio
import attrs

from skilleval._core.effects import Call, OutcomeUnknown, TrialJournal, journalled
from skilleval._core.errors import describe
from skilleval._core.events import ToolResult
from skilleval._core.tools import BoundTool
from skilleval._io.files import sha256
from skilleval._io.json_data import to_jsonable
from skilleval._io.schema import violations
from skilleval._io.sync import call, in_thread
from skilleval._io.text import decode
from skilleval.backends._tools.files import open_inside
from skilleval.backends._tools.schema import bound_in

if TYPE_CHECKING:
    from skilleval.backends._tools.tool import Tool

ATTACHMENTS = "attachments"
"""The folder of the workspace where a tool's files are put."""


class _ToolFailed(Exception):
    """The tool itself failed. A failure of the journal is a different error, and ends the trial."""


class _Refused(_ToolFailed):
    """The tool declined the call and changed nothing."""


def bind_tools(
    tools: Iterable[Tool],
    *,
    workspace: Path,
    journal: TrialJournal | None,
    attach: Callable[[str, bytes], None],
    scope: str = "tool",
) -> tuple[BoundTool, ...]:
    """Makes the tools ready for one trial. `attach` is called on a worker thread, with a relative path."""
    caller = _ToolCaller(workspace, journal, attach, scope)
    return tuple(BoundTool(tool._spec, functools.partial(caller.call, tool)) for tool in tools)


class _ToolCaller:
    """Makes the tool calls of one trial."""

    def __init__(
        self, workspace: Path, journal: TrialJournal | None, attach: Callable[[str, bytes], None], scope: str
    ) -> None:
        self._workspace, self._journal, self._attach = workspace, journal, attach
        self._scopes = (f"{scope}/{number}" for number in itertools.count(1))
        self._in_progress: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._saving = anyio.Lock()
        self._attached: dict[str, str] = {}

    async def call(self, tool: Tool, input: Mapping[str, Any]) -> ToolResult:
        request = to_jsonable(input)
        if wrong := violations(request, tool._spec.parameters):
            return ToolResult(f"The input does not fit the tool's schema: {wrong}", is_error=True)
        position = next(self._scopes)
        # A read is made each time, since a call in between may have changed its answer.
        scope = "" if tool.side_effects else position
        entry = Call(kind="tool", name=tool.name, request=request, scope=scope, side_effects=bool(tool.side_effects))
        try:
            # A call that is identical to one in progress waits for that one's result.
            async with self._in_progress[json.dumps([tool.name, scope or request], sort_keys=True)]:
                answer = await journalled(self._journal, entry, lambda: _answer(tool, request), (_Refused,))
        except _ToolFailed as error:
            return ToolResult(str(error), is_error=True)
        except OutcomeUnknown as error:
            return ToolResult(f"{error} It was not called again.", is_error=True)
        if not isinstance(answer, dict) or answer.keys() != {"content", "is_error", "files"}:
            # The user settled an uncertain call, and gave its result as a plain value.
            return ToolResult("OK" if answer is None else _text(answer))
        lines = [answer["content"]] if answer["content"] else []
        for name, content in answer["files"].items():
            async with self._saving:
                lines.append(await in_thread(self._save, name, base64.b64decode(content)))
        return ToolResult("\n".join(lines), is_error=answer["is_error"])

    def _save(self, wanted: str, content: bytes) -> str:
        """Saves a tool's file, and returns a line for the agent. If the name is taken, it gets a number."""
        path = PurePosixPath(wanted)
        for number in itertools.count(1):
            name = str(path if number == 1 else path.with_stem(f"{path.stem}-{number}"))
            if self._attached.get(name.casefold(), digest := sha256(content)) != digest:
                continue
            try:
                if not self._place(f"{ATTACHMENTS}/{name}", content):
                    continue
                remark = f"Saved in the workspace: {ATTACHMENTS}/{name}"
            except OSError as error:
                remark = f"{ATTACHMENTS}/{name} could not be saved in the workspace: {error.strerror}"
            break
        self._attached[name.casefold()] = digest
        self._attach(name, content)
        return remark

    def _place(self, name: str, content: bytes) -> bool:
        try:
            with open_inside(self._workspace, name, "rb") as file:
                return file.read(len(content) + 1) == content
        except FileNotFoundError:
            with open_inside(self._workspace, name, "wb") as file:
                file.write(content)
            return True


async def _answer(tool: Tool, request: dict[str, Any]) -> dict[str, Any]:
    """The tool's answer as the journal keeps it."""
    try:
        if tool.function is None:
            value = _canned(tool, request)
        else:
            # A copy, so that a function which changes its arguments does not change the call's entry in the journal.
            value = await call(functools.partial(tool.function, **{**to_jsonable(request), **bound_in(tool.function)}))
        result = value if isinstance(value, tool.Result) else tool.Result("OK" if value is None else value)
        files = await in_thread(_encoded, result.files) if result.files else {}
        return {"content": _text(result.content), "is_error": bool(result.is_error), "files": files}
    except tool.Refused as error:
        raise _Refused(str(error) or "The tool refused the call.") from error
    except (Exception, SystemExit) as error:
        raise _ToolFailed(describe(error)) from error


def _canned(tool: Tool, request: dict[str, Any]) -> Any:
    """The first canned result that matches the input."""
    result = next((canned for canned in tool.results if _matches(request, canned.when)), tool.result)
    if result is None and tool.results:
        raise tool.Refused("The tool has no result for this input.")
    return result


def _matches(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and _matches(given[key], wanted[key]) for key in wanted)
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def _encoded(files: Mapping[str, bytes | Path]) -> dict[str, str]:
    contents = {name: source if isinstance(source, bytes) else source.read_bytes() for name, source in files.items()}
    return {name: base64.b64encode(content).decode() for name, content in contents.items()}


def _text(value: Any) -> str:
    data = _data(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def _data(value: Any) -> Any:
    if attrs.has(type(value)):
        return _data(attrs.asdict(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _data(dataclasses.asdict(value))
    if isinstance(value, Mapping):
        return {str(key): _data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_data(item) for item in value]
    return decode(value) if isinstance(value, bytes) else to_jsonable(value)
