"""The cases of a suite."""

from __future__ import annotations

import copy
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from attrs import asdict, evolve, field, frozen

from skilleval._core.case import Case
from skilleval._core.display import Displayed
from skilleval._core.errors import ConfigError, Problem, raise_problems, suggest
from skilleval._core.paths import absolute
from skilleval._core.values import as_strings
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath
from skilleval._parsing.document import by_kind
from skilleval._record.exposure import TASK_LEFT_OUT
from skilleval._suite.lint import Finding, lint
from skilleval.judges._base import as_judge, source_files_of
from skilleval.judges._context import Judge
from skilleval.judges._skills import SkillUsed

NOT_APPLIED = "Not applied"
_CANNOT_RUN = " cannot run"


def _as_cases(cases: Iterable[Case]) -> tuple[Case, ...]:
    listed = (cases,) if isinstance(cases, str | Case) else tuple(cases)
    for each in listed:
        if not isinstance(each, Case):
            raise ConfigError(f"{each!r:.60} is not a Case. Use Case(id=..., prompt=...), or Dataset.load(path).")
    return listed


@frozen(kw_only=True)
class DatasetOrigin:
    """What is known of the suite around the cases."""

    judges: tuple[Judge, ...] = ()
    skill: StrPath | None = None
    root: Path | None = None
    declared_skill: str | None = None
    """The name that the file gives its skill."""
    missing_skill: str | None = None
    """Why the file should not run with no skill at all."""
    hidden: tuple[Path, ...] = ()
    """The eval files that it was loaded from."""
    source: Path | None = None
    """The path that it was loaded from."""
    left_out: tuple[Problem, ...] = ()
    """What the file asks for that is not applied."""
    other_skills: tuple[StrPath, ...] = ()
    """For cases that were loaded without their config: the other skills that their checks name."""
    whole: Dataset | None = None
    """The dataset that it is a part of."""


@frozen(repr=False)
class Dataset(Sequence[Case], Displayed):
    """An immutable sequence of the cases that run. Index it by position or by id."""

    _cases: tuple[Case, ...] = field(default=(), converter=_as_cases)
    drafts: tuple[Case, ...] = field(default=(), kw_only=True, converter=_as_cases)
    """Cases that are kept but do not run."""
    _origin: DatasetOrigin = field(default=DatasetOrigin(), init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        ids = Counter(case.id for case in (*self._cases, *self.drafts))
        raise_problems(f'{n} cases have the id "{each}". Give each its own.' for each, n in ids.items() if n > 1)

    @classmethod
    def load(cls, path: StrPath) -> Dataset:
        """Reads a skill folder, a folder of cases or an eval file. The format is told from the content."""
        from skilleval._suite.formats import load_config

        config = load_config(path)
        routes = config.skill and any(isinstance(judge, SkillUsed) for case in config.dataset for judge in case.judges)
        return config.dataset._from(hidden=config.hidden, other_skills=config.other_skills if routes else ())

    @classmethod
    def from_records(cls, rows: Iterable[Mapping[str, Any]] | Any) -> Dataset:
        """Cases from rows of your own data. For a stranger's data, use `Config.from_dict`.

        Args:
            rows: Dicts, or a pandas DataFrame. The columns are those of a CSV file of cases, and also `judges`,
                `overrides` and `annotations`. None, NaN and the like count as empty cells.

        Raises:
            ConfigError: A row is wrong. Each problem has its key, such as "rows[2].prompt".
        """
        from skilleval._suite.formats.memory.records import read_records

        return read_records(rows)

    def save(self, path: StrPath, *, overwrite: bool = False) -> Path:
        """Writes YAML, or JSON for a .json path, that loads back equal. Its JSON Schema goes beside it."""
        from skilleval._suite.formats.native import save_dataset

        target = absolute(path)
        save_dataset(self, target, overwrite=overwrite)
        return target

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)

    def __contains__(self, which: object) -> bool:
        return any(which in (case, case.id) for case in self._cases)

    @overload
    def __getitem__(self, which: int | str) -> Case: ...
    @overload
    def __getitem__(self, which: slice) -> Dataset: ...
    def __getitem__(self, which: int | str | slice) -> Case | Dataset:
        if isinstance(which, str):
            return self.filter(ids=which)._cases[0]
        return subset(self, self._cases[which]) if isinstance(which, slice) else self._cases[which]

    def filter(
        self,
        keep: Callable[[Case], object] | None = None,
        *,
        ids: str | Iterable[str] | None = None,
        tags: str | Iterable[str] | None = None,
    ) -> Dataset:
        """The cases that `keep` accepts, that have one of the `ids`, and that have one of the `tags`."""
        if keep is not None and not callable(keep):
            raise ConfigError(f"{keep!r:.60} is not a function of a Case. Use filter(ids=...) or filter(tags=...).")
        wanted_ids = None if ids is None else dict.fromkeys(map(str, [ids] if isinstance(ids, str | int) else ids))
        wanted_tags = None if tags is None else set(as_strings(tags))
        known = dict.fromkeys(case.id for case in self)
        drafts = {case.id for case in self.drafts}
        keys = set(map(refusal_key, wanted_ids or ()))
        raise_problems(problem for problem in self._origin.left_out if problem.key in keys)
        raise_problems(
            f'"{each}" is a draft. Pin it first.'
            if each in drafts
            else f'No case has the id "{each}". {suggest(each, known)}'
            for each in wanted_ids or ()
            if each not in known
        )
        kept = (
            case
            for case in self
            if (wanted_ids is None or case.id in wanted_ids)
            and (wanted_tags is None or wanted_tags.intersection(case.tags))
            and (keep is None or keep(case))
        )
        return subset(self, kept)

    def split(self, holdout: float = 0.4, *, seed: int = 0) -> tuple[Dataset, Dataset]:
        """(training, held out). Cases that should and should not trigger are each split in that proportion."""
        if not 0 < holdout < 1:
            raise ConfigError(f"holdout must be a number between 0 and 1, such as 0.4, not {holdout}.")
        held: set[str] = set()
        for flag in (True, False, None):
            ids = sorted(case.id for case in self if case.should_trigger is flag)
            if len(ids) > 1:
                held.update(random.Random(seed).sample(ids, min(len(ids) - 1, max(1, round(len(ids) * holdout)))))
        if not held:
            raise ConfigError(
                f"The cases ({len(self)}) are too few to split: both parts need a case of the same kind "
                "(should trigger, should not, or unflagged). Add more cases."
            )
        return self.filter(lambda case: case.id not in held), self.filter(lambda case: case.id in held)

    def lint(self) -> list[Finding]:
        """Advice on the cases, each with a `code`, a `case_id` and a `message` that gives the fix."""
        return lint(self._cases, self.drafts, self._origin, answer_files(self))

    def to_records(self) -> list[dict[str, Any]]:
        """One flat row for each pinned case."""
        return [
            {"id": case.id, "prompt": case.prompt, "should_trigger": case.should_trigger}
            | {"files": list(case.files), "expectations": list(case.expectations), "tags": list(case.tags)}
            | {"judges": [as_judge(each).name for each in case.judges]}
            for case in self
        ]

    def _from(self, **origin: Any) -> Dataset:
        placed = copy.copy(self)
        object.__setattr__(placed, "_origin", evolve(self._origin, **origin))
        return placed

    def __repr__(self) -> str:
        drafts = f", {pluralize(len(self.drafts), 'draft')}" if self.drafts else ""
        return f"<Dataset: {pluralize(len(self), 'case')}{drafts}>"


def subset(dataset: Dataset, cases: Iterable[Case]) -> Dataset:
    """These cases as a part of the dataset, so that the answers of the others stay hidden too."""
    return Dataset(cases)._from(**asdict(dataset._origin, recurse=False) | {"whole": dataset})


def missing_skill_of(dataset: Dataset) -> str | None:
    """Why the file that it came from should not run with no skill at all. None if it may."""
    return dataset._origin.missing_skill


def refusal_key(case_id: str) -> str:
    """The key of a problem that says why a whole case was left out of a dataset."""
    return f'the task "{case_id}"{_CANNOT_RUN}'


def left_out_notes(dataset: Dataset) -> Iterator[str]:
    """A note for each kind of thing that its file asks for, and that is not applied."""
    for first, *others in by_kind(dataset._origin.left_out):
        start = TASK_LEFT_OUT if str(first.key).endswith(_CANNOT_RUN) else NOT_APPLIED
        yield f"{start}{f', here and in {len(others)} more' if others else ''}: {first}"


def answer_files(dataset: Dataset) -> Iterator[Path]:
    """The files that give its cases away, and those of its drafts and of the cases that were left out of it."""
    yield from dataset._origin.hidden
    if dataset._origin.whole is not None:
        yield from answer_files(dataset._origin.whole)
    for case in (*dataset, *dataset.drafts):
        yield from [case.folder] if case.folder else ()
        yield from source_files_of(case.judges)
