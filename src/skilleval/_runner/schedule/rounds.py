"""Ends a comparison after the round that settles it. Everything here blocks.

No decision is stored. A resumed comparison takes it again from the stored trials, and so stops at the same round.
"""

from __future__ import annotations

from collections.abc import Sequence

from skilleval._compare.comparison import ALPHA
from skilleval._compare.stopping import is_settled
from skilleval._runner.schedule.open_run import OpenRun


def goes_on_after(runs: Sequence[OpenRun], index: int) -> bool:
    """Whether another round is needed. If this one settled it, the runs are cut to this size.

    `runs` are a baseline and a candidate, or only a candidate whose baseline is a stored run.
    """
    if not all(run.has_finished_round(index) for run in runs):
        return False
    # After retry_errors an earlier round may settle it. The later ones have been paid for, so they stay.
    if any(run.has_work_after(index) for run in runs):
        return True
    candidate = runs[-1]
    baseline = candidate.compared_with or runs[0].store.as_run()
    if not is_settled(baseline, candidate.store.as_run(), index, ALPHA):
        return True
    for run in runs:
        run.end_after(index)
    return False
