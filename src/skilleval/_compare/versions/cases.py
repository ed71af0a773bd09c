"""A history case by case: what each version changed, and its rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from skilleval._compare.changes import CaseChange, case_changes, trigger_arms
from skilleval._compare.overlap import WhyLeftOut, measured, overlap_of
from skilleval._compare.versions.measurements import origin_of
from skilleval._compare.versions.reader import Reader
from skilleval._compare.versions.stored import BaselineInfo
from skilleval._record.costs import is_agent_cost_estimate, is_agent_cost_partial
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.tally import tally_trials
from skilleval._record.trial import Trial


class CaseChanges(NamedTuple):
    """How a version's cases differ from the trials that it was tested against, on the judges that both have."""

    baseline: BaselineInfo | None = None
    scores: Mapping[str, CaseChange] = {}
    triggers: Mapping[str, CaseChange] = {}
    left_out: Mapping[str, WhyLeftOut] = {}

    @property
    def against(self) -> str | None:
        return str(self.baseline) if self.baseline else None

    @property
    def worse(self) -> list[str]:
        """The cases whose score or triggering fell, the largest fall first. It goes by means, and is not a test."""
        falls = sorted((*self.scores.values(), *self.triggers.values()), key=lambda change: change.delta)
        return list(dict.fromkeys(change.case_id for change in falls if change.delta < 0))


def changes_of(reader: Reader, version: str) -> CaseChanges:
    run, baseline = reader.scores(version), reader.baseline(version)
    if run is None or baseline is None:
        return CaseChanges()
    overlap = overlap_of([baseline.run, run])
    old, new = trigger_arms(baseline.run, run)
    both = [case_id for case_id in new if measured(old[case_id]) and measured(new[case_id])]
    triggers = case_changes(*({case_id: arm[case_id] for case_id in both} for arm in (old, new)))
    return CaseChanges(
        baseline=baseline.source,
        scores={change.case_id: change for change in case_changes(*overlap.arms)},
        triggers={change.case_id: change for change in triggers},
        left_out=overlap.left_out,
    )


def cost_per_trial(trials: Iterable[Trial]) -> float | None:
    """The agent's, over the trials that say."""
    costs = [trial.usage.cost_usd for trial in trials if trial.usage.cost_usd is not None]
    return fmean(costs) if costs else None


def case_records(reader: Reader) -> Iterator[dict[str, Any]]:
    for version, run, head in _runs(reader):
        changes = changes_of(reader, version)
        worse = set(changes.worse)
        for case_id, trials in record_of(run).by_case.items():
            tally, change, trigger = tally_trials(trials), changes.scores.get(case_id), changes.triggers.get(case_id)
            yield head | {
                "case_id": case_id,
                "passed": tally.passed,
                "failed": sum(trial.status == "failed" for trial in trials),
                "measured": tally.measured,
                "errors": tally.errors,
                "pass_rate": tally.pass_rate,
                "score": tally.mean,
                "against": changes.against,
                "delta": change and change.delta,
                "trigger_delta": trigger and trigger.delta,
                "got_worse": case_id in worse,
                "left_out": changes.left_out.get(case_id),
                "cost_per_trial_usd": cost_per_trial(trials),
                "cost_is_partial": is_agent_cost_partial(trials),
                "cost_is_estimate": is_agent_cost_estimate(trials),
            }


def trial_records(reader: Reader) -> list[dict[str, Any]]:
    """Every row has every column, though the versions may have different judges."""
    first_seen: dict[object, str] = {}
    rows = []
    for version, run, head in _runs(reader):
        alike: Counter[object] = Counter()
        for trial, row in zip(run.trials, run.to_records(), strict=True):
            # A copy may have another number, so it is known by its origin and by what it took.
            key = (origin_of(run, trial), trial.duration, trial.usage.total_tokens, trial.usage.cost_usd)
            alike[key] += 1
            first = first_seen.setdefault((key, alike[key]), version)
            rows.append(head | {"same_attempt_as": None if first == version else first} | row)
    blank = {name: None for row in rows for name in row}
    return [blank | row for row in rows]


def _runs(reader: Reader) -> Iterator[tuple[str, Run, dict[str, Any]]]:
    """Each version that has trial scores, with the first columns of its rows."""
    for version in reader.timeline.entries:
        run, info = reader.scores(version), reader.info(version)
        if run is not None:
            is_best = version == reader.timeline.current_best
            yield version, run, {"version": version, "is_current_best": is_best, "added_at": info and info.added_at}
