"""Whether a new version takes the place of the current best."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from skilleval._compare.comparison import Comparison
from skilleval._compare.sentences import answering_models, verdict_line
from skilleval._compare.shared import measured
from skilleval._compare.versions.timeline import Entry
from skilleval._core.wording import format_list
from skilleval._record.identity import agent_difference
from skilleval._record.run import Run
from skilleval._record.run_record import record_of

Rule: TypeAlias = Literal["verdict", "rate", "never"]

_RESULTS = {"better": "won", "worse": "lost", "inconclusive": "tie"}
_NO_EFFECT_ON_AGENT = {"thresholds", "reward", "outputs", "traces"}
_CONDITIONS = {"timeout", "env", "max_turns", "max_budget_usd", "allow", "deny", "permission_mode", "tools", "hooks"}
_ROUNDING = 1e-9


class Decision(NamedTuple):
    is_promoted: bool
    reason: str
    grading_result: str | None


def decide(rule: Rule, run: Run, rate: float | None, best: Entry | None, comparison: Comparison | None) -> Decision:
    if best is None:
        decision = Decision(True, "It is the first version that was measured.", "baseline")
    elif rule == "rate":
        decision = _by_rate(rate, best)
    else:
        decision = _by_verdict(best.version, comparison)
    if rule == "never":
        return decision._replace(is_promoted=False, reason="It was added without promotion.")
    if run.state != "finished":
        return decision._replace(is_promoted=False, reason="Its run is unfinished.")
    if not run.tally.measured:
        return Decision(False, "Nothing in its run was measured.", None)
    return decision


def _by_rate(rate: float | None, best: Entry) -> Decision:
    bar = best.expectation_pass_rate
    if rate is None:
        return Decision(False, "It has no pass/fail checks, and so no rate.", None)
    if bar is None:
        return Decision(True, f"It has a rate, and {best.version} has none.", "won")
    result = "won" if rate > bar + _ROUNDING else "lost" if rate < bar - _ROUNDING else "tie"
    return Decision(result == "won", f"On the plain rate, it has {rate:.1%} and {best.version} has {bar:.1%}.", result)


def _by_verdict(best: str, comparison: Comparison | None) -> Decision:
    ways_on = f'Add a comparison whose baseline is {best}, add with promote="rate", or call promote().'
    if comparison is None:
        return Decision(False, f"{best} has no trial scores to test it against. {ways_on}", None)
    if not comparison.cases:
        return Decision(False, f"It shares no scored case with {best}. {ways_on}", None)
    if comparison.verdict == "better" and (doubt := _doubt(comparison)):
        return Decision(False, f"It scored better than {best}, but {doubt}. {ways_on}", None)
    triggering = comparison.trigger_difference
    if comparison.verdict == "better" and triggering and triggering.verdict == "worse":
        reason = (
            f"It scored better than {best}, but triggers worse. {verdict_line(triggering)} To take it, call promote()."
        )
        return Decision(False, reason, "lost")
    reason = f"Against {best}. {comparison.verdict_line}"
    return Decision(comparison.verdict == "better", reason, _RESULTS[comparison.verdict])


def _doubt(comparison: Comparison) -> str | None:
    """Why a better score may not be the new version's doing, or may not hold for the whole suite."""
    old, new = comparison.baseline, comparison.candidate
    if _has_other_agent(comparison):
        return "on another agent, model or effort, which may be the cause"
    before, after = record_of(old).settings, record_of(new).settings
    changed = {name for name in {**before, **after} if before.get(name) != after.get(name)} - _NO_EFFECT_ON_AGENT
    # Without a skill, the prompt and the project are what is under test.
    if changed := changed if new.info.skill and old.info.skill else changed & _CONDITIONS:
        return f"with other settings, which may be the cause: {format_list(sorted(changed))}"
    by_case = record_of(new).by_case
    lost = [
        case_id
        for case_id, trials in record_of(old).by_case.items()
        if measured(trials) and case_id in comparison.left_out and not measured(by_case.get(case_id, ()))
    ]
    return f"has no score for {format_list(lost)}, where it may be worse" if lost else None


def _has_other_agent(comparison: Comparison) -> bool:
    """A new release of the same program does not count, since programs update themselves."""
    old, new = (
        (
            run.info.agent.name,
            run.info.agent.model,
            *map(record_of(run).settings.get, ("effort", "subagent_model")),
        )
        for run in (comparison.baseline, comparison.candidate)
    )
    before, after = answering_models(comparison.baseline, comparison.candidate)
    has_other_code = agent_difference(comparison.baseline.info, comparison.candidate.info)
    is_mixed = len(comparison.baseline.info.agents) > 1 or len(comparison.candidate.info.agents) > 1
    return old != new or is_mixed or bool(has_other_code) or bool(before and after and before.isdisjoint(after))
