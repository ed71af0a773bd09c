"""Turns an agent's updates into events, and answers its requests for permission."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any, get_args

import anyio
from acp import schema
from attrs import evolve
from pydantic import ValidationError

from skilleval._core.errors import SkillEvalError
from skilleval._core.events import Event, Message, SkillLoaded, Usage, total_usage
from skilleval._core.logs import NO_EXIT_CODES_NOTE, UNREADABLE_OUTPUT_NOTE
from skilleval.backends._acp.calls import Report, Update, text_of
from skilleval.backends._acp.known import KnownAgent
from skilleval.backends._acp.mocks import MockCalls
from skilleval.backends._acp.permissions import refusal
from skilleval.backends._acp.tokens import TokenCounts, as_usage
from skilleval.backends._programs.opencode.parser import OpenCodeParser
from skilleval.backends._programs.session_files import RequestWatcher, is_invoked
from skilleval.backends._task import Task

_UPDATES_WITH_EVENTS = (
    schema.AgentMessageChunk,
    schema.AgentThoughtChunk,
    schema.ToolCallStart,
    schema.ToolCallProgress,
)
_KINDS_WITH_EVENTS = [get_args(kind.model_fields["session_update"].annotation)[0] for kind in _UPDATES_WITH_EVENTS]
# Gemini CLI reports a failed request as a thought.
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*?)\.? Retrying in \d+s\.\.\.\s*", re.DOTALL)


class UpdateParser(RequestWatcher):
    """Follows one session. It emits the events itself, in the order in which the agent sent them."""

    sign_in = "Give the agent its key with ACP(env=), or its login files with ACP(login=)."
    retry_notice = OpenCodeParser.retry_notice

    def __init__(self, task: Task, program: str, agent: KnownAgent) -> None:
        super().__init__(task, invoked=is_invoked(task))
        self.program, self._agent = program, agent
        self.mocks = MockCalls(task)
        self.has_output = False
        """Whether the agent has said or done anything in this turn."""
        self._session_id: str | None = None
        """Set when the first prompt is sent. What the agent says before that is no part of its work."""
        self._reports: dict[str, Report] = {}
        self._chunks: list[str] = []
        self._chunks_of: tuple[str, str | None] = ("assistant", None)
        """The role and the id of the message that the chunks belong to."""
        self._reply: str | None = None
        self._was_refused = False
        self._last_heard = -math.inf
        self._tokens: list[Usage] = []
        self._cost: float | None = None

    def start_turn(self, session_id: str) -> None:
        if self._session_id is not None:
            self._last_heard = anyio.current_time()
        self._session_id, self.has_output = session_id, False

    async def on_update(self, params: Any) -> None:
        if self._session_id is None:
            return
        self.read_stderr()
        try:
            notification = schema.SessionNotification.model_validate(params)
        except ValidationError:
            if _may_hold_events(params):
                self.note(UNREADABLE_OUTPUT_NOTE)
            return
        update = notification.update
        if notification.session_id != self._session_id:
            if isinstance(update, _UPDATES_WITH_EVENTS):
                self._note_sub_agent()
        elif isinstance(update, schema.AgentMessageChunk | schema.AgentThoughtChunk):
            self._on_chunk(update)
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            report = self._report(update)
            report.update(update)
            await self._on_progress(report)
        elif isinstance(update, schema.UsageUpdate) and update.cost and update.cost.currency == "USD":
            # An agent with no price for its model says 0.
            self._cost = update.cost.amount if 0 < update.cost.amount < math.inf else None

    async def on_permission(self, request: schema.RequestPermissionRequest) -> schema.RequestPermissionResponse:
        report = self._report(request.tool_call)
        report.ask(request.tool_call)
        # One call may need several permissions.
        report.refusal = report.refusal or await refusal(self.task, report.call(), was_asked=True)
        self._was_refused = report.refusal is not None
        # With "always", the agent would not ask about the next call.
        kinds = ["reject_once"] if report.refusal else ["allow_once", "allow_always"]
        option = next((option for kind in kinds for option in request.options if option.kind == kind), None)
        if option is not None:
            chosen = schema.AllowedOutcome(option_id=option.option_id, outcome="selected")
            return schema.RequestPermissionResponse(outcome=chosen)
        if not report.refusal:
            raise SkillEvalError(f"{self.program} asked about {report.call().name}, but gave no way to allow it.")
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    def is_silent(self) -> bool:
        """Whether it has run no tool and said nothing for half of its time. It is then waiting for its model."""
        if any(not report.is_closed and not report.refusal for report in self._reports.values()):
            return False
        return anyio.current_time() - self._last_heard >= (self.task.timeout or math.inf) / 2

    def count(self, counts: TokenCounts | None) -> None:
        """Takes in the tokens that came with the end of a turn."""
        if counts is None:
            return
        if self._agent.counts_last_request_only:
            self.note(f"{self.program} reports only the tokens of its last request, so the total is not known.")
            return
        tokens = as_usage(counts, self._agent)
        if tokens is None:
            self.note(f"{self.program} did not give both its input and output tokens, so they are not counted.")
            return
        # By the protocol each count includes the earlier turns. One that has not grown cannot.
        has_grown = (tokens.total_tokens or 0) > (total_usage(self._tokens).total_tokens or 0)
        self._tokens = [tokens] if has_grown and not self._agent.counts_each_prompt_apart else [*self._tokens, tokens]

    def usage(self) -> Usage:
        return evolve(total_usage(self._tokens), cost_usd=self._cost)

    def end_turn(self) -> str | None:
        """Emits what was waiting for more, and gives the turn's last message if nothing came after it."""
        for report in self._reports.values():
            if report.refusal and not report.is_closed:
                self._close(report)
            elif not report.is_emitted and self.mocks.is_running(report.call()):
                report.is_emitted = report.is_closed = True
            elif not report.is_emitted:
                self._emit_call(report)
        self._emit(self.mocks.unreported())
        self._end_message()
        if self._was_refused:
            self.note(f"{self.program} said nothing more after a tool call was refused.")
        reply, self._reply = self._reply, None
        return reply

    def _on_chunk(self, chunk: schema.AgentMessageChunk | schema.AgentThoughtChunk) -> None:
        text, role = text_of(chunk.content), "assistant" if isinstance(chunk, schema.AgentMessageChunk) else "reasoning"
        if role == "reasoning" and (retry := _RETRY.fullmatch(text)):
            self.retries.append(retry[1])
            return
        self._heard()
        self._was_refused = False
        if (role, chunk.message_id) != self._chunks_of:
            self._end_message()
        self._chunks_of = (role, chunk.message_id)
        self._chunks.append(text)

    def _end_message(self) -> None:
        text, role = "".join(self._chunks), self._chunks_of[0]
        self._chunks.clear()
        if text.strip():
            self.task.emit(Message(text, role=role))
            self._reply = text if role == "assistant" else self._reply

    def _report(self, update: Update) -> Report:
        self._heard()
        known = self._reports.get(update.tool_call_id)
        # Some models give every call the same id.
        if known is None or (known.is_closed and not isinstance(update, schema.ToolCallProgress)):
            self._end_message()
            self._reply = None
            known = Report(update.tool_call_id, self._agent, [tool.spec.name for tool in self.task.tools])
            self._reports[update.tool_call_id] = known
        return known

    async def _on_progress(self, report: Report) -> None:
        if report.is_closed:
            return
        call = report.call()
        if report.status == "completed" and call.name not in report.mocks:
            reason = report.refusal or await refusal(self.task, call, was_asked=report.was_asked)
            if reason:
                report.refusal = None
                self._close(report)
                how = "against the rules" if report.was_asked else "without asking. Set it to ask before each tool"
                raise SkillEvalError(f"{self.program} used {call.name} {how}. The rule that was not kept: {reason}")
        if report.has_ended:
            self._close(report)
        elif report.status == "in_progress" and not report.is_emitted and report.has_full_input():
            self._emit_call(report)

    def _emit_call(self, report: Report) -> None:
        report.is_emitted = True
        call = report.call()
        self.task.emit(call)
        if call.name == "Agent":
            self._note_sub_agent()

    def _close(self, report: Report) -> None:
        report.is_closed = True
        call, result = report.call(), report.result()
        served = None if report.is_emitted or report.refusal else self.mocks.take(call, result)
        if served:
            report.is_emitted = True
            self._emit(served)
            return
        if not report.is_emitted:
            self._emit_call(report)
        self.task.emit(result)
        if result.is_error:
            return
        if call.name == "Bash" and report.exit_code() is None:
            self.note(NO_EXIT_CODES_NOTE)
        if call.name == "Skill" and isinstance(call.input.get("skill"), str):
            self.task.emit(SkillLoaded(call.input["skill"]))
        elif call.name == "Skill" or (call.name == "Read" and not call.input):
            # It loaded or read something, and did not say what.
            self.note(UNREADABLE_OUTPUT_NOTE)

    def _heard(self) -> None:
        self.has_output, self._last_heard = True, anyio.current_time()
        self._emit(self.on_model_output())

    def _note_sub_agent(self) -> None:
        self.note(f"{self.program} started a sub-agent, whose work it does not report.")
        self.note(UNREADABLE_OUTPUT_NOTE)

    def _emit(self, events: Iterable[Event]) -> None:
        for event in events:
            self.task.emit(event)


def _may_hold_events(params: Any) -> bool:
    """Whether an update that is not valid may be one that we need. Newer agents send kinds that we do not know."""
    update = params.get("update") if isinstance(params, dict) else None
    kind = update.get("sessionUpdate") if isinstance(update, dict) else None
    return not isinstance(kind, str) or kind in _KINDS_WITH_EVENTS
