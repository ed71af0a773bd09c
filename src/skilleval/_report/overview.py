"""What the report's first screen says of a run or a comparison, and the sections below it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import singledispatch
from typing import NamedTuple

from attrs import frozen

from skilleval._compare.changes import triggering
from skilleval._compare.comparison import Comparison
from skilleval._compare.versions.skills import unified_diff
from skilleval._core.errors import SkillEvalError
from skilleval._core.events import Usage
from skilleval._core.wording import pluralize
from skilleval._io.files import source_files
from skilleval._io.text import decode
from skilleval._record.costs import is_agent_cost_partial, lacks_judge_cost
from skilleval._record.gate import Gate
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import Tally
from skilleval._report import charts, comparisons
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Bullets, Diff, Line, Passage, Table, Tone
from skilleval._report.charts import Forest, MeasuredChange, Plot
from skilleval._report.exhibits import cut
from skilleval._report.grid import Column, Grid, grid_of
from skilleval._report.routing import is_about_routing, routing_blocks
from skilleval._report.summaries import judge_results, worst_judges

_LONGEST_SKILL = 60_000
_MOST_LISTED = 200
_MOST_METERS = 6


class Tile(NamedTuple):
    """One figure on the report's first screen."""

    label: str
    value: str
    before: str = ""
    detail: str = ""
    tone: Tone = "plain"


class Section(NamedTuple):
    """A titled part of the report, below the first screen."""

    title: str
    blocks: Sequence[Block]
    is_folded: bool = False
    is_narrow: bool = False


@frozen(kw_only=True)
class Overview:
    """All that the report says of a result as a whole."""

    kind: str
    name: str
    facts: Sequence[str]
    verdict: Line
    sentences: Sequence[str]
    gate: Gate | None = None
    notes: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    rates: Sequence[tuple[str, Tally]] = ()
    forest: Forest | None = None
    plot: Plot | None = None
    leading: Sequence[Section] = ()
    grid: Grid | None = None
    sections: Sequence[Section] = ()


@singledispatch
def overview(subject: object) -> Overview | None:
    return None


@overview.register
def _run(run: Run) -> Overview:
    tally, gate = run.tally, run.gate
    passed = f"{tally.passed:,} of {pluralize(tally.measured, 'measured trial')} passed" if tally.measured else ""
    errors = f"{pluralize(tally.errors, 'trial')} could not be measured" if tally.errors else ""
    sentence = ", and ".join(filter(None, (passed, errors))) or "No trial has run"
    judges = judge_results(run, _MOST_LISTED) if len(run.judges) > _MOST_METERS else []
    return Overview(
        kind="Run",
        name=run.info.name,
        facts=facts(run),
        verdict=Line(("Passed", "Failed", "Could not measure")[gate.exit_code], say.TONES[gate.exit_code]),
        sentences=[f"{sentence}.", *filter(None, [say.rate_interval(tally)]), *run.notes],
        gate=gate,
        tiles=list(_run_tiles(run)),
        rates=worst_judges(run, _MOST_METERS),
        leading=list(_routing(run, "Skills expected and fired")),
        grid=grid_of([Column("Trials", run)]),
        sections=[Section("Judges", judges), *_skill(run), about([Column("", run)])],
    )


@overview.register
def _comparison(comparison: Comparison) -> Overview:
    old, new = comparison.baseline, comparison.candidate
    roles = say.roles(old, new)
    columns = [Column(roles[0], old, 1, is_reference=True), Column(roles[1], new, 0)]
    found, headline = comparison.difference, comparisons.headline(comparison)
    deltas = [
        MeasuredChange(f"{label}: {verdict}", found.delta, interval, say.TONES[verdict])
        for label, interval, verdict in (
            ("On these cases", found.interval, found.verdict),
            ("On similar cases", found.general_interval, found.general_verdict),
        )
        if interval and found.delta is not None
    ]
    reliability = Table(("figure", *map(str.lower, roles)), list(comparisons.reliability(comparison)))
    return Overview(
        kind="With the skill against without it" if old.info.skill is None and new.info.skill else "Comparison",
        name=new.info.name,
        facts=facts(new),
        verdict=headline,
        sentences=[comparison.advice, _after(headline.text, comparison.verdict_line), comparison.general_line],
        gate=comparisons.gate_beyond(comparison.gate, comparison.verdict_line),
        notes=comparison.notes,
        tiles=list(_comparison_tiles(comparison)),
        forest=charts.forest(deltas),
        grid=grid_of(columns, comparison),
        sections=[
            Section("Judges", comparisons.judge_changes(comparison, _MOST_LISTED), is_narrow=True),
            Section("Reliability", [reliability], is_narrow=True),
            *_routing(new, f"Skills expected and fired: {roles[1].lower()}"),
            *_routing(old, f"Skills expected and fired: {roles[0].lower()}"),
            Section("Worth a look", [Bullets(list(comparisons.findings(comparison)))]),
            Section("Judged in pairs", comparisons.preferences(comparison, _MOST_LISTED), is_folded=True),
            *(_skill_changes(old, new) if old.info.skill and new.info.skill else _skill(new)),
            about(columns),
        ],
    )


def facts(run: Run) -> list[str]:
    cases = pluralize(len(record_of(run).cases), "case")
    size = f"{cases} \N{MULTIPLICATION SIGN} {pluralize(run.info.trials_per_case, 'trial')}"
    return [str(run.info.agent), size, _when(run)]


def about(columns: Sequence[Column]) -> Section:
    runs = [column.run for column in columns]
    lines: dict[str, Sequence[str | None]] = {
        "run": [run.id for run in runs],
        "state": [run.state for run in runs],
        "started": [_when(run) for run in runs],
        "agent": [str(run.info.agent) for run in runs],
        "judge model": [run.info.judge_model for run in runs],
        "skill": [f"{skill.name} {skill.digest[:12]}" if (skill := run.info.skill) else None for run in runs],
        "revision": [run.info.revision[:12] for run in runs],
        "commit": [(run.info.origin.git_commit or "")[:12] for run in runs],
        "rescored from": [run.info.rescored_from for run in runs],
        "agent's cost": [_cost(run.usage, is_agent_cost_partial(run.trials)) for run in runs],
        "judges' cost": [_cost(run.judge_usage, any(map(lacks_judge_cost, run.trials))) for run in runs],
        "cost in all": [_cost(run, run.cost_is_partial) for run in runs],
        "skilleval": [run.info.skilleval_version for run in runs],
    }
    rows = [[name, *(value or say.UNKNOWN for value in values)] for name, values in lines.items() if any(values)]
    return Section("Record", [Table(["", *(column.label for column in columns)], rows)], is_folded=True)


def skill_diff(diff: Callable[[], str]) -> Block:
    try:
        text = diff()
    except (OSError, SkillEvalError) as error:
        return Line(f"The two skills cannot be compared: {error}")
    return Diff(cut(_redacted(text), _LONGEST_SKILL)) if text else Line("The skill is the same in both.")


def _redacted(text: str) -> str:
    """A skill is stored as it was written, so it is searched here for the secrets that this process knows."""
    return Redactor.of(os.environ.items()).text(text)


def _run_tiles(run: Run) -> Iterator[Tile]:
    tally = run.tally
    share = f"{say.percent(tally.pass_rate)} of measured trials" if tally.measured else "nothing was measured"
    yield Tile("Passed", f"{tally.passed:,}/{tally.measured:,}", detail=share)
    yield Tile(
        "Errors", f"{tally.errors:,}", detail="left out of every rate", tone="unsure" if tally.errors else "plain"
    )
    if tally.mean is not None:
        scored = sum(trial.score is not None for trial in run.trials)
        yield Tile("Score", say.points(tally.mean), detail=f"of 100, over {pluralize(scored, 'trial')}")
    yield from _trigger_tile(run)
    is_reused = any(trial.reused_from for trial in run.trials)
    of_earlier_runs = ", reused ones included" if is_reused else ""
    for label, show, amounts in (
        ("Tokens", say.whole, [trial.usage.total_tokens for trial in run.trials]),
        (
            f"Agent cost{say.cost_marks(is_agent_cost_partial(run.trials), run.usage.cost_is_estimate)}",
            say.dollars,
            [trial.usage.cost_usd for trial in run.trials],
        ),
        ("Agent time", say.seconds, [trial.duration for trial in run.trials]),
    ):
        if known := [amount for amount in amounts if amount is not None]:
            yield Tile(label, show(sum(known)), detail=f"over {pluralize(len(known), 'trial')}{of_earlier_runs}")


def _comparison_tiles(comparison: Comparison) -> Iterator[Tile]:
    old, new = comparison.baseline_tally, comparison.candidate_tally
    if comparison.cases:
        score = comparison.score
        yield Tile("Score", say.points(score.candidate), say.points(score.baseline), "out of 100")
        rates = f"{say.percent(old.pass_rate)} \N{RIGHTWARDS ARROW} {say.percent(new.pass_rate)}"
        yield Tile("Passed", f"{new.passed:,}/{new.measured:,}", f"{old.passed:,}/{old.measured:,}", rates)
    # A case that only checks the trigger is not put to a baseline, so that is no error of the comparison.
    compared = [case_id for case_id, why in comparison.left_out.items() if why == "not measured"]
    errors = [
        tally.errors + sum(trial.status == "error" for case_id in compared for trial in record_of(run).by_case[case_id])
        for tally, run in ((old, comparison.baseline), (new, comparison.candidate))
    ]
    if any(errors):
        yield Tile("Errors", f"{errors[1]:,}", f"{errors[0]:,}", "left out of every rate", "unsure")
    yield from _trigger_tile(comparison.candidate)
    for name, figure, show in comparisons.spending(comparison):
        ratio = figure.ratio
        detail = "" if ratio is None else f"{ratio - 1:+.0%}" if ratio < 2 else f"{ratio:,.1f} times as much"
        yield Tile(name.capitalize(), show(figure.candidate), show(figure.baseline), detail)


def _trigger_tile(run: Run) -> Iterator[Tile]:
    if found := triggering(run):
        wanted, unwanted = found.hits + found.misses, found.false_alarms + found.quiet
        alarms = f"{found.false_alarms:,}/{unwanted:,}"
        if wanted:
            yield Tile(
                "Fired when it should",
                f"{found.hits:,}/{wanted:,}",
                detail=f"{alarms} when it should not" * bool(unwanted),
            )
        elif unwanted:
            yield Tile("Fired when it should not", alarms)


def _routing(run: Run, title: str) -> Iterator[Section]:
    if is_about_routing(run):
        yield Section(title, routing_blocks(run.routing, _MOST_LISTED))


def _skill(run: Run) -> Iterator[Section]:
    with suppress(OSError):
        text = decode((run.path / "skill" / "SKILL.md").read_bytes())
        yield Section("The skill", [Passage(cut(_redacted(text), _LONGEST_SKILL))], is_folded=True)


def _skill_changes(old: Run, new: Run) -> Iterator[Section]:
    def diff() -> str:
        before, after = (dict(source_files(run.path / "skill")) for run in (old, new))
        return unified_diff("old", before, "new", after)

    yield Section("What changed in the skill", [skill_diff(diff)])


def _after(verdict: str, sentence: str) -> str:
    """The sentence without the word that stands above it."""
    rest = sentence.removeprefix(verdict.capitalize()).lstrip(": ")
    return rest[:1].upper() + rest[1:]


def _when(run: Run) -> str:
    return say.moment(run.info.created_at)


def _cost(spent: Usage | Run, is_partial: bool) -> str | None:
    if spent.cost_usd is None:
        return None
    return say.dollars(spent.cost_usd, is_partial=is_partial, is_estimate=spent.cost_is_estimate)
