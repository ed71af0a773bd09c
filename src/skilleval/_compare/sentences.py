"""A comparison in plain words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from attrs import evolve

from skilleval._compare.overlap import Overlap, WhyLeftOut
from skilleval._compare.pairwise import Pairwise
from skilleval._core.wording import format_list, pluralize
from skilleval._record.costs import is_agent_cost_partial, lacks_agent_cost
from skilleval._record.identity import agent_difference
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval.stats import Difference
from skilleval.stats._difference import with_agreeing_intervals

FEWEST_CHANGED_CASES = 5
_MOST_RECORDED = 5

_LEFT_OUT: Mapping[WhyLeftOut, str] = {
    "not measured": "not measured in one of the runs",
    "not in both": "missing from one of the runs",
    "changed": "the prompt, input, files or settings differ",
    "no shared judge": "no judge is the same in the runs",
    "trigger only": "only the trigger is checked",
}


def verdict_line(difference: Difference) -> str:
    difference = with_agreeing_intervals(difference)
    if difference.delta is None or difference.interval is None:
        return "Inconclusive: no case has a score in both runs."
    low, high = difference.interval
    rounds = f", after {difference.rounds} of at most {difference.max_rounds} rounds" if difference.max_rounds else ""
    figures = (
        f"{signed_points(difference.delta)} points over {pluralize(len(difference.cases), 'case')}{rounds} "
        f"(90% interval {signed_points(low)} to {signed_points(high)}, {p_text(difference.p_value)})"
    )
    if difference.verdict != "inconclusive":
        return f"{difference.verdict.capitalize()} on this suite: {figures}."
    if difference.trials_needed is None:
        return f"Inconclusive: {figures}. No difference showed, which does not prove that there is none."
    needed = pluralize(difference.trials_needed, "trial")
    return f"Inconclusive: {figures}. A fresh run of about {needed} per case would settle a change of this size."


def general_line(difference: Difference, changed: int) -> str:
    if difference.general_interval is None:
        return "Nothing can be said about similar cases."
    if difference.general_verdict == "inconclusive" and changed < FEWEST_CHANGED_CASES:
        return f"To speak for similar cases, {FEWEST_CHANGED_CASES} or more cases must change. Here, {changed} did."
    low, high = difference.general_interval
    figures = (
        f"(90% interval {signed_points(low)} to {signed_points(high)} points, {p_text(difference.general_p_value)})"
    )
    if difference.general_verdict == "inconclusive":
        return f"Similar cases: inconclusive {figures}."
    return f"Likely {difference.general_verdict} on similar cases {figures}."


def p_text(p_value: float) -> str:
    # Three digits, so that 0.0504 does not read as meeting 0.05.
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{3 if 0.05 < p_value < 0.051 else 2}g}"


def unfinished(runs: Mapping[str, Run]) -> Iterator[str]:
    for role, run in runs.items():
        if run.state != "finished":
            done = sum(trial.ending != "unavailable" for trial in run.trials)
            yield f"The {role} run is unfinished: {done:,} of {pluralize(record_of(run).planned, 'trial')} are done."


def one_sided_scores(overlap: Overlap) -> Iterator[str]:
    """A judge may leave a key out of its dict, and so the two runs may be scored on different keys."""
    old, new = (
        {name for trials in arm.values() for trial in trials for name, score in trial.scores.items() if score.part_of}
        for arm in overlap.arms
    )
    if old != new:
        yield f"These scores are in only one of the runs, and count only there: {format_list(sorted(old ^ new))}."


def recorded(baseline: Run, candidate: Run) -> Iterator[str]:
    """What judges recorded without scoring it, which has no part in the verdict."""
    names = [name for name, tally in {**baseline.judges, **candidate.judges}.items() if not tally.scored]
    for name in names[:_MOST_RECORDED]:
        old, new = (
            evolve(run.judges[name], scored=True) if name in run.judges else "nothing" for run in (baseline, candidate)
        )
        yield f"{name} is not scored. The baseline has {old}; the candidate has {new}."
    if names[_MOST_RECORDED:]:
        yield f"Also not scored: {format_list(names[_MOST_RECORDED:])}."


def not_shared(overlap: Overlap) -> Iterator[str]:
    for why, words in _LEFT_OUT.items():
        if ids := [case_id for case_id, reason in overlap.left_out.items() if reason == why]:
            yield f"{pluralize(len(ids), 'case')} left out of the scores ({words}): {format_list(ids)}."
    if overlap.unshared_judges:
        yield (
            "Scored on the shared judges only. These are missing from a run, or differ in their code, data, model or "
            f"expected answers: {format_list(overlap.unshared_judges)}."
        )
    if overlap.other_evidence:
        yield (
            "These model judges were shown different evidence in different trials, by different versions of skilleval, "
            f"which may explain a change: {format_list(overlap.other_evidence)}. Use rescore on the older run."
        )
    if overlap.reward_dropped:
        yield "The runs do not share the reward or the judges that it needs, so the plain mean stands in for it."


def other_differences(baseline: Run, candidate: Run) -> Iterator[str]:
    """What may explain a change, besides the skill."""
    if baseline.info.agent != candidate.info.agent:
        agents = f"{baseline.info.agent} in the baseline, {candidate.info.agent} in the candidate"
        yield f"The agent or its model differs, which may explain a change: {agents}."
    elif all(models := [_every_model(run) for run in (baseline, candidate)]) and models[0] != models[1]:
        before, after = (format_list(sorted(names)) for names in models)
        yield f"The model differs, which may explain a change: {before} in the baseline, {after} in the candidate."
    if baseline.info.agent == candidate.info.agent and (change := agent_difference(baseline.info, candidate.info)):
        yield f"The agent differs in its code or settings, which may explain a change: {format_list(change)}."
    for role, run in (("baseline", baseline), ("candidate", candidate)):
        if len(run.info.agents) > 1:
            yield f"The {role} was made by {len(run.info.agents)} different agents."
    old, new = record_of(baseline).settings, record_of(candidate).settings
    if changed := sorted(name for name in (old.keys() | new.keys()) - {"thresholds"} if old.get(name) != new.get(name)):
        yield f"The settings differ: {format_list(changed)}."


def pairs_line(pairwise: Pairwise, difference: Difference) -> str:
    verdict = (
        "Inconclusive" if difference.verdict == "inconclusive" else f"{difference.verdict.capitalize()} on this suite"
    )
    return f"{verdict}: in pairs, {pairwise} ({p_text(difference.p_value)})."


def partial_costs(runs: Mapping[str, Run]) -> Iterator[str]:
    for role, run in runs.items():
        if is_agent_cost_partial(run.trials):
            trials = pluralize(sum(map(lacks_agent_cost, run.trials)), "trial")
            yield f"The agent's cost in the {role} run is partial: some or all of it was not reported in {trials}."


def partial_pair_costs(pairwise: Pairwise | None) -> Iterator[str]:
    if pairwise and any(pair.usage.total_tokens and pair.usage.cost_usd is None for pair in pairwise.pairs):
        yield "The model that judged the pairs reported no cost, so no total and no ceiling counts it."


def correction(comparisons: int) -> Iterator[str]:
    if comparisons > 1:
        yield f"The p-values are corrected for {comparisons} comparisons (Holm). The intervals are not."


def answering_models(*runs: Run) -> list[set[str]]:
    """The models that each run's agent said it used. They can change while the configured name stays."""
    return [{trial.model for trial in run.trials if trial.model} for run in runs]


def _every_model(run: Run) -> set[str]:
    """Those of sub-agents and forked skills too."""
    return {model for trial in run.trials for model in (trial.model, *trial.models) if model}


def signed_points(share: float) -> str:
    """A change in points, with its sign. Only no change reads as 0."""
    if not share:
        return "0"
    return f"{share * 100:+.1g}" if abs(share) < 0.0095 else f"{share * 100:+.0f}"
