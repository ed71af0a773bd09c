"""The small words and numbers that every view shares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from skilleval._compare import sentences
from skilleval._core.score import Score
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import Tally, tally_trials
from skilleval._record.trial import Trial
from skilleval._report.blocks import Line, Tone
from skilleval._report.diffs import split_reason

UNKNOWN = "-"
TONES: Mapping[object, Tone] = {
    **dict.fromkeys(("passed", "better", 0), "good"),
    **dict.fromkeys(("failed", "worse", 1), "bad"),
    **dict.fromkeys(("error", "inconclusive", 2), "unsure"),
}
"""For a status, a verdict or an exit code."""


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."


def one_line(text: str, longest: int) -> str:
    return clipped(" ".join(text[: longest * 8].split()), longest)


def points(score: float | None) -> str:
    """A score out of 100. Only a perfect one reads as 100, and only nothing as 0."""
    if score is None:
        return UNKNOWN
    rounded = round(score * 100)
    return str(rounded if rounded not in (0, 100) or abs(score * 100 - rounded) < 1e-6 else min(99, max(1, rounded)))


def change(delta: float | None) -> Line:
    """In points."""
    if not delta:
        return Line(UNKNOWN if delta is None else "0")
    return Line(sentences.signed_points(delta), "good" if delta > 0 else "bad")


def percent(rate: float | None) -> str:
    return UNKNOWN if rate is None else f"{points(rate)}%"


def rate_interval(tally: Tally) -> str:
    if tally.interval is None:
        return ""
    low, high = map(percent, tally.interval)
    return f"On similar cases, expect a pass rate of {low} to {high} (90% interval)."


def whole(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def cost_marks(is_partial: bool, is_estimate: bool) -> str:
    """What follows a cost or its label, such as " (estimate, partial)"."""
    marks = ["estimate"] * is_estimate + ["partial"] * is_partial
    return f" ({', '.join(marks)})" if marks else ""


def dollars(value: float | None, *, is_partial: bool = False, is_estimate: bool = False) -> str:
    if value is None:
        return UNKNOWN
    if marks := cost_marks(is_partial, is_estimate):
        return dollars(value) + marks
    if 0 < value < 0.0001:
        return "<$0.0001"
    return f"${value:.4f}" if 0 < value < 0.1 else f"${value:,.2f}"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if value < 0.9995:
        return f"{value * 1000:.0f} ms"
    return f"{value:.1f} s" if value < 120 else f"{value / 60:,.1f} min"


def moment(timestamp: str | None) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC" if timestamp else ""


def size(amount: int) -> str:
    if amount < 1000:
        return f"{amount} B"
    return f"{amount / 1e3:.1f} kB" if amount < 1e6 else f"{amount / 1e6:,.1f} MB"


def result(score: Score) -> Line:
    if score.error is not None:
        return Line("error", "unsure") if score.scored else Line("error (not scored)")
    if score.value is None:
        return Line("no score" if score.label is None else one_line(score.label, 80))
    if not score.scored:
        value = ("no", "yes")[score.value] if isinstance(score.value, bool) else f"{score.value:,.10g}"
        return Line(f"{value} (not scored)")
    if isinstance(score.value, bool):
        return Line("passed", "good") if score.value else Line("failed", "bad")
    return Line(f"{score.value:.3g}" + (f" of {score.score_range[1]:g}" if score.score_range else ""))


def passes(trials: Sequence[Trial]) -> Line:
    statuses = {trial.status for trial in trials}
    worst = next((status for status in ("failed", "error", "passed") if status in statuses), "error")
    return Line(str(tally_trials(trials)) if trials else "not run", TONES[worst])


def fired(trials: Sequence[Trial]) -> str:
    seen = [trial.triggered for trial in trials if trial.triggered is not None]
    return f"{sum(seen)}/{len(seen)}" if seen else UNKNOWN


def only_routes(run: Run) -> bool:
    """Whether the run checks which skills fire and tests no single one, so that "triggered" says nothing."""
    return run.info.skill is None and any(case.skill_checks for case in record_of(run).cases.values())


def why_not(trials: Sequence[Trial], longest: int = 70) -> str:
    """Why a case did not pass. A failure says more about the skill than an error does, so it comes first."""
    failed = [trial for trial in trials if trial.status == "failed"]
    reasons = next((trial.reasons for trial in failed or trials if trial.reasons), ())
    return one_line("; ".join(split_reason(reason)[0].rstrip(":.") for reason in reasons), longest)


def roles(baseline: Run, candidate: Run) -> tuple[str, str]:
    is_lift = baseline.info.skill is None and candidate.info.skill is not None
    return ("Without skill", "With skill") if is_lift else ("Baseline", "Candidate")
