"""The one decision that every report and export shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from attrs import evolve, field, frozen

import skilleval
from skilleval._core.attempt import MEASURED
from skilleval._core.data import Serializable, Shape
from skilleval._core.errors import suggest
from skilleval._core.score import scored_only
from skilleval._core.wording import format_list, pluralize
from skilleval._record.named_scores import by_judge, with_named_scores
from skilleval._record.run_record import record_of
from skilleval._record.tally import Tally
from skilleval._record.thresholds import ALL_TRIALS, Threshold
from skilleval._record.trial import Trial

_ROUNDING = 1e-9
_NOTHING = Tally(passed=None, measured=0, errors=0, mean=None)


@frozen
class Gate(Serializable):
    """The decision on a result, as an exit code with its reasons. It is true when it is green.

    Attributes:
        exit_code: 0 is green, 1 is red, and 2 means that the result could not be measured.
        reasons: The sentences that explain the exit code.
        run: The run that was judged. None when there was none, or more than one.
    """

    exit_code: Literal[0, 1, 2]
    reasons: tuple[str, ...] = ()
    run: skilleval.Run | None = field(default=None, kw_only=True, eq=False, repr=False)

    _shape = Shape(omit=("run",), add=("_run_id",))

    @property
    def passed(self) -> bool:
        """Whether the exit code is 0."""
        return self.exit_code == 0

    @property
    def _run_id(self) -> str | None:
        return self.run.id if self.run else None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        colour = ("green", "red", "could not measure")[self.exit_code]
        return "\n".join([f"Gate: {colour} (exit code {self.exit_code})", *(f"- {reason}" for reason in self.reasons)])


def gate_of(red: Sequence[str], unmeasured: Sequence[str], run: skilleval.Run | None = None) -> Gate:
    return Gate(1 if red else 2 if unmeasured else 0, (*red, *unmeasured), run=run)


def expecting_failure(gate: Gate) -> Gate:
    if gate.exit_code == 0:
        return evolve(gate, exit_code=1, reasons=("The run was expected to fail, and it passed.",))
    if gate.exit_code == 1:
        return evolve(gate, exit_code=0, reasons=("The run failed, as expected.", *gate.reasons))
    return gate


def decide(run: skilleval.Run, contests: Mapping[str, Tally] | None = None) -> Gate:
    """`contests` are pairwise results, with wins counted as passes."""
    return gate_of(*gate_reasons(run, contests), run)


def gate_reasons(run: skilleval.Run, contests: Mapping[str, Tally] | None = None) -> tuple[list[str], list[str]]:
    """Why the run is red, and what could not be measured in it."""
    contests = contests or {}
    thresholds = run.info.thresholds
    tallies = {**gate_tallies(run), **contests}
    red, unmeasured = threshold_reasons(thresholds, tallies, contests)
    unmeasured += reward_reasons(run)
    failed = [trial for trial in run.trials if trial.status == "failed"]
    # Tolerating errors sets no bar, so it must not switch this one off.
    if failed and not any(threshold.sets_a_bar for threshold in thresholds.values()):
        red.append(f"{len(failed)} of {pluralize(run.tally.measured, 'trial')} failed: {_named(failed)}.")
    # A trial with no judge of its own is not an error where it was judged in a pair.
    trials = [trial for trial in run.trials if not contests or scored_only(trial.scores) or trial.ending != "finished"]
    unmeasured += error_reasons(trials, thresholds, tallies)
    for name, tally in contests.items():
        if tally.errors and thresholds.get(name, Threshold()).max_error_rate is None:
            unmeasured.append(f"{name}: {pluralize(tally.errors, 'pair')} could not be judged.")
    if run.state != "finished":
        left = record_of(run).planned - len(run.trials)
        left += sum(trial.ending == "unavailable" for trial in run.trials)
        unmeasured.append(
            f"The run is unfinished, with {pluralize(left, 'trial')} to go. {run.info.stop_reason or ''}".strip()
        )
    elif not any(tally.measured for tally in (run.tally, *contests.values())) and not unmeasured:
        unmeasured.append("Nothing was measured.")
    return red, unmeasured


def gate_tallies(run: skilleval.Run) -> dict[str, Tally]:
    """All that a threshold can name. A judge that returns a dict has only an error rate under its own name."""
    tallies = {**run.judges, ALL_TRIALS: run.tally}
    judges = {score.part_of for trial in run.trials for score in trial.scores.values() if score.part_of is not None}
    for judge in sorted(judges - tallies.keys()):
        results = [(trial, by_judge(scored_only(trial.scores)).get(judge)) for trial in run.trials]
        is_broken = [
            trial.ending not in MEASURED or any(score.error is not None for score in scores.values())
            for trial, scores in results
            if scores
        ]
        measured, errors = is_broken.count(False), is_broken.count(True)
        tallies[judge] = Tally(passed=None, mean=None, scored=bool(is_broken), measured=measured, errors=errors)
    return tallies


def reward_reasons(run: skilleval.Run) -> Iterator[str]:
    """The names in the reward that no score has. Those from a dict cannot be checked before the run."""
    scored = [name for name, tally in run.judges.items() if tally.scored]
    if run.info.reward and run.state == "finished" and any(trial.ending == "finished" for trial in run.trials):
        for name in sorted(run.info.reward.judges - {*scored}):
            yield f'The reward uses "{name}", but no score that counts has that name. {suggest(name, scored)}'


def threshold_reasons(
    thresholds: Mapping[str, Threshold], tallies: Mapping[str, Tally], contests: Mapping[str, Tally]
) -> tuple[list[str], list[str]]:
    """The thresholds that are missed, and those that could not be applied."""
    red: list[str] = []
    unmeasured: list[str] = []
    for name, threshold in thresholds.items():
        tally = tallies.get(name, _NOTHING)
        if not tally.scored:
            unmeasured.append(f"{name} has a threshold, but is only recorded. Remove the threshold, or let it count.")
            continue
        for label, least, value in (
            ("pass rate", threshold.min_pass_rate, tally.pass_rate),
            ("mean", threshold.min_mean, tally.mean),
            ("win rate", threshold.min_win_rate, contests.get(name, _NOTHING).pass_rate),
        ):
            if least is not None and value is None:
                unmeasured.append(
                    f"{name} has a threshold on its {label}, but no {label} was measured.{_hint(name, tallies)}"
                )
            elif least is not None and value is not None and value < least - _ROUNDING:
                counts = f" over {pluralize(tally.measured, 'trial')}" if tally.measured else ""
                red.append(f"{name}: the {label} is {value:.3g}{counts}, below the threshold of {least:g}.")
        if threshold.max_error_rate is not None and name not in tallies:
            unmeasured.append(f"{name} has a threshold on its error rate, but no judge has that name.")
    return red, unmeasured


def _hint(name: str, tallies: Mapping[str, Tally]) -> str:
    """The scores that a threshold may have been meant for, if it names a judge that returns a dict."""
    judge = name if name in tallies else name.rpartition(".")[0]
    named = [other for other in tallies if other.startswith(f"{judge}.")]
    if not named:
        return ""
    return f" Name one of its scores: {format_list(named)}." if name in tallies else f" {suggest(name, named)}"


def error_reasons(
    trials: Sequence[Trial], thresholds: Mapping[str, Threshold], tallies: Mapping[str, Tally]
) -> Iterator[str]:
    limits = {
        name: threshold.max_error_rate for name, threshold in thresholds.items() if threshold.max_error_rate is not None
    }
    for name, most in limits.items():
        rate = tallies.get(name, _NOTHING).error_rate
        if rate is not None and rate > most + _ROUNDING:
            yield f"{name}: the error rate is {rate:.3g}, above the limit of {most:g}."

    named = {(trial.case_id, trial.index): trial for trial in with_named_scores(trials)}

    def is_unexcused(trial: Trial) -> bool:
        scores = scored_only(named[trial.case_id, trial.index].scores)
        excused = {name for name, score in scores.items() if name in limits or score.part_of in limits}
        broken = {name for name, score in scores.items() if score.error is not None}
        if broken:
            return not broken <= excused
        if trial.ending not in MEASURED:
            return not excused
        return trial.status == "error"

    if ALL_TRIALS not in limits and (errored := [trial for trial in trials if is_unexcused(trial)]):
        first = (errored[0].error or "").partition("\n")[0]
        yield f"{pluralize(len(errored), 'trial')} had an error: {_named(errored)}. The first: {first}"


def _named(trials: Sequence[Trial]) -> str:
    return format_list(trial.case_id for trial in trials)
