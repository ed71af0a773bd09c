"""What several runs have in common, and their trials scored on that alone."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Literal, TypeAlias

from attrs import frozen

from skilleval._core.attempt import MEASURED
from skilleval._core.harbor import TASK_SKILLS
from skilleval._core.score import TRIGGER, scored_only
from skilleval._core.skill_use import is_among
from skilleval._record.info import CaseInfo
from skilleval._record.named_scores import judge_of
from skilleval._record.reward import Reward, trial_score
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Status, Trial, evolve_trial, was_judged

WhyLeftOut: TypeAlias = Literal["trigger only", "not in both", "changed", "no shared judge", "not measured"]
Arm: TypeAlias = Mapping[str, Sequence[Trial]]
"""Case id -> one run's trials."""


@frozen(kw_only=True)
class Overlap:
    """The cases and judges that several runs have in common, and what was left out."""

    arms: tuple[Arm, ...]
    """For each run, the cases measured in all of them. A trial holds the shared judges alone, and no trigger check."""
    left_out: Mapping[str, WhyLeftOut]
    unshared_judges: tuple[str, ...]
    other_evidence: tuple[str, ...]
    """The shared model judges that were not shown the same kind of evidence in every trial."""
    reward_dropped: bool
    """Whether some trials got the plain mean because their reward could not be applied to every run."""


def overlap_of(runs: Sequence[Run]) -> Overlap:
    arms: list[dict[str, Sequence[Trial]]] = [{} for _ in runs]
    left_out: dict[str, WhyLeftOut] = {}
    unshared: dict[str, None] = {}
    reward = runs[0].info.reward if all(run.info.reward == runs[0].info.reward for run in runs) else None
    needed = reward.judges if reward else set()
    reward_dropped = False
    for case_id in {case_id: None for run in reversed(runs) for case_id in record_of(run).cases}:
        versions = [record_of(run).cases[case_id] for run in runs if case_id in record_of(run).cases]
        triggers = {TRIGGER, *_one_sided_skill_checks(runs, versions)}
        names = {name: None for case in versions for name in case.scored_judges if name not in triggers}
        if fault := _mismatch(versions, len(runs), names):
            left_out[case_id] = fault
            continue
        judges = {name for name in names if _is_same_judge(runs, versions, name)}
        dropped = [name for name in names if name not in judges]
        unshared |= dict.fromkeys(dropped)
        if not judges:
            left_out[case_id] = "no shared judge"
            continue
        usable = reward if not any(_is_from(name, (*dropped, *triggers)) for name in needed) else None
        reward_dropped |= any(run.info.reward != usable for run in runs)
        trials = [
            [
                _on_judges(trial, judges, usable, rescore=run.info.reward != usable)
                for trial in record_of(run).by_case[case_id]
            ]
            for run in runs
        ]
        if not all(map(measured, trials)):
            left_out[case_id] = "not measured"
            continue
        for arm, own in zip(arms, trials, strict=True):
            arm[case_id] = own
    return Overlap(
        arms=tuple(arms),
        left_out=left_out,
        unshared_judges=tuple(unshared),
        other_evidence=_other_evidence(arms),
        reward_dropped=reward_dropped,
    )


def _is_from(name: str, judges: Collection[str]) -> bool:
    """Whether a score of this name is one of these judges', or from the dict of one."""
    return any(name == judge or name.startswith(f"{judge}.") for judge in judges)


def _other_evidence(arms: Sequence[Arm]) -> tuple[str, ...]:
    versions: dict[tuple[str, str], set[int]] = {}
    for trial in (trial for arm in arms for trials in arm.values() for trial in trials):
        for name, score in trial.scores.items():
            if score.value is not None:
                versions.setdefault((trial.case_id, name), set()).add(score.evidence_version)
    return tuple({name: None for (_, name), found in versions.items() if len(found) > 1})


def measured(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.score is not None]


def scores_of(arm: Arm) -> dict[str, tuple[float, ...]]:
    return {
        case_id: tuple(trial.score for trial in trials if trial.score is not None) for case_id, trials in arm.items()
    }


def mean_score(arm: Arm) -> float | None:
    """Every case weighs the same."""
    return fmean(map(fmean, scores_of(arm).values())) if arm else None


def _is_same_judge(runs: Sequence[Run], versions: Sequence[CaseInfo], name: str) -> bool:
    sides = [(record_of(run).judges, case) for run, case in zip(runs, versions, strict=True)]
    return not any(old.change(case, new, other, name) for (old, case), (new, other) in combinations(sides, 2))


def _one_sided_skill_checks(runs: Sequence[Run], versions: Sequence[CaseInfo]) -> list[str]:
    """The checks on a skill under test that some run lacks. Like the trigger check, they say nothing of the work."""
    names = {run.info.skill.name if run.info.skill else None for run in runs}
    tested = [name for name in names if name] if len(names) > 1 else []
    checks = [item for case in versions for item in case.skill_checks.items()]
    return [name for name, check in checks if TASK_SKILLS in tested or is_among(check.skill, tested)]


def _mismatch(versions: Sequence[CaseInfo], runs: int, judges: Collection[str]) -> WhyLeftOut | None:
    if not judges and any(len(case.judges) > len(case.unscored) for case in versions):
        return "trigger only"
    if len(versions) < runs:
        return "not in both"
    return "changed" if len({case.digest for case in versions}) > 1 else None


def _on_judges(trial: Trial, judges: Collection[str], reward: Reward | None, *, rescore: bool) -> Trial:
    """The trial as it would be had only these judges seen it."""
    scores = {name: score for name, score in scored_only(trial.scores).items() if judge_of(name, score) in judges}
    if len(scores) == len(trial.scores) and not rescore:
        return trial
    status: Status
    if not was_judged(trial):
        status, score = ("failed", 0.0) if trial.ending in MEASURED else ("error", None)
    elif any(given.value is False for given in scores.values()):
        status, score = "failed", trial_score(scores, reward)
    elif any(given.error is not None for given in scores.values()) or all(
        given.value is None for given in scores.values()
    ):
        status, score = "error", None
    else:
        status, score = "passed", trial_score(scores, reward)
    return evolve_trial(trial, scores=scores, status=status, score=score)
