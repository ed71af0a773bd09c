"""The summary of each kind of result."""

from __future__ import annotations

from collections.abc import Sequence
from functools import singledispatch

from skilleval._core.errors import SkillEvalError
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import display_path
from skilleval._record.gate import Gate
from skilleval._record.review import Review
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import Tally, tally_trials
from skilleval._record.trial import Trial, attempt_of
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Diff, Heading, Line, Passage, Summary, Table
from skilleval._report.diffs import split_reason
from skilleval._report.timeline import all_moments, shortened
from skilleval._suite.dataset import Dataset

MOST_ROWS = 40
_LONGEST_PASSAGE = 1500
_LONGEST_ERROR = 600
_MOST_FAILED_CALLS = 5


@singledispatch
def summary(subject: object) -> Summary:
    if not hasattr(subject, "_summary"):
        raise TypeError(f"{type(subject).__name__} has no summary")
    own: Summary = subject._summary()
    return own


@summary.register
def _run(run: Run) -> Summary:
    cases = list(record_of(run).by_case.items())
    if len(cases) > MOST_ROWS:
        cases.sort(key=lambda pair: ("bad", "unsure", "good").index(say.passes(pair[1]).tone))
    # A run that only routes between skills has no skill under test, so "0/3" would read as "nothing fired".
    only_routes = say.only_routes(run)
    rows = [
        (
            case_id,
            say.passes(trials),
            say.points(tally_trials(trials).mean),
            "" if only_routes else say.fired(trials),
            say.why_not(trials),
        )
        for case_id, trials in cases[:MOST_ROWS]
    ]
    return [
        [
            Heading(f"{run.info.name} on {run.info.agent}: {'passed ' * bool(run.tally.measured)}{run.tally}"),
            *gate_blocks(run.gate),
        ],
        Bullets(run.notes),  # apart from the gate, or they would read as its reasons
        table(("case", "passed", "score", "triggered", "why not"), rows, len(cases), "case"),
        judge_results(run),
        Line(say.rate_interval(run.tally)),
        Line(f"Record: {display_path(run.path)}"),
    ]


@summary.register
def _trial(trial: Trial) -> Summary:
    results, diffs = [], []
    for name, score in trial.scores.items():
        reason, diff = split_reason(score.error or score.reason)
        results.append(f"{name}: {say.result(score).text}. {reason}".strip())
        diffs.append(Diff(diff))
    try:
        attempt = attempt_of(trial)
    except SkillEvalError:
        work: list[Block] = []
    else:
        texts = {"Prompt": attempt.prompt, "Reply": attempt.reply}
        work = [Passage(say.clipped(text, _LONGEST_PASSAGE), label=label) for label, text in texts.items() if text]
        work.append(Line(f"Files: {format_list((file.path for file in attempt.files), 12)}" if attempt.files else ""))
    return [
        [
            Line(f"{trial.case_id} #{trial.index}: {trial.status}", say.TONES[trial.status], strong=True),
            Line(trial.error or ""),
            Bullets([*results, *trial.notes]),
            *diffs,
        ],
        work,
        *_activity(trial),
    ]


def _activity(trial: Trial) -> Summary:
    """The tool calls that failed, and then everything that the agent did."""
    try:
        transcript, attempt = trial.transcript, attempt_of(trial)
    except (SkillEvalError, OSError, ValueError, LookupError, TypeError):
        return []
    timeline = all_moments(transcript, attempt)
    failed = [moment for moment in timeline if moment.kind == "failed-call"]
    # The last calls, and the end of each result, are the nearest to the cause.
    failures: list[Block] = []
    for moment in failed[-_MOST_FAILED_CALLS:]:
        result = (moment.result or "").strip()
        ending = result if len(result) <= _LONGEST_ERROR else f"...{result[-_LONGEST_ERROR:]}"
        failures.append(Passage(ending, "bad", f"Failed: {moment.title} {moment.gist}".strip()))
    if len(failed) > len(failures):
        failures.insert(0, Line(f"The last {len(failures)} of {len(failed):,} failed tool calls:"))
    rows = [
        (
            "..." if moment.kind == "gap" else "> " * moment.is_nested + moment.title,
            Line("failed", "bad") if moment.kind == "failed-call" else "",
            moment.title if moment.kind == "gap" else moment.gist or say.one_line(moment.text, 90),
        )
        for moment in shortened(timeline, MOST_ROWS)
    ]
    return [failures, table(("timeline", "result", "detail"), rows, len(rows), "event")]


@summary.register
def _dataset(dataset: Dataset) -> Summary:
    rows = [
        (
            case["id"],
            say.one_line(case["prompt"] or ", ".join(f"{k}: {v}" for k, v in source.input.items()), 70),
            {True: "yes", False: "no", None: ""}[case["should_trigger"]],
            format_list(
                [*case["judges"], *([pluralize(len(source.expectations), "expectation")] * bool(source.expectations))]
            ),
            format_list(case["files"], 2),
            format_list(case["tags"]),
        )
        for source, case in zip(dataset, dataset[:MOST_ROWS].to_records(), strict=False)
    ]
    return [
        Heading(pluralize(len(dataset), "case")),
        table(("case", "prompt", "should trigger", "own checks", "files", "tags"), rows, len(dataset), "case"),
        Line(f"Drafts, which do not run: {format_list(case.id for case in dataset.drafts)}" if dataset.drafts else ""),
    ]


@summary.register
def _review(review: Review) -> Summary:
    overruled = sum(seen.overruled for seen in review.trials)
    judges = [
        (name, str(agreement), str(agreement.too_lenient), str(agreement.too_strict))
        for name, agreement in review.agreement.items()
    ]
    rows = [
        (
            f"{seen.trial.case_id} #{seen.trial.index}",
            seen.trial.status,
            seen.verdict or "",
            say.one_line(seen.note, 90),
        )
        for seen in sorted(review.trials, key=lambda seen: not seen.overruled)[:MOST_ROWS]
    ]
    reviewed = f"{len(review.trials):,} of {pluralize(len(review.run.trials), 'trial')} reviewed"
    return [
        Heading(f"{review.run.info.name}: {reviewed}, {overruled:,} overruled"),
        Table(("judge", "agrees", "too lenient", "too strict"), judges),
        table(("trial", "status", "reviewer", "note"), rows, len(review.trials), "trial"),
    ]


def judge_results(run: Run, most: int = MOST_ROWS) -> list[Block]:
    rows = [(name, str(tally)) for name, tally in worst_judges(run, most)]
    return table(("judge", "result"), rows, len(run.judges), "judge")


def worst_judges(run: Run, most: int) -> list[tuple[str, Tally]]:
    """All of them, in their own order, where they fit."""
    tallies = list(run.judges.items())
    if len(tallies) > most:
        tallies.sort(key=lambda pair: _urgency(pair[1]))
    return tallies[:most]


def _urgency(tally: Tally) -> tuple[bool, float, int]:
    """Sorts the lowest pass rate first, and what is only recorded last."""
    return not tally.scored, 1 if tally.pass_rate is None else tally.pass_rate, -tally.errors


def gate_blocks(gate: Gate) -> list[Block]:
    return [Line(str(gate).partition("\n")[0], say.TONES[gate.exit_code], strong=True), Bullets(gate.reasons)]


def table(header: Sequence[str], rows: Sequence[Sequence[str | Line]], total: int, noun: str) -> list[Block]:
    """The first rows of `total`, without the columns that say nothing."""
    used = [n for n in range(len(header)) if n == 0 or any(row[n] not in ("", say.UNKNOWN) for row in rows)]
    more = f"... and {pluralize(total - len(rows), f'more {noun}')}" if total > len(rows) else ""
    return [Table([header[n] for n in used], [[row[n] for n in used] for row in rows]), Line(more)]
