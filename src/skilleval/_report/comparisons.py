"""The summary of a comparison."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from skilleval._compare.changes import Change, Triggering, never_failing
from skilleval._compare.comparison import Comparison, shared_trials
from skilleval._core.wording import format_list, pluralize
from skilleval._record.gate import Gate
from skilleval._record.run_record import record_of
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Heading, Line, Summary, Table
from skilleval._report.summaries import MOST_ROWS, gate_blocks, summary, table


def headline(comparison: Comparison) -> Line:
    """The result in a few words. It is red when the gate is, and green only when the gate is too."""
    verdict, code = comparison.verdict, comparison.gate.exit_code
    triggering = comparison.trigger_difference.verdict if comparison.trigger_difference else None
    if verdict == "worse":
        return Line("Worse", "bad", strong=True)
    if code == 0:
        if verdict != "better" and triggering == "better":
            return Line("Triggers better", "good", strong=True)
        return Line(verdict.capitalize(), say.TONES[verdict], strong=True)
    if code == 2:
        return Line("Not fully measured" if verdict == "better" else "Inconclusive", "unsure", strong=True)
    fault = "triggers worse" if triggering == "worse" else "misses a threshold"
    return Line(f"Better, but {fault}" if verdict == "better" else fault.capitalize(), "bad", strong=True)


@summary.register
def _comparison(comparison: Comparison) -> Summary:
    new, head = comparison.candidate, headline(comparison)
    roles = [role.lower() for role in say.roles(comparison.baseline, new)]
    changes = comparison.cases
    if len(changes) > MOST_ROWS:
        changes = tuple(sorted(changes, key=lambda change: (change.delta >= 0, -abs(change.delta))))
    rows: list[Sequence[str | Line]] = [
        (change.case_id, say.points(change.baseline), say.points(change.candidate), say.change(change.delta))
        for change in changes[:MOST_ROWS]
    ]
    rows += [(case_id, *[say.UNKNOWN] * 3) for case_id in list(comparison.left_out)[: MOST_ROWS - len(rows)]]
    trials = {} if say.only_routes(new) else record_of(new).by_case
    rows = [(*row, say.fired(trials.get(str(row[0]), ()))) for row in rows]
    return [
        [
            Heading(f"{new.info.name} on {new.info.agent}"),
            Line(comparison.advice, head.tone, strong=True),
            Line("" if head.text.lower() == comparison.verdict else head.text),
            Line(comparison.verdict_line),
            Line(comparison.general_line),
        ],
        table(("case", *roles, "change", "triggered"), rows, len(changes) + len(comparison.left_out), "case"),
        Table(("overall", *roles), list(_figures(comparison))),
        judge_changes(comparison),
        Bullets([*comparison.notes, *findings(comparison)]),
        gate_blocks(gate_beyond(comparison.gate, comparison.verdict_line)),
    ]


def gate_beyond(gate: Gate, said: str) -> Gate:
    """The gate without the reason that the headline already gives."""
    return Gate(gate.exit_code, tuple(reason for reason in gate.reasons if reason != said))


def judge_changes(comparison: Comparison, most: int = MOST_ROWS) -> list[Block]:
    roles = [role.lower() for role in say.roles(comparison.baseline, comparison.candidate)]
    rows = [
        (judge.name, str(judge.baseline_tally), str(judge.candidate_tally), say.change(judge.delta))
        for judge in comparison.judges[:most]
    ]
    return table(("judge", *roles, "change"), rows, len(comparison.judges), "judge")


def findings(comparison: Comparison) -> Iterator[str]:
    if comparison.flaky:
        yield f"Flaky, since the candidate both passed and failed them: {format_list(comparison.flaky)}."
    if idle := never_failing(*shared_trials(comparison)):
        names = format_list((say.one_line(text, 60) for text in idle), 3, "; ")
        yield f"{pluralize(len(idle), 'check')} passed every time in both runs, and cannot tell them apart: {names}"
    if comparison.pairwise:
        yield f"Judged in pairs, {comparison.pairwise}."


def preferences(comparison: Comparison, most: int) -> list[Block]:
    """The pairs that the candidate lost come first."""
    pairs = sorted(comparison.pairwise.pairs if comparison.pairwise else (), key=lambda pair: pair.winner != "baseline")
    rows = [
        (f"{pair.case_id} #{pair.index}", pair.winner or "not judged", say.one_line(pair.reason, 600))
        for pair in pairs[:most]
    ]
    return table(("trial", "preferred", "why"), rows, len(pairs), "pair")


def spending(comparison: Comparison) -> Iterator[tuple[str, Change, Callable[[float | None], str]]]:
    for name, figure, show in (
        ("tokens", comparison.tokens, say.whole),
        ("cost", comparison.cost_usd, say.dollars),
        ("time", comparison.duration, say.seconds),
    ):
        if figure.baseline or figure.candidate:
            marks = say.cost_marks(comparison.cost_is_partial, comparison.cost_is_estimate) if name == "cost" else ""
            yield f"{name} per trial{marks}", figure, show


def reliability(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    if (k := comparison.k) > 1:
        cases = pluralize(len(comparison.cases), "case")
        for name, figure in ((f"pass@{k}", comparison.pass_at_k), (f"pass^{k}", comparison.pass_all_k)):
            yield f"{name} over {cases}", say.percent(figure.baseline), say.percent(figure.candidate)
    if any(triggering := (comparison.baseline_triggering, comparison.candidate_triggering)):
        old, new = map(_trigger_rates, triggering)
        yield "trigger precision", old[0], new[0]
        yield "trigger recall", old[1], new[1]


def _trigger_rates(found: Triggering | None) -> list[str]:
    if found is None:
        return [say.UNKNOWN] * 2
    precision, recall = (
        "undefined" if rate is None else f"{found.hits:,}/{found.hits + wrong:,} ({rate:.0%})"
        for rate, wrong in ((found.precision, found.false_alarms), (found.recall, found.misses))
    )
    return [precision, recall + (f", {found.unmeasured:,} not measured" if found.unmeasured else "")]


def _figures(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    yield "score", say.points(comparison.score.baseline), say.points(comparison.score.candidate)
    yield "passed", str(comparison.baseline_tally), str(comparison.candidate_tally)
    yield from reliability(comparison)
    for name, figure, show in spending(comparison):
        yield name, show(figure.baseline), show(figure.candidate)
