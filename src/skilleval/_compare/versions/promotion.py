"""Whether a new version takes the place of the current best."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from attrs import frozen

from skilleval._compare.comparison import ALPHA, Comparison, compare, decisive_skips, shared_trials
from skilleval._compare.gaps import too_few_trials
from skilleval._compare.overlap import measured, overlap_of
from skilleval._compare.sentences import verdict_line
from skilleval._compare.stopping import difference_of, max_rounds_of
from skilleval._compare.versions import stored
from skilleval._compare.versions.evals import pass_rate
from skilleval._compare.versions.measurements import (
    Measurement,
    best_fit,
    is_same_version,
    other_conditions,
    shares_attempts,
)
from skilleval._compare.versions.reader import Reader
from skilleval._compare.versions.stored import BaselineInfo
from skilleval._core.wording import format_list, pluralize
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Trial

Rule: TypeAlias = Literal["verdict", "rate", "never"]

_RESULTS = {"better": "won", "worse": "lost", "inconclusive": "tie"}
_ROUNDING = 1e-9


class Decision(NamedTuple):
    """Whether a version becomes the current best, and why."""

    is_promoted: bool
    reason: str
    grading_result: str | None


@frozen(kw_only=True)
class Challenge:
    """A new version's run against the current best."""

    best: str
    rate_to_beat: float | None
    baseline: BaselineInfo | None = None
    """None, like `comparison`, when the best has no trial scores."""
    comparison: Comparison | None = None
    is_fresh: bool = False
    """Whether the caller gave the comparison."""
    is_best_again: bool = False
    """Whether the run is of the best's own skill."""
    measurements: Sequence[Measurement] = ()

    @property
    def opponent(self) -> str:
        if self.is_fresh or self.baseline in (None, BaselineInfo(self.best)):
            return self.best
        return f"{self.best}, as it was measured in {self.baseline}"

    @property
    def has_repeats(self) -> bool:
        return self.comparison is not None and shares_attempts(self.comparison.baseline, self.comparison.candidate)

    @property
    def tested(self) -> Comparison | None:
        """The comparison, if it has a verdict that means something."""
        return self.comparison if self.comparison and self.comparison.cases and not self.has_repeats else None


def challenge_of(reader: Reader, best: str, version: str, run: Run, fresh: Comparison | None) -> Challenge:
    """Tests a run against the fresh trials of the best that came with it, or else the most fitting stored ones."""
    own, rate = reader.scores(best), reader.timeline.entries[best].expectation_pass_rate
    is_added = own is not None and reader.info(best) is not None
    is_best_again = own is not None and is_added and is_same_version(own, run)
    measurements = [found for found in reader.measurements(best) if found.source.version != version]
    chosen = None
    if own is not None:
        chosen = Measurement(BaselineInfo(best), own) if is_best_again else best_fit(measurements, run)
        rate = rate if chosen.run is own else pass_rate(chosen.run)
    # Where there is no copy to check the baseline against, any earlier version is taken at the caller's word.
    is_fresh = fresh is not None and (
        _starts_from(fresh, own) if own and is_added else fresh.baseline.info.skill is not None
    )
    return Challenge(
        best=best,
        rate_to_beat=rate,
        baseline=BaselineInfo(version, is_fresh=True) if is_fresh else chosen and chosen.source,
        comparison=fresh if is_fresh else chosen and compare(chosen.run, run),
        is_fresh=is_fresh,
        is_best_again=is_best_again,
        measurements=measurements,
    )


def decide(rule: Rule, run: Run, challenge: Challenge | None, reader: Reader) -> Decision:
    if challenge is None:
        decision = Decision(True, "It is the first version that was measured.", "baseline")
    elif rule == "rate":
        decision = _by_rate(pass_rate(run), challenge)
    else:
        decision = _by_verdict(challenge)
        if not decision.is_promoted:
            decision = decision._replace(reason=f"{decision.reason} {_way_on(challenge, reader)}".strip())
    if rule == "never":
        return decision._replace(is_promoted=False, reason="It was added without promotion.")
    if run.state != "finished":
        return decision._replace(is_promoted=False, reason="Its run is unfinished.")
    if not run.tally.measured:
        return Decision(False, "Nothing in its run was measured.", None)
    return decision


def _starts_from(comparison: Comparison, best: Run) -> bool:
    """Whether the baseline is that version: in its skill, and in each setting that the arms vary, such as a prompt."""
    old, new, kept = (record_of(run).settings for run in (comparison.baseline, comparison.candidate, best))
    varied = (name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return comparison.baseline.info.skill == best.info.skill and all(old.get(name) == kept.get(name) for name in varied)


def _by_rate(rate: float | None, challenge: Challenge) -> Decision:
    bar = challenge.rate_to_beat
    if rate is None:
        return Decision(False, "It has no pass/fail checks, and so no rate.", None)
    if bar is None:
        return Decision(True, f"It has a rate, and {challenge.best} has none.", "won")
    result = "won" if rate > bar + _ROUNDING else "lost" if rate < bar - _ROUNDING else "tie"
    opponent = challenge.opponent + "," * (challenge.opponent != challenge.best)
    return Decision(result == "won", f"On the plain rate, it has {rate:.1%} and {opponent} has {bar:.1%}.", result)


def _by_verdict(challenge: Challenge) -> Decision:
    best, comparison = challenge.best, challenge.comparison
    ways_on = f'Add a comparison whose baseline is {best}, add with promote="rate", or call promote().'
    if comparison is None:
        return Decision(False, f"{best} has no trial scores to test it against. {ways_on}", None)
    if challenge.has_repeats:
        return Decision(False, f"It repeats attempts of {best}, which cannot be tested against themselves.", None)
    if not comparison.cases:
        is_explained = challenge.is_best_again or _changed_judges(comparison)
        return Decision(False, f"It shares no scored case with {best}. {'' if is_explained else ways_on}".strip(), None)
    if comparison.verdict == "better" and (skipped := decisive_skips(comparison)):
        fix = "Make those checks give a result in every trial and rescore both runs, or call promote()."
        return Decision(False, f"It scored better than {best} only by skipping {format_list(skipped)}. {fix}", None)
    if comparison.verdict == "better" and (doubt := _doubt(comparison, challenge.measurements)):
        return Decision(False, f"It scored better than {best}, but {doubt}. {ways_on}", None)
    triggering = comparison.trigger_difference
    if comparison.verdict == "better" and triggering and triggering.verdict == "worse":
        reason = (
            f"It scored better than {best}, but triggers worse. {verdict_line(triggering)} To take it, call promote()."
        )
        return Decision(False, reason, "lost")
    reason = f"Against {challenge.opponent}. {comparison.verdict_line}"
    return Decision(comparison.verdict == "better", reason, _RESULTS[comparison.verdict])


def _doubt(comparison: Comparison, measurements: Sequence[Measurement]) -> str | None:
    """Why a better score may not be the new version's doing, or may not hold for the whole suite."""
    old, new = comparison.baseline, comparison.candidate
    if conditions := other_conditions(old, new):
        return conditions
    by_case = record_of(new).by_case
    lost = [
        case_id
        for case_id, trials in record_of(old).by_case.items()
        if measured(trials) and case_id in comparison.left_out and not measured(by_case.get(case_id, ()))
    ]
    if lost:
        return f"has no score for {format_list(lost)}, where it may be worse"
    return _worse_elsewhere(comparison, measurements)


def _worse_elsewhere(comparison: Comparison, measurements: Sequence[Measurement]) -> str | None:
    """The baseline may cover only a part of the suite. This tests the rest, each case against its newest trials."""
    run, compared = comparison.candidate, shared_trials(comparison)[0]
    before: dict[str, Sequence[Trial]] = {}
    after: dict[str, Sequence[Trial]] = {}
    rounds: dict[str, int | None] = {}
    for measurement in measurements if comparison.left_out else ():
        if other_conditions(measurement.run, run) is None:
            old, new = overlap_of([measurement.run, run]).arms
            for case_id in old.keys() - compared.keys():
                before[case_id], after[case_id] = old[case_id], new[case_id]
                rounds[case_id] = max_rounds_of(measurement.run, run)
    if not before:
        return None
    max_rounds = max(filter(None, rounds.values()), default=None)
    difference = difference_of(before, after, max_rounds, ALPHA)
    cases = f"cases that another run of it measured: {format_list(sorted(before))}"
    if difference.verdict == "worse":
        return f"is worse on {cases}"
    if difference.delta and difference.delta < 0 and any(too_few_trials(before, after, ALPHA, max_rounds)):
        return f"scored lower, with too few trials to test that, on {cases}"
    return None


def _changed_judges(comparison: Comparison) -> Sequence[str]:
    """The judges that keep stored trials from counting. Those of skill-creator's gradings cannot be asked again."""
    if not comparison.baseline.info.revision:
        return ()
    return overlap_of([comparison.baseline, comparison.candidate]).unshared_judges


def _cut_short(comparison: Comparison, source: BaselineInfo, best: str) -> str:
    """A run that stopped early also limits the test of each later version, however many trials that one has."""
    old, new = comparison.baseline.info, comparison.candidate.info
    if comparison.verdict != "inconclusive" or old.max_rounds is None or old.trials_per_case >= new.trials_per_case:
        return ""
    return (
        f"Only {pluralize(old.trials_per_case, 'trial')} of each case counted, because {source} stopped early. "
        f"To use more, add a comparison whose baseline is {best}."
    )


def _way_on(challenge: Challenge, reader: Reader) -> str:
    """What the baseline lacks of today's suite, and the cheapest way to bring it up to date."""
    best, comparison, source = challenge.best, challenge.comparison, challenge.baseline
    if comparison is None or source is None or challenge.is_fresh or reader.info(best) is None:
        return ""
    if challenge.is_best_again:
        return f"It is {best} measured again, so later versions can be tested against this run."
    judges = _changed_judges(comparison)
    unseen = [
        case_id
        for case_id, why in comparison.left_out.items()
        if why in ("not in both", "changed") and case_id in record_of(comparison.candidate).cases
    ]
    gaps = [f"These judges have changed since {source} was judged: {format_list(judges)}."] if judges else []
    if unseen:
        gaps.append(f"These cases are new or have changed since {source} ran: {format_list(unseen)}.")
    if not gaps:
        return _cut_short(comparison, source, best)
    info = reader.info(source.version)
    if not unseen and not source.is_fresh and info and stored.original_run(reader.path, info):
        step = f'add runner.rescore(history.run("{source.version}")), which runs no agent'
    else:
        step = f"restore() {best}, run it on today's suite with reuse=True, and add that run"
    return f"{' '.join(gaps)} The cheapest way on: {step}. Then add this run again, and it is tested anew."
