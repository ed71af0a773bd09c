"""The parts of a comparison: what changed for each case and judge, in what was spent, and in triggering."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import TypeVar

from attrs import evolve, frozen

from skilleval._compare.checks import checks_by_trial
from skilleval._compare.overlap import Arm, measured, scores_of
from skilleval._core.attempt import MEASURED
from skilleval._core.data import Serializable
from skilleval._core.score import TRIGGER, fraction
from skilleval._record.named_scores import with_named_scores
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import Tally, tally_judges
from skilleval._record.trial import Trial, was_judged

_DIGITS = 12


@frozen
class Change(Serializable):
    """One figure, such as the cost per trial, in both versions of a comparison.

    Attributes:
        baseline: The baseline's figure. None if it is unknown.
        candidate: The candidate's figure. None if it is unknown.
    """

    baseline: float | None
    candidate: float | None

    @property
    def delta(self) -> float | None:
        """The candidate's figure minus the baseline's."""
        return None if self.baseline is None or self.candidate is None else self.candidate - self.baseline

    @property
    def ratio(self) -> float | None:
        """The candidate's figure divided by the baseline's."""
        return self.candidate / self.baseline if self.baseline and self.candidate is not None else None


@frozen
class CaseChange(Serializable):
    """The scores of one case in both versions of a comparison.

    Attributes:
        case_id: The id of the case.
        baseline: The baseline's mean score.
        candidate: The candidate's mean score.
        baseline_scores: The scores of the baseline's measured trials.
        candidate_scores: The scores of the candidate's measured trials.
    """

    case_id: str
    baseline: float
    candidate: float
    baseline_scores: tuple[float, ...]
    candidate_scores: tuple[float, ...]

    @property
    def delta(self) -> float:
        """The candidate's mean score minus the baseline's."""
        return _gap(self.baseline, self.candidate)


@frozen
class JudgeChange(Serializable):
    """The scores from one judge in both versions of a comparison, over the cases that it measured in both.

    Attributes:
        name: The judge's name.
        baseline: The baseline's mean over those cases, from 0 to 1.
        candidate: The candidate's mean over those cases, from 0 to 1.
        baseline_tally: The baseline's counts, and its mean on the judge's own scale.
        candidate_tally: The same for the candidate.
    """

    name: str
    baseline: float
    candidate: float
    baseline_tally: Tally
    candidate_tally: Tally

    @property
    def delta(self) -> float:
        """The candidate's mean minus the baseline's."""
        return _gap(self.baseline, self.candidate)


@frozen(kw_only=True)
class Triggering(Serializable):
    """How often the skill fired in one run, on the cases that have `should_trigger`.

    Attributes:
        hits: The trials in which it should have fired, and did.
        misses: The trials in which it should have fired, and did not.
        false_alarms: The trials in which it should not have fired, and did.
        quiet: The trials in which it should not have fired, and did not.
        unmeasured: The trials in which it is unknown whether it fired.
    """

    hits: int
    misses: int
    false_alarms: int
    quiet: int
    unmeasured: int

    @property
    def precision(self) -> float | None:
        """Of the trials in which the skill fired, the share in which it should have. None if it never fired."""
        return self.hits / (self.hits + self.false_alarms) if self.hits + self.false_alarms else None

    @property
    def recall(self) -> float | None:
        """Of the trials in which the skill should have fired, the share in which it did. None if there are none."""
        return self.hits / (self.hits + self.misses) if self.hits + self.misses else None

    def __str__(self) -> str:
        def rate(value: float | None, wrong: int) -> str:
            return "undefined" if value is None else f"{self.hits}/{self.hits + wrong} ({value:.0%})"

        rates = f"precision {rate(self.precision, self.false_alarms)}, recall {rate(self.recall, self.misses)}"
        return rates + (f", {self.unmeasured:,} not measured" if self.unmeasured else "")


_Row = TypeVar("_Row", CaseChange, JudgeChange)


def regressions_first(rows: Iterable[_Row]) -> tuple[_Row, ...]:
    """The worst loss first; the rest keep their order."""
    return tuple(sorted(rows, key=lambda row: min(row.delta, 0)))


def case_changes(old: Arm, new: Arm) -> tuple[CaseChange, ...]:
    before, after = scores_of(old), scores_of(new)
    return regressions_first(
        CaseChange(case_id, fmean(before[case_id]), fmean(scores), before[case_id], scores)
        for case_id, scores in after.items()
    )


def judge_changes(old: Arm, new: Arm) -> list[JudgeChange]:
    old, new = _with_named_scores(old, new)
    before, after = _judge_means(old), _judge_means(new)
    changes = []
    for name, means in after.items():
        if cases := [case_id for case_id in means if case_id in before[name]]:
            levels = [fmean(arm[name][case_id] for case_id in cases) for arm in (before, after)]
            tallies = [_tally(name, (trial for case_id in cases for trial in arm[case_id])) for arm in (old, new)]
            changes.append(JudgeChange(name, levels[0], levels[1], tallies[0], tallies[1]))
    return changes


def mean_per_trial(arm: Arm, amount: Callable[[Trial], float | None]) -> float | None:
    """Over the measured trials that say."""
    known = [value for trials in arm.values() for trial in measured(trials) if (value := amount(trial)) is not None]
    return fmean(known) if known else None


def reliability(arm: Arm, estimate: Callable[[int, int, int], float | None], k: int) -> float | None:
    """The mean over cases, each of which has `k` measured trials or more."""
    chances = [
        estimate(sum(trial.status == "passed" for trial in trials), len(trials), k) or 0.0
        for trials in map(measured, arm.values())
    ]
    return fmean(chances) if chances else None


def flaky_cases(arm: Arm) -> tuple[str, ...]:
    return tuple(
        case_id for case_id, trials in arm.items() if {"passed", "failed"} <= {trial.status for trial in trials}
    )


def always_passing(old: Arm, new: Arm) -> dict[str, tuple[str, ...]]:
    found = {}
    for case_id in new:
        trials = measured([*old[case_id], *new[case_id]])
        passes: Counter[str] = Counter()
        for checks in checks_by_trial(trials):
            failed = {check.text for check in checks if not check.passed}
            passes.update({check.text: 1 for check in checks if check.text not in failed})
        if texts := tuple(text for text, count in passes.items() if count == len(trials)):
            found[case_id] = texts
    return found


def never_failing(old: Arm, new: Arm) -> list[str]:
    """The checks that passed in every trial of both arms, in every case that has them."""
    passing = always_passing(old, new)
    doubtful = {
        check.text
        for case_id in new
        for checks in checks_by_trial(measured([*old[case_id], *new[case_id]]))
        for check in checks
        if check.text not in passing.get(case_id, ())
    }
    return list({text: None for texts in passing.values() for text in texts if text not in doubtful})


def triggering(run: Run) -> Triggering | None:
    outcomes = Counter(
        (should, trial.triggered if trial.ending in MEASURED else None)
        for trial in run.trials
        if (should := record_of(run).cases[trial.case_id].should_trigger) is not None
    )
    if not outcomes:
        return None
    return Triggering(
        hits=outcomes[True, True],
        misses=outcomes[True, False],
        false_alarms=outcomes[False, True],
        quiet=outcomes[False, False],
        unmeasured=outcomes[True, None] + outcomes[False, None],
    )


def trigger_arms(baseline: Run, candidate: Run) -> tuple[Arm, Arm]:
    """The cases whose trigger check is the same in both runs, with each trial scored on that check alone."""
    cases = [
        case.id
        for case in record_of(candidate).cases.values()
        if (old := record_of(baseline).cases.get(case.id))
        and TRIGGER in case.judges
        and (old.digest, old.judges.get(TRIGGER)) == (case.digest, case.judges[TRIGGER])
    ]
    old_arm, new_arm = (
        {
            case_id: [
                evolve(trial, scores={TRIGGER: trial.scores[TRIGGER]}, score=_normalised(trial, TRIGGER))
                for trial in record_of(run).by_case[case_id]
            ]
            for case_id in cases
        }
        for run in (baseline, candidate)
    )
    return old_arm, new_arm


def _with_named_scores(old: Arm, new: Arm) -> tuple[Arm, Arm]:
    """The arms, in which a trial that was not judged has the names that the others of both arms have."""
    trials = iter(with_named_scores(trial for arm in (old, new) for own in arm.values() for trial in own))
    old, new = ({case_id: [next(trials) for _ in own] for case_id, own in arm.items()} for arm in (old, new))
    return old, new


def _judge_means(arm: Arm) -> dict[str, dict[str, float]]:
    """Judge name -> case id -> the mean over its trials."""
    means: dict[str, dict[str, float]] = defaultdict(dict)
    for case_id, trials in arm.items():
        for name in {name: None for trial in trials for name in trial.scores}:
            if values := [value for trial in trials if (value := _normalised(trial, name)) is not None]:
                means[name][case_id] = fmean(values)
    return means


def _normalised(trial: Trial, name: str) -> float | None:
    if not was_judged(trial):
        return 0.0 if trial.ending in MEASURED else None
    score = trial.scores.get(name)
    if score is None or score.value is None:
        return None
    return fmean(check.passed for check in score.checks) if score.checks else fraction(score.value, score.score_range)


def _tally(name: str, trials: Iterable[Trial]) -> Tally:
    alone = (
        trial if len(trial.scores) == 1 else evolve(trial, scores={name: trial.scores[name]})
        for trial in trials
        if name in trial.scores
    )
    return tally_judges(alone)[name]


def _gap(baseline: float, candidate: float) -> float:
    """Rounded, so that floating-point noise is no regression."""
    return round(candidate - baseline, _DIGITS) + 0.0
