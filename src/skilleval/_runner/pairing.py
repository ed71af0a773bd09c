"""Puts the trials of two runs before a judge, pair by pair."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path

import anyio

from skilleval._compare.pairwise import Pair, Pairwise
from skilleval._core.attempt import MEASURED
from skilleval._core.chat import Model
from skilleval._core.errors import ConfigError, UnavailableError, describe, raise_problems, warn
from skilleval._io.scratch import open_scratch_dir
from skilleval._io.sync import in_thread, map_limited
from skilleval._record.journal import Journal
from skilleval._record.redaction import Redactor
from skilleval._record.run import Run
from skilleval._record.run_record import record_of
from skilleval._record.store import private_folder
from skilleval._record.trial import Trial, key_of, location_of
from skilleval._runner.budget import Budget
from skilleval._runner.meter import Meter, judge_scope
from skilleval._runner.panel import Panel
from skilleval.judges._context import Context
from skilleval.judges._pairwise import preference
from skilleval.judges._rubric import Rubric

DEFAULT_RUBRIC = "It does what the task asks more correctly and more completely. Length alone is no merit."

_OUT_OF_MONEY = "Not judged: the cost ceiling was reached."


async def judge_pairs(
    baseline: Run, candidate: Run, rubric: Rubric, panel: Panel, runs_dir: Path, limit: int, budget: Budget
) -> Pairwise:
    raise_problems(f"pairwise: {each}" for each in rubric._problems())
    old = {(each.case_id, each.index): each for each in baseline.trials}
    pairs = [
        (old[key], each)
        for each in candidate.trials
        if (key := (each.case_id, each.index)) in old
        and record_of(baseline).cases[key[0]].digest == record_of(candidate).cases[key[0]].digest
    ]
    if not pairs:
        raise ConfigError("The two runs share no trial of the same case, so there is nothing to judge.")
    model = panel.model_for(rubric)
    assert model is not None
    async with open_scratch_dir() as site, panel.seated(site):
        redactor = Redactor.of([*os.environ.items(), *panel.secrets()])
        journal = await in_thread(lambda: Journal(private_folder(runs_dir, candidate.id) / "pairwise.jsonl", redactor))
        judged = await map_limited(partial(_judge_pair, rubric, model, journal, redactor, budget), pairs, limit)
    if any(each.reason == _OUT_OF_MONEY for each in judged):
        warn(f"Not every pair was judged. {budget.explanation}")
    return Pairwise(baseline, candidate, tuple(judged))


async def _judge_pair(
    rubric: Rubric, model: Model, journal: Journal, redactor: Redactor, budget: Budget, pair: tuple[Trial, Trial]
) -> Pair:
    old, new = pair
    result = partial(Pair, new.case_id, new.index)
    if unmeasured := next((each for each in pair if each.ending not in MEASURED), None):
        return result(None, unmeasured.error or "")
    if old.ending != "finished" or new.ending != "finished":
        if "finished" not in (old.ending, new.ending):
            return result("tie", "Neither agent finished.")
        return result("candidate" if new.ending == "finished" else "baseline", "Only its agent finished.")
    meter = Meter(journal.ledger(key_of(new)), "pairwise")
    # The case's own prompt, since what was sent differs between a skill's arm and a baseline's.
    case = location_of(new).case.as_case()
    contexts = await in_thread(lambda: [Context(case, each.outputs, model=partial(meter.ask, model)) for each in pair])
    if not await budget.admit():
        return result(None, _OUT_OF_MONEY)
    try:
        with anyio.fail_after(rubric.timeout):
            winner, reason = await preference(rubric, *contexts)
        budget.learn_price()
    except UnavailableError:
        raise
    except Exception as error:
        await in_thread(journal.supersede, key_of(new), judge_scope("pairwise"))
        return result(None, redactor.text(describe(error)), meter.usage)
    finally:
        budget.charge_judge(meter.usage)
        budget.release()
    return result(winner, redactor.text(reason), meter.usage)
