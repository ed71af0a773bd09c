"""What `optimize` gives."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from attrs import field, frozen

from skilleval._compare.comparison import Comparison
from skilleval._compare.history import History
from skilleval._compare.sentences import verdict_line
from skilleval._core.data import Serializable, Shape
from skilleval._core.display import Reported
from skilleval._core.errors import SkillEvalError
from skilleval._core.paths import memory_folder_of
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import display_path, replace_file
from skilleval._record.run import Run
from skilleval.improve._subject import Source, Target, Texts, diff_of
from skilleval.stats import Difference

if TYPE_CHECKING:
    from skilleval._report import Summary


@frozen(kw_only=True, eq=False)
class Attempt(Serializable):
    """One edit that `optimize` tried.

    Attributes:
        number: Its place in the search.
        summary: The proposing model's description of the edit.
        status: "kept" means only that the search built on the edit. A "dropped" edit did no better on the training
            cases. A "rejected" edit was never run.
        reason: Why it has that status.
        diff: The difference from the best version before it.
        run: Its run on the training cases, if it has one.
        version: Its name in the history.
    """

    number: int
    summary: str
    status: Literal["kept", "dropped", "rejected"]
    reason: str
    diff: str = field(default="", repr=False)
    run: Run | None = field(default=None, repr=False)
    version: str | None = None


@frozen(kw_only=True, repr=False, eq=False)
class Optimization(Reported):
    """The outcome of `optimize`. Your files do not change until you call `apply`.

    Attributes:
        target: What was edited.
        improved: Whether the best edit beat the original on fresh trials of the held-out cases.
        texts: The improved text of each file by its name, or of the prompt as "prompt". Empty unless `improved`.
        attempts: Every edit that was proposed.
        training: The ids of the training cases.
        held_out: The ids of the held-out cases.
        difference: The held-out test, which counts the trigger check too. None if the test was not made.
        comparison: The two runs behind that test.
        history: The history that holds the attempts.
        cost_usd: The cost of the agent, the judges and the proposing model, over the whole job.
        cost_is_partial: Whether `cost_usd` has a figure that leaves something out, such as an answer with no cost.
        cost_is_estimate: Whether some of `cost_usd` was worked out from list prices.
        stop_reason: Why the job is unfinished, if it is.
        notes: Anything else that a reader should know.
        run_id: The id of the job. Give it to `optimize` again to resume.
    """

    target: Target
    improved: bool
    texts: Texts
    attempts: tuple[Attempt, ...]
    training: tuple[str, ...]
    held_out: tuple[str, ...]
    difference: Difference | None
    comparison: Comparison | None
    history: History
    cost_usd: float | None
    cost_is_partial: bool = False
    cost_is_estimate: bool = False
    stop_reason: str | None
    notes: tuple[str, ...]
    run_id: str
    _original: Texts
    _sources: Mapping[str, Source]

    _shape = Shape(omit=("texts",))

    @property
    def diff(self) -> str:
        """A unified diff from the original. Empty unless `improved`."""
        return diff_of(self._original, {**self._original, **self.texts})

    @property
    def verdict_line(self) -> str:
        """The outcome, in a sentence or two."""
        if self.stop_reason:
            return f'Unfinished. {self.stop_reason} To go on, pass run_id="{self.run_id}".'
        if self.difference is not None:
            figures = verdict_line(self.difference).replace(" on this suite", "", 1)
            outcome = "Improved" if self.improved else "Not improved"
            return f"{outcome}. On the held-out cases it is {figures[0].lower()}{figures[1:]}"
        if self.attempts:
            return f"Not improved. Of {pluralize(len(self.attempts), 'edit')}, none did better on the training cases."
        return "Nothing to improve: no training case fell short. Add harder cases, or give feedback."

    def apply(self) -> tuple[Path, ...]:
        """Writes the improvement to your files.

        Returns:
            The paths of the files.

        Raises:
            SkillEvalError: There is no improvement, the text has no file of its own, or a file has changed meanwhile or
                cannot be replaced. No file is written then.
        """
        if not self.improved:
            raise SkillEvalError(f"There is nothing to apply. {self.verdict_line}")
        if not self._sources:
            raise SkillEvalError('A prompt has no file of its own. Put .texts["prompt"] where your config sets it.')
        if any(memory_folder_of(source.path) for source in self._sources.values()):
            raise SkillEvalError("A skill from memory has no files of its own. Take its new files from .texts.")
        sources = [(self._sources[name], self._sources[name].encoded(text)) for name, text in self.texts.items()]
        if changed := [
            display_path(source.path)
            for source, new in sources
            if not source.path.is_file() or source.path.read_bytes() not in (source.content, new)
        ]:
            raise SkillEvalError(
                f"Nothing was written, because {format_list(changed)} changed meanwhile. Merge .diff yourself."
            )
        if locked := [
            display_path(source.path) for source, _ in sources if not os.access(source.path.resolve().parent, os.W_OK)
        ]:
            raise SkillEvalError(f"Nothing was written, because {format_list(locked)} cannot be replaced. Use .diff.")
        for source, new in sources:
            _rewrite(source.path.resolve(), new)
        return tuple(source.path for source, _ in sources)

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each attempt."""
        return [
            {"attempt": attempt.number, "summary": attempt.summary, "status": attempt.status, "reason": attempt.reason}
            | {"version": attempt.version, "run_id": attempt.run and attempt.run.id}
            for attempt in self.attempts
        ]

    def _summary(self) -> Summary:
        from skilleval.improve._views import optimization_summary

        return optimization_summary(self)

    def __repr__(self) -> str:
        state = "unfinished" if self.stop_reason else "improved" if self.improved else "not improved"
        return f"<Optimization of the {self.target}: {state}, {pluralize(len(self.attempts), 'attempt')}>"


def _rewrite(path: Path, content: bytes) -> None:
    mode = path.stat().st_mode
    replace_file(path, content)
    path.chmod(mode)
