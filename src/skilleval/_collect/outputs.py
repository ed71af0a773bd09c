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
    """What the agent produced in one trial.

    It is also a read-only mapping, with the keys that the checks of an `eval.yaml` use:

    - `files`: Each path and its text, with LF line ends. A binary file is `{"_binary": True, "path": ..., "name":
      ...}`. A modified file is listed under `_modified/`.
    - `<name>_content`, `<name>_file`: The text and the location of an output's first text file, or "". The name is the
      last part of the output's `path`, or `main` if none is declared.
    - `modified_files`: Each path and its text, for edited inputs and for new files outside the declared outputs.
    - `tool_calls`: Each call's `name` and `input`. A declared `tool` output leaves out the calls of sub-agents.
    - `reply`, `conversation`: The agent's last message, and everything that the main agent said.
    - `events`: A flat list of `assistant`, `tool_result` and `result` entries, in the same form for every agent.
    - `inputs`, `annotations`: The case's input as text, and its annotations as a mapping.
    - `annotation_<key>_content`: The text of the file that this annotation names.
    - `stdout`, `stderr`, `exit_code`, `duration_s`: Those of the agent's process. A timeout is exit code -1.
    - `token_usage`, `cost_usd`, `num_turns`: None if unknown.
    - `case_dir`: The folder that holds the collected files.
    - `steps`, `hook_outputs`: The result of each step, and the `data` that hooks gave.

    New files outside the declared outputs are collected for an `InlineCheck`, a module judge or a template.
    Dependencies, caches and the top-level folders `.claude`, `.agents`, `.codex`, `.gemini`, `.opencode`, `.work`,
    `hooks` and `subagents` do not count. If an output `path` is declared, cloned repositories do not count either, and
    a batch collects no such files. `outputs["files"]` finds a new file both as `a.json` and as `_modified/a.json`. It
    lists the second name if an output `path` is declared or the check's code mentions `_modified`, and otherwise the
    first.

    Attributes:
        files: Every collected file, by its path in the workspace.
        modified_files: The input files that the agent edited.
        reply: The agent's last message.
        notes: What could not be collected, and other remarks.
        declared: The outputs that were declared.
    """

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
        self.modified_files = files.only(edited)
        self.reply = attempt.reply
        self.notes = attempt.notes
        self.declared = declared
        self._source = Source(attempt, case, folder, read_log)
        self._read_transcript, self._inputs = read_transcript, inputs

    @cached_property
    def transcript(self) -> Transcript:
        """The agent's events, in order."""
        return self._read_transcript()

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that match a declared `tool` output, or every call if none is declared."""
        patterns = [output.tool for output in self.declared if output.tool] or [""]
        return tuple(
            event
            for event in self.transcript
            if isinstance(event, ToolCall) and any(tool_matches(pattern, event.name) for pattern in patterns)
        )

    @property
    def usage(self) -> Usage:
        """The tokens and the cost that the agent reported."""
        recorded = self._source.attempt
        return recorded.usage if recorded.started_at else total_usage(self.transcript)

    def text(self, path: str) -> str:
        """Reads a collected file as text that a person could read: Word, Excel, PowerPoint, PDF, HTML or plain text.

        These parts of a document are read:

        - Word (.docx, .docm, .dotx): Headings, paragraphs, lists without their numbers, tables, headers, footers,
          footnotes, endnotes, text boxes, comments, tracked changes, link targets and chart data.
        - Excel (.xlsx, .xlsm, .xltx): The addresses, formulas, values, comments, headers and footers of every sheet,
          hidden ones too, and defined names and the ranges of charts. Conditional formats, validation rules and pivot
          definitions are not read.
        - PowerPoint (.pptx, .pptm, .potx, .ppsx): The text, groups, tables, diagrams, chart data, notes and comments of
          every slide, hidden ones too. Text that is only on a layout or a master is not read.
        - PDF: The text of each page, form fields and annotations. Scanned text is not read.
        - HTML: Its text, and then its source without embedded base64 data.

        A document may have up to 100 MB, or 500 MB in 20,000 parts when it is unzipped. An XML part other than a sheet
        or its strings may have 30 MB, and a PDF may have 2,000 pages. The text is extracted in three forms (to read, to
        search and to compare), which together may have 100 million characters.

        Args:
            path: The file's path in the workspace.

        Returns:
            The text. For a document, it has labels such as "[Slide 2]" and the addresses of cells.

        Raises:
            KeyError: The agent wrote no such file.
            SkillEvalError: The file gives no text. If a judge does not catch this and the agent left the file damaged,
                the trial fails. Otherwise the judge's result is an error: the file was not kept, is encrypted, is too
                large, is not text, or needs the `documents` extra.
        """
        return read_with(read_text, self, path)

    def of_step(self, step_id: str) -> Outputs:
        """The outputs of one step.

        Args:
            step_id: The id of the step.

        Returns:
            The same files, with the reply, the transcript and the usage of that step only.

        Raises:
            SkillEvalError: No step with this id ran.
        """
        attempt = self._source.attempt
        ids = [done.id for done in attempt.steps]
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
