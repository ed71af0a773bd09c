"""Every version of a skill that was tried, and which is the best so far."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from attrs import asdict, evolve, field, frozen

from skilleval._compare.comparison import Comparison, as_run, compare
from skilleval._compare.versions import assessment, copies, stored, writing
from skilleval._compare.versions.cases import case_records, cost_per_trial, trial_records
from skilleval._compare.versions.evals import pass_rate
from skilleval._compare.versions.measurements import newest_like
from skilleval._compare.versions.promotion import Rule
from skilleval._compare.versions.reader import Reader
from skilleval._compare.versions.timeline import FILE, Timeline, read_timeline
from skilleval._compare.versions.writing import RUNS, VERSIONS
from skilleval._core.data import Serializable
from skilleval._core.display import Reported, as_dataframe
from skilleval._core.errors import ConfigError, SkillEvalError, suggest
from skilleval._core.paths import absolute, safe_name
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath, display_path, replace_file
from skilleval._record.run import Run

if TYPE_CHECKING:
    import pandas

RowsBy: TypeAlias = Literal["version", "case", "trial"]


@frozen(kw_only=True)
class Iteration(Serializable):
    """One version in a history. If skilleval did not add it, only the first five fields are known.

    Attributes:
        version: The version's name.
        is_current_best: Whether it is the version to ship.
        expectation_pass_rate: `checks_passed` divided by `checks`. None if there are no checks.
        parent: The version that was the best when this one was added.
        grading_result: The verdict in skill-creator's words: "baseline", "won", "lost", or "tie" for inconclusive.
        checks_passed: How many of `checks` passed. An agent that did not finish fails all of its checks.
        checks: The number of pass/fail checks in the measured trials, without the trigger check.
        errors: How many trials could not be measured.
        score: The mean score of its trials.
        cost_usd: What its run paid for the agent, without reused trials.
        cost_per_trial_usd: The agent's mean cost for one trial, reused or not. It does not grow with the suite.
        trials: How many trials its run has.
        cost_is_partial: Whether `cost_usd` leaves something out, such as a trial that was cut off.
        cost_is_estimate: Whether some of `cost_usd` was worked out from list prices.
        verdict: The verdict of its comparison with a run of `parent`'s skill.
        delta: The change in the mean score in that comparison.
        interval: An approximate 90% interval for `delta`.
        p_value: The p-value of that comparison.
        notes: The notes of that comparison.
        decision: Whether the version was promoted, and why.
        note: The note that you gave to `History.add`.
        agent: The agent's name, version and model.
        skill_digest: A hash of the skill's files. None if no copy of a skill is kept.
        run_id: The id of its run.
        added_at: When it was added.
    """

    version: str
    is_current_best: bool
    expectation_pass_rate: float | None
    parent: str | None
    grading_result: str | None
    checks_passed: int | None = None
    checks: int | None = None
    errors: int | None = None
    score: float | None = None
    cost_usd: float | None = None
    cost_per_trial_usd: float | None = None
    trials: int | None = None
    cost_is_partial: bool = field(default=False, kw_only=True)
    cost_is_estimate: bool = field(default=False, kw_only=True)
    verdict: Literal["better", "worse", "inconclusive"] | None = None
    delta: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    notes: tuple[str, ...] = ()
    decision: str = ""
    note: str = ""
    agent: str | None = None
    skill_digest: str | None = None
    run_id: str | None = None
    added_at: str | None = None

    def __str__(self) -> str:
        return f"{self.version}: {self.decision}" if self.decision else self.version


class History(Reported):
    """A folder that keeps each version of a skill with its scores, and says which version is the best.

    The first `add` creates the folder. Every read goes to the disk. Any number of processes may add at once, and an
    `add` that is killed leaves the history as it was.

    Args:
        folder: The history's folder, or a skill-creator workspace. That is a folder with history.json, with
            `runs/<version>/eval-<id>/grading.json`, or with `iteration-<n>/` folders, of which the `with_skill` or
            `new_skill` runs are read. Without history.json, the best is found by comparing the iterations.

    Raises:
        ConfigError: The path is a file.

    Example:
        ```python
        import skilleval as se

        config = se.Config(dataset=[se.Case("cup", "Brew a cup")], judges=[se.judges.Contains("3 min")])
        history = se.History("eval/history")
        history.add(se.Runner(config, backend=lambda task: "Steep for 3 min.").run_sync(), note="First try.")
        assert history.current_best == "v0"
        ```
    """

    def __init__(self, folder: StrPath) -> None:
        path = absolute(folder)
        self.path = path.parent if path.name == FILE else path
        if self.path.is_file():
            raise ConfigError(f"{display_path(self.path)} is a file. Give the folder that holds, or will hold, {FILE}.")

    @property
    def iterations(self) -> tuple[Iteration, ...]:
        """The versions, oldest first."""
        reader = self._reader()
        return tuple(_iteration(reader, version) for version in reader.timeline.entries)

    @property
    def current_best(self) -> str | None:
        """The name of the version to ship."""
        return self._reader().timeline.current_best

    @property
    def skill_name(self) -> str:
        """The name of the skill."""
        return Reader(self.path, read_timeline(self.path) or Timeline()).skill_name

    @property
    def verdict_line(self) -> str:
        """Which version is the best, and how it did when it was last measured."""
        reader = self._reader()
        entries, best = reader.timeline.entries, reader.timeline.current_best
        if not entries:
            return "No version has been added yet."
        versions = pluralize(len(entries), "version")
        if best is None:
            return f"Of {versions}, none has been promoted."
        return f"Of {versions}, the current best is {best}{_standing(reader, best)}."

    def add(
        self, run: Run | Comparison | StrPath, version: str | None = None, *, note: str = "", promote: Rule = "verdict"
    ) -> Iteration:
        """Stores a run as a new version, and tests it against the current best.

        The test uses one run of the best's skill: the run with the same agent and settings that shares the most cases
        with this one, and then the most judges. Of equal runs it takes the newest, and it prefers a version's own run
        to a comparison's baseline. If that run lacks cases that an older run has, a "worse" verdict on those cases
        stops the promotion. So does a lower score on them, when the trials are too few for a verdict.

        Adding a run again adds no version, but sets its note. If the best has since been measured on more of that
        run's cases or judges, the run is also tested again.

        Args:
            run: A run, its folder, or a Comparison, whose candidate is stored. If the comparison's baseline is the
                current best, its fresh trials decide.
            version: The version's name. By default v0, v1 and so on.
            note: Your own description of the version.
            promote: "verdict" promotes on a "better" verdict. "rate" promotes on any higher `expectation_pass_rate`,
                even if the cases differ. "never" only stores the version. An unfinished run is never promoted.

        Returns:
            The version, with the decision on it.

        Raises:
            ConfigError: The name is taken, or an argument is wrong.
        """
        fresh = run if isinstance(run, Comparison) else None
        candidate = run.candidate if isinstance(run, Comparison) else as_run(run, "run")
        _check_options(version, note, promote)
        with writing.locked(self.path):
            reader = self._reader()
            timeline = reader.timeline
            if known := _added_before(reader, candidate, version, note):
                if promote == "verdict":
                    assessment.reassess(reader, known, candidate, fresh)
                return _iteration(reader, known)
            name = self._free_name(timeline, version)
            result = assessment.assess(reader, name, candidate, fresh, promote)
            if not timeline.written:
                timeline.written["started_at"] = result.info.added_at
            skill = candidate.info.skill
            timeline.skill_name = timeline.skill_name or (skill.name if skill else candidate.info.name)
            timeline.entries[name] = result.entry
            timeline.current_best = name if result.is_promoted else timeline.current_best
            writing.commit(self.path, timeline, name, candidate, evolve(result.info, note=note), result.fresh_baseline)
            return _iteration(reader, name)

    def promote(self, version: str) -> None:
        """Makes a version the current best without a test, for example to roll back.

        Args:
            version: The version's name.

        Raises:
            ConfigError: There is no such version.
        """
        self._reader(version)
        with writing.locked(self.path):
            reader = self._reader()
            reader.timeline.skill_name, reader.timeline.current_best = reader.skill_name, version
            reader.timeline.save(self.path)

    def run(self, version: str) -> Run:
        """Opens the run of a version.

        Args:
            version: The version's name.

        Returns:
            The run. If the run's own folder is gone, it has only the scores. Reading a trial's `outputs`, `transcript`
            or `prompt` then raises SkillEvalError, as do a rescore and pairwise judging.

        Raises:
            ConfigError: There is no such version.
            SkillEvalError: The history has only a pass rate for this version.
        """
        reader = self._reader(version)
        info = reader.info(version)
        found = (info and stored.original_run(self.path, info)) or reader.scores(version)
        if found is None:
            raise SkillEvalError(
                f"{version} has no trial scores: {display_path(self.path / FILE)} holds only its rate."
            )
        return found

    def compare(self, baseline: str, candidate: str) -> Comparison:
        """Compares two versions on their stored trials.

        Args:
            baseline: The name of the old version.
            candidate: The name of the new version.

        Returns:
            The comparison.

        Raises:
            SkillEvalError: A version does not exist, or has no trial scores.
        """
        return compare(self.run(baseline), self.run(candidate))

    def diff(self, old: str, new: str) -> str:
        """Shows how the skill changed between two versions.

        For a routing suite it also covers `other_skills` and `plugins`. If such a file holds a secret, or a run of
        0.1.0 did not list it, the diff says that they differ and does not show the lines.

        Args:
            old: The name of the old version.
            new: The name of the new version.

        Returns:
            A unified diff. It is empty when the versions are the same.

        Raises:
            SkillEvalError: A version does not exist, or the history has no copy of its skill.
        """
        return copies.diff(self._reader(old, new), old, new)

    def restore(self, version: str, folder: StrPath, *, overwrite: bool = False) -> Path:
        """Writes a version's skill to a folder.

        Args:
            version: The version's name.
            folder: Where to write it. If the suite has no single `skill`, each skill gets a subfolder of its name.
            overwrite: Whether the version's files may replace yours, including your edits. Any other file is removed
                only if the history has an exact copy of it. The rest stay, with a warning, and evals/ stays too.

        Returns:
            The absolute path of the folder.

        Raises:
            SkillEvalError: The version or its skill is missing, the folder cannot be written, or a file would change
                without `overwrite`.
        """
        reader, target = self._reader(version), absolute(folder)
        try:
            copies.restore(reader, version, target, overwrite=overwrite)
        except OSError as error:
            raise SkillEvalError(f"Cannot restore {version} to {display_path(target)}: {error}") from None
        return target

    def to_records(self, by: RowsBy = "version") -> list[dict[str, Any]]:
        """Returns the history as flat rows, oldest version first.

        Args:
            by: What each row stands for: a "version", a "case" of a version, or a "trial".

        Returns:
            Rows by version have the fields of an Iteration. The others start with `version`, `is_current_best` and
            `added_at`, and leave out a version that has only a pass rate.

            Rows by case have the case's counts, `pass_rate`, `score` and `cost_per_trial_usd`. `against` names the run
            that the version was tested against. `delta` and `trigger_delta` are the changes from that run, and
            `left_out` says why there is none. `got_worse` is True if either mean fell, which noise can cause.

            Rows by trial are those of `Run.to_records`. `same_attempt_as` names an earlier version that has the same
            attempt, as after a rescore or with reuse. Leave those rows out to count each attempt once.

        Raises:
            ConfigError: `by` is none of these.
        """
        if by not in get_args(RowsBy):
            raise ConfigError(f'by must be "version", "case" or "trial", not {by!r:.60}.')
        if by != "version":
            return list((case_records if by == "case" else trial_records)(self._reader()))
        rows = []
        for iteration in self.iterations:
            row = asdict(iteration)
            low, high = row.pop("interval") or (None, None)
            rows.append(row | {"notes": " ".join(iteration.notes), "interval_low": low, "interval_high": high})
        return rows

    def to_dataframe(self, by: RowsBy = "version") -> pandas.DataFrame:
        """Returns `to_records(by)` as a pandas DataFrame. Needs the `pandas` extra.

        Args:
            by: As for `to_records`.

        Returns:
            The DataFrame.
        """
        return as_dataframe(self.to_records(by))

    def _reader(self, *versions: str) -> Reader:
        """history.json, and after it any iteration that skill-creator graded and did not list.

        Raises:
            ConfigError: If one of `versions` is not there.
        """
        listed = read_timeline(self.path)
        timeline = listed or Timeline()
        reader = Reader(self.path, timeline)
        for version in reader.graded_folders:
            is_unlisted = version not in timeline.entries and not reader.folder(version).exists()
            run = reader.scores(version) if is_unlisted else None
            if run is not None:
                result = assessment.assess(reader, version, run, None, "never" if listed else "verdict")
                if result.entry.expectation_pass_rate is None:  # its gradings have only summaries
                    result.entry.expectation_pass_rate = run.tally.mean
                timeline.entries[version] = result.entry
                timeline.current_best = version if result.is_promoted else timeline.current_best
        for version in versions:
            if version not in list(timeline.entries):
                fix = suggest(str(version), list(timeline.entries))
                raise ConfigError(f'{display_path(self.path)} has no version "{version}". {fix}')
        return reader

    def _free_name(self, timeline: Timeline, wanted: str | None) -> str:
        folders = (folder.name for top in (VERSIONS, RUNS) for folder in self.path.glob(f"{top}/*"))
        taken = {name.casefold() for name in (*timeline.entries, *folders)}
        if wanted is None:
            numbers = [int(name[1:]) for name in timeline.entries if re.fullmatch(r"v\d+", name)]
            return next(f"v{n}" for n in count(max(numbers, default=-1) + 1) if f"v{n}" not in taken)
        if wanted.casefold() in taken:
            raise ConfigError(f'version: "{wanted}" is taken. Choose another, or leave it out for the next number.')
        return wanted

    def __repr__(self) -> str:
        return f"History({display_path(self.path)!r})"


def reader_of(history: History) -> Reader:
    """The history's versions as they are now."""
    return history._reader()


def _iteration(reader: Reader, version: str) -> Iteration:
    entry = reader.timeline.entries[version]
    measured: dict[str, Any] = {}
    if info := reader.info(version):
        measured = {name: value for name, value in asdict(info, recurse=False).items() if hasattr(Iteration, name)}
        measured["agent"] = str(info.agent)
        if info.trials is None:  # 0.1.0 did not store these two
            with suppress(SkillEvalError):
                trials = stored.kept_run(reader.folder(version)).trials
                measured |= {"trials": len(trials), "cost_per_trial_usd": cost_per_trial(trials)}
    return Iteration(
        version=version,
        is_current_best=version == reader.timeline.current_best,
        expectation_pass_rate=entry.expectation_pass_rate,
        parent=entry.parent,
        grading_result=entry.grading_result,
        **measured,
    )


def _standing(reader: Reader, best: str) -> str:
    """How the best did in its newest run, as the end of a sentence."""
    info = reader.info(best)
    rate, score, when = reader.timeline.entries[best].expectation_pass_rate, info.score if info else None, ""
    with suppress(SkillEvalError):
        own = reader.scores(best) if info else None
        latest = newest_like(reader.measurements(best), own) if own else None
        if latest and latest.run is not own:
            rate, score = pass_rate(latest.run), latest.run.tally.mean
            when = f" when it was last measured, in {latest.source}"
    if rate is not None:
        return f", which passed {rate:.0%} of its checks{when}"
    return "" if score is None else f", which scored {score * 100:.0f} of 100{when}"


def _added_before(reader: Reader, run: Run, version: str | None, note: str) -> str | None:
    digest = stored.run_digest(run)
    for name in reader.timeline.entries:
        info = reader.info(name)
        if info and info.run_digest == digest:
            if version not in (None, name):
                raise ConfigError(f'version: the run {run.id} is here already, as "{name}". Use that name.')
            if note and note != info.note:
                replace_file(reader.folder(name) / stored.VERSION_FILE, stored.version_bytes(evolve(info, note=note)))
            return name
    return None


def _check_options(version: object, note: object, promote: object) -> None:
    if version is not None and not (isinstance(version, str) and safe_name(version) == version):
        raise ConfigError(f'version: {version!r} cannot be a folder name. Use letters, digits, "-", "_" and ".".')
    if not isinstance(note, str):
        raise ConfigError(f"note: {note!r:.60} is not text.")
    if promote not in get_args(Rule):
        raise ConfigError(f"promote: {promote!r} is not a rule. {suggest(str(promote), get_args(Rule))}")
