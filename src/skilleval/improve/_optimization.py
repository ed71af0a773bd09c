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
    """One proposed edit. "kept" only means that the search built on it."""

    number: int
    summary: str
    """The proposer's words."""
    status: Literal["kept", "dropped", "rejected"]
    """A dropped edit did no better on the training cases. A rejected one was never run."""
    reason: str
    diff: str = field(default="", repr=False)
    """Against the best version before it."""
    run: Run | None = field(default=None, repr=False)
    version: str | None = None
    """Its name in the history."""


@frozen(kw_only=True, repr=False, eq=False)
class Optimization(Reported):
    """The outcome of a search for a better version. Nothing of yours has changed until you call `apply`."""

    target: Target
    improved: bool
    """Whether the best edit beat the original on fresh trials of the held-out cases."""
    texts: Texts
    """Each file's name, or "prompt", -> its improved text. Empty unless `improved`."""
    attempts: tuple[Attempt, ...]
    training: tuple[str, ...]
    """Case ids, as is `held_out`."""
    held_out: tuple[str, ...]
    difference: Difference | None
    """The one held-out test, with the trigger check counted. None if it was not made."""
    comparison: Comparison | None
    """The two runs behind that test."""
    history: History
    cost_usd: float | None
    """Of the agent, the judges and the proposer, over the whole job."""
    cost_is_estimate: bool = False
    stop_reason: str | None
    """Why the job is unfinished, if it is. Pass `run_id` again to resume it."""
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
        """Writes the improvement to your files, and gives their paths. If one has changed meanwhile, it writes none."""
        if not self.improved:
            raise SkillEvalError(f"There is nothing to apply. {self.verdict_line}")
        if not self._sources:
            raise SkillEvalError('A prompt has no file of its own. Put .texts["prompt"] where your config sets it.')
        if any(memory_folder_of(source.path) for source in self._sources.values()):
            raise SkillEvalError("A skill from memory has no files of its own. Take its new files from .texts.")
        sources = [(self._sources[name], self._sources[name].encoded(text)) for name, text in self.texts.items()]
        if changed := [
            display_path(each.path)
            for each, new in sources
            if not each.path.is_file() or each.path.read_bytes() not in (each.content, new)
        ]:
            raise SkillEvalError(
                f"Nothing was written, because {format_list(changed)} changed meanwhile. Merge .diff yourself."
            )
        if locked := [
            display_path(each.path) for each, _ in sources if not os.access(each.path.resolve().parent, os.W_OK)
        ]:
            raise SkillEvalError(f"Nothing was written, because {format_list(locked)} cannot be replaced. Use .diff.")
        for each, new in sources:
            _rewrite(each.path.resolve(), new)
        return tuple(each.path for each, _ in sources)

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each attempt."""
        return [
            {"attempt": each.number, "summary": each.summary, "status": each.status, "reason": each.reason}
            | {"version": each.version, "run_id": each.run and each.run.id}
            for each in self.attempts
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
