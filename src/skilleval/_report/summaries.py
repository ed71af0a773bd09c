"""What each kind of result has to say."""

from __future__ import annotations

from collections.abc import Sequence
from functools import singledispatch

from skilleval._compare.comparison import Comparison
from skilleval._core.score import TRIGGER, Score
from skilleval._io.files import shown
from skilleval._io.text import counted
from skilleval._record.gate import Gate
from skilleval._record.run import Run
from skilleval._record.tally import tally_trials
from skilleval._record.trial import Trial
from skilleval._report.blocks import Block, Bullets, Line, Summary, Table, Tone

MOST_ROWS = 40
_TONES: dict[object, Tone] = {
    "passed": "good",
    "failed": "bad",
    "error": "unsure",
    0: "good",
    1: "bad",
    2: "unsure",
}


@singledispatch
def summary(subject: object) -> Summary:
    raise TypeError(f"{type(subject).__name__} has no summary")


@summary.register
def _run(run: Run) -> Summary:
    worst_first = sorted(run._by_case.items(), key=lambda pair: all(each.status == "passed" for each in pair[1]))
    listed = worst_first[:MOST_ROWS] if len(worst_first) > MOST_ROWS else list(run._by_case.items())
    rows = [
        (case_id, _passes(trials), _number(tally_trials(trials).mean), _fired(trials), _why(trials))
        for case_id, trials in listed
    ]
    more = (
        [Line(f"... and {counted(len(worst_first) - len(listed), 'more case')}")]
        if len(worst_first) > len(listed)
        else []
    )
    return [
        [Line(f"{run.info.name} on {run.info.agent}: passed {run.tally}", strong=True)],
        [Table(("case", "passed", "score", "triggered", "why not"), rows), *more],
        [Table(("judge", "result"), [(name, str(tally)) for name, tally in run.judges.items()])],
        [*_gate(run.gate), Line(f"Record: {shown(run.path)}")],
    ]


@summary.register
def _trial(trial: Trial) -> Summary:
    results = [
        f"{name}: {_result(score)}. {score.error or score.reason}".strip() for name, score in trial.scores.items()
    ]
    return [
        [
            Line(f"{trial.case_id} #{trial.index}: {trial.status}", _TONES[trial.status], strong=True),
            Line(trial.error or ""),
            Bullets([*results, *trial.notes]),
        ]
    ]


@summary.register
def _comparison(comparison: Comparison) -> Summary:
    old, new = comparison.baseline, comparison.candidate
    changes = {each.case_id: each for each in comparison.cases}
    rows = [
        (
            case_id,
            *((_number(change.baseline), _number(change.candidate), f"{change.delta:+.2f}") if change else "---"),
            _fired(new._by_case[case_id]),
        )
        for case_id in {**changes, **new._by_case}
        for change in [changes.get(case_id)]
    ]
    lift = []
    if comparison.delta is not None and comparison.interval is not None:
        low, high = comparison.interval
        lift = [
            Line(
                f"Lift: {comparison.delta:+.2f} (90% interval {low:+.2f} to {high:+.2f}), p = {comparison.p_value:.2g}"
            )
        ]
    return [
        [Line(f"{new.info.name} on {new.info.agent}", strong=True)],
        [Table(("case", "without", "with skill", "change", "triggered"), rows)],
        [
            Line(f"Passed: {old.tally} without, {new.tally} with"),
            Line(f"Trigger checks passed: {new.judges[TRIGGER]}" if TRIGGER in new.judges else ""),
            *lift,
            Line(f"Verdict: {comparison.verdict}", strong=True),
        ],
    ]


def _gate(gate: Gate) -> list[Block]:
    return [Line(str(gate).partition("\n")[0], _TONES[gate.exit_code], strong=True), Bullets(gate.reasons)]


def _passes(trials: Sequence[Trial]) -> Line:
    statuses = {each.status for each in trials}
    worst = next((each for each in ("failed", "error", "passed") if each in statuses), "error")
    return Line(str(tally_trials(trials)) if trials else "not run", _TONES[worst])


def _fired(trials: Sequence[Trial]) -> str:
    seen = [each.triggered for each in trials if each.triggered is not None]
    return f"{sum(seen)}/{len(seen)}" if seen else "-"


def _why(trials: Sequence[Trial]) -> str:
    reason = " ".join(next((reason for each in trials for reason in each.reasons), "").split())
    return reason if len(reason) <= 70 else reason[:67] + "..."


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _result(score: Score) -> str:
    if score.error is not None or score.value is None:
        return "error" if score.error is not None else "no score"
    return ("failed", "passed")[score.value] if isinstance(score.value, bool) else f"{score.value:g}"
