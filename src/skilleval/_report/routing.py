"""The view of which skills were expected, and which fired."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from skilleval._core.wording import format_list, pluralize
from skilleval._record.routing import Route, Routing, routes_of
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._report import wording as say
from skilleval._report.blocks import Block, Heading, Line, Summary, Tone
from skilleval._report.summaries import MOST_ROWS, summary, table

_TONES: dict[str | None, Tone] = {"wrong": "bad", "unknown": "unsure", "right": "good", None: "plain"}
"""In the order in which rows are shown."""
_LONGEST_LABEL = 120


@summary.register
def _routing(routing: Routing) -> Summary:
    return [[Heading("Skills expected and fired"), *routing_blocks(routing, MOST_ROWS)]]


def is_about_routing(run: Run) -> bool:
    """Whether there is more to say than the trigger check does."""
    if any(case.skill_checks for case in record_of(run).cases.values()):
        return True
    return bool({"other_skills", "plugins"} & record_of(run).suite.settings.keys()) and len(run.routing.installed) > 1


def routing_blocks(routing: Routing, most_rows: int) -> list[Block]:
    """The trials, grouped by what was expected and what fired. The wrong ones come first."""
    routes = routes_of(routing)
    groups: dict[tuple[object, ...], list[Route]] = {}
    for route in sorted(routes, key=lambda route: list(_TONES).index(route.result)):
        groups.setdefault((route.expected, route.forbidden, route.fired_label, route.result), []).append(route)
    rows = [_row(group) for group in list(groups.values())[:most_rows]]
    unexpected = sorted({*routing.installed} - {name for route in routes for name in route.expected})
    return [
        Line(_totals(routes)),
        *table(("expected", "forbidden", "fired", "trials", "result", "cases"), rows, len(groups), "row"),
        Line(f"No case expects: {format_list(unexpected, 20)}" if unexpected else ""),
    ]


def _row(group: Sequence[Route]) -> list[str | Line]:
    route = group[0]
    labels = (route.expected_label, format_list(route.forbidden) if route.expected else "", route.fired_label)
    return [
        *(say.one_line(label, _LONGEST_LABEL) for label in labels),
        f"{len(group):,}",
        Line(route.result, _TONES[route.result]) if route.result else "",
        format_list(list(dict.fromkeys(member.case_id for member in group)), 5),
    ]


def _totals(routes: Sequence[Route]) -> str:
    results = Counter(route.result for route in routes)
    decided = results["right"] + results["wrong"]
    if not decided and not results["unknown"]:
        return "No trial has a SkillUsed judge or a trigger check."
    right = f"Right in {results['right']:,} of {pluralize(decided, 'trial')}." if decided else ""
    unknown = f"Not known in {pluralize(results['unknown'], 'trial')}." if results["unknown"] else ""
    return f"{right} {unknown}".strip()
