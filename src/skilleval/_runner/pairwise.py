"""Asks a model which of two runs did better, for each pair of their trials."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

import anyio

from skilleval._compare.pairwise import Pair, Pairwise
from skilleval._core.attempt import MEASURED
from skilleval._core.chat import Model
from skilleval._core.effects import judge_scope
from skilleval._core.errors import ConfigError, UnavailableError, describe, raise_problems, warn
from skilleval._io.scratch import open_scratch_dir
from skilleval._io.sync import in_own_task, in_thread, map_limited
from skilleval._record import manifest
from skilleval._record.journal import Journal
from skilleval._record.recorder import private_folder
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.trial import Trial, key_of, location_of, require_outputs
from skilleval._runner.grading import JUDGE_TIMEOUT, JudgeCalls
from skilleval._runner.plan.judge_models import JudgeModels
from skilleval._runner.schedule.cost_limit import CostLimit, uncounted
from skilleval._runner.schedule.options import RunOptions
from skilleval.judges._base import problems_of
from skilleval.judges._context import Context
from skilleval.judges._pairwise import preference
from skilleval.judges._rubric import Rubric

_DEFAULT_RUBRIC = "It does what the task asks more correctly and more completely. Length alone is no merit."
_OUT_OF_MONEY = "Not judged: the cost ceiling was reached."


async def judge_pairs(
    baseline: Run,
    candidate: Run,
    rubric: Rubric | str | None,
    judge_models: JudgeModels,
    options: RunOptions,
    concurrency: int,
    earlier: Sequence[Run],
) -> Pairwise:
    """`earlier` are the runs that the call has already paid for, under the same cost ceiling."""
    judge = _checked_rubric(rubric)
    pairs = _pairs(baseline, candidate)
    model = judge_models.bind(judge).model
    assert model is not None
    cost_limit = CostLimit(options.max_cost_usd)
    cost_limit.count_earlier(earlier)
    cost_limit.start_stage()

    async def judge_all() -> list[Pair]:
        for run in (baseline, candidate):
            await in_thread(manifest.check, run.path, run.info)
        async with open_scratch_dir() as scratch, judge_models.entered(scratch):
            redactor = Redactor.of([*os.environ.items(), *judge_models.secrets()])
            folder = await in_thread(private_folder, options.runs_dir, candidate.id)
            journal = await in_thread(Journal, folder / "pairwise.jsonl", redactor)
            judge_pair = partial(_judge_pair, judge, model, journal, redactor, cost_limit)
            return await map_limited(judge_pair, pairs, concurrency)

    judged = await in_own_task(judge_all)
    if any(pair.reason == _OUT_OF_MONEY for pair in judged):
        warn(f"Not every pair was judged. {cost_limit.explanation}")
    if cost_limit.ceiling is not None and any(
        pair.usage.total_tokens and pair.usage.cost_usd is None for pair in judged
    ):
        warn(uncounted("The judge model"))
    return Pairwise(baseline, candidate, tuple(judged))


async def check_pairwise(rubric: Rubric | str, judge_models: JudgeModels) -> None:
    """Raises for whatever would keep the pairs from being judged, such as a missing key. It spends nothing."""
    judge_models.bind(_checked_rubric(rubric))
    async with open_scratch_dir() as scratch, judge_models.entered(scratch):
        pass


def _checked_rubric(rubric: Rubric | str | None) -> Rubric:
    judge = rubric if isinstance(rubric, Rubric) else Rubric(rubric or _DEFAULT_RUBRIC)
    raise_problems(f"pairwise: {problem}" for problem in problems_of(judge))
    return judge


def _pairs(baseline: Run, candidate: Run) -> list[tuple[Trial, Trial]]:
    """The trials that have the same number and the same case, unchanged, in both runs."""
    require_outputs((*baseline.trials, *candidate.trials))
    old_trials = {(trial.case_id, trial.index): trial for trial in baseline.trials}
    old_cases, new_cases = record_of(baseline).cases, record_of(candidate).cases
    pairs = []
    for new in candidate.trials:
        old = old_trials.get((new.case_id, new.index))
        if old is not None and old_cases[new.case_id].digest == new_cases[new.case_id].digest:
            pairs.append((old, new))
    if not pairs:
        raise ConfigError("The two runs share no trial of the same case, so there is nothing to judge.")
    return pairs


async def _judge_pair(
    rubric: Rubric, model: Model, journal: Journal, redactor: Redactor, cost_limit: CostLimit, pair: tuple[Trial, Trial]
) -> Pair:
    old, new = pair
    result = partial(Pair, new.case_id, new.index)
    for trial in pair:
        if trial.ending not in MEASURED:
            return result(None, trial.error or "")
    if old.ending != "finished" or new.ending != "finished":
        if "finished" not in (old.ending, new.ending):
            return result("tie", "Neither agent finished.")
        return result("candidate" if new.ending == "finished" else "baseline", "Only its agent finished.")
    calls = JudgeCalls(journal.for_trial(key_of(new)), "pairwise")
    # The case's own prompt, since what was sent differs between a run with the skill and one without.
    case, ask = location_of(new).case.as_case(), partial(calls.ask_model, model)
    contexts = await in_thread(lambda: [Context(case, trial.outputs, model=ask) for trial in pair])
    bill = await cost_limit.admit()
    if bill is None:
        return result(None, _OUT_OF_MONEY)
    try:
        with anyio.fail_after(JUDGE_TIMEOUT if rubric.timeout is None else rubric.timeout):
            winner, reason = await preference(rubric, *contexts)
        bill.shows_price = True
    except UnavailableError:
        raise
    except Exception as error:
        await in_thread(journal.supersede, key_of(new), judge_scope("pairwise"))
        return result(None, redactor.text(describe(error)), calls.usage)
    finally:
        cost_limit.charge(bill, calls.usage.cost_usd)
        cost_limit.release(bill)
    return result(winner, redactor.text(reason), calls.usage)
