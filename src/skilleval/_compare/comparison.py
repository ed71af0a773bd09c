"""Two runs side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from math import comb
from typing import Any, Literal

from attrs import evolve, field, frozen

from skilleval._compare import changes, gaps, sentences, stopping
from skilleval._compare.advice import advise
from skilleval._compare.changes import CaseChange, Change, JudgeChange, Triggering
from skilleval._compare.exposure_notes import exposure_notes, task_notes
from skilleval._compare.gaps import Gap
from skilleval._compare.overlap import Arm, Overlap, WhyLeftOut, mean_score, measured, overlap_of
from skilleval._compare.pairwise import Pairwise
from skilleval._compare.reuse_notes import reuse_notes
from skilleval._compare.skipped import Skipped, skipped_scores
from skilleval._core.display import Reported
from skilleval._core.errors import ConfigError, check_awaited
from skilleval._core.wording import pluralize
from skilleval._io.files import StrPath
from skilleval._record.costs import is_agent_cost_estimate, is_agent_cost_partial
from skilleval._record.gate import Gate, gate_of, gate_tallies, reward_reasons, threshold_reasons
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import Tally, tally_trials
from skilleval._record.thresholds import PAIRWISE
from skilleval._record.trial import Trial
from skilleval.stats import Difference, pass_all_k, pass_at_k
from skilleval.stats._difference import verdict_of, with_agreeing_intervals

ALPHA = 0.05


@frozen(repr=False, eq=False, kw_only=True, slots=False)  # a slot would hide a cached property from to_dict()
class Comparison(Reported):
    """The result of comparing a candidate with a baseline, on the cases and judges that they share.

    Scores run from 0 to 1, and the sentences give them in points, from 0 to 100. Unless it says otherwise, a figure
    covers the measured trials of `cases` and leaves out the trigger check. An "arm" is one of the two versions.

    Attributes:
        baseline: The run of the old version, or of no skill.
        candidate: The run of the version under test.
        difference: Every figure of the two statistical tests.
        pairwise: A model's preferences between the two runs' outputs, if the config has a `pairwise` rubric.
    """

    baseline: Run
    candidate: Run
    difference: Difference = field(converter=with_agreeing_intervals)
    pairwise: Pairwise | None = None
    _overlap: Overlap = field(alias="shared")  # its name in 0.1.0
    _family: int = 1
    """How many comparisons the p-values are corrected for."""

    @property
    def advice(self) -> str:
        """What to do next, in one sentence. It weighs the score, triggering, thresholds and errors, as `gate` does."""
        is_lifted = self._skipped.names and (self._without_skips(ALPHA).delta or 0) < (self.delta or 0)
        return advise(self, self._thresholds[0], self._gaps, self._skipped.names if is_lifted else ())

    @property
    def verdict(self) -> Literal["better", "worse", "inconclusive"]:
        """The result on these cases: "better", "worse" or "inconclusive", which does not mean equal."""
        return self.difference.verdict

    @property
    def delta(self) -> float | None:
        """The lift: the mean over cases of the candidate's score minus the baseline's. None with no shared case."""
        return self.difference.delta

    @property
    def interval(self) -> tuple[float, float] | None:
        """An approximate 90% interval for `delta`. It leaves out zero exactly when there is a verdict."""
        return self.difference.interval

    @property
    def p_value(self) -> float:
        """The one-sided p-value, in the direction of `delta`."""
        return self.difference.p_value

    @property
    def verdict_line(self) -> str:
        """The verdict with its figures and, when it is inconclusive, the trials that would settle it."""
        if self.pairwise and self._has_only_pairs:
            return sentences.pairs_line(self.pairwise, self.difference)
        return sentences.verdict_line(self.difference)

    @property
    def general_line(self) -> str:
        """A sentence on whether the change is likely to hold on similar cases."""
        return sentences.general_line(self.difference, sum(case.delta != 0 for case in self.cases))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What to know before trusting the verdict: unfinished runs, errors, and all that the runs do not share."""
        return (
            *sentences.unfinished(self._runs),
            *exposure_notes(self._runs),
            *task_notes(self._runs.values()),
            *reuse_notes(self.baseline, self.candidate),
            *self._error_notes(),
            *(() if self._has_only_pairs else sentences.not_shared(self._overlap)),
            *sentences.one_sided_scores(self._overlap),
            *sentences.recorded(self.baseline, self.candidate),
            *sentences.other_differences(self.baseline, self.candidate),
            *self._trigger_notes(),
            *sentences.partial_costs(self._runs),
            *sentences.partial_pair_costs(self.pairwise),
            *stopping.notes(self.difference, self.baseline, self.candidate),
            *sentences.correction(self._family),
        )

    @cached_property
    def cases(self) -> tuple[CaseChange, ...]:
        """The cases that were compared, regressions first."""
        return changes.case_changes(*self._overlap.arms)

    @property
    def left_out(self) -> Mapping[str, WhyLeftOut]:
        """The id of each case that was not compared, with the reason."""
        return self._overlap.left_out

    @cached_property
    def judges(self) -> tuple[JudgeChange, ...]:
        """The shared judges, regressions first. "trigger" is among them when both runs have a skill."""
        rows = [*changes.judge_changes(*self._overlap.arms), *changes.judge_changes(*self._trigger_arms)]
        return changes.regressions_first(rows)

    @property
    def score(self) -> Change:
        """The mean score over the cases, in each arm."""
        return self._each(mean_score)

    @cached_property
    def baseline_tally(self) -> Tally:
        """The baseline's passes, measured trials and errors."""
        return _tally(self._overlap.arms[0])

    @cached_property
    def candidate_tally(self) -> Tally:
        """The candidate's passes, measured trials and errors."""
        return _tally(self._overlap.arms[1])

    @property
    def tokens(self) -> Change:
        """The agent's tokens per trial, in each arm."""
        return self._per_trial(lambda trial: trial.usage.total_tokens)

    @property
    def cost_usd(self) -> Change:
        """The agent's cost per trial, in each arm."""
        return self._per_trial(lambda trial: trial.usage.cost_usd)

    @property
    def cost_is_estimate(self) -> bool:
        """Whether some of `cost_usd` was worked out from list prices."""
        return any(is_agent_cost_estimate(chain(*arm.values())) for arm in self._overlap.arms)

    @property
    def cost_is_partial(self) -> bool:
        """Whether `cost_usd` leaves something out in either arm, such as a trial that was cut off."""
        return any(is_agent_cost_partial(chain(*arm.values())) for arm in self._overlap.arms)

    @property
    def duration(self) -> Change:
        """The agent's seconds per trial, in each arm."""
        return self._per_trial(lambda trial: trial.duration)

    @cached_property
    def k(self) -> int:
        """The k of `pass_at_k` and `pass_all_k`: the fewest measured trials of any case in either arm."""
        return min((len(measured(trials)) for arm in self._overlap.arms for trials in arm.values()), default=0)

    @property
    def pass_at_k(self) -> Change:
        """The chance that a case passes at least once in `k` attempts."""
        return self._each(lambda arm: changes.reliability(arm, pass_at_k, self.k))

    @property
    def pass_all_k(self) -> Change:
        """The chance that a case passes all of `k` attempts (pass^k)."""
        return self._each(lambda arm: changes.reliability(arm, pass_all_k, self.k))

    @cached_property
    def flaky(self) -> tuple[str, ...]:
        """The cases that both passed and failed in the candidate. All its cases and checks count, and triggering."""
        return changes.flaky_cases(record_of(self.candidate).by_case)

    @cached_property
    def always_passing(self) -> Mapping[str, tuple[str, ...]]:
        """Case id -> the checks that passed in every trial of both arms, and so do not tell them apart."""
        return changes.always_passing(*self._overlap.arms)

    @property
    def baseline_triggering(self) -> Triggering | None:
        """The baseline's trigger precision and recall. None with no skill, or no case with `should_trigger`."""
        return changes.triggering(self.baseline)

    @property
    def candidate_triggering(self) -> Triggering | None:
        """The candidate's trigger precision and recall. None with no skill, or no case with `should_trigger`."""
        return changes.triggering(self.candidate)

    @cached_property
    def trigger_difference(self) -> Difference | None:
        """The same tests on the trigger check alone. None unless both runs measured it on the same case."""
        difference = stopping.difference_of(*self._trigger_arms, self.difference.max_rounds, ALPHA / self._family)
        return with_agreeing_intervals(difference) if difference.cases else None

    @cached_property
    def gate(self) -> Gate:
        """The decision on whether there is a regression.

        Its exit code is 1 if the score or the triggering is worse, or the candidate misses a threshold. Otherwise it
        is 2 if a regression could have been missed: a run is unfinished, there are too many errors, a threshold was
        not measured, nothing is shared, the verdict depends on checks that the candidate skips, or there are too few
        trials for any verdict. Otherwise it is 0.
        """
        red = [self.verdict_line] if self.verdict == "worse" else []
        if self._triggers_worse:
            red += self._trigger_notes()
        return gate_of([*red, *self._thresholds[0]], [gap.reason for gap in self._gaps])

    def no_worse_than(self, margin: float) -> bool:
        """Whether the trials show that the candidate's score is at most `margin` below the baseline's.

        Use it for a change that need not score better, such as a shorter skill. It goes by the lower end of `interval`.

        Args:
            margin: The loss that you accept, from 0 to 1. 0.05 is five points.

        Returns:
            False when that is not shown: the loss may be larger, triggering is worse, or something was not measured.

        Raises:
            ConfigError: The margin is not a number from 0 to 1.
        """
        if isinstance(margin, bool) or not (isinstance(margin, int | float) and 0 <= margin <= 1):
            raise ConfigError(f"margin: must be a number from 0 to 1, such as 0.05 for five points, not {margin!r}.")
        tested = self.difference if self.cases else self.trigger_difference
        if self._skipped.names:
            tested = self._without_skips(ALPHA / self._family)
        if tested is None or tested.interval is None or self._gaps or self._triggers_worse:
            return False
        return tested.interval[0] > -margin

    def to_records(self) -> list[dict[str, Any]]:
        """One row for each case: those compared, regressions first, and then those left out."""
        blank = dict.fromkeys(("baseline", "candidate", "delta", "baseline_trials", "candidate_trials"))
        rows: dict[str, Mapping[str, Any]] = {
            case.case_id: {
                "baseline": case.baseline,
                "candidate": case.candidate,
                "delta": case.delta,
                "baseline_trials": len(case.baseline_scores),
                "candidate_trials": len(case.candidate_scores),
            }
            for case in self.cases
        }
        flaky = set(self.flaky)
        return [
            {"case_id": case_id, **row, "flaky": case_id in flaky, "left_out": self.left_out.get(case_id)}
            for case_id, row in (rows | dict.fromkeys(self.left_out, blank)).items()
        ]

    @property
    def _runs(self) -> Mapping[str, Run]:
        return {"baseline": self.baseline, "candidate": self.candidate}

    @property
    def _has_only_pairs(self) -> bool:
        """Whether the pairs are all that there is to go by, as no case has a judge."""
        cases = record_of(self.candidate).cases.values()
        return self.pairwise is not None and not any(case.scored_judges for case in cases)

    @cached_property
    def _thresholds(self) -> tuple[list[str], list[str]]:
        """The candidate's thresholds that it misses, and those that could not be applied."""
        if self.pairwise and self._has_only_pairs and self.pairwise.gate.exit_code == 1:
            return list(self.pairwise.gate.reasons), []
        run = self.candidate
        contests = {PAIRWISE: self.pairwise._tally} if self.pairwise else {}
        # Pairs are not stored, so two runs that are opened later have no win rate.
        thresholds = {name: bar for name, bar in run.info.thresholds.items() if contests or name != PAIRWISE}
        red, unmeasured = threshold_reasons(thresholds, {**gate_tallies(run), **contests}, contests)
        return red, [*unmeasured, *reward_reasons(run)]

    @cached_property
    def _gaps(self) -> list[Gap]:
        """What could hide a regression, the most pressing first."""
        found = list(gaps.unfinished(self._runs))
        if self.pairwise and self._has_only_pairs:
            return [*found, *gaps.in_pairs(self.pairwise, ALPHA)]
        found += gaps.errors(self._runs, self._overlap, self._trigger_arms[0])
        found += gaps.changed_judges(self.baseline, self.candidate, self._overlap)
        found += self._skip_gaps
        is_trigger_suite = self.trigger_difference is not None and {*self.left_out.values()} == {"trigger only"}
        if self.cases or is_trigger_suite:
            old, new = self._overlap.arms if self.cases else self._trigger_arms
            found += gaps.too_few_trials(old, new, ALPHA / self._family, self.difference.max_rounds)
        else:
            found.append(gaps.nothing_shared())
        return [*found, *map(gaps.unmeasured_threshold, self._thresholds[1])]

    @cached_property
    def _skipped(self) -> Skipped:
        old, new = self._overlap.arms
        return skipped_scores(old, new, None if self._overlap.reward_dropped else self.candidate.info.reward)

    def _without_skips(self, alpha: float) -> Difference:
        """The test as it would be, had the candidate done as the baseline did on the checks that it skips."""
        return stopping.difference_of(*self._skipped.arms, self.difference.max_rounds, alpha)

    @cached_property
    def _skip_gaps(self) -> list[Gap]:
        """A gap if skipped checks make the gain, or hide a loss."""
        if not self._skipped.names or self.verdict == "worse":
            return []
        if self.verdict == "better":
            is_changed = self._without_skips(ALPHA).verdict != "better"
        else:
            is_changed = self._without_skips(ALPHA / self._family).verdict == "worse"
        return [gaps.skipped_checks(self._skipped.names)] if is_changed else []

    @property
    def _triggers_worse(self) -> bool:
        return self.trigger_difference is not None and self.trigger_difference.verdict == "worse"

    @cached_property
    def _trigger_arms(self) -> tuple[Arm, Arm]:
        return changes.trigger_arms(self.baseline, self.candidate)

    def _each(self, figure: Callable[[Arm], float | None]) -> Change:
        return Change(*map(figure, self._overlap.arms))

    def _per_trial(self, amount: Callable[[Trial], float | None]) -> Change:
        return self._each(lambda arm: changes.mean_per_trial(arm, amount))

    def _error_notes(self) -> Iterator[str]:
        for role, arm in zip(self._runs, self._overlap.arms, strict=True):
            if lost := sum(trial.score is None for trials in arm.values() for trial in trials):
                yield f"{pluralize(lost, 'trial')} of the {role} could not be measured, and the rest stand in."

    def _trigger_notes(self) -> Iterator[str]:
        if (found := self.trigger_difference) and (found.verdict != "inconclusive" or not self.cases):
            yield f"Triggering, tested on its own. {sentences.verdict_line(found)}"

    def __repr__(self) -> str:
        return f"<Comparison: {self.verdict}>"


def compare(baseline: Run | StrPath, candidate: Run | StrPath) -> Comparison:
    """Compares two stored runs on the cases and judges that they share. It runs nothing.

    If either run was made with `stop_early`, the verdict comes from the sequential test.

    Args:
        baseline: The run of the old version, its folder or its URL.
        candidate: The same for the new version.

    Returns:
        The comparison.

    Raises:
        ConfigError: An argument is not a run.
        SkillEvalError: A run is damaged.
    """
    old, new = as_run(baseline, "baseline"), as_run(candidate, "candidate")
    overlap = overlap_of([old, new])
    difference = stopping.difference_of(overlap.arms[0], overlap.arms[1], stopping.max_rounds_of(old, new), ALPHA)
    return Comparison(baseline=old, candidate=new, difference=difference, shared=overlap)


def with_pairs(comparison: Comparison, pairwise: Pairwise) -> Comparison:
    """The comparison with a model's preferences. Where no case has a judge, a sign test on them gives the verdict."""
    comparison = evolve(comparison, pairwise=pairwise)
    if not comparison._has_only_pairs:
        return comparison
    wins, losses = pairwise.wins, pairwise.losses
    p_value = sum(comb(wins + losses, count) for count in range(min(wins, losses) + 1)) / 2 ** (wins + losses)
    verdict = verdict_of(wins - losses, p_value, ALPHA)
    return evolve(comparison, difference=evolve(comparison.difference, verdict=verdict, p_value=p_value))


def as_run(run: Run | StrPath, role: str) -> Run:
    if isinstance(run, Run):
        return run
    if isinstance(run, str) or hasattr(run, "__fspath__"):
        return Run.load(run)
    check_awaited(run)
    fix = "Give its .baseline or its .candidate." if isinstance(run, Comparison) else "Give a Run, or a run's folder."
    raise ConfigError(f"{role}: {run!r:.60} is not a run. {fix}")


def _tally(arm: Arm) -> Tally:
    return tally_trials([trial for trials in arm.values() for trial in trials])


def decisive_skips(comparison: Comparison) -> Sequence[str]:
    """The checks that the candidate skips, if the verdict depends on that."""
    return comparison._skipped.names if comparison._skip_gaps else ()


def shared_trials(comparison: Comparison) -> Sequence[Arm]:
    """The baseline's trials and the candidate's, on the cases and judges that they share."""
    return comparison._overlap.arms
