"""Judges of how the agent went about its work."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Literal

from attrs import field, frozen

from skilleval._collect.omissions import was_cut
from skilleval._collect.outputs import attempt_in
from skilleval._core.errors import ConfigError, suggest
from skilleval._core.events import ToolCall, with_results
from skilleval._core.logs import NO_EXIT_CODES_NOTE, start_of
from skilleval._core.reads import files_read, files_searched, has_suffix
from skilleval._core.score import Score
from skilleval._core.values import as_strings
from skilleval._core.wording import format_list, pluralize
from skilleval.judges._base import BaseJudge
from skilleval.judges._content import compact_json
from skilleval.judges._context import Context
from skilleval.judges._unseen import undecided, unseen_events, untraced

_MATCHES = ("suffix", "exact", "basename")


@frozen(kw_only=True)
class ConsultedDocs(BaseJudge):
    """Passes if the agent read enough of the files in the case's `expected_files` annotation, or if there are none.

    Args:
        min_coverage: The share of those files that it must read, from 0 to 1.
        match: What must be the same in the path that was read: its end ("suffix"), the whole path in the workspace
            ("exact"), or the file's name ("basename").
        include_subagents: Count the files that sub-agents read.
        include_grep: Count the files that the agent searched.
        preloaded_files: Files that the agent is given without asking, such as CLAUDE.md. They count as read.
    """

    min_coverage: float = 0.8
    match: Literal["suffix", "exact", "basename"] = "suffix"
    include_subagents: bool = True
    include_grep: bool = True
    preloaded_files: tuple[str, ...] = field(default=(), converter=as_strings)
    name: str = "consulted_docs"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not isinstance(self.min_coverage, int | float) or not 0 <= self.min_coverage <= 1:
            raise ConfigError(f"min_coverage must be a number from 0 to 1, not {self.min_coverage!r}.")
        if self.match not in _MATCHES:
            raise ConfigError(f'match: "{self.match}" is not a way to match. {suggest(str(self.match), _MATCHES)}')

    def __call__(self, ctx: Context, /) -> Score:
        expected = as_strings(ctx.case.annotations.get("expected_files") or ())
        if not expected:
            return Score(True, "The case lists no expected_files.")
        if error := untraced(ctx, "what it read"):
            return error
        read, unseen = self._read(ctx)
        missed = [wanted for wanted in expected if not any(self._is_same(path, wanted) for path in read)]
        found = len(expected) - len(missed)
        reason = f"Read {found} of {pluralize(len(expected), 'expected file')}."
        if missed:
            reason += f" Missed: {format_list(missed)}"
        passed = found / len(expected) >= self.min_coverage
        return undecided(reason, unseen) if unseen and not passed else Score(passed, reason)

    def _read(self, ctx: Context) -> tuple[list[str], list[str]]:
        """The files that it surely read, and why there may be more."""
        read, lost = list(self.preloaded_files), unseen_events(ctx)
        unseen = list(lost)
        for call, result in with_results(ctx.transcript):
            # A result that was not kept may have been an error.
            has_worked = not lost if result is None else not result.is_error
            if not has_worked or not (self.include_subagents or call.parent is None):
                continue
            paths = [*files_read(call), *(files_searched(call) if self.include_grep else ())]
            if was_cut(compact_json([paths, call.input.get("command", call.input.get("cmd"))])):
                unseen.append(f"The input of a {call.name} call was cut, because it is too long.")
            else:
                read += paths
        return read, unseen

    def _is_same(self, read: str, expected: str) -> bool:
        if self.match == "exact":
            # The workspace's own location differs in every trial, so it cannot be part of what is expected.
            return PurePosixPath(expected) in map(PurePosixPath, (read, read.partition("/workspace/")[2]))
        return has_suffix(read, PurePosixPath(expected).name if self.match == "basename" else expected)


@frozen(kw_only=True)
class NoToolErrors(BaseJudge):
    """Passes if none of the collected tool calls returned an error."""

    name: str = "no_tool_errors"

    def __call__(self, ctx: Context, /) -> Score:
        if error := untraced(ctx, "whether a tool call failed"):
            return error
        captured = set(map(id, ctx.outputs.tool_calls))
        failed: list[tuple[ToolCall, str]] = [
            (call, result.content)
            for call, result in with_results(ctx.transcript)
            if id(call) in captured and result is not None and result.is_error
        ]
        details = format_list((f"{call.name}: {start_of(content, 200)}" for call, content in failed), separator="; ")
        reason = f"{len(failed)} of {pluralize(len(captured), 'call')} failed. {details}".strip()
        if not failed and (unseen := unseen_events(ctx)):
            return undecided(reason, unseen)
        has_commands = any(call.name == "Bash" for call in ctx.outputs.tool_calls)
        if not failed and has_commands and NO_EXIT_CODES_NOTE in attempt_in(ctx.outputs).notes:
            return Score(error=NO_EXIT_CODES_NOTE)
        return Score(not failed, reason)
