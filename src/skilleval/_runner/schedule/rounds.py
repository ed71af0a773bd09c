"""Rounds of trials: their order, and ending a comparison after the round that settles it.

No decision is stored. A resumed comparison takes it again from the stored trials, and so stops at the same round.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from skilleval._compare.comparison import ALPHA
from skilleval._compare.stopping import is_settled
from skilleval._runner.job import Job
from skilleval._runner.schedule.open_run import OpenRun


def jobs_of_round(runs: Sequence[OpenRun], index: int) -> Iterator[tuple[OpenRun, Job]]:
    """One trial of every case. The runs take turns to go first, so that drift in the agent hits all alike."""
    for turn, jobs in enumerate(zip_longest(*(run.jobs(index) for run in runs)), index):
        row = [(run, job) for run, job in zip(runs, jobs, strict=True) if job is not None]
        yield from row if turn % 2 else reversed(row)


def goes_on_after(runs: Sequence[OpenRun], index: int) -> bool:
    """Whether another round is needed. If this one settled it, the runs are cut to this size. It blocks.

    `runs` are a baseline and a candidate, or only a candidate whose baseline is a stored run.
    """
    if not all(run.has_finished_round(index) for run in runs):
        return False
    # After retry_errors an earlier round may settle it. The later ones have been paid for, so they stay.
    if any(run.has_work_after(index) for run in runs):
        return True
    candidate = runs[-1]
    baseline = candidate.compared_with or runs[0].recorder.as_run()
    if not is_settled(baseline, candidate.recorder.as_run(), index, ALPHA):
        return True
    for run in runs:
        run.end_after(index)
    return False
