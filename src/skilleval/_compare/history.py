"""Every version of a skill that was tried, and which is the best so far."""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path
from typing import Any, Literal, get_args

from attrs import asdict, evolve, field, frozen

from skilleval._compare.comparison import Comparison, as_run, compare
from skilleval._compare.versions import promotion, skills, stored, writing
from skilleval._compare.versions.evals import all_checks
from skilleval._compare.versions.imported import graded_folders, imported_run
from skilleval._compare.versions.promotion import Decision, Rule
from skilleval._compare.versions.stored import VersionInfo
from skilleval._compare.versions.timeline import FILE, Entry, Timeline, read_timeline
from skilleval._compare.versions.writing import RUNS, VERSIONS
from skilleval._core.display import Reported
from skilleval._core.errors import ConfigError, SkillEvalError, suggest
from skilleval._core.paths import absolute, safe_name
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath, display_path, replace_file, source_files
from skilleval._io.json_data import timestamp
from skilleval._record.costs import is_agent_cost_partial
from skilleval._record.run import Run
from skilleval._record.run_record import record_of


@frozen(kw_only=True)
class Iteration:
    """One version. For one that skilleval did not add, only the first five fields are known."""

    version: str
    is_current_best: bool
    expectation_pass_rate: float | None
    """`checks_passed` over `checks`: the pass/fail checks of all measured trials, without the trigger check."""
    parent: str | None
    """The version that was the best when this one was added."""
    grading_result: str | None
    """skill-creator's word for the outcome: "baseline", "won", "lost" or "tie". None when it could not be told."""
    checks_passed: int | None = None
    checks: int | None = None
    errors: int | None = None
    """The trials that could not be measured."""
    score: float | None = None
    """The mean over its trials."""
    cost_usd: float | None = None
    """The agent's, for the whole run."""
    cost_is_partial: bool = field(default=False, kw_only=True)
    """Whether `cost_usd` leaves something out, such as a trial that was cut off."""
    cost_is_estimate: bool = field(default=False, kw_only=True)
    """Whether some of `cost_usd` was worked out from list prices."""
    verdict: Literal["better", "worse", "inconclusive"] | None = None
    """Against `parent`, as are `delta`, `interval`, `p_value` and `notes`."""
    delta: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    notes: tuple[str, ...] = ()
    decision: str = ""
    """Whether it was promoted when it was added, and why."""
    note: str = ""
    """Your own words."""
    agent: str | None = None
    skill_digest: str | None = None
    """None when no copy of a skill is kept."""
    run_id: str | None = None
    added_at: str | None = None

    def __str__(self) -> str:
        return f"{self.version}: {self.decision}" if self.decision else self.version


class History(Reported):
    """A folder of versions, in the layout of a skill-creator workspace.

    It is created by the first `add`. Every read goes to the disk, and any number of processes may add at once.
    """

    def __init__(self, folder: StrPath) -> None:
        path = absolute(folder)
        self.path = path.parent if path.name == FILE else path
        if self.path.is_file():
            raise ConfigError(f"{display_path(self.path)} is a file. Give the folder that holds, or will hold, {FILE}.")

    @property
    def iterations(self) -> tuple[Iteration, ...]:
        """Oldest first."""
        timeline = self._timeline()
        return tuple(self._iteration(timeline, version) for version in timeline.entries)

    @property
    def current_best(self) -> str | None:
        """The name of the version to ship."""
        return self._timeline().current_best

    @property
    def skill_name(self) -> str:
        return self._name(read_timeline(self.path))

    @property
    def verdict_line(self) -> str:
        timeline = self._timeline()
        if not timeline.entries:
            return "No version has been added yet."
        versions = pluralize(len(timeline.entries), "version")
        if timeline.current_best is None:
            return f"Of {versions}, none has been promoted."
        rate = timeline.entries[timeline.current_best].expectation_pass_rate
        passing = "" if rate is None else f", which passed {rate:.0%} of its checks"
        return f"Of {versions}, the current best is {timeline.current_best}{passing}."

    def add(
        self, run: Run | Comparison | StrPath, version: str | None = None, *, note: str = "", promote: Rule = "verdict"
    ) -> Iteration:
        """Keeps a run as the next version, v0, v1, ... unless it is named, and tests it against the current best.

        It becomes the best on a "better" verdict; with `promote="rate"`, on a higher `expectation_pass_rate`; with
        "never", not at all. Of a Comparison the candidate is kept, and if the baseline is the current best, those
        fresh trials decide rather than the stored ones. Adding a run again only sets its note.
        """
        fresh = run if isinstance(run, Comparison) else None
        candidate = run.candidate if isinstance(run, Comparison) else as_run(run, "run")
        _check_options(version, note, promote)
        with writing.locked(self.path):
            timeline = self._timeline()
            if known := self._added_before(timeline, candidate, version, note):
                return self._iteration(timeline, known)
            name = self._free_name(timeline, version)
            entry, decision, info = self._assess(timeline, name, candidate, fresh, promote)
            if not timeline.written:
                timeline.written["started_at"] = info.added_at
            skill = candidate.info.skill
            timeline.skill_name = timeline.skill_name or (skill.name if skill else candidate.info.name)
            timeline.entries[name] = entry
            timeline.current_best = name if decision.is_promoted else timeline.current_best
            writing.commit(self.path, timeline, name, candidate, evolve(info, note=note))
            return self._iteration(timeline, name)

    def promote(self, version: str) -> None:
        """Makes a version the current best on your word, as when you roll back."""
        self._known(version)
        with writing.locked(self.path):
            timeline = self._timeline()
            timeline.skill_name, timeline.current_best = self._name(timeline), version
            timeline.save(self.path)

    def run(self, version: str) -> Run:
        """A version's run. Once its own folder is gone it has the scores and the skill, and no outputs."""
        self._known(version)
        info = self._info(version)
        found = (info and stored.original_run(self.path, info)) or self._scores(version)
        if found is None:
            raise SkillEvalError(
                f"{version} has no trial scores: {display_path(self.path / FILE)} holds only its rate."
            )
        return found

    def compare(self, baseline: str, candidate: str) -> Comparison:
        """Two versions, on their stored trials."""
        return compare(self.run(baseline), self.run(candidate))

    def diff(self, old: str, new: str) -> str:
        """A unified diff of two versions' skills. Empty when they are the same."""
        return skills.unified_diff(old, self._skill(old), new, self._skill(new))

    def restore(self, version: str, folder: StrPath, *, overwrite: bool = False) -> Path:
        """Writes a version's skill to a folder. It changes no file that is there unless you say `overwrite`.

        Even then, evals/ stays, and so does every other file that the history could not bring back.
        """
        wanted, target = self._skill(version), absolute(folder)
        if not wanted:
            raise SkillEvalError(f"{version} ran without a skill, so there is none to restore.")
        kept = (dict(source_files(each)) for each in self.path.glob(f"{VERSIONS}/*/{stored.SKILL}"))
        try:
            skills.restore(version, wanted, kept, target, overwrite=overwrite)
        except OSError as error:
            raise SkillEvalError(f"Cannot restore {version} to {display_path(target)}: {error}") from None
        return target

    def to_records(self) -> list[dict[str, Any]]:
        """One flat row for each version."""
        rows = []
        for each in self.iterations:
            row = asdict(each)
            low, high = row.pop("interval") or (None, None)
            rows.append(row | {"notes": " ".join(each.notes), "interval_low": low, "interval_high": high})
        return rows

    def _timeline(self) -> Timeline:
        """history.json, and after it any iteration that skill-creator graded and did not list."""
        listed = read_timeline(self.path)
        timeline = listed or Timeline()
        for version, folder in graded_folders(self.path).items():
            if version not in timeline.entries and not (self.path / VERSIONS / version).exists():
                run = imported_run(folder, self._name(listed))
                entry, decision, _ = self._assess(timeline, version, run, None, "never" if listed else "verdict")
                if entry.expectation_pass_rate is None:  # its gradings have only summaries
                    entry.expectation_pass_rate = run.tally.mean
                timeline.entries[version] = entry
                timeline.current_best = version if decision.is_promoted else timeline.current_best
        return timeline

    def _assess(
        self, timeline: Timeline, version: str, run: Run, fresh: Comparison | None, rule: Rule
    ) -> tuple[Entry, Decision, VersionInfo]:
        best = timeline.current_best
        comparison = self._against(best, run, fresh) if best else None
        checks = all_checks(run)
        passed = sum(check.passed for check in checks)
        rate = passed / len(checks) if checks else None
        decision = promotion.decide(rule, run, rate, timeline.entries[best] if best else None, comparison)
        tested = comparison if comparison and comparison.cases else None
        info = VersionInfo(
            added_at=timestamp(),
            decision=f"{'Promoted' if decision.is_promoted else 'Not promoted'}. {decision.reason}",
            verdict=tested.verdict if tested else None,
            delta=tested.delta if tested else None,
            interval=tested.interval if tested else None,
            p_value=tested.p_value if tested else None,
            notes=comparison.notes if comparison else (),
            score=run.tally.mean,
            checks_passed=passed,
            checks=len(checks),
            errors=run.tally.errors,
            cost_usd=run.usage.cost_usd,
            cost_is_partial=is_agent_cost_partial(run.trials),
            cost_is_estimate=run.usage.cost_is_estimate,
            agent=run.info.agent,
            skill_digest=run.info.skill.digest if run.info.skill else None,
            run_id=run.id,
            run_digest=stored.run_digest(run),
            run_path=stored.path_from(self.path, run),
        )
        entry = Entry(version=version, parent=best, expectation_pass_rate=rate, grading_result=decision.grading_result)
        return entry, decision, info

    def _against(self, best: str, run: Run, fresh: Comparison | None) -> Comparison | None:
        scores = self._scores(best)
        if fresh is not None:
            if scores is not None and self._info(best) is not None:
                is_best = _starts_from(fresh, scores)
            else:
                # There is no copy to check it against, so any earlier version is taken at the caller's word.
                is_best = fresh.baseline.info.skill is not None
            if is_best:
                return fresh
        return None if scores is None else compare(scores, run)

    def _added_before(self, timeline: Timeline, run: Run, version: str | None, note: str) -> str | None:
        digest = stored.run_digest(run)
        for name in timeline.entries:
            if (info := self._info(name)) and info.run_digest == digest:
                if version not in (None, name):
                    raise ConfigError(f'version: the run {run.id} is here already, as "{name}". Use that name.')
                if note and note != info.note:
                    file = self.path / VERSIONS / name / stored.VERSION_FILE
                    replace_file(file, stored.version_bytes(evolve(info, note=note)))
                return name
        return None

    def _free_name(self, timeline: Timeline, wanted: str | None) -> str:
        folders = (each.name for top in (VERSIONS, RUNS) for each in self.path.glob(f"{top}/*"))
        taken = {name.casefold() for name in (*timeline.entries, *folders)}
        if wanted is None:
            numbers = [int(name[1:]) for name in timeline.entries if re.fullmatch(r"v\d+", name)]
            return next(f"v{n}" for n in count(max(numbers, default=-1) + 1) if f"v{n}" not in taken)
        if wanted.casefold() in taken:
            raise ConfigError(f'version: "{wanted}" is taken. Choose another, or leave it out for the next number.')
        return wanted

    def _iteration(self, timeline: Timeline, version: str) -> Iteration:
        entry = timeline.entries[version]
        measured: dict[str, Any] = {}
        if info := self._info(version):
            measured = {name: each for name, each in asdict(info, recurse=False).items() if hasattr(Iteration, name)}
            measured["agent"] = str(info.agent)
        return Iteration(
            version=version,
            is_current_best=version == timeline.current_best,
            expectation_pass_rate=entry.expectation_pass_rate,
            parent=entry.parent,
            grading_result=entry.grading_result,
            **measured,
        )

    def _known(self, version: str) -> None:
        if version not in (versions := list(self._timeline().entries)):
            raise ConfigError(
                f'{display_path(self.path)} has no version "{version}". {suggest(str(version), versions)}'
            )

    def _name(self, timeline: Timeline | None) -> str:
        return (timeline and timeline.skill_name) or self.path.name.removesuffix("-workspace")

    def _info(self, version: str) -> VersionInfo | None:
        return stored.read_info(self.path / VERSIONS / version) if safe_name(version) == version else None

    def _scores(self, version: str) -> Run | None:
        if self._info(version) is not None:
            return stored.kept_run(self.path / VERSIONS / version)
        folder = graded_folders(self.path).get(version)
        return None if folder is None else imported_run(folder, self.skill_name)

    def _skill(self, version: str) -> skills.Files:
        self._known(version)
        info, folder = self._info(version), self.path / VERSIONS / version / stored.SKILL
        if info is None:
            raise SkillEvalError(f"There is no copy of {version}'s skill, since skilleval did not add that version.")
        if info.skill_digest is not None and not folder.is_dir():
            raise SkillEvalError(f"{display_path(folder)} is missing. Restore it from a copy.")
        return {} if info.skill_digest is None else dict(source_files(folder))

    def __repr__(self) -> str:
        return f"History({display_path(self.path)!r})"


def _starts_from(comparison: Comparison, best: Run) -> bool:
    """Whether the baseline is that version: in its skill, and in each setting that the arms vary, such as a prompt."""
    old, new, kept = (record_of(run).settings for run in (comparison.baseline, comparison.candidate, best))
    varied = (name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return comparison.baseline.info.skill == best.info.skill and all(old.get(name) == kept.get(name) for name in varied)


def _check_options(version: object, note: object, promote: object) -> None:
    if version is not None and not (isinstance(version, str) and safe_name(version) == version):
        raise ConfigError(f'version: {version!r} cannot be a folder name. Use letters, digits, "-", "_" and ".".')
    if not isinstance(note, str):
        raise ConfigError(f"note: {note!r:.60} is not text.")
    if promote not in get_args(Rule):
        raise ConfigError(f"promote: {promote!r} is not a rule. {suggest(str(promote), get_args(Rule))}")
