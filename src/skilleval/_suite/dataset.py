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
    for case in listed:
        if not isinstance(case, Case):
            raise ConfigError(f"{case!r:.60} is not a Case. Use Case(id=..., prompt=...), or Dataset.load(path).")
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
    """An immutable sequence of cases. Index it by position or by id.

    Args:
        cases: The cases that run.
        drafts: Cases that are saved and linted, but do not run. `filter`, `split` and slices leave them out.

    Raises:
        ConfigError: An item is not a `Case`, or two cases have the same id.

    Example:
        ```python
        import skilleval as se

        dataset = se.Dataset([se.Case("cup", "Brew a cup"), se.Case("empty", "Brew nothing", tags=["edge"])])
        print(dataset["cup"].prompt, len(dataset.filter(tags="edge")))
        dataset.save("cases.yaml")
        ```
    """

    _cases: tuple[Case, ...] = field(default=(), converter=_as_cases)
    drafts: tuple[Case, ...] = field(default=(), kw_only=True, converter=_as_cases)
    _origin: DatasetOrigin = field(default=DatasetOrigin(), init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        ids = Counter(case.id for case in (*self._cases, *self.drafts))
        raise_problems(f'{n} cases have the id "{case_id}". Give each its own.' for case_id, n in ids.items() if n > 1)

    @classmethod
    def load(cls, path: StrPath) -> Dataset:
        """Reads only the cases of a suite. `Config.load` also reads its skill, judges and settings.

        Args:
            path: An eval file in any supported format, a folder of cases, or a skill's folder.

        Returns:
            The cases and the drafts.

        Raises:
            ConfigError: There is no suite, or the suite has faults. Each problem has its file, line, key and fix.
        """
        from skilleval._suite.formats import load_config

        config = load_config(path)
        routes = config.skill and any(isinstance(judge, SkillUsed) for case in config.dataset for judge in case.judges)
        return config.dataset._from(hidden=config.hidden, other_skills=config.other_skills if routes else ())

    @classmethod
    def from_records(cls, rows: Iterable[Mapping[str, Any]] | Any) -> Dataset:
        """Makes cases from rows of your own data. For data that you do not trust, use `Config.from_dict`.

        Args:
            rows: Dicts, or a pandas DataFrame. The columns are those of a CSV file of cases, and also `judges`,
                `overrides` and `annotations`. Other columns become annotations, and a DataFrame's index is a column if
                it has a name. None, NaN and the like are empty cells. Dates become ISO text, and the id 7.0 becomes
                "7".

        Returns:
            One case for each row that is not empty. A row with no id gets its position as its id.

        Raises:
            ConfigError: A row is wrong. Each problem has its key, such as "rows[2].prompt".
        """
        from skilleval._suite.formats.memory.records import read_records

        return read_records(rows)

    def save(self, path: StrPath, *, overwrite: bool = False) -> Path:
        """Writes the cases to a file that loads back equal. Fixtures and goldens are referred to, and not copied.

        Args:
            path: The file to write: JSON if it ends in .json, and otherwise YAML. Its JSON Schema is written beside it.
            overwrite: Whether to replace a file that exists.

        Returns:
            The file's absolute path.

        Raises:
            ConfigError: The file exists, or a case holds something that cannot be saved: a Python function, a model or
                backend object, or a value that JSON does not have.
        """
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
        """Selects the cases that meet every condition given.

        Args:
            keep: A function that returns true for each case to keep.
            ids: Keep the cases with one of these ids.
            tags: Keep the cases with at least one of these tags.

        Returns:
            A new dataset, without drafts.

        Raises:
            ConfigError: An id is unknown or is that of a draft, or `keep` is not a function.
        """
        if keep is not None and not callable(keep):
            raise ConfigError(f"{keep!r:.60} is not a function of a Case. Use filter(ids=...) or filter(tags=...).")
        wanted_ids = None if ids is None else dict.fromkeys(map(str, [ids] if isinstance(ids, str | int) else ids))
        wanted_tags = None if tags is None else set(as_strings(tags))
        known = dict.fromkeys(case.id for case in self)
        drafts = {case.id for case in self.drafts}
        keys = set(map(refusal_key, wanted_ids or ()))
        raise_problems(problem for problem in self._origin.left_out if problem.key in keys)
        raise_problems(
            f'"{case_id}" is a draft. Pin it first.'
            if case_id in drafts
            else f'No case has the id "{case_id}". {suggest(case_id, known)}'
            for case_id in wanted_ids or ()
            if case_id not in known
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
        """Divides the cases into a training part and a held-out part.

        Three groups are each divided in the same proportion: the cases that should trigger, those that should not, and
        the rest. A group with only one case goes to training.

        Args:
            holdout: The share to hold out, between 0 and 1.
            seed: The same seed gives the same split.

        Returns:
            The training cases, and the held-out cases.

        Raises:
            ConfigError: `holdout` is out of range, or there are too few cases to hold one out.
        """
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
        """Finds cases that load but would measure the wrong thing. It calls no model and runs nothing.

        Lint a loaded dataset or `config.dataset`, so that the suite's judges and skill are taken into account. These
        codes are reported for cases and for drafts:

        - `answer-in-prompt`: The prompt holds a `Contains` string, a whole golden or the reference. File names do not
          count.
        - `input-satisfies-check`: The case's own files already meet a `FileExists` or a `Contains`.
        - `answer-in-fixture`: A fixture that is named by its path is a golden, an eval file or a run's record. The
          agent gets it.
        - `fixture-held-back`: A folder or glob of fixtures includes such a file. The agent does not get it.
        - `skill-in-fixture`: A fixture holds the skill's instructions, so a baseline has them too.
        - `missing-fixture`, `missing-golden`: The file is absent or cannot be read.
        - `oversized-fixture`: A fixture file or folder is over 100,000 bytes.
        - `personal-data`: A case or one of its files has an e-mail address or a phone number that looks real. Only the
          first megabyte of each text file is searched, so this is no guarantee. Addresses at example.com, .test and
          .invalid are accepted, as are 555-01xx numbers and the UK's ranges for drama.
        - `duplicate`: An earlier case has the same prompt, input, settings and file contents.

        These codes ignore drafts:

        - `unjudged`: The case has no judge, expectation, reference or trigger flag. A budget alone does not count.
        - `no-negative-case`: There is a skill, and no case has `should_trigger=False`.
        - `no-edge-case`: No id, tag, prompt or fixture name has an English word such as edge, empty, missing or zero.
          In another language, use the tag "edge". Trigger sets are exempt.
        - `only-drafts`, `no-cases`: Nothing would run.
        - `names-disagree`: The folder, SKILL.md and the eval file give the skill different names.
        - `missing-skill`: The skill cannot be found.

        Returns:
            The findings. Each has a message that gives the fix.
        """
        return lint(self._cases, self.drafts, self._origin, answer_files(self))

    def to_records(self) -> list[dict[str, Any]]:
        """One flat row for each case, without the drafts."""
        return [
            {"id": case.id, "prompt": case.prompt, "should_trigger": case.should_trigger}
            | {"files": list(case.files), "expectations": list(case.expectations), "tags": list(case.tags)}
            | {"judges": [as_judge(judge).name for judge in case.judges]}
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
