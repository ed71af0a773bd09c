"""What an agent produced."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from attrs import evolve

from skilleval._collect.files import Files
from skilleval._collect.inputs import Inputs
from skilleval._collect.keys import Source, lookups
from skilleval._collect.omissions import PAST_EVENT_LIMIT, omissions_of
from skilleval._collect.output import Output, tool_matches
from skilleval._core.attempt import Attempt
from skilleval._core.case import Case
from skilleval._core.errors import SkillEvalError, suggest
from skilleval._core.events import SkillLoaded, ToolCall, Transcript, Usage, total_usage
from skilleval._documents import Damaged, Unreadable, read_text

_T = TypeVar("_T")


class DamagedOutput(SkillEvalError):
    """A file that the agent wrote is broken. A judge that raises this fails the trial."""


class Outputs(Mapping[str, Any]):
    """Typed attributes, and a read-only mapping with the keys that `eval.yaml` checks use."""

    def __init__(
        self,
        *,
        files: Files,
        edited: Collection[str],
        declared: tuple[Output, ...],
        attempt: Attempt,
        read_transcript: Callable[[], Transcript],
        folder: Path,
        read_log: Callable[[str], str] = lambda name: "",
        case: Case | None = None,
        inputs: Inputs | None = None,
    ) -> None:
        self.files = files._lacking(omissions_of(attempt))
        """Every collected file, by its workspace path."""
        self.modified_files = files.only(edited)
        """The input files that the agent edited in place."""
        self.reply = attempt.reply
        self.notes = attempt.notes
        """What could not be collected, and other remarks."""
        self.declared = declared
        self._source = Source(attempt, case, folder, read_log)
        self._read_transcript, self._inputs = read_transcript, inputs

    @cached_property
    def transcript(self) -> Transcript:
        return self._read_transcript()

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that match a declared `tool` output or, with none declared, every call."""
        patterns = [output.tool for output in self.declared if output.tool] or [""]
        return tuple(
            event
            for event in self.transcript
            if isinstance(event, ToolCall) and any(tool_matches(each, event.name) for each in patterns)
        )

    @property
    def usage(self) -> Usage:
        recorded = self._source.attempt
        return recorded.usage if recorded.started_at else total_usage(self.transcript)

    def text(self, path: str) -> str:
        """A collected file as text that a person could read: Word, Excel, PowerPoint, PDF, HTML or plain text.

        Args:
            path: The file's path in the workspace.

        Raises:
            KeyError: The agent wrote no such file.
            SkillEvalError: The file gives no text. A judge that lets this through fails the trial if the agent left
                the file damaged. Otherwise its result is an error: the file was not kept, is encrypted, too large or
                not text, or needs the `documents` extra.
        """
        return read_with(read_text, self, path)

    def of_step(self, step_id: str) -> Outputs:
        """The same files, with the reply, the trace and the usage of one step."""
        attempt = self._source.attempt
        ids = [each.id for each in attempt.steps]
        if step_id not in ids:
            raise SkillEvalError(f'No step "{step_id}" ran. {suggest(step_id, ids)}')
        step, *later = attempt.steps[ids.index(step_id) :]
        events = self.transcript[step.first_event : later[0].first_event if later else None]
        own = {name: getattr(step, name) for name in ("prompt", "ending", "error", "reply", "exit_code", "duration")}
        afterwards = self.transcript[step.first_event + len(events) :]
        if not all(isinstance(event, Usage | SkillLoaded) for event in afterwards):
            # The limit on events was reached only after this step.
            own["omitted"] = tuple(omission for omission in attempt.omitted if omission.reason != PAST_EVENT_LIMIT)
        return Outputs(
            files=self.files,
            edited=self.modified_files,
            declared=self.declared,
            attempt=evolve(attempt, usage=total_usage(events), steps=(evolve(step, first_event=0),), **own),
            read_transcript=lambda: events,
            folder=self._source.folder,
            case=self._source.case,
            inputs=self._inputs,
        )

    @cached_property
    def _lookups(self) -> Mapping[str, Callable[[], Any]]:
        return lookups(self, self._source)

    def __getitem__(self, key: str) -> Any:
        if key not in self._lookups:
            raise KeyError(f"{key} (the keys are {', '.join(self._lookups)})")
        return self._lookups[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._lookups

    def __iter__(self) -> Iterator[str]:
        return iter(self._lookups)

    def __len__(self) -> int:
        return len(self._lookups)

    def __repr__(self) -> str:
        return f"Outputs(files={list(self.files)}, reply={self.reply!r:.80})"


def attempt_in(outputs: Outputs) -> Attempt:
    """The attempt that these outputs are from."""
    return outputs._source.attempt


def read_with(reader: Callable[[bytes, str], _T], outputs: Outputs, path: str) -> _T:
    """Applies a reader of documents to a collected file. Damage is the agent's fault, except in an input."""
    try:
        return reader(outputs.files.read_bytes(path), path)
    except Damaged as error:
        if any(file.path == path and file.is_input for file in attempt_in(outputs).files):
            raise Unreadable(f"The case's own input is damaged. {error}") from error
        raise DamagedOutput(str(error)) from error


def inputs_of(outputs: Outputs) -> Inputs | None:
    """The files that the agent started with. None when they were not kept, as in the runs of 0.1.0."""
    return outputs._inputs
