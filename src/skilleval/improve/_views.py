"""The summary of each result of this package."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from skilleval._compare.sentences import p_text
from skilleval._core.case import Case
from skilleval._core.wording import format_list, pluralize
from skilleval._io.files import display_path
from skilleval._report import Bullets, Diff, Heading, Line, Passage, Summary, Table, Tone
from skilleval._report import wording as say
from skilleval.improve._skill_text import head_and_body, sections_of
from skilleval.judges import Contains

if TYPE_CHECKING:
    from skilleval.improve._analyze import Analysis
    from skilleval.improve._generate import Generation
    from skilleval.improve._optimization import Optimization
    from skilleval.improve._sabotage import Mutant, Sabotage


def sabotage_summary(result: Sabotage) -> Summary:
    tones = {_tone(mutant) for mutant in result.mutants}
    rows = [
        (
            mutant.name,
            Line("noticed" if mutant.is_noticed else "cannot tell" if mutant.doubt else "not noticed", _tone(mutant)),
            str(mutant.run.tally),
            say.change(mutant.delta),
            p_text(mutant.p_value) if (mutant.delta or 0) < 0 else say.UNKNOWN,
            format_list(mutant.cases),
        )
        for mutant in result.mutants
    ]
    doubts: dict[str, list[str]] = {}
    for mutant in result.mutants:
        if mutant.doubt:
            doubts.setdefault(mutant.doubt, []).append(mutant.name)
    passed, measured = (sum(getattr(run.tally, key) for run in result.intact) for key in ("passed", "measured"))
    return [
        [
            Heading(f"Sabotage of {result.intact[0].info.name}"),
            Line(result.verdict_line, "bad" if "bad" in tones else "unsure" if "unsure" in tones else "good", True),
            Line(f"The intact skill passed {passed}/{measured}. {_spent(result)}".strip()),
        ],
        Table(("break", "result", "passed", "points", "evidence", "noticed by"), rows),
        Bullets(
            [*result.notes, *(f"{format_list(names, separator='; ')}. {doubt}" for doubt, names in doubts.items())]
        ),
        [Heading("SKILL.md"), *_marked(result)],
    ]


def _marked(result: Sabotage) -> Iterator[Passage]:
    by_kind = {tried.kind: tried for tried in result.mutants}
    by_section = {tried._section: tried for tried in result.mutants if tried._section}
    if head := head_and_body(result._text)[0]:
        yield Passage(head, _tone(by_kind["description"]), f"Description: {_protection(by_kind['description'])}")
    for section in sections_of(result._text):
        text = section.text.strip("\n")
        if section.is_bare:
            yield Passage(text, label="Only a heading" if text.strip() else "")
        else:
            mutant = by_section.get(section) or by_kind["body"]
            label = _protection(mutant)
            yield Passage(text, _tone(mutant), label[0].upper() + label[1:])


def _protection(mutant: Mutant) -> str:
    if mutant.is_noticed:
        return f"protected by {format_list(mutant.cases)}"
    return "too few measured trials to tell" if mutant.doubt else "not protected by any case"


def _tone(mutant: Mutant) -> Tone:
    return "good" if mutant.is_noticed else "unsure" if mutant.doubt else "bad"


def _spent(result: Sabotage | Optimization | Analysis | Generation) -> str:
    cost = say.dollars(result.cost_usd, is_partial=result.cost_is_partial, is_estimate=result.cost_is_estimate)
    return "" if result.cost_usd is None else f"It cost {cost}."


def optimization_summary(result: Optimization) -> Summary:
    tone: Tone = "good" if result.improved else "unsure" if result.stop_reason else "plain"
    rows = [
        (
            str(attempt.number),
            say.one_line(attempt.summary, 70),
            Line(attempt.status, "good" if attempt.status == "kept" else "plain"),
            say.one_line(attempt.reason, 90),
        )
        for attempt in result.attempts
    ]
    split = f"Trained on {format_list(result.training)}. Held out: {format_list(result.held_out)}."
    how = 'The new prompt is in .texts["prompt"].' if result.target == "prompt" else "Call .apply() to write this."
    return [
        [Heading(f"Optimizing the {result.target}"), Line(result.verdict_line, tone, True), Bullets(result.notes)],
        Table(("attempt", "edit", "result", "why"), rows),
        [Diff(result.diff), Line(how if result.improved else "")],
        [Line(f"{split} {_spent(result)}".strip()), Line(f"History: {display_path(result.history.path)}")],
    ]


def generation_summary(result: Generation) -> Summary:
    rows = [
        (case.id, case.annotations["category"], say.one_line(case.prompt, 70), say.one_line(_checks(case), 70))
        for case in result.cases
    ]
    pin = 'Read each one, and move those that you accept from "drafts" to "cases".'
    return [
        [
            Heading(pluralize(len(result.cases), "model-written draft")),
            Line(f"Saved in {display_path(result.path)}. {pin}" if result.path else "Nothing was saved."),
            Line(_spent(result)),
        ],
        Table(("case", "kind", "prompt", "checks"), rows),
        Bullets([*map(str, result.findings), *(f"Left out: {reason}" for reason in result.rejected)]),
    ]


def _checks(case: Case) -> str:
    if case.should_trigger is False:
        return "The skill stays out of it."
    strings = (f'Has "{text}".' for judge in case.judges if isinstance(judge, Contains) for text in judge.strings)
    return " ".join([*strings, *case.expectations])


def analysis_summary(result: Analysis) -> Summary:
    skill = result.config.load_skill()
    return [
        [Heading(f"A proposed config for {result.config.name}"), Line(result.summary), Line(_spent(result))],
        Passage(result._yaml(skill.path / "evals" if skill else result.config.root), label="What .save() writes"),
    ]
