"""What a call will take, from the prices that earlier runs paid. Everything here blocks."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from statistics import fmean

from attrs import frozen

from skilleval._core.data import Serializable
from skilleval._core.wording import pluralize
from skilleval._io.remote import RemoteFolder
from skilleval._record.attempt_index import AttemptIndex, IndexedJob
from skilleval._record.named_scores import by_judge
from skilleval._record.run import Run
from skilleval._runner.job import Job
from skilleval._runner.plan.plan import Plan
from skilleval._runner.schedule.open_run import OpenRun
from skilleval._runner.schedule.reuse.earlier_runs import EarlierRuns, earlier_runs
from skilleval._runner.schedule.reuse.indexing import attempt_ids, planned_index
from skilleval._runner.schedule.reuse.picking import Picked, Wants, pick_attempts
from skilleval._runner.schedule.stored_work import PAID_USES

_NEWEST_PRICES = 30
"""How many prices of one thing are averaged."""


@frozen(kw_only=True)
class Estimate(Serializable):
    """The trials and the cost that a run or a comparison is expected to take.

    Each price is the mean of up to 30 of the newest prices from the same agent and model. They come from the same work
    if there is any, or else from the same case, or else from the rest of the suite.

    Attributes:
        trials: How many trials the agent has to do.
        reused: How many more trials are taken from earlier runs.
        cost_usd: The cost of the agent and the judges. None if some of the work has no earlier price, which is always
            so for pairwise judging.
    """

    trials: int
    reused: int
    cost_usd: float | None

    def __str__(self) -> str:
        counts = f"{pluralize(self.trials, 'trial')} to run" + (f", {self.reused:,} reused" if self.reused else "")
        if self.cost_usd is None:
            return f"{counts}. No earlier run shows what that costs."
        return f"{counts}, for about ${self.cost_usd:,.{4 if 0 < self.cost_usd < 0.01 else 2}f}."


def estimate_new_runs(
    plans: Sequence[tuple[Plan, int]],
    baselines: Iterable[Run],
    runs_dir: Path,
    store: RemoteFolder | None,
    max_age: timedelta | None,
) -> Estimate:
    """For runs that are not open. Each plan comes with its trials for each case; `baselines` are stored runs."""
    all_wants = []
    for plan, trials in plans:
        jobs = [Job(plan.setup, spec, index) for index in range(1, trials + 1) for spec in plan.job_specs]
        all_wants.append(Wants(plan, planned_index(plan), jobs))
    taken = {attempt for run in baselines for attempt in attempt_ids(run)} if max_age else set()
    if store is not None:
        store.check()
    with earlier_runs(runs_dir, store) as earlier:
        all_picked = pick_attempts(all_wants, earlier, max_age, taken)
    return total_of([_estimate_of(*pair, earlier) for pair in zip(all_wants, all_picked, strict=True)])


def reuse_and_estimate(
    runs: Sequence[OpenRun], runs_dir: Path, store: RemoteFolder | None, max_age: timedelta | None
) -> list[Estimate]:
    """For runs that are open: copies in the attempts to reuse, and estimates the rest."""
    taken = {attempt for run in runs for attempt in run.attempt_ids()} if max_age else set()
    all_wants = [run.wants() for run in runs]
    with earlier_runs(runs_dir, store if max_age else None, without={run.id for run in runs}) as earlier:
        all_picked = pick_attempts(all_wants, earlier, max_age, taken)
        for run, picked in zip(runs, all_picked, strict=True):
            run.recorder.add_note(*earlier.notes)
            run.take(picked)
    return [_estimate_of(*pair, earlier) for pair in zip(all_wants, all_picked, strict=True)]


def _estimate_of(wants: Wants, picked: Picked, earlier: EarlierRuns) -> Estimate:
    """For what is left of one run."""
    prices = _Prices(wants.plan, wants.index, earlier.indexes.values())
    picks = {pick.job.key: pick for pick in picked.picks}
    trials = reused = 0
    # No run keeps the price of judging a pair.
    costs: list[float | None] = [None] if wants.plan.judges_pairs else []
    for job, attempts in (*((job, ()) for job in wants.fresh), *wants.begun):
        pick, size = picks.get(job.key), len(job.spec.case_keys)
        if pick is not None or any(attempt.reused_from for attempt in attempts):
            reused += size
        elif not attempts:
            trials += size
            costs.append(prices.of_agent(job))
        for case_id in job.spec.case_keys if all(attempt.is_judged for attempt in attempts) else ():
            standing = pick.scores[case_id] if pick else wants.stored.scores.get((case_id, job.index), {})
            costs += prices.of_judges(job, case_id, without=by_judge(standing))
    return Estimate(trials=trials, reused=reused, cost_usd=_sum_if_known(costs))


def total_of(estimates: Collection[Estimate]) -> Estimate:
    return Estimate(
        trials=sum(estimate.trials for estimate in estimates),
        reused=sum(estimate.reused for estimate in estimates),
        cost_usd=_sum_if_known([estimate.cost_usd for estimate in estimates]),
    )


class _Prices:
    """The mean of the newest prices of the most similar work, by the same agent or the same judge model."""

    def __init__(self, plan: Plan, planned: AttemptIndex | None, indexes: Iterable[AttemptIndex]) -> None:
        self._plan = plan
        self._digests = {job.case_id: job.digest for job in planned.jobs} if planned else {}
        self._seen: dict[tuple[str, ...], list[float]] = defaultdict(list)
        agent, judge_model, setup = plan.agent, plan.judge_models.label(), planned.setup if planned else {}
        for index in indexes:
            is_same_agent = (index.agent.name, index.agent.model) == (agent.name, agent.model)
            for job in index.jobs:
                is_same_work = index.setup == setup and self._digests.get(job.case_id) == job.digest
                if index.name != plan.name and not is_same_work:
                    continue
                if is_same_agent:
                    # An agent with a skill does other work than one without.
                    is_same_arm = ("skill" in index.setup) == ("skill" in setup)
                    self._add_agent_prices(job, is_same_work=is_same_work, is_same_arm=is_same_arm)
                if index.judge_model == judge_model:
                    self._add_judge_prices(job)

    def of_agent(self, job: Job) -> float | None:
        case = job.case_id
        price = self._mean(("work", case), ("arm", case), ("case", case), ("arm",), ("agent",))
        return None if price is None else price * len(job.spec.case_keys)

    def of_judges(self, job: Job, case_id: str, *, without: Collection[str]) -> Iterator[float | None]:
        for name, bound in self._plan.cases[case_id].judges.items():
            if name not in without:
                kinds = [("judge", name, job.case_id), ("judge", name)]
                is_paid = bound.needs.model_use in PAID_USES
                yield self._mean(*kinds, ("judge",)) if is_paid else self._mean(*kinds) or 0

    def _add_agent_prices(self, job: IndexedJob, *, is_same_work: bool, is_same_arm: bool) -> None:
        kinds: list[tuple[str, ...]] = [("agent",), ("case", job.case_id)]
        kinds += [("arm",), ("arm", job.case_id)] if is_same_arm else []
        kinds += [("work", job.case_id)] if is_same_work else []
        for attempt in job.attempts:
            if attempt.cost_usd is not None:
                self._add(kinds, attempt.cost_usd / max(1, job.size))

    def _add_judge_prices(self, job: IndexedJob) -> None:
        for attempt in job.attempts:
            for name, cost in attempt.judge_costs.items():
                self._add([("judge",), ("judge", name), ("judge", name, job.case_id)], cost)

    def _add(self, kinds: Iterable[tuple[str, ...]], price: float) -> None:
        for kind in kinds:
            if len(self._seen[kind]) < _NEWEST_PRICES and 0 <= price < math.inf:
                self._seen[kind].append(price)

    def _mean(self, *kinds: tuple[str, ...]) -> float | None:
        """Of the first kind that has any price."""
        return next((fmean(self._seen[kind]) for kind in kinds if self._seen.get(kind)), None)


def _sum_if_known(costs: Collection[float | None]) -> float | None:
    return None if None in costs else math.fsum(filter(None, costs))
