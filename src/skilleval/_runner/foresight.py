"""What can be said about a comparison before anything is spent on it."""

from __future__ import annotations

from itertools import count

from skilleval._compare.comparison import ALPHA
from skilleval._core.errors import ConfigError, warn
from skilleval._core.wording import pluralize
from skilleval._record.info import SkillInfo
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._runner.arm import Arm
from skilleval._runner.plan import Plan
from skilleval.stats._planning import allows_a_verdict


def warn_if_hopeless(
    candidate: Arm, baseline_trials: int, baseline_skill: SkillInfo | None, comparisons: int = 1
) -> None:
    planned, alpha = candidate.plan.cases, ALPHA / comparisons
    # Two versions of a skill can also be compared on their triggering alone.
    triggers = sum(each.info.should_trigger is not None for each in planned) if baseline_skill else 0
    cases = sum(bool(each.judges) for each in planned) or triggers
    if not cases:
        warn("No case has a judge besides the trigger check, so there will be no lift to measure.")
    elif not allows_a_verdict([(baseline_trials, candidate.trials)] * cases, alpha):
        enough = next(trials for trials in count(1) if allows_a_verdict([(trials, trials)] * cases, alpha))
        warn(
            f"With {pluralize(cases, 'scored case')} and {pluralize(candidate.trials, 'trial')} each, no result can be "
            f"significant, so the verdict will be inconclusive. Use trials={enough} or more, or add cases."
        )


def check_shared_cases(baseline: Run, plan: Plan) -> None:
    same = [
        (old, each.info)
        for each in plan.cases
        if (old := record_of(baseline).cases.get(each.info.id)) and old.digest == each.info.digest
    ]
    if not same:
        raise ConfigError(f'baseline: the run "{baseline.id}" has none of these cases as they are now. Choose another.')
    if not any(old.judges.items() & new.judges.items() for old, new in same):
        raise ConfigError(
            f'baseline: the run "{baseline.id}" was judged by other judges, or by another model. '
            "Give runner.rescore(run), which judges it again without running the agent."
        )
