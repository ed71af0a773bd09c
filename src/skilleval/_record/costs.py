"""What a total of costs leaves out, and whether it is an estimate."""

from __future__ import annotations

from collections.abc import Iterable

from skilleval._core.attempt import MEASURED
from skilleval._core.wording import pluralize
from skilleval._record.trial import Trial

UNPRICED_RETRY = "An attempt that was made again did not report all that it cost."
ESTIMATED_RETRY = "The cost of an attempt that was made again is an estimate from list prices."
ESTIMATED = "The cost is an estimate from list prices, so your bill may differ."


def newly_run(trials: Iterable[Trial]) -> list[Trial]:
    """The trials whose agent their own run paid for."""
    return [trial for trial in trials if trial.reused_from is None]


def lacks_agent_cost(trial: Trial) -> bool:
    """Whether the agent may have spent more than the trial says. The records of 0.1.0 have no `unpriced`."""
    has_worked = trial.ending in MEASURED or bool(trial.usage.total_tokens)
    return "agent" in trial.unpriced or trial.ending == "timeout" or (has_worked and trial.usage.cost_usd is None)


def lacks_judge_cost(trial: Trial) -> bool:
    usages = (score.usage for score in trial.scores.values())
    return "judges" in trial.unpriced or any(usage.total_tokens and usage.cost_usd is None for usage in usages)


def is_agent_cost_partial(trials: Iterable[Trial]) -> bool:
    """Whether the agent's cost over these trials has a figure, and that figure leaves something out."""
    trials = list(trials)
    return any(trial.usage.cost_usd is not None for trial in trials) and any(map(lacks_agent_cost, trials))


def is_agent_cost_estimate(trials: Iterable[Trial]) -> bool:
    return any(trial.usage.cost_is_estimate for trial in trials)


def cost_gaps(trials: Iterable[Trial], notes: Iterable[str]) -> list[str]:
    """In words, each kind of spending that a run could not count. `notes` are the run's stored ones."""
    trials = list(trials)
    counts = {
        "the agent": sum(map(lacks_agent_cost, newly_run(trials))),
        "the judges": sum(map(lacks_judge_cost, trials)),
    }
    gaps = [f"{spender} in {pluralize(count, 'trial')}" for spender, count in counts.items() if count]
    return [*gaps, "attempts that were made again"] if UNPRICED_RETRY in notes else gaps
